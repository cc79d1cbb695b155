"""Sparse least squares by forward selection."""

from __future__ import annotations

import math

import numpy as np

from integrand.records import Array

# A feature that the chosen ones explain this closely is left out, since the rest is rounding.
COLLINEAR = 1e-11


def select(gram: Array, moments: Array, total: float, allowed: Array, count: float) -> Array:
    """Coefficients of the few allowed features that predict a response better than chance.

    `gram` holds the weighted products of the features, of which the first is a constant and is
    always used. `moments` are their products with the response, and `total` is its own. A feature
    must pass the risk inflation criterion (Foster and George 1994) for `count` effective points.
    """
    diagonal, remaining = gram.diagonal().copy(), moments.copy()
    floor = np.where(allowed, COLLINEAR * diagonal, np.inf)
    needed = -math.expm1(-(2 * math.log(allowed.sum() + 1) + 3) / count)
    rows = np.empty((min(int(allowed.sum()), int(count / 4)) + 1, len(gram)))
    chosen: list[int] = []
    best = 0
    for step in range(len(rows)):
        root = math.sqrt(diagonal[best])
        rows[step] = (gram[best] - rows[:step, best] @ rows[:step]) / root
        explained = remaining[best] / root
        remaining -= explained * rows[step]
        diagonal -= rows[step] ** 2
        total -= explained**2
        chosen.append(best)
        gains = np.where(diagonal > floor, remaining**2 / diagonal, 0)
        best = int(gains.argmax())
        if not gains[best] > needed * total > 0:
            break
    coefficients = np.zeros(len(gram))
    coefficients[chosen] = np.linalg.solve(gram[chosen][:, chosen], moments[chosen])
    return coefficients
