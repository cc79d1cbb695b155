"""Posterior means and quantiles from a sample, with errors that own up to thin tails."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from integrand.numerics.replicates import weighted_mean
from integrand.numerics.weights import weighted_quantile
from integrand.records import Array

# If fewer effective points than this carry a function's variation, its mean lies in the tail.
FEWEST_CARRIERS = 20
# Below this many, a count of rare events may be short by one that was never drawn.
MANY_CARRIERS = 100
# Mass that a sample lacks is taken to lie this many standard deviations out.
UNSEEN_DISTANCE = 3.0


class Basis(NamedTuple):
    """What a sample contributes to every figure made from it."""

    weights: Array  # (n,), summing to one
    replicate: Array  # (n,)
    ess: float
    unseen_mass: float


class Figures(NamedTuple):
    value: Array
    error: Array
    concentration: Array  # one over the effective number of points behind each figure


def better_of(new: Figures, old: Figures) -> Figures:
    """For each entry, the figure with the smaller error."""
    is_better = new.error < old.error
    return Figures(*(np.where(is_better, *pair) for pair in zip(new, old, strict=True)))


def means(values: Array, basis: Basis) -> Figures:
    """The mean of each column of values (n, k)."""
    mean, error = weighted_mean(values, basis.weights, basis.replicate)
    if np.isinf(basis.ess):
        return Figures(mean, np.zeros_like(mean), np.zeros_like(mean))
    carried = basis.weights[:, None] * np.abs(values - mean)
    deviation, span = carried.sum(0), np.ptp(values, axis=0)
    concentration = np.where((span > 0) & (deviation > 0), ((carried / deviation) ** 2).sum(0), 1.0)
    error = np.hypot(error, UNSEEN_DISTANCE * basis.unseen_mass * deviation)
    # An event that was not seen is rare. Nothing so bounds the mean of an unbounded function.
    is_count = (span == 0) | np.all(values == np.round(values), axis=0) & (span < basis.ess)
    one_event = np.where(span > 0, span, np.maximum(np.abs(mean), 1)) / basis.ess
    error = np.where(
        is_count & (concentration > 1 / MANY_CARRIERS), np.hypot(error, one_event), error
    )
    is_lost = ~is_count & (concentration > 1 / FEWEST_CARRIERS)
    return Figures(mean, np.where(is_lost | np.isnan(error), np.inf, error), concentration)


def quantiles(values: Array, levels: Array, basis: Basis) -> Figures:
    """Quantiles (q, k), with errors from the error of the distribution function (Woodruff 1952)."""
    found, errors = np.empty((2, len(levels), values.shape[1]))
    for k, column in enumerate(values.T):
        found[:, k] = weighted_quantile(column, basis.weights, levels)
        below = (column[:, None] <= found[:, k]).astype(float)
        spread = np.hypot(
            weighted_mean(below, basis.weights, basis.replicate)[1], basis.unseen_mass
        )
        low, high = weighted_quantile(column, basis.weights, levels + np.outer([-2, 2], spread))
        errors[:, k] = (high - low) / 4
    beyond = np.minimum(levels, 1 - levels)[:, None] * basis.ess + np.zeros_like(found)
    return Figures(found, np.where(beyond < FEWEST_CARRIERS / 4, np.inf, errors), 1 / (4 * beyond))


def summarise(values: Array, levels: Array, basis: Basis) -> Figures:
    """Rows for the mean, the standard deviation and each quantile of the columns of values."""
    mean = means(values, basis)
    variance = means((values - mean.value) ** 2, basis)
    sd = np.sqrt(variance.value)
    spread = Figures(sd, variance.error / (2 * sd), variance.concentration)
    value, error, concentration = map(
        np.vstack, zip(mean, spread, quantiles(values, levels, basis), strict=True)
    )
    # An entry that a constraint fixes, such as a correlation matrix's diagonal, is exact.
    is_fixed = np.ptp(values, axis=0) == 0
    value[:, is_fixed], value[1, is_fixed] = values[0, is_fixed], 0
    return Figures(value, np.where(is_fixed, 0, error), concentration)
