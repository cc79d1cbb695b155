"""Choose how far to centre each hierarchical variable, from how much the data say about it.

Non-centring removes the prior's funnel, but where the data are strong it makes another. So each
entry is standardised by its conditional posterior, with the likelihood taken as normal (Tan 2021,
JRSS B 83, 30). This changes the coordinates and their Jacobian, and never the integral.
"""

from __future__ import annotations

import numpy as np

from integrand.adapters.hierarchy import Hierarchy, Reading
from integrand.adapters.pilot import ROUNDING, STEP, Pilot, is_concave, repeated
from integrand.adapters.pinning import LARGEST_BLOCK
from integrand.model.supports import Support
from integrand.records import Array, Values


def with_readings(chart: Hierarchy, pilot: Pilot) -> Hierarchy:
    """The chart that suits the posterior, from the one that suits the prior."""
    space, readings, centred = pilot.space, {}, []
    for name, _, columns in space.blocks():
        if not _has_funnel(chart, name) or _is_normal_in_small_blocks(chart, name):
            continue
        support = space.parameters[name].support
        (u, slope, precision), *elsewhere = (_bend(pilot, name, support, x) for x in pilot.points)
        if not (np.isfinite(slope + precision).all() and np.any(precision > 0)):
            continue
        precisions = [precision, *(found[2] for found in elsewhere)]
        if is_concave(precisions) and _is_normal_in_each_entry(chart, name):
            informed = precision > ROUNDING * precision.max()
            mean = u + np.where(informed, slope / precision, 0)
            readings[name] = Reading(*np.reshape([mean, precision * informed], (2, *support.shape)))
        else:
            moved = space.values(pilot.peak + STEP * np.eye(space.dim)[columns])[name]
            spread = (support.unconstrain(moved).diagonal() - u) / STEP
            if np.median(precision * spread**2) > 1:
                centred.append(name)
    return Hierarchy(chart.source, chart.held, readings, centred) if readings or centred else chart


def _has_funnel(chart: Hierarchy, name: str) -> bool:
    variable = chart.variables[name]
    if name not in chart.exact + chart.near_normal or variable.is_root or variable.bounds is None:
        return False
    assert variable.recipe is not None
    is_mixed = variable.mixes_entries and variable.shape != ()
    return name in chart.near_normal or variable.recipe.scale is None or is_mixed


def _is_normal_in_small_blocks(chart: Hierarchy, name: str) -> bool:
    """Whether it is a short walk or a multivariate normal, which `pinning` reads block by block."""
    variable = chart.variables[name]
    is_short = variable.shape != () and 1 < variable.shape[-1] <= LARGEST_BLOCK
    return variable.is_normal and variable.mixes_entries and is_short


def _is_normal_in_each_entry(chart: Hierarchy, name: str) -> bool:
    variable = chart.variables[name]
    return name in chart.near_normal or (variable.is_normal and not variable.mixes_entries)


def _bend(pilot: Pilot, name: str, support: Support, point: Values) -> tuple[Array, ...]:
    """A variable's unconstrained entries, and the likelihood's slope and curvature along each."""
    u = support.unconstrain(point[name])[0]
    steps = STEP * np.maximum(np.abs(u), 1)
    x, log_jacobian = support.constrain(np.vstack([u + np.diag(steps), u - np.diag(steps)]))
    gradient = pilot.with_gradient(repeated(point, len(x)) | {name: x}, len(x))[1][name]
    gradient = gradient.reshape(len(x), -1) * np.exp(log_jacobian)
    up, down = (side.diagonal() for side in np.split(gradient, 2))
    return u, (up + down) / 2, (down - up) / (2 * steps)
