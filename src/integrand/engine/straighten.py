"""Undo the bend that a prior's quantile function puts into a posterior.

Standard coordinates suit a posterior that resembles its prior. But a thin, straight ridge under a
Cauchy or a uniform prior is curved in them, along every coordinate at once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.model.space import Space
from integrand.numerics.marginals import Marginals
from integrand.numerics.mixture import Affine, Mixture
from integrand.records import Array

# The maps are tabulated at these many posterior standard deviations, and are linear beyond.
GRID = np.linspace(-6, 6, 241)
# A map is used only if it brings the points this many nats nearer to a normal.
WORTHWHILE = 0.1


@dataclass(frozen=True)
class Straightening:
    """A layer that maps each coordinate through a table."""

    table: Marginals  # from the straight coordinates to the standard ones

    @property
    def drivers(self) -> Array:
        return np.empty(0, int)

    def forward(self, x: Array) -> tuple[Array, Array]:
        straight = self.table.inverse(x)
        return straight, -self.table.forward(straight)[1]

    def inverse(self, u: Array) -> Array:
        return self.table.forward(u)[0]


@dataclass(frozen=True)
class Chart:
    """Coordinates in which weighted points are nearer to normal than in the standard ones."""

    centre: Array
    sd: Array
    table: Marginals

    def of(self, points: Array) -> tuple[Array, Array]:
        """The points (n, d) in this chart, and the log determinant of the map."""
        straight = self.table.inverse(((points - self.centre) / self.sd).T)
        return straight.T, -self.table.forward(straight)[1] - np.log(self.sd).sum()

    def normal_like(self, normal: Mixture) -> Mixture:
        """A normal of the standard coordinates, carried over to first order."""
        step = 0.05 * self.sd
        (mean, up, down), _ = self.of(normal.means[0] + np.array([0 * step, step, -step]))
        return Mixture.single(mean, ((up - down) / (2 * step))[:, None] * normal.factors[0])

    def back(self, flow: Mixture) -> Mixture:
        """A flow that was fitted in this chart, as one in the standard coordinates."""
        layers = Straightening(self.table), Affine(flow.means[0][:, None], flow.factors[0])
        return Mixture.single(self.centre, np.diag(self.sd), (*layers, *flow.layers[0]))


def straightest_chart(space: Space, points: Array, weights: Array) -> Chart | None:
    """Each parameter as declared, logged or standard, whichever is best. None if all stay."""
    weights = weights / weights.sum()
    centre = weights @ points
    sd = np.sqrt(weights @ (points - centre) ** 2)
    lines = centre + GRID[:, None] * sd

    def chart_of(tables: Array) -> Chart:
        ones, slopes = np.ones((space.dim, 1)), np.diff(GRID) / np.diff(tables)
        return Chart(
            centre, sd, Marginals(0 * ones, ones, np.arange(space.dim), GRID, tables, slopes)
        )

    def fitness(tables: Array) -> float:
        straight, log_determinant = chart_of(tables).of(points)
        scatter = np.atleast_2d(np.cov(straight.T, aweights=weights))
        return float(weights @ log_determinant - np.linalg.slogdet(scatter)[1] / 2)

    best = np.tile(GRID, (space.dim, 1))
    first = score = fitness(best)
    for _, parameter, columns in space.blocks():
        if not parameter.is_elementwise or parameter.slope is not None:
            continue
        natural = parameter.transform(lines[:, columns])[0].reshape(len(GRID), -1).T
        for table in (natural, np.log(natural)):
            middle, trial = table[:, [len(GRID) // 2]], best.copy()
            slope = np.gradient(table, GRID, axis=1)[:, [len(GRID) // 2]]
            # The blend keeps the map invertible where values have rounded to a bound.
            trial[columns] = (table - middle) / slope + 1e-6 * GRID
            if (
                np.all(np.diff(trial) > 0)
                and np.isfinite(trial).all()
                and (found := fitness(trial)) > score
            ):
                best, score = trial, found
    return chart_of(best) if score > first + WORTHWHILE else None
