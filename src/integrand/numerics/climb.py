"""BFGS from many starts, all advancing in one batch.

Each climber keeps a factor of its inverse Hessian (Dennis and Schnabel 1983, section 9.2), and
takes finite differences along that factor's columns. Steps therefore follow the local scale,
whatever the units and correlations.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from integrand.records import Array

# A climber has arrived when its next step promises to gain less than this.
ARRIVED = 1e-5
# It has stalled, as at a cliff or a kink, after this many deeply cut steps with little gain.
STALL_FAILURES = 4
DEEP_CUT = 0.01
LITTLE_GAIN = 0.02
# The share of the promised gain that a step must deliver (Armijo's condition).
SUFFICIENT = 1e-3
# Each step may assume at least this share of the curvature assumed so far (Powell's damping).
DAMPING = 0.1
# The whole frame widens by this power of the flattening along a step: half of the full correction.
SELF_SCALING = 0.25
# A climber that gains this much height and no Laplace mass is in the neck of a funnel, which has no
# end. It goes back to where the mass was greatest.
NECK_GAIN = 5.0
# A full step up a parabola gains half of what its slope promised. This much more means a wall.
FLATTENING = 0.6
STRETCHES = np.array([2.0, 4, 8, 16])
FIRST_DIFFERENCE = 1e-3
# A first step much longer than this, for each coordinate, tends to leap out of a small basin.
FIRST_REACH = 0.4
# A frame that was measured on a steep wall is measured again once it has widened this many times,
# if steps still gain this much.
STALE_WIDENING, FAR_GAIN = 20.0, 10.0
# A coordinate that is this narrow in a climber's frame is held in place.
HELD = 1e-8
# Past the usual number of steps, a climber goes on while it gains this much a step, as it does
# along a thin, bent ridge, but for no more than this many times as long.
STEADY_GAIN, OVERTIME = 0.1, 3


class Surface(Protocol):
    """A log density on batches of points (n, d)."""

    has_gradient: bool

    @property
    def precision(self) -> float: ...

    def __call__(self, z: Array) -> Array: ...

    def with_gradient(self, z: Array) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class Summits:
    """Where climbers ended. `factors` are square roots of their inverse Hessians."""

    points: Array
    heights: Array
    factors: Array
    arrived: Array

    def __len__(self) -> int:
        return len(self.heights)

    def __getitem__(self, rows: Array | slice) -> Summits:
        return Summits(
            self.points[rows], self.heights[rows], self.factors[rows], self.arrived[rows]
        )

    def __add__(self, other: Summits) -> Summits:
        return Summits(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def log_masses(self) -> Array:
        """Laplace's approximation to the log integral around each."""
        constant = self.points.shape[1] / 2 * np.log(2 * np.pi)
        return self.heights + np.linalg.slogdet(self.factors)[1] + constant


def along(surface: Surface, points: Array, offsets: Array) -> Array:
    """The surface at points (n, d) plus offsets (n, m, d), as (n, m)."""
    return surface((points[:, None] + offsets).reshape(-1, points.shape[1])).reshape(
        offsets.shape[:2]
    )


def rounding_noise(surface: Surface, heights: Array) -> Array:
    return 4 * surface.precision * np.abs(heights)


def climb(
    surface: Surface,
    points: Array,
    heights: Array,
    factors: Array | None = None,
    retire: Callable[[Array, Array], Array] | None = None,
    tolerance: float = ARRIVED,
) -> Summits:
    """Climb from each point. Climbers for which `retire(points, heights)` is true are dropped."""
    (count, dim), points, heights = points.shape, points.copy(), heights.copy()
    if factors is None:
        factors, slopes = _first_frame(surface, points, heights)
        first_widths = np.linalg.norm(factors, axis=2)
    else:
        factors, slopes = factors.copy(), slopes_at(surface, points, heights, factors)
        first_widths = None
    reach, cut = np.full(count, FIRST_REACH * np.sqrt(dim)), np.ones(count)
    failures, gained, idle = np.zeros((3, count))
    kept, arrived = np.ones(count, bool), np.zeros(count, bool)

    heaviest, since = (
        Summits(points.copy(), heights.copy(), factors.copy(), arrived.copy()),
        np.zeros(count),
    )
    best_mass, dived = np.full(count, -np.inf), np.zeros(count, bool)

    usual_steps, pace = 60 + 4 * dim, np.zeros(count)
    for steps in range(OVERTIME * usual_steps):
        promise = 0.5 * (slopes**2).sum(1)
        arrived = promise < tolerance + np.minimum(10 * dim * rounding_noise(surface, heights), 0.1)
        arrived |= (idle > 8 + dim) & (promise < LITTLE_GAIN) & (failures < 2)  # A flat ridge.
        is_going = kept & ~arrived & ~dived & (failures < STALL_FAILURES) & np.isfinite(promise)
        rows = np.flatnonzero(is_going & ((steps < usual_steps) | (pace > STEADY_GAIN)))
        if len(rows) == 0:
            break
        direction = (factors[rows] @ slopes[rows, :, None])[:, :, 0]
        length = np.linalg.norm(direction, axis=1)
        share = cut[rows] * np.minimum(1, reach[rows] / length)
        trial = points[rows] + share[:, None] * direction
        found, gradient = (
            surface.with_gradient(trial) if surface.has_gradient else (surface(trial), None)
        )
        gain, linear = found - heights[rows], 2 * share * promise[rows]
        good = gain > SUFFICIENT * linear

        # On a wall that flattens as it rises, a longer step costs far less than another gradient.
        is_steep = (gain > np.maximum(FLATTENING * linear, 1)) & (share * length < reach[rows])
        if not surface.has_gradient and len(steep := np.flatnonzero(is_steep)):
            shares = share[steep, None] * STRETCHES
            offsets = shares[:, :, None] * direction[steep, None]
            # A step beyond reach is not evaluated.
            offsets[shares * length[steep, None] >= 2 * reach[rows[steep], None]] = np.nan
            line = np.hstack([found[steep, None], along(surface, points[rows[steep]], offsets)])
            rises = np.logical_and.accumulate(np.diff(line) > 0, axis=1).sum(1)
            share[steep] *= np.append(1, STRETCHES)[rises]
            found[steep] = line[np.arange(len(steep)), rises]
            trial[steep] = points[rows[steep]] + share[steep, None] * direction[steep]
        gain = found - heights[rows]

        pace[rows] += (np.where(good, np.minimum(gain, 1), 0) - pace[rows]) / 10

        # A failed step is cut to the top of the parabola through what is known.
        cut[rows] = np.where(good, 1, cut[rows] * np.fmax(linear / (2 * (linear - gain)), 0.1))
        failures[rows] += ~good & (cut[rows] < DEEP_CUT)
        rows, share, length = rows[good], share[good], length[good]
        points[rows], heights[rows] = trial[good], found[good]
        reach[rows] = np.maximum(reach[rows] / 2, 4 * share * length)
        gained[rows] += gain[good]
        progressing = rows[gained[rows] > LITTLE_GAIN]
        idle[rows] += 1
        failures[progressing] = gained[progressing] = idle[progressing] = 0
        if retire is not None and len(rows):
            kept[rows] = ~retire(points[rows], heights[rows])
        if (going := kept[rows]).any():
            rows, gradient = rows[going], None if gradient is None else gradient[good][going]
            new = _slopes(surface, points[rows], heights[rows], gradient, factors[rows])
            step = share[going, None] * slopes[rows]
            factors[rows], slopes[rows] = _update(factors[rows], step, slopes[rows], new)
            if first_widths is not None:
                widening = (np.linalg.norm(factors[rows], axis=2) / first_widths[rows]).max(1)
                if len(stale := rows[(widening > STALE_WIDENING) & (gain[good][going] > FAR_GAIN)]):
                    factors[stale], slopes[stale] = _first_frame(
                        surface, points[stale], heights[stale]
                    )
                    first_widths[stale] = np.linalg.norm(factors[stale], axis=2)
            mass = heights[rows] + np.linalg.slogdet(factors[rows])[1]
            since[rows] += 1
            better = rows[mass > best_mass[rows]]
            best_mass[rows], since[better] = np.fmax(best_mass[rows], mass), 0
            heaviest.points[better], heaviest.heights[better] = points[better], heights[better]
            heaviest.factors[better] = factors[better]
            dived = (since > 10 + dim) & (heights > heaviest.heights + NECK_GAIN + dim / 2)

    dived &= ~arrived
    points[dived], heights[dived] = heaviest.points[dived], heaviest.heights[dived]
    factors[dived] = heaviest.factors[dived]
    kept &= np.isfinite(factors).all((1, 2))
    return Summits(points[kept], heights[kept], invertible(factors[kept]), arrived[kept])


def invertible(factors: Array) -> Array:
    """Factors in which no direction is thinner than rounding can resolve."""
    scales = np.abs(factors).max(2, keepdims=True, initial=1e-100)
    left, values, right = np.linalg.svd(factors / scales)
    return np.minimum(scales, 1e100) * (left * np.maximum(values, 1e-11)[:, None]) @ right


def _first_frame(surface: Surface, points: Array, heights: Array) -> tuple[Array, Array]:
    """A diagonal frame from the curvature along each axis, and the slopes in it."""
    widest = np.maximum(1, np.abs(points) / 4)
    size = np.maximum(FIRST_DIFFERENCE, np.cbrt(np.minimum(rounding_noise(surface, heights), 1e-3)))
    steps, axes = size[:, None] * widest, np.eye(points.shape[1])
    offsets = steps[:, :, None] * axes
    up, down = np.split(
        along(surface, points, np.hstack([offsets, -offsets])) - heights[:, None], 2, 1
    )
    valid = np.isfinite(up + down)
    scales = np.where(valid, np.minimum(steps / np.sqrt(np.abs(up + down)), widest), 100 * steps)
    return scales[:, :, None] * axes, np.where(valid, (up - down) / (2 * steps) * scales, 0)


def slopes_at(surface: Surface, points: Array, heights: Array | None, factors: Array) -> Array:
    """The derivatives along each column of the factors, at points whose heights may be unknown."""
    if surface.has_gradient:
        return _slopes(surface, points, *surface.with_gradient(points), factors)
    return _slopes(surface, points, surface(points) if heights is None else heights, None, factors)


def _slopes(
    surface: Surface, points: Array, heights: Array, gradient: Array | None, factors: Array
) -> Array:
    if gradient is not None:
        return (gradient[:, None] @ factors)[:, 0]
    # With unit curvature, this step balances truncation against rounding.
    step = np.clip(2 * np.sqrt(rounding_noise(surface, heights)), 1e-5, 0.3)[:, None]
    rise = along(surface, points, step[:, :, None] * factors.mT) - heights[:, None]
    return np.where(np.isfinite(rise), rise / step, 0)


def _update(factors: Array, step: Array, old: Array, new: Array) -> tuple[Array, Array]:
    """The BFGS update of each factor, and the new slopes in its columns."""
    curvature = (step * (old - new)).sum(1, keepdims=True)
    # Where one direction has flattened, the others tend to have (Oren and Luenberger 1974).
    ratio = curvature / (step**2).sum(1, keepdims=True)
    growth = np.where(ratio > 0, np.clip(ratio, DAMPING, 1), 1) ** -SELF_SCALING
    factors, step, old, new = (
        factors * growth[:, :, None],
        step / growth,
        old * growth,
        new * growth,
    )
    change, length = old - new, (step**2).sum(1, keepdims=True)
    floor = np.maximum(curvature, DAMPING * length)
    change += (floor - curvature) / length * step
    twist = step / np.sqrt(length * floor) - change / floor
    return (
        factors + (factors @ step[:, :, None]) * twist[:, None],
        new + twist * (step * new).sum(1, keepdims=True),
    )
