"""Pareto smoothing of importance weights (Vehtari et al. 2024, JMLR 25, 72)."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from integrand.numerics.rules import midpoints
from integrand.numerics.weights import pareto_k
from integrand.records import Array

# The paper shrinks the fitted shape towards 0.5, with the weight of this many draws.
PRIOR_DRAWS = 10
LARGEST_LOG = 700.0


def pareto_smoothed(log_weight: Array) -> Array:
    """Log weights whose largest are replaced by the quantiles of a fitted Pareto tail."""
    top = log_weight.max()
    weights = np.exp(log_weight - top)
    if not np.isfinite(shape := pareto_k(weights)):
        return log_weight
    order = np.argsort(weights, kind="stable")
    cutoff = weights[order[-int(np.ceil(min(len(order) / 5, 3 * np.sqrt(len(order))))) - 1]]
    tail = order[weights[order] > cutoff]
    excess = (weights[tail] - cutoff) / (1 - cutoff)

    # The fit's scale is the one whose likeliest shape is the shape before shrinking.
    fitted = shape + PRIOR_DRAWS * (shape - 0.5) / len(tail)

    def surplus(growth: float) -> float:
        return float(np.log(1 - excess + excess * np.exp(growth)).mean() - fitted)

    if not surplus(-LARGEST_LOG) < 0 < surplus(LARGEST_LOG):
        return log_weight  # The tail spans more than a float can hold.
    growth = optimize.brentq(surplus, -LARGEST_LOG, LARGEST_LOG, xtol=1e-14)
    scale = (1 - cutoff) * (fitted / np.expm1(growth) if growth else excess.mean())
    depth = -np.log1p(-midpoints(len(tail)))
    smoothed = log_weight.copy()
    smoothed[tail] = top + np.log(
        np.minimum(cutoff + scale * depth * special.exprel(shape * depth), 1)
    )
    return smoothed
