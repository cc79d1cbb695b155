"""Standard errors from how independent replicates differ."""

from __future__ import annotations

import numpy as np
from scipy import sparse, special

from integrand.records import Array


def error_of_sum(terms: Array, replicate: Array) -> Array:
    """The standard error of the sum of terms (n, ...) over all points.

    It is widened a little, so that two errors cover 95% although the spread is itself estimated.
    """
    size, count = len(terms), int(replicate.max()) + 1
    membership = sparse.csc_array((np.ones(size), replicate, np.arange(size + 1)), (count, size))
    sums = (membership @ terms.reshape(size, -1)).reshape(count, *terms.shape[1:])
    widening = special.stdtrit(count - 1, special.ndtr(2)) / 2
    return widening * np.sqrt(count) * sums.std(0, ddof=1)
