"""Find the latents' mode by Newton's method, and look for a second one."""

from __future__ import annotations

from typing import Any

import numpy as np

from integrand.latent.factors import Factor
from integrand.latent.joint import Expansion, Joint
from integrand.records import Array

# The log determinant is off by the distance to the mode, and not by its square, so the squared
# distance must be far smaller than an optimiser would ask.
CONVERGED = 1e-15
# Below this squared distance, a step that fails to shrink it has met rounding error.
CLOSE = 1e-9
# At a true mode the log determinant has settled by then. It keeps falling on an endless slope.
SETTLED = 0.05
# Newton's method descends an exponential by one unit a step.
MOST_STEPS = 200
MOST_CUTS = 40
SUFFICIENT = 1e-4
# Modes that differ by less than this many conditional standard deviations are one.
SAME_MODE = 1.0
# Searches for a second mode start this many standard deviations out, and further if that is cheap.
PROBE_DISTANCES = (4.0,)
CHEAP_PROBE_DISTANCES = (4.0, 12.0, 40.0)
CHEAP = 5000


class NoMode(Exception):  # noqa: N818
    """The search failed, for the reason given. Callers name the hyperparameters."""


def find_mode(
    joint: Joint, factor: Factor, setting: Any, start: Array, known: Expansion | None = None
) -> Expansion:
    """Climb to a mode and leave its precision in `factor`, or return `known` on coming near it.

    An indefinite Hessian is shifted (Levenberg 1944), and steps are cut until the density rises.
    """
    here, before, log_determinant = joint.expand(setting, start), np.inf, None
    if not _is_finite(here):
        raise NoMode("the density or its derivatives are not finite where the search starts")
    for _ in range(MOST_STEPS):
        if not (is_definite := factor.update(here.precision)):
            _update_shifted(factor, here.precision)
        step = factor.solve(here.gradient)
        distance = float(step @ here.gradient)
        if is_definite and distance < CLOSE:
            if log_determinant and abs(factor.log_determinant - log_determinant) > SETTLED:
                if before < CLOSE:
                    raise NoMode("the density levels off without a peak")
            elif distance < CONVERGED or distance > before / 4:
                return here
        elif distance < CLOSE:
            if before < CLOSE:
                raise NoMode("the Hessian is singular: the density is flat in some direction")
            step = factor.spread(_directions(1, len(start)))[0]  # This leaves a saddle.
            here, before = joint.expand(setting, here.point + 1e-3 * step), distance
            continue
        if known is not None and _are_one(joint, known, here.point + step):
            return known
        before, log_determinant = distance, factor.log_determinant if is_definite else None
        here = _stepped(joint, setting, here, step, distance)
    raise NoMode(f"the density still rises after {MOST_STEPS} Newton steps")


def find_second_mode(
    joint: Joint, factor: Factor, setting: Any, mode: Expansion
) -> Expansion | None:
    """Climb from the mode's mirror image and from far around it. `factor` ends as it began."""
    distances = np.array(CHEAP_PROBE_DISTANCES if joint.cost < CHEAP else PROBE_DISTANCES)
    offsets = distances[:, None] * factor.spread(_directions(len(distances), len(mode.point)))
    try:
        for start in [-mode.point, *(mode.point + offsets), *(mode.point - offsets)]:
            try:
                other = find_mode(joint, factor, setting, start, mode)
            except NoMode:
                continue
            if not _are_one(joint, mode, other.point):
                return other
        return None
    finally:
        factor.update(mode.precision)


def _directions(count: int, size: int) -> Array:
    """Signs that look random and are always the same, so that the marginal is a function."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, size))


def _is_finite(expansion: Expansion) -> bool:
    return bool(np.isfinite(expansion.value + expansion.gradient.sum() + expansion.precision.sum()))


def _are_one(joint: Joint, mode: Expansion, point: Array) -> bool:
    squared = (point - mode.point) ** 2 * mode.precision[joint.layout.diagonal]
    return bool(squared.max() < SAME_MODE**2)


def _update_shifted(factor: Factor, precision: Array) -> None:
    diagonal = factor.layout.diagonal
    sizes = np.abs(precision[diagonal])
    sizes = np.where(sizes > 0, sizes + 1e-3 * sizes.mean(), 1.0)
    for shift in 1e-3 * 4.0 ** np.arange(MOST_CUTS):
        shifted = precision.copy()
        shifted[diagonal] += shift * sizes
        if factor.update(shifted):
            return
    raise NoMode("the Hessian is not finite")


def _stepped(joint: Joint, setting: Any, here: Expansion, step: Array, slope: float) -> Expansion:
    rounding, share = 1e-13 * (abs(here.value) + joint.cost) + CLOSE, 1.0
    for _ in range(MOST_CUTS):
        there = joint.expand(setting, here.point + share * step)
        gain = there.value - here.value
        # A sum of huge terms that cancel is noisier than its size shows, and its slope is not.
        is_level = slope < 1e-3 and abs(there.gradient @ step) < slope / 2 and gain > -1e-3
        if _is_finite(there) and (is_level or gain > SUFFICIENT * share * slope - rounding):
            return there
        share *= float(np.fmin(np.fmax(share * slope / (2 * (share * slope - gain)), 0.1), 0.5))
    raise NoMode("no step raises the density, which may have a kink, an edge or no upper limit")
