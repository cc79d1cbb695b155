"""Climb to the summits of a surface in many dimensions, with one dense matrix for each."""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.spatial import distance

from integrand.engine.reference import BARE_SCALES, check_starts
from integrand.engine.smoothness import COLLINEAR
from integrand.engine.wide.frame import Frame
from integrand.engine.wide.normal import laplace_frame
from integrand.numerics.climb import Summits, rounding_noise
from integrand.numerics.limited_memory import Ends, ascend, dot
from integrand.records import Array
from integrand.run.target import Target

STARTS = 32
# The first climb has no curvature to go by, so it starts from the best of some draws that are
# shrunk towards the middle of the prior.
SHRINKAGES = np.array([0.3, 0.1, 0.01, 0.001])
ITERATIONS = 200
MOST_HESSIANS = 4
# A curvature is measured again if the climb that it guides gains more than this.
FAR_BELOW = 10.0
# Summits closer than this many standard deviations are one.
SAME_PLACE = 2.0
# A start whose depth falls this many times when it is halved is on a wall, such as that of an
# exponential, where climbs crawl. It is moved towards the prior's middle, which favours no mode.
WALL = 8.0
MOST_HALVINGS = 30
# One Hessian by differences cannot tell a ridge this much longer than wide from an endless one.
LONG_RIDGE = 100.0
# This many further summits get a normal of their own.
MOST_RIVALS = 3


class Summit(NamedTuple):
    """Where a climb ended, with Laplace's normal there."""

    frame: Frame
    height: float
    is_smooth: bool

    def as_summits(self) -> Summits:
        mean, factor = self.frame.mean[None], self.frame.factor[None]
        return Summits(mean, np.array([self.height]), factor, np.array([self.is_smooth]))


def first_starts(
    target: Target, n_starts: int | None, hints: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The point for the first climb, and then opposite pairs of prior draws with their heights."""
    count = n_starts or STARTS
    draws = rng.standard_normal(((count + 1) // 2, target.dim))
    draws *= np.where(target.space.is_bare, np.resize(BARE_SCALES, len(draws))[:, None], 1)
    starts = np.vstack([draws, -draws])[:count]
    tried = np.vstack([SHRINKAGES[:, None] * starts[0], hints, starts])
    heights = target(tried)
    check_starts(target, tried, heights, hints)
    return tried[heights.argmax()], starts, heights[-count:]


def summit_above(target: Target, start: Array) -> Summit:
    ends = ascend(target.with_gradient, start[None], ITERATIONS, reach=1.0)
    frame = Frame.along_axes(target, ends.points[0], np.full(target.dim, ends.widths[0]))
    return _settled(frame, float(ends.heights[0]))


def summits_beside(first: Summit, starts: Array, most: int) -> tuple[Summits, int]:
    """A summit and the `most` highest others above the starts, and how many that leaves out."""
    first = _remeasured(first)
    if not first.is_smooth or len(starts) == 0:
        return first.as_summits(), 0
    ends = climbed(first.frame, first.height, first.frame.locate(starts), homing=True)
    # A climber that is still on its way, and already higher, shows that the first is not the top.
    places = elsewhere(ends, ends.arrived | (ends.heights > first.height + 1))
    frames = [first.frame.moved(place) for place in places[:most]]
    others = [_settled(frame, float(frame.target(frame.mean[None])[0])) for frame in frames]
    return reduce(add, (s.as_summits() for s in [first, *others])), len(places) - len(others)


def _remeasured(summit: Summit) -> Summit:
    """Measure a long ridge again for as long as it lengthens. A flat one is no smooth summit."""
    frame, before = summit.frame, 0.0
    for _ in range(MOST_HESSIANS * summit.is_smooth):
        whitener = np.linalg.inv(frame.factor)
        length = np.max(np.linalg.norm(frame.factor, axis=1) * np.linalg.norm(whitener, axis=0))
        if length > COLLINEAR:
            return Summit(frame, summit.height, False)
        if length < max(LONG_RIDGE, 2 * before):
            break
        frame, before = laplace_frame(frame), length
    return summit._replace(frame=frame)


def _settled(frame: Frame, height: float) -> Summit:
    """Measure the curvature and climb by it, until that gains little."""
    for _ in range(MOST_HESSIANS):
        frame = laplace_frame(frame)
        ends = climbed(frame, height, np.zeros((1, len(frame.mean))))
        frame, before, height = frame.moved(ends.points[0]), height, float(ends.heights[0])
        if height < before + FAR_BELOW:
            return Summit(frame, height, bool(ends.arrived[0]))
    return Summit(frame, height, False)


def climbed(frame: Frame, height: float, u: Array, *, homing: bool = False) -> Ends:
    """Climb in a frame's coordinates. If `homing`, a climber has also arrived near their origin."""
    noise = 10 * float(rounding_noise(frame.target, np.array(height)))

    def is_home(at: Array) -> Array:
        return homing & (dot(at, at) < SAME_PLACE**2)

    ends = ascend(frame.with_gradient, u, ITERATIONS, noise=min(noise, 0.1), is_home=is_home)
    # Steps also shrink to nothing at a kink and in a funnel's neck, but there the slope does not.
    is_level = is_home(ends.points) | (dot(ends.slopes, ends.slopes) < 1)
    return ends._replace(arrived=ends.arrived & is_level)


def off_the_walls(target: Target, starts: Array, heights: Array, top: float) -> Array:
    starts, rows = starts.copy(), np.arange(len(starts))
    for _ in range(MOST_HALVINGS):
        halfway = target(starts[rows] / 2)
        is_steep = ~(top - heights < WALL * np.maximum(top - halfway, target.dim))
        if len(rows := rows[is_steep]) == 0:
            break
        starts[rows], heights = starts[rows] / 2, halfway[is_steep]
    return starts


def elsewhere(ends: Ends, chosen: Array) -> Array:
    """The distinct places of the chosen ends, the highest first, apart from the origin."""
    order = np.argsort(-ends.heights)
    places = ends.points[order[chosen[order]]]
    return distinct(np.vstack([np.zeros(places.shape[1]), places]))[1:]


def distinct(u: Array) -> Array:
    """The points that are not in the same place as an earlier one."""
    is_near = distance.cdist(u, u) < SAME_PLACE
    return u[~np.triu(is_near, 1).any(0)]
