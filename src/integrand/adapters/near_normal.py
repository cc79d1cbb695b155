"""Beta and gamma variables whose shapes are parameters, on the logit or log scale.

There they are roughly normal, so they can be non-centred. Their densities are written on that scale
because the libraries' own fail where a value rounds to a bound, or where a shape is huge.
"""

from __future__ import annotations

import math
from typing import Any

from integrand.adapters.source import Recipe, Source

FAMILIES = ("beta", "gamma", "invgamma")
# Below this variance, rounding in the exact density outweighs its distance from the normal's.
NORMAL_VARIANCE = 1e-9
# Above this shape, a difference of log gamma functions is better taken from Stirling's series.
STIRLING_SHAPE = 1e6


def moments(xp: Any, recipe: Recipe) -> tuple[Any, Any]:
    """The mode, and the variance that matches the curvature there."""
    a = 1.0 * recipe.shapes[0]
    if recipe.family == "beta":
        return xp.log(a / recipe.shapes[1]), 1 / a + 1 / recipe.shapes[1]
    return xp.log(recipe.scale * a if recipe.family == "gamma" else recipe.scale / a), 1 / a


def log_density(source: Source, recipe: Recipe, w: Any) -> Any:
    """The log density of the distance from the mode, in standard deviations."""
    xp, log_gamma = source.xp, source.log_gamma
    a, *others = (xp.zeros((), dtype="float64") + shape for shape in recipe.shapes)
    mode, variance = moments(xp, recipe)
    u = mode + xp.sqrt(variance) * w
    if recipe.family == "beta":
        (b,) = others
        low, high = xp.minimum(a, b), xp.maximum(a, b)
        stirling = (high - 0.5) * xp.log1p(low / high) + low * xp.log(a + b) - low
        rise = xp.where(high > STIRLING_SHAPE, stirling, log_gamma(a + b) - log_gamma(high))
        exact = rise - log_gamma(low) - a * xp.logaddexp(0.0, -u) - b * xp.logaddexp(0.0, u)
    else:
        v = (u - xp.log(recipe.scale)) * (1 if recipe.family == "gamma" else -1)
        exact = a * v - xp.exp(v) - log_gamma(a)
    normal = -(w**2 + math.log(2 * math.pi)) / 2
    is_narrow = (variance > 0) & (variance < NORMAL_VARIANCE)
    return xp.where(is_narrow, normal, exact + xp.log(variance) / 2)
