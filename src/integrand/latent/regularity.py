"""Look for what an expansion about one mode cannot see: a second mode, a kink, a step or a wall."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from integrand.latent.factors import Factor
from integrand.latent.joint import Expansion, Joint
from integrand.latent.newton import NoMode, are_one, find_mode, signs
from integrand.records import Array

# Searches for a second mode start this many standard deviations out, and further if that is cheap.
PROBE_DISTANCES = (4.0,)
CHEAP_PROBE_DISTANCES = (4.0, 12.0, 40.0)
CHEAP = 5000
# Corners are sought on a line out to this multiple of a typical draw, cut into this many pieces.
REACH = 2.5
PIECES, CHEAP_PIECES = 5, 63
# A smooth density's gap falls below this as its piece is halved, and a corner's does not.
SMOOTH = 1e-4
HALVINGS = 24


def find_second_mode(
    joint: Joint, factor: Factor, setting: Any, mode: Expansion
) -> Expansion | None:
    """Climb from the mode's mirror image and from far around it. `factor` ends as it began."""
    distances = np.array(CHEAP_PROBE_DISTANCES if joint.cost < CHEAP else PROBE_DISTANCES)
    offsets = distances[:, None] * factor.spread(signs(len(distances), len(mode.point)))
    try:
        for start in [-mode.point, *(mode.point + offsets), *(mode.point - offsets)]:
            try:
                other = find_mode(joint, factor, setting, start, mode)
            except NoMode:
                continue
            if not are_one(joint, mode, other.point):
                return other
        return None
    finally:
        factor.update(mode.precision)


def has_corner(joint: Joint, factor: Factor, setting: Any, mode: Expansion) -> bool:
    """Whether the density or its slope jumps within the latents' mass.

    Integration by parts, on which the measure of the bias rests, is false across such a jump.
    """
    direction = factor.spread(signs(1, len(mode.point)))[0]
    scales = mode.precision[joint.layout.diagonal] ** -0.5
    places = np.linspace(-REACH, REACH, 1 + (CHEAP_PIECES if joint.cost < CHEAP else PIECES))
    line = (joint.expand(setting, mode.point + place * direction) for place in places)
    for _ in range(HALVINGS):
        pieces = ((_gap(joint, scales, *ends), ends) for ends in itertools.pairwise(line))
        gap, (first, last) = max(pieces, key=lambda piece: piece[0])
        if gap < SMOOTH:
            return False
        middle = joint.expand(setting, (first.point + last.point) / 2)
        line = (each for each in (first, middle, last))
    # A density that has faded to nothing before its edge is infinitely steep there.
    steepness = max(np.abs(end.gradient * scales).max() for end in (first, last) if end.is_finite)
    return bool(steepness < 1 / SMOOTH)


def _gap(joint: Joint, scales: Array, first: Expansion, last: Expansion) -> float:
    """How far the changes in height and slope are from what the derivatives at the ends imply."""
    if not (first.is_finite and last.is_finite):
        return np.inf if first.is_finite or last.is_finite else 0.0
    step = last.point - first.point
    before, after = (joint.layout.product(end.precision)(step) for end in (first, last))
    bend = (last.gradient - first.gradient + (before + after) / 2) * scales
    rise = step @ ((first.gradient + last.gradient) / 2 + (after - before) / 12)
    return float(max(np.abs(bend).max(), abs(last.value - first.value - rise)))
