"""Readings of the inner bias across the posterior, and the weights that they imply."""

from __future__ import annotations

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from integrand.engine.nested.surrogate import Surrogate
from integrand.latent.gauge import POWERS, Gauge
from integrand.model.space import MAP_STEP
from integrand.numerics.weights import normalised
from integrand.records import Array, Sample
from integrand.run.target import Target

# Errors come from leaving out each of this many groups of readings (Kott 2001, J. Off. Stat. 17).
GROUPS = 16
# Readings for each coefficient that a regression on them may have.
READINGS_PER_TERM = 3
REWEIGHTINGS = 3
# In more dimensions, a cubic has too many terms to evaluate over the sample.
MOST_CUBIC = 10


class Readings:
    """What the gauge has read at some standard points. Moments share the first point's centre."""

    def __init__(self, target: Target, gauge: Gauge, rng: np.random.Generator) -> None:
        self.target, self.gauge, self.rng = target, gauge, rng
        self.points: list[Array] = []
        self.biases: list[float] = []
        self.lacks: list[float] = []  # the true log density, less the one that was sampled
        self.sampled: Surrogate | None = None  # if it was not the target
        self.doubts: list[float] = []
        self.slopes: list[Array] = []
        self.moments: list[Array] = []

    def hyper(self, points: Array) -> Array:
        values = self.target.space.values(points)
        return np.hstack([points[:, :0], *(v.reshape(len(points), -1) for v in values.values())])

    def true_density(self, points: Array) -> tuple[Array, Array]:
        """The target and its gradient, corrected by readings that are not kept."""
        heights, gradients = np.empty(len(points)), np.empty(points.shape)
        for row, point in enumerate(points):
            heights[[row]], gradients[[row]] = self.target.with_gradient(point[None])
            if np.isfinite(heights[row]):
                solution = self.gauge.inner.solve(self.hyper(point[None])[0])
                reading = self.gauge.read(solution, self.rng)
                heights[row] += reading.bias
                gradients[row] += self._pulled_back(point, reading.gradient)
        return heights, gradients

    def add(self, point: Array, *, probe: bool) -> None:
        self.target.ledger.calls += 1
        self.target.ledger.progress.show(self.target.calls)
        solution = self.gauge.inner.solve(self.hyper(point[None])[0])
        if probe:
            self.gauge.inner.require_one_mode(solution)
        reading = self.gauge.read(solution, self.rng)
        if not self.points:
            self.centre, self.scale = reading.centre, np.sqrt(np.abs(reading.moments[1]))
        self.points.append(point)
        self.biases.append(reading.bias)
        self.doubts.append(reading.doubt)
        lack, slope = reading.bias, self._pulled_back(point, reading.gradient)
        if self.sampled is not None:
            own, copied = (each.with_gradient(point[None]) for each in (self.target, self.sampled))
            lack, slope = lack + (own[0] - copied[0])[0], slope + (own[1] - copied[1])[0]
        self.lacks.append(lack)
        self.slopes.append(slope)
        scaled = reading.moments / self.scale ** np.arange(1, POWERS + 1)[:, None]
        shift = (reading.centre - self.centre) / self.scale
        self.moments.append(shifted(scaled, shift).astype(np.float32))

    def _pulled_back(self, point: Array, gradient: Array) -> Array:
        steps = MAP_STEP * np.eye(len(point))
        if len(point) == 0:
            return point
        return (self.hyper(point + steps) - self.hyper(point - steps)) @ gradient / (2 * MAP_STEP)


def shifted(moments: Array, shift: Array) -> Array:
    """The first moments (k, ...) of a variable, after `shift` is added to it."""
    raw, powers = [1.0, *moments], [np.ones_like(shift)]
    for _ in moments:
        powers.append(powers[-1] * shift)
    return np.array(
        [
            sum(math.comb(k, j) * raw[j] * powers[k - j] for j in range(k + 1))
            for k in range(1, len(raw))
        ]
    )


class Correction(NamedTuple):
    """Row 0 uses all of the readings, and each later row leaves out one group."""

    log_factors: Array  # (1 + GROUPS, points): what to add to the sample's log weights
    shares: Array  # (1 + GROUPS, readings): the weight of each reading in a posterior mean
    misfit: float  # a bound on the variance of the bias about its fitted polynomial


def jackknife_error(figures: Array) -> Array:
    """The standard error of row 0, from the rows that each leave out a group."""
    return np.sqrt((GROUPS - 1) * np.var(figures[1:], axis=0))


def correction(readings: Readings, sample: Sample) -> Correction:
    """Fit a polynomial to the bias that the sample still lacks."""
    weights, points = normalised(sample.log_weight), np.array(readings.points)
    centre, (count, dim) = weights @ sample.points, points.shape
    offsets = sample.points - centre
    factor = np.linalg.cholesky((weights * offsets.T) @ offsets)
    x, every = (np.linalg.solve(factor, a.T).T for a in (points - centre, offsets))
    slopes = np.array(readings.slopes) @ factor
    observed = np.column_stack([readings.lacks, slopes])
    fits = [_Fit(x, observed, 2)]
    if READINGS_PER_TERM * math.comb(dim + 3, 3) <= observed.size and dim <= MOST_CUBIC:
        fits.append(_Fit(x, observed, 3))
    fit = fits[-1] if fits[-1].misfit < fits[0].misfit / 2 else fits[0]

    # Beyond the readings, the curvature is unknown and a fitted one could run away.
    reach = np.linalg.norm(x, axis=1).max() + 1
    tamed = every / np.maximum(1, np.linalg.norm(every, axis=1, keepdims=True) / reach)
    spread = _monomials(tamed, fit.terms)
    spread[:, 1 : dim + 1] = every
    matched = _terms(dim, 2)
    if READINGS_PER_TERM * len(matched) > count:
        matched = [term for term in matched if len(set(term)) < 2]
    at_readings, at_sample = _monomials(x, matched), _monomials(every, matched)
    log_factors, shares = [], []
    for left_out in range(-1, GROUPS):
        rows = np.arange(count) % GROUPS != left_out
        log_factors.append(spread @ fit.coefficients(rows))
        is_kept = sample.replicate % GROUPS != left_out
        moved = normalised(np.where(is_kept, sample.log_weight + log_factors[-1], -np.inf))
        # The least weights that give the posterior's own moments (Deville and Sarndal 1992).
        shares.append(np.linalg.lstsq((rows[:, None] * at_readings).T, moved @ at_sample)[0])
    return Correction(np.array(log_factors), np.array(shares), fit.misfit)


class _Fit:
    """Least squares for a polynomial, from rows of a value and its gradient.

    Each column is weighted by how well it fits, since their noises differ and are not known.
    """

    def __init__(self, x: Array, observed: Array, degree: int) -> None:
        count, dim = x.shape
        self.terms, self.observed, self.noises = _terms(dim, degree), observed, np.ones(dim + 1)
        # A complex step differentiates a polynomial exactly.
        slopes = [_monomials(x + 1e-20j * axis, self.terms).imag / 1e-20 for axis in np.eye(dim)]
        self.features = np.stack([_monomials(x, self.terms), *slopes], axis=1)
        for _ in range(REWEIGHTINGS):
            misses = observed - self.features @ self.coefficients(np.ones(count, bool))
            variances = (misses**2).sum(0) / (count - len(self.terms) / (dim + 1))
            self.noises = np.sqrt(variances) + 1e-9
        # By Poincare's inequality, the rest has at most a third of its gradient's variance.
        self.misfit = float(min(variances[0], variances[1:].sum() / 3))

    def coefficients(self, rows: Array) -> Array:
        left = (self.features[rows] / self.noises[:, None]).reshape(-1, len(self.terms))
        sizes = np.linalg.norm(left, axis=0)
        return np.linalg.lstsq(left / sizes, (self.observed[rows] / self.noises).ravel())[0] / sizes


def _terms(dim: int, degree: int) -> list[tuple[int, ...]]:
    """The coordinates that each monomial multiplies, from the constant upwards."""
    return [t for k in range(degree + 1) for t in combinations_with_replacement(range(dim), k)]


def _monomials(x: Array, terms: list[tuple[int, ...]]) -> Array:
    return np.column_stack([x[:, list(term)].prod(1) for term in terms])
