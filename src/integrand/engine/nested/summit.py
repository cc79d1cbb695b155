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
# One move may take away at most this share of the density's curvature.
MOST_FLATTENING = 0.7


@dataclass
class Tilted:
    """A target plus a quadratic, which stands in for the bias until that has been measured."""

    target: Target
    slope: Array  # at the origin
    curvature: Array
    has_gradient: bool = True

    @classmethod
    def level(cls, target: Target) -> Tilted:
        return cls(target, np.zeros(target.dim), np.zeros((target.dim, target.dim)))

    @property
    def precision(self) -> float:
        return self.target.precision

    def tilt(self, z: Array) -> Array:
        return np.vecdot(z, self.slope + z @ self.curvature / 2)

    def tilt_gradient(self, z: Array) -> Array:
        return self.slope + z @ self.curvature

    def __call__(self, z: Array) -> Array:
        return self.target(z) + self.tilt(z)

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        heights, gradients = self.target.with_gradient(z)
        return heights + self.tilt(z), gradients + self.tilt_gradient(z)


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
    """The target, tilted if the bias is steep, and its summit. Each move is a Newton step."""
    surface = Tilted.level(target)
    if len(end := _climbed(surface, summit)):
        summit = end
    for _ in range(MOST_MOVES if bias_slope else 0):
        assert bias_slope is not None
        point, factor = summit.points[0], summit.factors[0]
        slope = bias_slope(point)
        if np.linalg.norm((slope - surface.tilt_gradient(point)) @ factor) < LARGEST_SHIFT:
            break
        changes = np.array([bias_slope(point + a) - bias_slope(point - a) for a in factor.T])
        missing = changes @ factor / 2 - factor.T @ surface.curvature @ factor
        values, vectors = np.linalg.eigh((missing + missing.T) / 2)
        axes = np.linalg.solve(factor.T, vectors)
        bent = surface.curvature + axes * np.minimum(values, MOST_FLATTENING) @ axes.T
        # A convex tilt can overwhelm the density further out, and a plane cannot.
        for curvature in (bent, 0 * bent):
            tilted = Tilted(target, slope - curvature @ point, curvature)
            if len(end := _climbed(tilted, summit)):
                surface, summit = tilted, measure(tilted, end)
                break
    return surface, summit


def _climbed(surface: Tilted, summit: Summits) -> Summits:
    """The smooth summit uphill of another, if there is one."""
    end = climb(surface, summit.points, surface(summit.points), summit.factors)
    return end[end.arrived]
