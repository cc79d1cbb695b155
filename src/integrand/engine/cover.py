"""Choose which starts to climb from, until all of them are accounted for."""

from __future__ import annotations

import numpy as np

from integrand.engine import rays
from integrand.engine.boxes import Boxed
from integrand.engine.search import Search, unseen_share
from integrand.numerics.climb import Summits
from integrand.numerics.leap import leap
from integrand.records import Array

# The first few climbs give a peak, which makes the later ones cheaper.
FIRST_CLIMBS = 2
FEWEST_CLIMBS = 8
# Climbing goes on to this multiple of the climbs that it took to find the latest mode.
PATIENCE = 2.5
# A start whose suspicion is below this is taken to lie in the basin of a known peak.
EXPLAINED = 1.0
# Where there are two modes, there are often more.
SPARE_IF_SEVERAL = 4
# A mode is heavy if its Laplace mass is within this many nats of the heaviest.
HEAVY = 5.0


class Cover:
    """Each start is screened against its nearest peak. The least explained are climbed first."""

    def __init__(self, search: Search, starts: Array, heights: Array) -> None:
        self.search, self.starts, self.heights = search, starts, heights
        self._waiting, self._doubt = np.isfinite(heights), np.full(len(starts), np.inf)
        self._leads, self._lead_heights = starts.copy(), heights.copy()
        self._screened_against = np.full(len(starts), np.nan)
        self._climbs = self._latest_find = self._modes = self._calls = self._idle_calls = 0
        self._cost = 0.0  # of each of the latest climbs

    @property
    def smallest_basin(self) -> float:
        """The share of the prior that a basin must drain to have been seen 19 times in 20."""
        count = len(self.starts)
        return unseen_share(count) + self.doubts / count * unseen_share(self._climbs)

    @property
    def doubts(self) -> int:
        """How many starts have been neither explained nor climbed from."""
        return int(np.count_nonzero(self._waiting & (self._doubt > EXPLAINED)))

    def begin(self) -> None:
        """The climbs that every search makes."""
        self._climb(np.argsort(-self.heights)[: min(FIRST_CLIMBS, self._waiting.sum())])
        self._screen()
        self._climb(self._most_promising(-np.inf, FEWEST_CLIMBS - FIRST_CLIMBS))

    def finish(self, spare_calls: float, most_calls: float, *, heeds_light: bool) -> None:
        """Climb for as long as that finds modes, up to `most_calls`.

        After that it may spend `spare_calls`, or several times as many if there are several modes.
        A mode that is too light to matter counts as a find only if `heeds_light`.
        """
        while True:
            self._screen()
            spare = spare_calls * (SPARE_IF_SEVERAL if self._modes > 1 else 1) - self._idle_calls
            patient = min(PATIENCE * self._latest_find - self._climbs, 0.7 * self._climbs)
            size = int(max(patient, spare / max(self._cost, 1)))
            batch = self._most_promising(EXPLAINED, max(size, 0))
            if self._calls > most_calls or size < 2 or len(batch) == 0:
                return
            self._climb(batch, heeds_light)

    def _most_promising(self, least_doubt: float, count: int) -> Array:
        pool = np.flatnonzero(self._waiting & (self._doubt > least_doubt))
        ranks = np.minimum(3 * _ranks(-self._doubt[pool]), 6 * _ranks(-self.heights[pool]) + 1)
        return pool[np.argsort(ranks)[:count]]

    def _screen(self) -> None:
        rows = np.flatnonzero(self._waiting & (self._doubt > EXPLAINED))
        if len(rows) == 0 or len(self.search.peaks) == 0:
            return
        nearest = self.search.nearest(self.starts[rows])
        if (changed := nearest.arrived & (nearest.heights != self._screened_against[rows])).any():
            rows, nearest, target = rows[changed], nearest[changed], self.search.target
            self._screened_against[rows], before = nearest.heights, target.calls
            self._doubt[rows], self._leads[rows], self._lead_heights[rows] = rays.suspicion(
                target, nearest, self.starts[rows], self.heights[rows]
            )
            self._calls += target.calls - before

    def _climb(self, batch: Array, heeds_light: bool = True) -> None:
        if len(batch) == 0:
            return
        search, target = self.search, self.search.target
        points, heights, before = self._leads[batch], self._lead_heights[batch], target.calls
        if len(search.peaks):
            points, heights = _leapt(Boxed(target), points, heights, search.nearest(points))
        known = search.peaks.heights
        found, spent = search.climb_from(points, heights), target.calls - before
        self._waiting[batch], self._climbs = False, self._climbs + len(batch)
        self._cost, self._calls = spent / len(batch), self._calls + spent
        self._modes += found
        masses = search.peaks.log_masses
        is_heavy = masses > masses.max(initial=-np.inf) - HEAVY
        if found and (heeds_light or not np.isin(search.peaks.heights[is_heavy], known).all()):
            self._latest_find = self._climbs
        else:
            self._idle_calls += spent


def _leapt(boxed: Boxed, points: Array, heights: Array, nearest: Summits) -> tuple[Array, Array]:
    """The points and their heights after a Newton step, in the frames of their nearest peaks."""
    frames = np.exp(boxed.log_slopes(nearest.points))[:, :, None] * nearest.factors
    before = heights - boxed.log_slopes(points).sum(1)
    ends, after = leap(boxed, boxed.of(points), before, frames)
    points = np.where((after > before)[:, None], boxed.standard(ends), points)
    return points, after + boxed.log_slopes(points).sum(1)


def _ranks(values: Array) -> Array:
    return np.argsort(np.argsort(values, kind="stable"))
