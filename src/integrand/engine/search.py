"""Find the modes by climbing from points spread over the prior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine import rays
from integrand.numerics.climb import Summits, climb, invertible, rounding_noise
from integrand.numerics.curvature import measure
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import normalised
from integrand.records import Array
from integrand.run.target import Target

# A dip shallower than the first does not part two summits. Chains rarely cross the second.
SHALLOW, DEEP = 0.5, 4.0
# Peaks more than this many nats below the best one in Laplace mass are not worth a Hessian.
RELEVANT = 14.0
MOST_PEAKS = 256
# Summits closer than this many standard deviations are one.
SAME_PLACE = 1.0
# No real summit is this many times wider than its prior.
WIDEST_FRAME = 100.0


def as_mixture(peaks: Summits, flattening: float = 1.0) -> Mixture:
    """The Laplace approximations, weighted by their masses to the power `flattening`."""
    weights = np.maximum(normalised(flattening * peaks.log_masses), 1e-300)
    return Mixture.of_normals(weights, peaks.points, peaks.factors)


def unseen_share(tries: int) -> float:
    """The share that this many independent tries would miss one time in twenty."""
    return float(1 - 0.05 ** (1 / max(tries, 1)))


def is_on_peak(surprise: Array, squared: Array, dim: int) -> Array:
    """Whether points, at these squared distances from a peak, are as high as its normal says."""
    return (np.abs(surprise) < 0.1 + squared / 8) & (squared < 2 * dim + 8)


class Search:
    """The distinct summits found so far."""

    def __init__(self, target: Target, priors: Array | None = None) -> None:
        """`priors` marks the coordinates in which the density has a standard normal prior."""
        self._priors = np.zeros(target.dim, bool) if priors is None else priors
        self.target, dim = target, target.dim
        self.peaks = Summits(
            np.empty((0, dim)), np.empty(0), np.empty((0, dim, dim)), np.empty(0, bool)
        )
        self._is_mode = np.empty(0, bool)
        self._frames: Mixture | None = None

    @property
    def relevant(self) -> Summits:
        """The peaks that may hold mass, the heaviest first."""
        masses = self.peaks.log_masses
        order = np.argsort(-masses)[:MOST_PEAKS]
        heights = self.peaks.heights[order]
        # A rough summit's width is a guess, so where one is compared, height counts too.
        arrived = self.peaks.arrived[order]
        is_high = ~(arrived & arrived[0]) & (heights > heights[0] - RELEVANT / 2)
        return self.peaks[order[is_high | (masses[order] >= masses.max() - RELEVANT)]]

    @property
    def sound(self) -> Summits:
        """The relevant peaks, less the rough ones that owe their place to a guessed width."""
        peaks = self.relevant
        floor = peaks.heights[peaks.arrived].max(initial=-np.inf) - RELEVANT
        return peaks[peaks.arrived | (peaks.heights > floor)]

    @property
    def modes(self) -> Summits:
        """One summit for each basin that a valley parts from the others."""
        return self.peaks[self._is_mode]

    def nearest(self, points: Array) -> Summits:
        """For each point, the peak whose normal predicts the most density there."""
        return self.peaks[self._predicted(points)[0].argmax(0)]

    def climb_from(self, points: Array, heights: Array) -> int:
        """Climb, keep the new summits, and return how many of them lie beyond a deep valley."""
        if (free := ~self._is_captured(points, heights)).sum() == 0:
            return 0
        ends = climb(self.target, points[free], heights[free], retire=self._is_captured)
        ends = self._new_among(ends)
        if len(ends) == 0:
            return 0
        masses = ends.log_masses
        heavy = masses > np.concatenate([masses, self.peaks.log_masses]).max() - 2 * RELEVANT
        ends = self._new_among(self._polished(ends[heavy]) + self._confirmed(ends[~heavy]))
        return self._admit(self._within_priors(ends)) if len(ends) else 0

    def _within_priors(self, ends: Summits) -> Summits:
        """On a plateau or at a cliff, a frame can grow without end. The prior then bounds it.

        Its narrow directions stay, or the summit would seem to outweigh every other.
        """
        is_wild = np.abs(ends.factors[:, self._priors]).max((1, 2), initial=0) > WIDEST_FRAME
        if not is_wild.any():
            return ends
        factors = ends.factors.copy()
        _, widths, axes = np.linalg.svd(factors[is_wild] * self._priors[:, None])
        factors[is_wild] = invertible(factors[is_wild] @ axes.mT / np.hypot(1, widths)[:, None])
        return replace(ends, factors=factors, arrived=ends.arrived & ~is_wild)

    def _polished(self, ends: Summits) -> Summits:
        """Measure the curvature, and climb on wherever it shows that a climber stopped short."""
        if len(ends) == 0:
            return ends
        ends = measure(self.target, ends)
        for _ in range(3):
            smooth = ends[ends.arrived]
            if len(smooth) == 0:
                break
            again = climb(self.target, smooth.points, smooth.heights, smooth.factors)
            if (
                len(again) < len(smooth)
                or not (moved := again.heights > smooth.heights + 0.05).any()
            ):
                break
            ends = ends[~ends.arrived] + smooth[~moved] + measure(self.target, again[moved])
        return ends

    def _confirmed(self, ends: Summits) -> Summits:
        """Light summits are not worth a Hessian, but a fresh climb shows if they are summits."""
        smooth = ends[ends.arrived]
        if len(smooth) == 0:
            return ends
        again = climb(self.target, smooth.points, smooth.heights, retire=self._is_captured)
        gains = np.abs(again.heights[:, None] - smooth.heights).min(1, initial=np.inf)
        is_real = (gains < 0.05) & (rounding_noise(self.target, again.heights) < 1e-4)
        return ends[~ends.arrived] + replace(again, arrived=again.arrived & is_real)

    def _predicted(self, points: Array) -> tuple[Array, Array]:
        """Each peak's normal prediction (k, n) of the log density, and the squared distances."""
        assert self._frames is not None
        squared = self._frames.squared_distances(points)
        return self.peaks.heights[:, None] - squared / 2, squared

    def _is_captured(self, points: Array, heights: Array) -> Array:
        """Whether each climber is on a known smooth peak, at the height that it predicts."""
        if self._frames is None:
            return np.zeros(len(points), bool)
        predicted, squared = self._predicted(points)
        fits = is_on_peak(heights - predicted, squared, self.target.dim)
        return np.asarray(fits[self.peaks.arrived].any(0))

    def _new_among(self, ends: Summits) -> Summits:
        """The summits that are not in the same place as a known or a higher one."""
        if len(ends) == 0:
            return ends
        every = self.peaks + ends[np.argsort(-ends.heights)]
        known = len(self.peaks)
        squared = as_mixture(every).squared_distances(every.points[known:])
        level = np.abs(every.heights[:, None] - every.heights[known:]) < SAME_PLACE**2
        same = np.triu((squared < SAME_PLACE**2) & level, 1 - known)
        return every[known + np.flatnonzero(~same.any(0))]

    def _admit(self, ends: Summits) -> int:
        """Compare each new summit, the highest first, with the nearest one before it.

        If no valley parts them and the lower is rough, it is only a foothill of the other.
        """
        known, every = len(self.peaks), self.peaks + ends
        new = np.arange(max(known, 1), len(every))
        squared = as_mixture(every).squared_distances(every.points)
        squared = np.minimum(squared, squared.T)[:, new]
        nearest = np.where(np.arange(len(every))[:, None] < new, squared, np.inf).argmin(0)
        depth = (
            rays.valley_depth(self.target, every[nearest], every[new]) if len(new) else np.empty(0)
        )
        lower = np.where(every.heights[new] > every.heights[nearest], nearest, new)
        merges = (depth < SHALLOW) & ~every.arrived[lower]
        # Climbers that merely gave up, as along a bent ridge, have found nothing unless they lead.
        leads = every.heights[new] > self.peaks.heights.max(initial=-np.inf) + DEEP
        is_mode = np.concatenate(
            [self._is_mode if known else [True], (every.arrived[new] | leads) & (depth > SHALLOW)]
        )
        found = (known == 0) + int(np.count_nonzero(is_mode[new] & (depth > DEEP)))
        for higher, foothill in zip((new + nearest - lower)[merges], lower[merges], strict=True):
            is_mode[higher] |= is_mode[foothill]
        # Rough summits are as often several stops down one funnel, so one stands for them all.
        is_mode[np.flatnonzero(is_mode & ~every.arrived)[1:]] = False
        kept = np.delete(np.arange(len(every)), lower[merges])
        self.peaks, self._is_mode = every[kept], is_mode[kept]
        self._is_mode[self.peaks.log_masses.argmax()] |= not self._is_mode.any()
        self._frames = as_mixture(self.peaks)
        return found
