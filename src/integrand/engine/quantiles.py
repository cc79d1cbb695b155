"""Weighted quantiles, with errors from the error of the distribution function (Woodruff 1952)."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from integrand.engine.expectation import FEWEST_CARRIERS, Basis, Figures
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import resample
from integrand.records import Array

# A larger sample is sorted only near each quantile, which a pilot of its points brackets.
MOST_SORTED, PILOT = 2**16, 2**13
# The bracket reaches this many of the pilot's standard errors to each side.
BRACKET = 5.0
# For more levels than this, one sort costs less than their brackets.
MOST_BRACKETED = 8


def quantiles(values: Array, levels: Array, basis: Basis) -> Figures:
    """Quantiles (q, k) of the columns of values (n, k)."""
    sorter = _Sorter(basis)
    found, errors = np.empty((2, len(levels), values.shape[1]))
    for k, column in enumerate(values.T):
        found[:, k], errors[:, k] = sorter.figures(column, levels)
    beyond = np.minimum(levels, 1 - levels)[:, None] * basis.ess + np.zeros_like(found)
    return Figures(found, np.where(beyond < FEWEST_CARRIERS / 4, np.inf, errors), 1 / (4 * beyond))


class _Sorter:
    """What the quantiles of all columns of one sample share."""

    def __init__(self, basis: Basis) -> None:
        self.rows, self.unseen_mass = np.flatnonzero(basis.weights > 0), basis.unseen_mass
        self.weights, self.replicate = basis.weights[self.rows], basis.replicate[self.rows]
        self.totals = np.bincount(basis.replicate, basis.weights)
        # The error of a sum is a fixed multiple of the spread of its replicates.
        probe = np.arange(len(self.totals))
        self.widening = error_of_sum(probe.astype(float), probe) / probe.std()

    def figures(self, column: Array, levels: Array) -> Array:
        """The quantiles and their errors, of shape (2, q)."""
        column = column[self.rows]
        if len(column) > MOST_SORTED and 0 < len(levels) <= MOST_BRACKETED:
            found = np.hstack([self._bracketed(column, level) for level in levels[:, None]])
            if not np.isnan(found).any():
                return found
        return self._among(column, np.argsort(column), np.zeros(len(self.totals)), levels, None)

    def _bracketed(self, column: Array, level: Array) -> Array:
        """The figures of one level, or NaN if the bracket turns out to be too narrow."""
        reach = BRACKET * (np.sqrt(level * (1 - level) / PILOT) + 1 / PILOT) + 2 * self.unseen_mass
        pilot = np.sort(column[self._pilot])
        places = (np.clip(level + reach * [-1, 1], 0, 1) * (PILOT - 1)).astype(int)
        low, high = pilot[places]
        is_below = column < low
        inside = np.flatnonzero(~is_below & (column <= high))
        if len(inside) == 0:
            return np.full((2, 1), np.nan)
        below = np.bincount(self.replicate, self.weights * is_below, len(self.totals))
        return self._among(column, inside[np.argsort(column[inside])], below, level, np.nan)

    @cached_property
    def _pilot(self) -> Array:
        """Rows drawn by weight. No figure depends on which they are."""
        return np.sort(resample(self.weights, PILOT, np.random.default_rng(0)))

    def _among(
        self, column: Array, order: Array, below: Array, levels: Array, outside: float | None
    ) -> Array:
        """The figures from a sorted run of rows, before which each replicate has the mass `below`.

        A quantile that lies beyond the run is `outside`, or else the nearest value.
        """
        values, weights, replicate = column[order], self.weights[order], self.replicate[order]
        middles = (below.sum() + np.cumsum(weights) - weights / 2) / self.totals.sum()
        found = np.interp(levels, middles, values, outside, outside)
        ends = np.searchsorted(values, found, "right")
        sums = below + np.reshape(
            [np.bincount(replicate[:end], weights[:end], len(below)) for end in ends],
            (len(levels), len(below)),
        )
        sums -= sums.sum(1, keepdims=True) * self.totals
        spread = np.hypot(self.widening * sums.std(1), self.unseen_mass)
        low, high = np.interp(levels + np.outer([-2, 2], spread), middles, values, outside, outside)
        return np.array([found, (high - low) / 4])
