"""Find the latents' mode by Newton's method."""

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
# A search takes at most this many steps on an old factor, each of which need only be this exact.
MOST_APPROACHES = 6
LOOSEST_STEP = 0.03


class NoMode(Exception):  # noqa: N818
    """The search failed, for the reason given. Callers name the hyperparameters."""


def find_mode(
    joint: Joint, factor: Factor, setting: Any, start: Array, known: Expansion | None = None
) -> Expansion:
    """Climb to a mode and leave its precision in `factor`, or return `known` on coming near it.

    An indefinite Hessian is shifted (Levenberg 1944), and steps are cut until the density rises.
    """
    here, before, log_determinant = joint.expand(setting, start), np.inf, np.nan
    if not here.is_finite:
        raise NoMode("the density or its derivatives are not finite where the search starts")
    if (here := _approached(joint, factor, setting, here, known)) is known:
        return here
    for _ in range(MOST_STEPS):
        if not (is_definite := factor.update(here.precision)):
            _update_shifted(factor, here.precision)
        step = factor.solve(here.gradient)
        distance = float(step @ here.gradient)
        if is_definite and distance < CLOSE:
            if abs(factor.log_determinant - log_determinant) > SETTLED:
                if before < CLOSE:
                    raise NoMode("the density levels off without a peak")
            elif distance < CONVERGED or distance > before / 4:
                return here
        elif distance < CLOSE:
            if before < CLOSE:
                raise NoMode("the Hessian is singular: the density is flat in some direction")
            step = factor.spread(signs(1, len(start)))[0]  # This leaves a saddle.
            here, before = joint.expand(setting, here.point + 1e-3 * step), distance
            continue
        if known is not None and are_one(joint, known, here.point + step):
            return known
        before, log_determinant = distance, factor.log_determinant if is_definite else np.nan
        here = _stepped(joint, setting, here, step, distance)
    raise NoMode(f"the density still rises after {MOST_STEPS} Newton steps")


def _approached(
    joint: Joint, factor: Factor, setting: Any, here: Expansion, known: Expansion | None
) -> Expansion:
    """Inexact Newton steps (Dembo, Eisenstat and Steihaug 1982), which need no new factor.

    They end as soon as they stop converging fast, so that only `find_mode` judges a doubtful mode.
    """
    before = np.inf
    for _ in range(MOST_APPROACHES if factor.is_reusable else 0):
        rough = float(here.gradient @ factor.solve(here.gradient))
        if not CONVERGED / 4 < rough < (before if before > 1 else before / 10):
            break
        exactness = np.clip(np.sqrt(rough) / 100, np.sqrt(CONVERGED / rough) / 10, LOOSEST_STEP)
        step = factor.solve_nearby(here.precision, here.gradient, exactness)
        if step is None or not (slope := float(step @ here.gradient)) > 0:
            break
        try:
            here, before = _stepped(joint, setting, here, step, slope), rough
        except NoMode:
            break
        if known is not None and are_one(joint, known, here.point):
            return known
    return here


def signs(count: int, size: int) -> Array:
    """Signs that look random and are always the same, so that the marginal is a function."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, size))


def are_one(joint: Joint, mode: Expansion, point: Array) -> bool:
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
        if there.is_finite and (is_level or gain > SUFFICIENT * share * slope - rounding):
            return there
        share *= float(np.fmin(np.fmax(share * slope / (2 * (share * slope - gain)), 0.1), 0.5))
    raise NoMode("no step raises the density, which may have a kink, an edge or no upper limit")
