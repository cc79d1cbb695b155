"""Integrate a smooth, costly density by way of a cheap copy, whose error is measured."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import special

from integrand.engine.estimate import REPLICATES, integral_of, weight_checks
from integrand.engine.goal import Goal
from integrand.model.parameter import log_standard_normal
from integrand.numerics.climb import Summits
from integrand.numerics.kriging import Kriging
from integrand.numerics.sobol import SobolReplicates
from integrand.numerics.weights import normalised, resample
from integrand.records import Array, Check, Outcome, Sample

METHOD = "importance sampling of a checked surrogate"
# The kernel's lengths, in standard deviations. The one that predicts new calls best is used.
LENGTHS = (2.5, 6.0, 15.0)
# The linear system of the interpolation may have this many rows.
MOST_EQUATIONS = 3000
MOST_ROUNDS = 8
# The noise of values and of gradients, as shares of the kernel's variance. The least keeps a nearly
# flat kernel's system definite.
NUGGETS, NOISY_NUGGETS = [(1e-11, 1e-11)], [(1e-2, 1e-3), (1e-4, 1e-4), (1e-5, 1e-6)]
# A surrogate of noisy calls may stop improving at this miss, which later calls correct.
NOISY_MISPLACED = 0.5
# Points this far below the summit, and one more for each dimension, would only distort the fit.
DEPTH = 14.0
# It may go this far past its points, in standard deviations, and this many nats above them.
BEYOND = 1.5
# The share of the mass that a surrogate may misplace at any tolerance. The last may double it.
MOST_MISPLACED = 0.01
STEP = 0.01  # of a standard deviation, for differences
PILOT_POINTS = 4096
MOST_POINTS = 2**18

Evaluator: TypeAlias = Callable[[Array], tuple[Array, Array]]  # log densities and gradients


class Surrogate:
    """The normal at a summit, plus an interpolation of what exact calls show it to lack."""

    def __init__(self, summit: Summits, *, is_noisy: bool) -> None:
        self.is_noisy = is_noisy
        self.centre, self.factor, self.height = (
            summit.points[0],
            summit.factors[0],
            summit.heights[0],
        )
        dim = len(self.centre)
        self.points, self.values, self.gradients = (
            np.empty((0, dim)),
            np.empty(0),
            np.empty((0, dim)),
        )
        self.reach, self.ceiling = np.inf, self.height + BEYOND
        self.candidates: list[Kriging] = []
        self.chosen: Kriging | None = None

    def __call__(self, z: Array, kriging: Kriging | None = None) -> Array:
        x, kriging = self._whitened(z), kriging or self.chosen
        normal = self.height - 0.5 * np.vecdot(x, x)
        if kriging is None:
            return normal
        # An interpolant means nothing far beyond its points.
        x /= np.maximum(1, np.linalg.norm(x, axis=1, keepdims=True) / self.reach)
        parts = np.array_split(x, 1 + len(x) // PILOT_POINTS)
        return np.minimum(normal + np.concatenate([kriging(part) for part in parts]), self.ceiling)

    def with_gradient(self, z: Array, kriging: Kriging | None = None) -> tuple[Array, Array]:
        rises = [self(z + step, kriging) - self(z - step, kriging) for step in STEP * self.factor.T]
        return self(z, kriging), np.linalg.solve(self.factor.T, rises).T / (2 * STEP)

    def miss(self, z: Array, found: tuple[Array, Array], kriging: Kriging | None = None) -> Array:
        """The relative error of the density at each point. Noisy calls show it best in slopes."""
        if not self.is_noisy:
            return np.abs(np.expm1(found[0] - self(z, kriging)))
        slopes = (found[1] - self.with_gradient(z, kriging)[1]) @ self.factor
        return np.linalg.norm(slopes, axis=1) / np.sqrt(3)

    def learn(self, z: Array, heights: Array, gradients: Array, importance: Array) -> None:
        kept = np.isfinite(heights)
        kept &= np.maximum(heights, self(z)) > self.height - DEPTH - len(self.centre)
        z, heights, x = z[kept], heights[kept], self._whitened(z[kept])
        found = heights, gradients[kept]
        misses = [importance[kept] @ self.miss(z, found, k) for k in self.candidates]
        self.points = np.vstack([self.points, x])
        self.reach = float(np.linalg.norm(self.points, axis=1).max()) + BEYOND
        self.ceiling = max(self.ceiling, heights.max() + BEYOND)
        self.values = np.append(self.values, heights - self.height + 0.5 * np.vecdot(x, x))
        self.gradients = np.vstack([self.gradients, gradients[kept] @ self.factor + x])
        self.candidates = [
            Kriging(self.points, self.values, self.gradients, length, nugget)
            for length in LENGTHS
            for nugget in (NOISY_NUGGETS if self.is_noisy else NUGGETS)
        ]
        self.chosen = self.candidates[int(np.argmin(misses)) if misses else int(not self.is_noisy)]

    def _whitened(self, z: Array) -> Array:
        return np.linalg.solve(self.factor, (z - self.centre).T).T


def by_surrogate(
    evaluate: Evaluator, copy: Surrogate, goal: Goal, rng: np.random.Generator
) -> Outcome | None:
    """The integral about one smooth summit, or None if no surrogate passes its check.

    Each round tests the surrogate at new points, spread wider than its mass, before it learns them.
    """
    frame, allowed = (copy.centre, copy.factor), min(goal.tolerance / 2, MOST_MISPLACED)
    dim, before = len(copy.centre), np.inf
    count = 20 + 4 * dim
    for done in range(MOST_ROUNDS):
        for _ in range(2):
            pilot = _sampled(copy, frame, PILOT_POINTS, rng)
            frame = _matched(pilot, frame)
        # The first batch only teaches, and so need not be large enough for a test.
        z, importance = _test_points(pilot, count if done else count // 2, rng)
        heights, gradients = evaluate(z)
        misplaced = float(importance @ copy.miss(z, (heights, gradients)))
        is_last = done == MOST_ROUNDS - 1 or (len(copy.points) + count) * (dim + 1) > MOST_EQUATIONS
        if copy.is_noisy and (is_last or misplaced > before / 3) and misplaced < NOISY_MISPLACED:
            copy.learn(z, heights, gradients, importance)
            return _outcome(copy, frame, goal, 0.0, rng)
        # The bare normal is never accepted, so that two batches at least have seen the tails.
        if done and misplaced < (2 * MOST_MISPLACED if is_last else allowed):
            return _outcome(copy, frame, goal, misplaced, rng)
        if is_last or np.any(np.isinf(heights) & (importance > 0.1 / count)):
            break
        try:
            copy.learn(z, heights, gradients, importance)
        except np.linalg.LinAlgError:
            break
        before = misplaced
    return None


def _sampled(
    copy: Surrogate, frame: tuple[Array, Array], size: int, rng: np.random.Generator
) -> Sample:
    """Sobol points of a normal whose tails are stretched by sinh, less so in more dimensions."""
    (centre, factor), dim = frame, len(frame[0])
    normal = special.ndtri(SobolReplicates(dim, REPLICATES, rng).take(size // REPLICATES))
    bend = min(0.5, 0.8 / np.sqrt(dim))
    points = centre + np.sinh(bend * normal) / bend @ factor.T
    log_proposal = (log_standard_normal(normal) - np.log(np.cosh(bend * normal))).sum(1)
    log_density = copy(points)
    log_weight = log_density - log_proposal + np.linalg.slogdet(factor)[1]
    return Sample(points, log_density, log_weight, np.arange(len(points)) % REPLICATES)


def _matched(sample: Sample, frame: tuple[Array, Array]) -> tuple[Array, Array]:
    """The sample's mean and a root of its covariance, which the old one keeps from collapsing."""
    weights = normalised(sample.log_weight)
    centre = weights @ sample.points
    offsets = sample.points - centre
    covariance = 0.9 * (weights * offsets.T) @ offsets + 0.1 * frame[1] @ frame[1].T
    return centre, np.linalg.cholesky(covariance)


def _test_points(sample: Sample, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points of the density and of a flattened one, with the weights that undo the flattening."""
    flattening = min(0.7, 1.2 / np.sqrt(sample.points.shape[1]))
    own = normalised(sample.log_weight)
    mixed = (own + 2 * normalised(sample.log_weight - flattening * sample.log_density)) / 3
    order = np.argsort(sample.log_density)  # Systematic draws in this order reach every depth.
    rows = np.unique(order[resample(mixed[order], count, rng)])
    return sample.points[rows], normalised(np.log(own[rows] / mixed[rows]))


def _outcome(
    copy: Surrogate,
    frame: tuple[Array, Array],
    goal: Goal,
    misplaced: float,
    rng: np.random.Generator,
) -> Outcome | None:
    size = PILOT_POINTS
    while True:
        sample = _sampled(copy, frame, size := 2 * size, rng)
        log_integral, error, ess = integral_of(sample)
        if goal.shortfall(3 * error, ess) <= 1 or size >= max(MOST_POINTS, 4 * goal.ess):
            break
    checks = weight_checks(sample)
    if misplaced:
        checks["surrogate"] = Check(
            misplaced, 2 * MOST_MISPLACED, "share of the mass that exact calls would move"
        )
    outcome = Outcome(
        METHOD,
        log_integral,
        float(np.hypot(error, misplaced)),
        sample,
        ess,
        checks,
        mode_points=copy.centre[None],
        mode_index=np.zeros(len(sample.points), int),
        unseen_mass=misplaced / 2,
    )
    return None if outcome.failures else outcome
