"""Choose how far to centre each hierarchical variable, from how much the data say about it.

Non-centring removes the prior's funnel, but where the data are strong it makes another. So each
entry is standardised by its conditional posterior, with the likelihood taken as normal (Tan 2021,
JRSS B 83, 30). This changes the coordinates and their Jacobian, and never the integral.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize

from integrand.adapters.hierarchy import Hierarchy, Reading
from integrand.model.density import Density
from integrand.model.joint import JointSpace
from integrand.model.supports import Support
from integrand.records import Array, Values

# Only a rough point is needed, within the bulk of the prior.
CLIMBING_CALLS = 100
FARTHEST = 6.0
# A reading hides any other mode from the search, so the likelihood must be concave in that
# variable at this many draws from the prior too.
CONCAVITY_DRAWS = 3
STEP = 1e-4
UNREACHABLE = 1e30  # L-BFGS-B stops at an infinite loss, and backs away from a large one.
# Differences of gradients are good to about this share of the largest.
ROUNDING = 1e-6
# Each entry costs a gradient, and `fit` takes no model with more entries than this.
MOST_ENTRIES = 1000


@np.errstate(all="ignore")
def fitted_to_data(space: JointSpace, chart: Hierarchy, likelihood: Density) -> Hierarchy:
    """The chart that suits the posterior, from the one that suits the prior."""
    if space.dim > MOST_ENTRIES or not likelihood.has_gradient:
        return chart
    multipliers = {name: _multipliers(space, chart, likelihood, name) for name in chart.exact}
    names = [
        k for k in chart.exact + chart.near_normal if _has_funnel(chart, k) or multipliers.get(k)
    ]
    if not names:
        return chart
    peak = _climb(space, likelihood)
    draws = np.random.default_rng(0).standard_normal((CONCAVITY_DRAWS, space.dim))
    points = [space.values(z[None]) for z in [peak, *draws]]
    readings, centred = {}, []
    for name, _, columns in space.blocks():
        if name not in names:
            continue
        support = space.parameters[name].support
        (u, slope, precision), *elsewhere = (_bend(likelihood, name, support, x) for x in points)
        if not (np.isfinite(slope + precision).all() and np.any(precision > 0)):
            continue
        precisions = [precision, *(found[2] for found in elsewhere)]
        is_concave = not any(np.any(p < -ROUNDING * np.abs(p).max()) for p in precisions)
        if is_concave and _is_normal_in_each_entry(chart, name):
            informed = precision > ROUNDING * precision.max()
            mean = u + np.where(informed, slope / precision, 0)
            mean, precision = np.reshape([mean, precision * informed], (2, *support.shape))
            factors = multipliers.get(name, ())
            factor = math.prod(points[0][k][0] for k in factors)
            readings[name] = Reading(mean * factor, precision / factor**2, factors)
        elif _has_funnel(chart, name):
            moved = space.values(peak + STEP * np.eye(space.dim)[columns])[name]
            spread = (support.unconstrain(moved).diagonal() - u) / STEP
            if np.median(precision * spread**2) > 1:
                centred.append(name)
    return Hierarchy(chart.source, chart.held, readings, centred) if readings or centred else chart


def _has_funnel(chart: Hierarchy, name: str) -> bool:
    variable = chart.variables[name]
    if variable.recipe is None or variable.is_root or variable.bounds is None:
        return False
    is_mixed = variable.mixes_entries and variable.shape != ()
    return name in chart.near_normal or variable.recipe.scale is None or is_mixed


def _multipliers(
    space: JointSpace, chart: Hierarchy, likelihood: Density, name: str
) -> tuple[str, ...]:
    """The scales by which the user has non-centred a variable: the data see only the product."""
    offsets = chart.variables[name]
    if not (offsets.is_root and offsets.shape and _is_normal_in_each_entry(chart, name)):
        return ()
    found, rng = [], np.random.default_rng(0)
    for other, scale in chart.variables.items():
        is_scale = scale.is_root and scale.bounds is not None and np.all(scale.bounds[0] == 0)
        pairs = zip(scale.shape[::-1], offsets.shape[::-1], strict=False)
        fits = len(scale.shape) <= len(offsets.shape) and all(a in (1, b) for a, b in pairs)
        if is_scale and fits and not np.any(offsets.bounds[0] == 0):  # type: ignore[index]
            point = space.values(np.tile(rng.uniform(-0.5, 0.5, space.dim), (3, 1)))
            ratio = rng.uniform(0.5, 0.9, scale.shape)
            point[other], point[name] = point[other].copy(), point[name].copy()
            point[other][1:] *= ratio
            point[name][2] /= ratio
            before, scaled, restored = likelihood(point, 3)
            if abs(restored - before) < ROUNDING * abs(scaled - before):
                found.append(other)
    return tuple(found)


def _is_normal_in_each_entry(chart: Hierarchy, name: str) -> bool:
    variable = chart.variables[name]
    is_normal = variable.recipe is not None and variable.recipe.family == "norm"
    return name in chart.near_normal or (is_normal and not variable.mixes_entries)


def _climb(space: JointSpace, likelihood: Density) -> Array:
    def loss(z: Array) -> tuple[float, Array]:
        values, log_prior = space.transform(z[None])
        log_likelihood, gradients = likelihood.with_gradient(values, 1)
        height, slope = log_prior[0] + log_likelihood[0], space.pull_back(z[None], gradients)[0]
        return (-height, -slope) if np.isfinite(height + slope.sum()) else (UNREACHABLE, 0 * z)

    return optimize.minimize(
        loss,
        np.zeros(space.dim),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-FARTHEST, FARTHEST),
        options={"maxfun": CLIMBING_CALLS},
    ).x


def _bend(likelihood: Density, name: str, support: Support, point: Values) -> tuple[Array, ...]:
    """A variable's unconstrained entries, and the likelihood's slope and curvature along each."""
    u = support.unconstrain(point[name])[0]
    steps = STEP * np.maximum(np.abs(u), 1)
    x, log_jacobian = support.constrain(np.vstack([u + np.diag(steps), u - np.diag(steps)]))
    values = {k: np.repeat(v, len(x), axis=0) for k, v in point.items()} | {name: x}
    gradient = likelihood.with_gradient(values, len(x))[1][name].reshape(len(x), -1)
    up, down = (side.diagonal() for side in np.split(gradient * np.exp(log_jacobian), 2))
    return u, (up + down) / 2, (down - up) / (2 * steps)
