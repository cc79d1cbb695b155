"""Standard errors from how independent replicates differ."""

from __future__ import annotations

import numpy as np
from scipy import sparse, special

from integrand.records import Array


def sums_by_replicate(terms: Array, replicate: Array, count: int) -> Array:
    """The sums (count, k) of terms (n, k) in each replicate."""
    size = len(terms)
    return sparse.csc_array((np.ones(size), replicate, np.arange(size + 1)), (count, size)) @ terms


def error_of_sum(terms: Array, replicate: Array) -> Array:
    """The standard error of the sum of terms (n, ...) over all points.

    It is widened a little, so that two errors cover 95% although the spread is itself estimated.
    """
    count = int(replicate.max()) + 1
    sums = sums_by_replicate(terms.reshape(len(terms), -1), replicate, count)
    widening = special.stdtrit(count - 1, special.ndtr(2)) / 2
    return widening * np.sqrt(count) * sums.reshape(count, *terms.shape[1:]).std(0, ddof=1)
