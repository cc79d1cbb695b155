"""Find the one summit of a costly density in few calls, and move it to where the bias says."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from integrand.numerics.climb import Summits, climb
from integrand.numerics.curvature import measure
from integrand.numerics.sobol import sobol
from integrand.records import Array
from integrand.run.target import Target

# A summit this many nats below the best holds no mass to speak of.
RELEVANT = 12.0
# Weights alone cannot move the summit by more standard deviations than this.
LARGEST_SHIFT = 0.8
MOST_MOVES = 8


@dataclass
class Tilted:
    """A target plus a linear function."""

    target: Target
    slope: Array
    has_gradient: bool = True

    @property
    def precision(self) -> float:
        return self.target.precision

    def __call__(self, z: Array) -> Array:
        return self.target(z) + z @ self.slope

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        heights, gradients = self.target.with_gradient(z)
        return heights + z @ self.slope, gradients + self.slope


def lone_summit(
    target: Target, n_starts: int, hints: Array, rng: np.random.Generator
) -> Summits | None:
    """The smooth summit that climbs from the prior agree on, or None if there may be others."""
    target.enter("searching")
    spread = special.ndtri(sobol(n_starts, target.dim, rng))
    best: Summits | None = None
    others: list[float] = []

    def is_captured(points: Array, heights: Array) -> Array:
        if best is None:
            return np.zeros(len(points), bool)
        squared = (np.linalg.solve(best.factors[0], (points - best.points).T) ** 2).sum(0)
        fits = np.abs(heights - best.heights + squared / 2) < 0.1 + squared / 8
        return fits & (squared < 2 * target.dim + 8)

    # One climber at a time, since each inner search starts from the mode of the last.
    for start in np.vstack([hints, np.zeros(target.dim), spread])[:, None]:
        if not np.isfinite(height := target(start))[0]:
            continue
        end = climb(target, start, height, retire=is_captured)
        if len(end) == 0 or is_captured(end.points, end.heights)[0]:
            continue
        if best is None or end.heights[0] > best.heights[0]:
            others += [] if best is None else [best.heights[0]]
            best = measure(target, end)
        else:
            others.append(end.heights[0])
    if best is None or not best.arrived[0] or np.any(others > best.heights[0] - RELEVANT):
        return None
    return best


def recentred(
    target: Target, summit: Summits, bias_slope: Callable[[Array], Array] | None
) -> tuple[Tilted, Summits]:
    """The target, tilted if the bias is steep, and its summit."""
    surface = Tilted(target, np.zeros(target.dim))
    for _ in range(MOST_MOVES):
        moved = climb(surface, summit.points, surface(summit.points), summit.factors)
        # Quasi-Newton steps from a measured frame leave it good enough for a near summit.
        is_far = np.abs(np.linalg.solve(summit.factors[0], (moved.points - summit.points).T)) > 30
        summit = measure(surface, moved) if is_far.any() else moved
        if bias_slope is None:
            break
        slope = bias_slope(summit.points[0])
        if np.abs((slope - surface.slope) @ summit.factors[0]).max() < LARGEST_SHIFT:
            break
        surface = Tilted(target, slope)
    return surface, summit
