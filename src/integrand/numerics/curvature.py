"""The normal that matches a surface around a summit, by differences sized to the summit itself."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from integrand.numerics.climb import Summits, Surface, along, invertible, rounding_noise
from integrand.records import Array

# Steps are sized so that the density falls this much: half a standard deviation. Such a secant
# stays sensible at flat and kinked summits, where the true Hessian is zero or infinite.
SECANT_DROP = 0.125
STEP_TRIES = 14
# A frame whose curvatures differ from one by more than this is measured again.
MISMATCH = 9.0
# One measurement widens a direction at most this many times, since the rest may be noise.
MAX_WIDENING = 30.0


def measure(
    surface: Surface,
    summit: Summits,
    *,
    drop: float = SECANT_DROP,
    passes: int = 3,
    gradient: Callable[[Array], Array] | None = None,
) -> Summits:
    """The same summits, with factors from measured curvature.

    Those that did not arrive, such as at a cliff, only have the columns of their factors rescaled.
    """
    if gradient is None and surface.has_gradient:
        gradient = lambda z: surface.with_gradient(z)[1]  # noqa: E731
    factors, rows = summit.factors.copy(), np.arange(len(summit))
    drops = np.maximum(drop, 1e3 * rounding_noise(surface, summit.heights))[:, None]
    for _ in range(passes):
        points, heights = summit.points[rows], summit.heights[rows]
        steps, fall = _sized_steps(surface, points, heights, factors[rows], drops[rows])
        factors[rows] *= (steps / np.sqrt(2 * fall))[:, None]
        smooth = summit.arrived[rows]
        rows, lengths = rows[smooth], np.sqrt(2 * fall[smooth])
        if len(rows) == 0:
            break
        offsets = factors[rows].mT * lengths[:, :, None]
        if gradient is None:
            hessian = _from_values(surface, points[smooth], heights[smooth], offsets, lengths)
        else:
            hessian = _from_gradients(gradient, points[smooth], offsets)
        hessian = hessian / (lengths[:, :, None] * lengths[:, None])
        values, vectors = np.linalg.eigh(np.where(np.isfinite(hessian), hessian, 0))
        values = np.maximum(np.abs(values), MAX_WIDENING**-2)
        factors[rows] = factors[rows] @ (vectors / np.sqrt(values)[:, None])
        rows = rows[np.abs(np.log(values)).max(1) > np.log(MISMATCH)]
        if len(rows) == 0:
            break
    else:  # The last widening is unconfirmed.
        steps, fall = _sized_steps(
            surface, summit.points[rows], summit.heights[rows], factors[rows], drops[rows]
        )
        factors[rows] *= (steps / np.sqrt(2 * fall))[:, None]
    return Summits(summit.points, summit.heights, invertible(factors), summit.arrived)


def _sized_steps(
    surface: Surface, points: Array, heights: Array, factors: Array, drops: Array
) -> tuple[Array, Array]:
    """Multiples of each column at which the surface falls by about `drops`, and the falls."""
    wanted = np.broadcast_to(drops, points.shape)
    steps, fall = np.sqrt(2 * wanted), wanted.copy()
    short, long = np.zeros(points.shape), np.full(points.shape, np.inf)
    row, column = np.nonzero(steps)
    for _ in range(STEP_TRIES):
        step, aim = steps[row, column], wanted[row, column]
        offsets = (step[:, None] * factors[row, :, column])[:, None]
        sides = heights[row, None] - along(surface, points[row], np.hstack([offsets, -offsets]))
        # At a cliff, the open side alone sets the scale.
        at_cliff = sides.max(1) > 1e4
        found = np.where(at_cliff, np.abs(sides.min(1)), sides.mean(1))
        done = (found > aim / 3) & (found < aim * 3)
        fall[row[done], column[done]] = found[done]
        row, column, step, found, aim = (a[~done] for a in (row, column, step, found, aim))
        if len(row) == 0:
            break
        too_long = found > aim
        long[row, column] = np.where(too_long, step, long[row, column])
        short[row, column] = np.where(too_long, short[row, column], step)
        middle = np.sqrt(short[row, column] * long[row, column])
        scaled = step * np.clip(np.sqrt(aim / np.maximum(found, 1e-300)), 1 / 32, 32)
        steps[row, column] = np.where((middle > 0) & np.isfinite(middle), middle, scaled)
    return steps, fall


def _from_values(
    surface: Surface, points: Array, heights: Array, offsets: Array, lengths: Array
) -> Array:
    """Minus the second differences along pairs of offsets."""
    count, dim = points.shape
    squares, hessian = lengths**2, np.zeros((count, dim, dim))
    hessian[:, np.arange(dim), np.arange(dim)] = squares
    pairs = np.array(np.triu_indices(dim, 1))
    for first, second in np.array_split(pairs, 1 + pairs.size * count * dim // 2**22, axis=1):
        both = offsets[:, first] + offsets[:, second]
        up, down = np.split(along(surface, points, np.hstack([both, -both])), 2, axis=1)
        cross = (2 * heights[:, None] - up - down - squares[:, first] - squares[:, second]) / 2
        # A larger term than this means a cliff or a bend, and not a correlation.
        cross[~(np.abs(cross) < 2 * lengths[:, first] * lengths[:, second])] = 0
        hessian[:, first, second] = hessian[:, second, first] = cross
    return hessian


def _from_gradients(gradient: Callable[[Array], Array], points: Array, offsets: Array) -> Array:
    both = points[:, None] + np.hstack([offsets, -offsets])
    up, down = np.split(gradient(both.reshape(-1, points.shape[1])).reshape(both.shape), 2, axis=1)
    hessian = (down - up) / 2 @ offsets.mT
    return (hessian + hessian.mT) / 2
