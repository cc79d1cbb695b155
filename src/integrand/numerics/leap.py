"""One Newton step, by conjugate gradients on differences of slopes (Nocedal and Wright 2006, 7.1).

A climber learns the curvature by moving, and far from a narrow mode its first steps carry it off
that mode's flank. Newton's step is measured on the spot, and points at the flank's own summit.
"""

from __future__ import annotations

import numpy as np

from integrand.numerics.climb import Surface, along, slopes_at
from integrand.records import Array

MOST_ITERATIONS = 12
# Iteration ends when it adds less than this share to the promised gain.
CONVERGED = 0.003
# The curvature is measured over this share of the way that the slope suggests.
PROBE_SHARE = 0.003
# The step is tried at these lengths, since a flank may be steeper or flatter than a parabola.
SHARES = np.array([0.5, 0.8, 1.0])
# A step that delivers less of its promise than this has left the flank, and is not taken.
DELIVERED = 0.8


def leap(surface: Surface, points: Array, heights: Array, frames: Array) -> tuple[Array, Array]:
    """The points and heights after the step. `frames` guess the roots of the inverse Hessians."""
    residual = slopes_at(surface, points, heights, frames)
    first, direction, step = residual.copy(), residual.copy(), np.zeros(points.shape)
    probe = PROBE_SHARE * np.linalg.norm(first, axis=1)
    promise, rows = np.zeros(len(points)), np.flatnonzero(probe > 0)
    for _ in range(min(points.shape[1], MOST_ITERATIONS)):
        if len(rows) == 0:
            break
        size = (probe[rows] / np.linalg.norm(direction[rows], axis=1))[:, None]
        beside = points[rows] + size * (frames[rows] @ direction[rows, :, None])[:, :, 0]
        bent = (first[rows] - slopes_at(surface, beside, None, frames[rows])) / size
        curvature, squared = (bent * direction[rows]).sum(1), (residual[rows] ** 2).sum(1)
        length = np.where(curvature > 0, squared / curvature, 0)
        step[rows] += length[:, None] * direction[rows]
        residual[rows] -= length[:, None] * bent
        promise[rows] += length * squared / 2
        left = (residual[rows] ** 2).sum(1)
        direction[rows] = residual[rows] + (left / squared)[:, None] * direction[rows]
        rows = rows[length * left / 2 > CONVERGED * promise[rows]]

    rows = np.flatnonzero(promise > 0)
    offsets = SHARES[:, None] * (frames[rows] @ step[rows, :, None]).mT
    found = along(surface, points[rows], offsets)
    is_kept = found - heights[rows, None] > DELIVERED * promise[rows, None] * SHARES * (2 - SHARES)
    best, taken = np.where(is_kept, found, -np.inf).argmax(1), np.flatnonzero(is_kept.any(1))
    points, heights = points.copy(), heights.copy()
    points[rows[taken]] += offsets[taken, best[taken]]
    heights[rows[taken]] = found[taken, best[taken]]
    return points, heights
