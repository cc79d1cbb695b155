"""The weights that readings of the inner bias imply, and their error."""

from __future__ import annotations

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from integrand.engine.nested.readings import Readings
from integrand.numerics.weights import normalised
from integrand.records import Array, Sample

# Errors come from leaving out each of this many groups of readings (Kott 2001, J. Off. Stat. 17).
GROUPS = 16
# Readings for each coefficient that a regression on them may have.
READINGS_PER_TERM = 3
REWEIGHTINGS = 3
# In more dimensions, a cubic has too many terms to evaluate over the sample.
MOST_CUBIC = 10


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
