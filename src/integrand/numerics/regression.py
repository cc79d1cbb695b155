"""Sparse least squares by forward selection."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import lapack

from integrand.records import Array

# A feature that the chosen ones explain this closely is left out, since the rest is rounding.
COLLINEAR = 1e-11


def select(
    gram: Array, moments: Array, total: float, allowed: Array, count: float, forced: int = 1
) -> Array:
    """Coefficients of the few allowed features that predict a response better than chance.

    `gram` holds the weighted products of the features, of which the first `forced` are always
    used. `moments` are their products with the response, and `total` is its own. Any other feature
    must pass the risk inflation criterion (Foster and George 1994) for `count` effective points.
    """
    rows = np.empty((forced + min(int(allowed.sum()), int(count / 4)), len(gram)))
    lower = np.linalg.cholesky(gram[:forced, :forced])
    rows[:forced] = lapack.dtrtrs(lower, gram[:forced], lower=True)[0]
    known = lapack.dtrtrs(lower, moments[:forced], lower=True)[0]
    diagonal = gram.diagonal() - (rows[:forced] ** 2).sum(0)
    remaining, total = moments - known @ rows[:forced], total - known @ known
    floor = np.where(allowed, COLLINEAR * gram.diagonal(), np.inf)
    needed = -math.expm1(-(2 * math.log(allowed.sum() + 1) + 3) / max(count - forced, 1))
    chosen = list(range(forced))
    for step in range(forced, len(rows)):
        gains = np.where(diagonal > floor, remaining**2 / diagonal, 0)
        best = int(gains.argmax())
        if not gains[best] > needed * total > 0:
            break
        root = math.sqrt(diagonal[best])
        rows[step] = (gram[best] - rows[:step, best] @ rows[:step]) / root
        remaining -= remaining[best] / root * rows[step]
        diagonal -= rows[step] ** 2
        total -= gains[best]
        chosen.append(best)
    coefficients = np.zeros(len(gram))
    coefficients[chosen] = np.linalg.solve(gram[chosen][:, chosen], moments[chosen])
    return coefficients
