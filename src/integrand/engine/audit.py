"""Look for mass that the proposal misses, which its own weights cannot show.

Chains sample the posterior times the importance weight, clipped to [1, ceiling]. That pulls them to
wherever the proposal is thin, and multiplies the time that they spend in any region that it misses
by the ceiling.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.engine.pool import Weighted
from integrand.engine.rays import uniform_coordinates
from integrand.engine.search import as_mixture
from integrand.numerics.climb import Summits
from integrand.numerics.mixture import Mixture
from integrand.numerics.moves import Chains
from integrand.numerics.weights import resample, weighted_quantile
from integrand.records import Array
from integrand.run.target import Target

CHAINS = 32
CLONED = 6
# A region is missed if its weights exceed 1% of the whole final sample's, or this at least.
LOWEST_CEILING = 50.0
# The chains may spend this share of their time in missed regions.
TIME_ALLOWED = 0.05
# Points of the posterior are typical down to the density below which this share of it lies.
TYPICAL = 0.002


@dataclass(frozen=True)
class Findings:
    """The states (steps, chains) of an audit's chains, and what they imply."""

    points: Array
    log_density: Array
    missed: Array
    unseen_mass: float

    @property
    def time_missed(self) -> float:
        return float(self.missed.mean())


def steps_for(dim: int) -> int:
    return min(12 + 3 * dim, 100)


def ceiling_for(draws: float) -> float:
    return max(LOWEST_CEILING, draws / 100)


def overlooked(
    target: Target, proposal: Mixture, pool: Weighted, ceiling: float, seen: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Points as dense as the posterior's own that the proposal misses, the worst first.

    The candidates are those `seen` while exploring, and the images of the outermost points across
    each uniform prior, which is where the mass goes on if the parameter is an angle.
    """
    typical = weighted_quantile(pool.log_density, pool.weights, np.array(TYPICAL))
    inner = pool.points[pool.log_density >= typical]
    axes = np.flatnonzero(uniform_coordinates(target))
    rows = np.argsort(inner[:, axes], axis=0)[[0, 1 % len(inner), -2 % len(inner), -1]]
    images, axes = inner[rows.ravel()], np.tile(axes, 4)
    edge = images[np.arange(len(axes)), axes]
    images[np.arange(len(axes)), axes] = -np.sign(edge) * np.maximum(np.abs(edge), 2.5)
    images = images[np.abs(edge) > 1.5]
    points, log_density = np.vstack([seen[0], images]), np.concatenate([seen[1], target(images)])
    excess = log_density - proposal.log_density(points) - pool.log_integral
    rows = np.unique(-excess, return_index=True)[1]
    rows = rows[(excess[rows] > np.log(ceiling)) & (log_density[rows] > typical - 2)]
    return points[rows], log_density[rows]


def audit(
    target: Target,
    proposal: Mixture,
    pool: Weighted,
    peaks: Summits,
    ceiling: float,
    rng: np.random.Generator,
) -> Findings:
    target.enter("auditing")
    top = np.log(ceiling)

    def log_goal(points: Array, log_density: Array, log_guide: Array) -> Array:
        return log_density + np.clip(log_density - log_guide - pool.log_integral, 0, top)

    library = resample(pool.weights, 512, rng)
    starts, starved = _starts(proposal, pool, library, rng), _starved(peaks, pool.points[library])
    points = np.vstack([pool.points[starts], starved.points])
    log_density = np.concatenate([pool.log_density[starts], starved.heights])
    chains = Chains(target, points, log_density, proposal, pool.points[library], rng, log_goal)
    steps, states = steps_for(target.dim), []
    for step in range(steps):
        chains.step(tune=False, tune_each=True)
        if step in (steps // 6, steps // 3):
            # The chains that have found the thinnest places take over from those that found least.
            excess, rows = chains.log_density - chains.log_guide, np.arange(len(points))
            rows[np.argsort(excess[:CHAINS])[:CLONED]] = np.argsort(-excess)[:CLONED]
            chains.keep(rows)
        if step >= steps // 2:
            states.append((chains.points.copy(), chains.log_density.copy(), chains.height.copy()))
    points, log_density, height = map(np.array, zip(*states, strict=True))
    pull = np.exp(height - log_density)
    missed = pull > 0.999 * ceiling
    return Findings(points, log_density, missed, float((missed / pull).sum() / (1 / pull).sum()))


def _starts(proposal: Mixture, pool: Weighted, library: Array, rng: np.random.Generator) -> Array:
    """Typical points with the largest weights, at the ends of the coordinates, and at random."""
    typical = pool.log_density >= pool.log_density[library].min() - 1
    rows = np.union1d(library, np.flatnonzero(typical & (pool.weights > 0))[-2000:])
    log_weight = pool.log_density[rows] - proposal.log_density(pool.points[rows])
    heaviest = rows[np.argsort(-log_weight)[: CHAINS // 3]]
    ends = np.unique([pool.points[rows].argmin(0), pool.points[rows].argmax(0)])
    outermost = rng.permutation(rows[ends])[: CHAINS // 2]
    return np.concatenate([heaviest, outermost, library])[:CHAINS]


def _starved(peaks: Summits, draws: Array) -> Summits:
    """Starts on the peaks that have far fewer draws than their Laplace masses suggest.

    A mode's mass can lie well away from its peak, and then the proposal may have let it go.
    """
    laplace = as_mixture(peaks)
    drawn = np.bincount(laplace.squared_distances(draws).argmin(0), minlength=len(peaks)) / len(
        draws
    )
    lack = laplace.weights**0.5 / (drawn + 1 / len(draws))
    order = np.argsort(-lack)[:4]
    return peaks[np.repeat(order[(lack[order] > 3) & (drawn[order] < 0.1)], 3)]
