"""Limited-memory BFGS from many starts, all advancing in one batch.

It holds no matrix, so it suits many dimensions (Nocedal and Wright 2006, section 7.2).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from integrand.numerics.climb import SUFFICIENT
from integrand.records import Array

WithGradient: TypeAlias = Callable[[Array], tuple[Array, Array]]

MEMORY = 10
# A climber has arrived when its next step promises to gain less than this.
ARRIVED = 1e-4
# It has stalled, as at a kink or a cliff, when its step has been cut this far.
STALLED = 1e-10
# A step may be this many times longer than the last.
GROWTH = 4.0
# On a gentle slope far from the origin, the first step covers this share of that distance.
FIRST_SHARE = 0.1


class Ends(NamedTuple):
    """Where climbers stopped. `widths` guess the surface's narrowest scale there."""

    points: Array
    heights: Array
    slopes: Array
    widths: Array
    arrived: Array


def dot(first: Array, second: Array) -> Array:
    return np.einsum("...d,...d->...", first, second)


def ascend(
    surface: WithGradient,
    points: Array,
    iterations: int,
    *,
    reach: float = np.inf,
    noise: float = 0.0,
    is_home: Callable[[Array], Array] | None = None,
) -> Ends:
    """Climb from each point, with a first step no longer than `reach`.

    `noise` is the rounding error of a height. A climber has also arrived once `is_home` says so.
    """
    count, points = len(points), points.copy()
    heights, slopes = surface(points)
    steps, changes = np.zeros((2, MEMORY, *points.shape))
    flatness = np.sqrt(dot(points, points) / dot(slopes, slopes))
    scale = np.maximum(FIRST_SHARE * np.nan_to_num(flatness, posinf=0), 1)
    cut, reaches = np.ones(count), np.full(count, reach)
    arrived, rows = np.zeros(count, bool), np.flatnonzero(np.isfinite(heights))
    for _ in range(iterations):
        direction = _direction(slopes[rows], steps[:, rows], changes[:, rows], scale[rows])
        promise = dot(direction, slopes[rows]) / 2
        arrived[rows] = promise < ARRIVED + noise
        if is_home is not None:
            arrived[rows] |= is_home(points[rows])
        going = ~arrived[rows] & (cut[rows] > STALLED) & np.isfinite(promise)
        rows, direction, promise = rows[going], direction[going], promise[going]
        if len(rows) == 0:
            break
        share = cut[rows] * np.minimum(1, reaches[rows] / np.linalg.norm(direction, axis=1))
        step = share[:, None] * direction
        found, slope = surface(points[rows] + step)
        gain, linear = found - heights[rows], 2 * share * promise
        good = gain > SUFFICIENT * linear
        # A failed step is cut to the top of the parabola through what is known.
        cut[rows] = np.where(good, 1, cut[rows] * np.fmax(linear / (2 * (linear - gain)), 0.1))

        moved, step, change = rows[good], step[good], slopes[rows[good]] - slope[good]
        points[moved], heights[moved], slopes[moved] = (
            points[moved] + step,
            found[good],
            slope[good],
        )
        reaches[moved] = np.maximum(reaches[moved] / 2, GROWTH * np.linalg.norm(step, axis=1))
        curvature = dot(step, change)
        is_concave = curvature > 0
        scale[moved] = np.where(is_concave, curvature / dot(change, change), GROWTH * scale[moved])
        for memory, latest in (steps, step), (changes, change):
            # Where the surface is not concave, the memory only holds a climber back.
            shifted = np.concatenate([latest[None], memory[:-1, moved]])
            memory[:, moved] = shifted * is_concave[:, None]
    return Ends(points, heights, slopes, np.sqrt(scale), arrived)


def _direction(slopes: Array, steps: Array, changes: Array, scale: Array) -> Array:
    """The two-loop recursion, over pairs of which the latest is first and unused ones are zero."""
    curvatures = dot(steps, changes)
    inverses = 1 / np.where(curvatures > 0, curvatures, np.inf)
    direction, shares = slopes.copy(), np.empty(inverses.shape)
    for k in range(MEMORY):
        shares[k] = inverses[k] * dot(steps[k], direction)
        direction -= shares[k, :, None] * changes[k]
    direction *= scale[:, None]
    for k in reversed(range(MEMORY)):
        direction += (shares[k] - inverses[k] * dot(changes[k], direction))[:, None] * steps[k]
    return direction
