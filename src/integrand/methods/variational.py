"""The normal that maximises the evidence lower bound (Kucukelbir et al. 2017, JMLR 18, 14)."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from integrand.engine.approximation import Approximation
from integrand.engine.modes import carried
from integrand.errors import UnreliableError
from integrand.model.charts import ScaleChart
from integrand.numerics.bumps import Bumps
from integrand.numerics.climb import Summits, rounding_noise
from integrand.numerics.limited_memory import ascend
from integrand.numerics.sobol import sobol
from integrand.records import Array, Outcome
from integrand.run.charted import charted
from integrand.run.target import Target

Family: TypeAlias = Literal["full-rank", "mean-field"]

FEWEST_PAIRS = 16
# The optimum is settled when fresh draws can raise the bound by no more than this.
SETTLED = 0.005
MOST_ITERATIONS = 100
# One round may cost this share of the calls that are left, and all of them no more than this many.
ROUND_SHARE = 0.25
MOST_CALLS = 600_000
# No round starts that could not afford this many gradients of the bound.
FEWEST_ITERATIONS = 8
BOUND_PAIRS = 1024


def variational(
    target: Target, chart: ScaleChart, summit: Summits, family: Family, rng: np.random.Generator
) -> Outcome:
    """Maximise the bound over fixed draws, and double them until fresh ones gain nothing.

    Fixed draws make the problem deterministic, so it needs no step size (Giordano, Ingram and
    Broderick 2024, JMLR 25, 18). It starts from the normal at `summit`.
    """
    target.enter("optimising the bound")
    dim = target.dim
    surface, start = charted(target, chart), carried(chart, summit)
    mean, frame = start.points[0], start.factors[0]
    if not np.isfinite(start.log_masses[0]):
        mean, frame = np.zeros(dim), np.eye(dim)
    is_full = family == "full-rank"
    factor = frame if is_full else np.diag(1 / np.linalg.norm(np.linalg.inv(frame), axis=0))

    pairs, gain = max(FEWEST_PAIRS, 2 ** dim.bit_length()), np.inf
    last_call = target.calls + MOST_CALLS
    while gain > SETTLED:
        cost = 2 * pairs * (1 if surface.has_gradient else dim + 1)
        affordable = int(min(ROUND_SHARE * target.calls_left, last_call - target.calls) / cost)
        if affordable < FEWEST_ITERATIONS and np.isfinite(gain):
            break
        if FEWEST_ITERATIONS * cost > target.calls_left:
            raise UnreliableError(
                f"Optimising the bound needs at least {FEWEST_ITERATIONS * cost:,} calls, and "
                f"{target.calls_left:,.0f} are left. Raise max_calls, or give the model a gradient."
            )
        bound = _Bound(surface, _matched_draws(pairs, dim, rng), mean, frame, factor, is_full)
        mean, factor, gain = bound.maximised(
            int(np.clip(affordable, FEWEST_ITERATIONS, MOST_ITERATIONS))
        )
        frame, pairs = factor if is_full else frame, 2 * pairs

    normal = Bumps.normal(mean, factor)
    points = normal.around_each(_matched_draws(max(BOUND_PAIRS, 4 * dim), dim, rng))
    elbo = float(np.mean(surface(points) - normal.log_density(points)))
    _require_finite(elbo)
    outcome = Approximation(chart, normal).outcome(f"{family} variational bound", elbo, rng)
    note = f"The calls ran out while fresh draws still raised the bound by {gain:.2g}."
    return replace(outcome, notes=outcome.notes + (note,) * (gain > SETTLED))


def _matched_draws(pairs: int, dim: int, rng: np.random.Generator) -> Array:
    """Normal draws whose first three moments are exact, so that a normal is fitted exactly."""
    half = special.ndtri(sobol(pairs, dim, rng))
    values, vectors = np.linalg.eigh(half.T @ half / pairs)
    half = half @ (vectors / np.sqrt(values)) @ vectors.T
    return np.vstack([half, -half])


def _require_finite(bound: float) -> None:
    if not np.isfinite(bound):
        raise UnreliableError(
            "The bound is -inf, since the density is zero or NaN where a normal has mass. "
            "Declare the support at which the density ends, or use fit."
        )


class _Bound:
    """The bound over fixed draws, as a function of a shift and a reshaping of one normal."""

    def __init__(
        self, surface: Target, draws: Array, mean: Array, frame: Array, factor: Array, is_full: bool
    ) -> None:
        self.surface, self.draws, self.mean, self.frame = surface, draws, mean, frame
        self.factor, dim = factor, len(mean)
        self.entries = np.tril_indices(dim) if is_full else np.diag_indices(dim)
        self.on_diagonal = self.entries[0] == self.entries[1]
        self.frame_in_factor = np.linalg.solve(factor, frame)
        self.level: float | None = None

    def maximised(self, evaluations: int) -> tuple[Array, Array, float]:
        """The best mean and factor, and how far the bound rose."""
        start = np.zeros((1, len(self.mean) + len(self.on_diagonal)))
        # The variables have about unit curvature, so a small gradient ends the climb at once.
        end = ascend(self._rise, start, evaluations - 1, reach=1.0, noise=SETTLED / 10)
        mean, shape = self._unpacked(end.points[0])
        return mean, self.factor @ shape, float(end.heights[0])

    def _unpacked(self, change: Array) -> tuple[Array, Array]:
        shift, entries = np.split(change, [len(self.mean)])
        shape = np.zeros_like(self.factor)
        # Halving the logs gives every variable about unit curvature.
        shape[self.entries] = np.where(self.on_diagonal, np.exp(entries / 2), entries)
        return self.mean + self.frame @ shift, shape

    def _rise(self, changes: Array) -> tuple[Array, Array]:
        """How far the bound is above its first value, and its gradient, for a batch of one."""
        mean, shape = self._unpacked(changes[0])
        heights, slopes = self._slopes(mean + self.draws @ (self.factor @ shape).T)
        bound = heights.mean() + np.log(np.diag(shape)).sum()
        if self.level is None:
            _require_finite(bound)
            self.level = float(bound)
        by_shape = (slopes.T @ self.draws / len(slopes))[self.entries]
        by_shape = np.where(self.on_diagonal, (by_shape * shape[self.entries] + 1) / 2, by_shape)
        by_shift = slopes.mean(0) @ self.frame_in_factor
        gradient = np.concatenate([by_shift, by_shape])
        rise = bound - self.level if np.isfinite(gradient).all() else -np.inf
        return np.array([rise]), gradient[None]

    def _slopes(self, points: Array) -> tuple[Array, Array]:
        """The log density, and its derivatives along the columns of the factor."""
        if self.surface.has_gradient:
            heights, gradient = self.surface.with_gradient(points)
            return heights, gradient @ self.factor
        heights = self.surface(points)
        step = np.clip(2 * np.sqrt(rounding_noise(self.surface, np.median(heights))), 1e-6, 0.1)
        rises = [self.surface(points + step * column) - heights for column in self.factor.T]
        return heights, np.transpose(rises) / step
