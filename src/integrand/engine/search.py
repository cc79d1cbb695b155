"""Find the modes by climbing from points spread over the prior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine import rays
from integrand.numerics.climb import Summits, climb, rounding_noise
from integrand.numerics.curvature import measure
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import normalised
from integrand.records import Array
from integrand.run.target import Target

FIRST_CLIMBS = 2
FEWEST_CLIMBS = 8
# Climbing goes on to this multiple of the climbs that it took to find the latest mode.
PATIENCE = 2.5
# A start whose suspicion is below this is taken to lie in the basin of a known peak.
EXPLAINED = 0.05
# Where there are two modes, there are often more.
SPARE_IF_SEVERAL = 4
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
        # A rough summit's width is a guess, so a high one is kept whatever its mass.
        is_high = ~self.peaks.arrived[order] & (heights > heights[0] - RELEVANT / 2)
        return self.peaks[order[is_high | (masses[order] >= masses.max() - RELEVANT)]]

    @property
    def modes(self) -> Summits:
        """One summit for each basin that a valley parts from the others."""
        return self.peaks[self._is_mode]

    def cover(self, starts: Array, heights: Array, spare_calls: float, most_calls: float) -> float:
        """Climb until the starts are accounted for, and return the smallest basin surely seen.

        Each start is screened against its nearest peak, and the least explained are climbed first.
        Climbing lasts while it finds modes, up to `most_calls`. After that it may spend
        `spare_calls`, or several times as many if the posterior has shown more than one mode.
        """
        count, first_call = len(starts), self.target.calls
        waiting, doubt = np.isfinite(heights), np.full(count, np.inf)
        screened_against = np.full(count, np.nan)
        climbs = latest_find = modes = idle_calls = 0
        batch = np.argsort(-heights)[: min(FIRST_CLIMBS, waiting.sum())]
        while len(batch):
            before = self.target.calls
            waiting[batch], climbs = False, climbs + len(batch)
            found, cost = self.climb_from(starts[batch], heights[batch]), self.target.calls - before
            modes, latest_find = modes + found, climbs if found else latest_find
            idle_calls += 0 if found else cost

            rows = np.flatnonzero(waiting & (doubt > EXPLAINED))
            if len(rows) and len(self.peaks):
                nearest = self.peaks[self._predicted(starts[rows])[0].argmax(0)]
                if (changed := nearest.arrived & (nearest.heights != screened_against[rows])).any():
                    rows, nearest = rows[changed], nearest[changed]
                    screened_against[rows] = nearest.heights
                    doubt[rows] = rays.suspicion(self.target, nearest, starts[rows], heights[rows])

            pool = np.flatnonzero(
                waiting & (doubt > (EXPLAINED if climbs >= FEWEST_CLIMBS else -np.inf))
            )
            affordable = (spare_calls * (SPARE_IF_SEVERAL if modes > 1 else 1) - idle_calls) / (
                cost / len(batch)
            )
            size = min(max(PATIENCE * latest_find - climbs, affordable), max(0.7 * climbs, 6))
            if self.target.calls - first_call > most_calls or size < 2:
                size = 0
            size = int(max(size, FEWEST_CLIMBS - climbs))
            ranks = np.minimum(3 * _ranks(-doubt[pool]), 6 * _ranks(-heights[pool]) + 1)
            batch = pool[np.argsort(ranks)[:size]]

        unclimbed = np.count_nonzero(waiting & (doubt > EXPLAINED))
        return _unseen_share(count) + unclimbed / count * _unseen_share(climbs)

    def climb_from(self, points: Array, heights: Array) -> int:
        """Climb, keep the new summits, and return how many of them lie beyond a deep valley."""
        ends = climb(self.target, points, heights, retire=self._is_captured)
        ends = self._new_among(ends)
        if len(ends) == 0:
            return 0
        masses = ends.log_masses
        heavy = masses > np.concatenate([masses, self.peaks.log_masses]).max() - 2 * RELEVANT
        ends = self._new_among(self._polished(ends[heavy]) + self._confirmed(ends[~heavy]))
        return self._admit(self._within_priors(ends)) if len(ends) else 0

    def _within_priors(self, ends: Summits) -> Summits:
        """On a plateau or at a cliff, a frame can grow without end. The prior's replaces it."""
        widths = np.abs(ends.factors[:, self._priors]).max((1, 2), initial=0)
        is_wild = (widths > WIDEST_FRAME)[:, None, None]
        factors = np.where(is_wild, np.eye(self.target.dim), ends.factors)
        return replace(ends, factors=factors, arrived=ends.arrived & ~is_wild.ravel())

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
        fits = np.abs(heights - predicted) < 0.1 + squared / 8
        return (fits & (squared < 2 * self.target.dim + 8) & self.peaks.arrived[:, None]).any(0)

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


def _ranks(values: Array) -> Array:
    return np.argsort(np.argsort(values, kind="stable"))


def _unseen_share(tries: int) -> float:
    """The share that this many independent tries would miss one time in twenty."""
    return float(1 - 0.05 ** (1 / max(tries, 1)))
