"""Turn and shear the uniform coordinates that wrap, so that no mode lies across an edge.

Such maps keep a uniform prior uniform. They therefore change no integral, even if a coordinate only
seemed to wrap.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from integrand.engine.boxes import uniform_coordinates
from integrand.model.parameter import log_standard_normal
from integrand.numerics.climb import Summits, rounding_noise
from integrand.numerics.weights import log_sum_exp, normalised
from integrand.records import Array
from integrand.run.target import Target

# These standard coordinates are within 1e-12 of the ends of an interval.
ENDS = np.array([-7.0, 7.0])
SAME_HEIGHT = 1e-6
# A sum or difference of two angles replaces one if it has under this share of either's variance.
TIGHTER = 0.25
# An edge is left alone if it is this many widths from every peak.
CLEAR = 5.0
# A new edge is one of this many places. Each peak counts as this much wider, in turns, than it is.
CUTS, BLUR = 64, 0.08
# Laplace masses are raised to this power, since they are rough and light peaks matter too.
FLATTENING = 0.3


@dataclass(frozen=True)
class Turning:
    """A layer that maps the angles, in turns, to `shear @ angles - cut` modulo one."""

    axes: Array  # (a,)
    shear: Array  # (a, a), of integers, with a determinant of one
    cut: Array  # (a, 1)

    @property
    def drivers(self) -> Array:
        return np.empty(0, int)

    def forward(self, x: Array) -> tuple[Array, Array]:
        u = self._with_turns(x, self.shear @ special.ndtr(x[self.axes]) - self.cut)
        return u, (u[self.axes] ** 2 - x[self.axes] ** 2).sum(0) / 2

    def inverse(self, u: Array) -> Array:
        return self._with_turns(u, self._unshear @ (special.ndtr(u[self.axes]) + self.cut))

    def pull_back(self, u: Array, x: Array, gradient: Array) -> Array:
        """The gradient of a density that is carried to u, from its gradient at x."""
        own, other = u[self.axes], x[self.axes]
        by_turn = (gradient[self.axes] + other) * np.exp(-log_standard_normal(other))
        gradient = gradient.copy()
        gradient[self.axes] = self._unshear.T @ by_turn * np.exp(log_standard_normal(own)) - own
        return gradient

    @property
    def _unshear(self) -> Array:
        return np.linalg.inv(self.shear).round()

    def _with_turns(self, points: Array, turns: Array) -> Array:
        points, tiny = points.copy(), np.finfo(float).eps
        points[self.axes] = special.ndtri(np.clip(turns % 1, tiny, 1 - tiny))
        return points


NO_TURNING = Turning(np.empty(0, int), np.empty((0, 0)), np.empty((0, 1)))


def wrapping_axes(target: Target, point: Array) -> Array:
    """The uniform coordinates at whose two ends the density is the same."""
    axes = np.flatnonzero(uniform_coordinates(target))
    if len(axes) == 0:
        return axes
    ends = np.tile(point, (len(axes), 2, 1))
    ends[np.arange(len(axes)), :, axes] = ENDS
    low, high = target(np.concatenate(ends)).reshape(-1, 2).T
    allowed = SAME_HEIGHT * (1 + np.abs(target(point[None]) - low)) + rounding_noise(target, low)
    return axes[np.isfinite(low) & (np.abs(high - low) < allowed)]


def turning_for(axes: Array, peaks: Summits) -> Turning:
    """The map that best keeps these peaks in one piece. It leaves out angles that need none."""
    if len(axes) == 0:
        return NO_TURNING
    weights, z = normalised(FLATTENING * peaks.log_masses), peaks.points[:, axes]
    factors = np.exp(log_standard_normal(z))[:, :, None] * peaks.factors[:, axes]
    shear = _shear(factors, weights)
    turns, widths = special.ndtr(z) @ shear.T, np.linalg.norm(shear @ factors, axis=2)
    cuts = np.arange(CUTS) / CUTS
    gaps = np.abs((turns[:, :, None] - cuts + 0.5) % 1 - 0.5)
    crowding = np.log(weights)[:, None, None] - (gaps / np.hypot(widths, BLUR)[:, :, None]) ** 2 / 2
    cut = cuts[log_sum_exp(crowding).argmin(1)]
    is_sheared = (shear != 0).sum(0) + (shear != 0).sum(1) > 2
    kept = np.flatnonzero(is_sheared | ((gaps[:, :, 0] < CLEAR * widths).any(0) & (cut > 0)))
    return Turning(axes[kept], shear[np.ix_(kept, kept)], cut[kept, None])


def _shear(factors: Array, weights: Array) -> Array:
    """Pairs off the angles whose sum or difference the data fix far better than either."""

    def log_variance(rows: Array) -> float:
        return float(weights @ np.log((rows**2).sum(1) + 1e-300))

    count = factors.shape[1]
    own = [log_variance(factors[:, a]) for a in range(count)]
    offers = sorted(
        (log_variance(factors[:, a] + sign * factors[:, b]) - own[a], a, b, sign)
        for a, b in combinations(np.argsort(own), 2)
        for sign in (1, -1)
    )
    shear, is_free = np.eye(count), np.ones(count, bool)
    for change, a, b, sign in offers:
        if change < np.log(TIGHTER) and is_free[a] and is_free[b]:
            shear[b, a], is_free[[a, b]] = sign, False
    return shear
