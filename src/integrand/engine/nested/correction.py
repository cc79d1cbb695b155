"""Readings of the inner bias across the posterior, and the weights that they imply."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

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


class Readings:
    """What the gauge has read at some standard points. Moments share the first point's centre."""

    def __init__(self, target: Target, gauge: Gauge, rng: np.random.Generator) -> None:
        self.target, self.gauge, self.rng = target, gauge, rng
        self.points: list[Array] = []
        self.biases: list[float] = []
        self.doubts: list[float] = []
        self.slopes: list[Array] = []
        self.moments: list[Array] = []

    def hyper(self, points: Array) -> Array:
        values = self.target.space.values(points)
        return np.hstack([points[:, :0], *(v.reshape(len(points), -1) for v in values.values())])

    def slope_at(self, point: Array) -> Array:
        """The gradient of the bias at one point, from a reading that is not kept."""
        solution = self.gauge.inner.solve(self.hyper(point[None])[0])
        return self._pulled_back(point, self.gauge.read(solution, self.rng).gradient)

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
        self.slopes.append(self._pulled_back(point, reading.gradient))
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
    misfit: float  # a bound on the variance of the bias about its fitted quadratic


def jackknife_error(figures: Array) -> Array:
    """The standard error of row 0, from the rows that each leave out a group."""
    return np.sqrt((GROUPS - 1) * np.var(figures[1:], axis=0))


def correction(readings: Readings, sample: Sample, tilt: Array) -> Correction:
    """Fit a quadratic to the bias that the sample, which already has a `tilt`, still lacks."""
    weights, points = normalised(sample.log_weight), np.array(readings.points)
    centre, (count, dim) = weights @ sample.points, points.shape
    offsets = sample.points - centre
    factor = np.linalg.cholesky((weights * offsets.T) @ offsets)
    x, every = (np.linalg.solve(factor, a.T).T for a in (points - centre, offsets))
    values, slopes = readings.biases - points @ tilt, (np.array(readings.slopes) - tilt) @ factor
    # Beyond the readings, the curvature is unknown and a fitted one could run away.
    reach = np.linalg.norm(x, axis=1).max() + 1
    tamed = every / np.maximum(1, np.linalg.norm(every, axis=1, keepdims=True) / reach)
    features, spread = _quadratic(x), _quadratic(tamed)
    spread[:, 1 : dim + 1] = every
    derivatives = np.stack(
        [_quadratic(x + e) - _quadratic(x - e) for e in np.eye(dim) / 2] or [features[:0]]
    )
    derivatives = derivatives.reshape(dim, count, features.shape[1]).transpose(1, 0, 2)

    def fitted(rows: Array, noises: Array) -> Array:
        left = np.concatenate([features[rows, None], derivatives[rows]], axis=1) / noises[:, None]
        right = np.column_stack([values[rows], slopes[rows]]) / noises
        left = left.reshape(-1, features.shape[1])
        sizes = np.linalg.norm(left, axis=0)
        return np.linalg.lstsq(left / sizes, right.ravel())[0] / sizes

    # Values and gradients are weighted by how well each fits, as in feasible least squares.
    noises, groups = np.ones(dim + 1), np.arange(count) % GROUPS
    for _ in range(REWEIGHTINGS):
        coefficients = fitted(np.arange(count), noises)
        misses = np.column_stack(
            [values - features @ coefficients, slopes - derivatives @ coefficients]
        )
        noises = np.sqrt(np.mean(misses**2, axis=0)) + 1e-9
    used = np.arange(features.shape[1])
    if READINGS_PER_TERM * len(used) > count:
        used = used[: 1 + 2 * dim]
    calibrated, log_factors, shares = _quadratic(every)[:, used], [], []
    for left_out in range(-1, GROUPS):
        rows = groups != left_out
        log_factors.append(spread @ fitted(rows, noises))
        is_kept = sample.replicate % GROUPS != left_out
        moved = normalised(np.where(is_kept, sample.log_weight + log_factors[-1], -np.inf))
        # The least weights that give the posterior's own moments (Deville and Sarndal 1992).
        shares.append(np.linalg.lstsq((rows[:, None] * features[:, used]).T, moved @ calibrated)[0])
    # By Poincare's inequality, the rest has at most a third of its gradient's variance.
    misfit = min(noises[0] ** 2, (noises[1:] ** 2).sum() / 3)
    return Correction(np.array(log_factors), np.array(shares), misfit)


def _quadratic(x: Array) -> Array:
    """A constant, the coordinates, their squares, and then their products."""
    first, second = np.triu_indices(x.shape[1], 1)
    return np.column_stack([np.ones(len(x)), x, x * x, x[:, first] * x[:, second]])
