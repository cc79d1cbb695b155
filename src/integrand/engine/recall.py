"""Hold the proposal to everything that exploration saw, since adaptation tends to forget."""

from __future__ import annotations

import numpy as np

from integrand.engine.boxes import uniform_coordinates
from integrand.engine.explore import Survey
from integrand.engine.folding.folded import Folded
from integrand.engine.pool import Weighted
from integrand.engine.regions import laplace_shares
from integrand.engine.search import RELEVANT, as_mixture
from integrand.numerics.climb import Summits
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import weighted_quantile
from integrand.records import Array

# Points of the posterior are typical down to the density below which this share of it lies.
TYPICAL = 0.002
MOST_SUSPECTS = 8
# Coordinates of a uniform prior beyond the first are near its edge, and the second is at its edge.
NEAR_EDGE, AT_EDGE = 1.5, 2.5
# A mode is starved if it has less than this share of the mass that Laplace's formula gives it.
STARVED = 0.05


class Sightings:
    """The summits and particles of a survey. Each is brought up once at most, since a point deep in
    a funnel is denser than any proposal should be."""

    def __init__(self, survey: Survey, rng: np.random.Generator) -> None:
        self.target, self.search, self.rng = survey.search.target, survey.search, rng
        peaks, cloud = self.search.peaks, survey.cloud
        if cloud is not None:
            # A rough summit far above every particle is down the neck of a funnel.
            peaks = peaks[
                peaks.arrived | (peaks.heights < cloud.log_density.max() + 5 + self.target.dim)
            ]
        if survey.rippling:
            # Two strong signals that all but cancel make a high needle, which no chain can leave.
            peaks = peaks[peaks.log_masses > peaks.log_masses.max(initial=-np.inf) - RELEVANT]
        self.points = np.vstack([peaks.points, *([cloud.points] if cloud else [])])
        self.heights = np.concatenate([peaks.heights, *([cloud.log_density] if cloud else [])])

    def overlooked(self, proposal: Mixture, pool: Weighted, ceiling: float) -> tuple[Array, Array]:
        """Points as dense as the posterior's own that the proposal misses, the worst first."""
        typical = weighted_quantile(pool.log_density, pool.weights, np.array(TYPICAL))
        images = self._across_edges(pool.points[pool.log_density >= typical])
        if isinstance(self.target, Folded):
            images = np.vstack([images, self.target.twins(proposal, self.rng)])
        points = np.vstack([self.points, images])
        heights = np.concatenate([self.heights, self.target(images)])
        excess = heights - proposal.log_density(points) - pool.log_integral
        rows = np.unique(-excess, return_index=True)[1]
        rows = rows[(excess[rows] > np.log(ceiling)) & (heights[rows] > typical - 2)][
            :MOST_SUSPECTS
        ]
        rest = ~np.isin(self.heights, heights[rows])
        self.points, self.heights = self.points[rest], self.heights[rest]
        return points[rows], heights[rows]

    def new_peaks(self, points: Array, heights: Array) -> Summits:
        """The smooth peaks, unknown so far, to which these points lead."""
        known = self.search.peaks.heights
        if len(points):
            self.search.climb_from(points, heights)
        peaks = self.search.relevant
        return peaks[peaks.arrived & ~np.isin(peaks.heights, known)]

    def add(self, points: Array, heights: Array) -> None:
        self.points = np.vstack([self.points, points])
        self.heights = np.concatenate([self.heights, heights])

    def with_starved(self, suspects: tuple[Array, Array], pool: Weighted) -> tuple[Array, Array]:
        """The suspects, and the modes that have far less mass than their peaks suggest.

        A mode's mass can lie well away from its peak, and then the proposal may have let it go.
        """
        modes = self.search.modes
        laplace = as_mixture(modes)
        lack = laplace_shares(modes) / (laplace.responsibilities(pool.points) @ pool.weights + 1e-4)
        order = np.argsort(-lack)[: MOST_SUSPECTS // 2]
        starved = modes[np.repeat(order[lack[order] > 1 / STARVED], 2)]
        return np.vstack([suspects[0], starved.points]), np.append(suspects[1], starved.heights)

    def _across_edges(self, points: Array) -> Array:
        """The outermost points, moved to the other edge of each uniform prior.

        That is where the mass goes on, if the parameter is an angle.
        """
        axes = np.flatnonzero(uniform_coordinates(self.target))
        rows = np.argsort(points[:, axes], axis=0).take([0, 1, -2, -1], axis=0, mode="wrap")
        images, where = points[rows.ravel()], (np.arange(rows.size), np.tile(axes, 4))
        edge = images[where]
        images[where] = -np.sign(edge) * np.maximum(np.abs(edge), AT_EDGE)
        return images[np.abs(edge) > NEAR_EDGE]
