"""Scan the coordinates along which the likelihood ripples, such as a period or a location.

A basin there can drain far too little of the prior for any start to fall in it. But it is narrow in
that one coordinate, so a fine line through the best point crosses it, as a periodogram would.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from integrand.engine.search import Search
from integrand.numerics.climb import Summits, rounding_noise
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import normalised
from integrand.records import Array

# A line starts with the first number of points, or the second if it is known to ripple.
FIRST_POINTS, KNOWN_POINTS = 14, 128
MOST_POINTS = 8192
# A line is refined wherever it turns three times within this many points.
WINDOW = 6
# A smaller change than this, in nats, may be the noise of a solver in the likelihood.
FAINTEST = 1e-5
# A coordinate ripples if its line has this many turns, and the roughest few are followed up.
RIPPLING = 9
MOST_AXES = 6
# Whether a basin shows on a line depends on the other coordinates, such as a phase. So more
# lines run through points that have settled at arbitrary places on the first.
FURTHER_LINES = 2
# Those take every other point of a line that has more than this many.
THINNED = 256
# Each line's turns are taken in waves that end at these ranks, and the best third are climbed.
# Another wave follows if the last found this share of the peaks' mass.
LEADS_PER_LINE = (0, 8, 18, 34, 64)
WORTH_A_WAVE = 0.002
# No wave starts once they have cost this many times what the lines did.
WAVE_CALLS = 3
# To settle, a point tries this many values of each other coordinate in turn.
TRIALS = 6
# The scans are repeated from any new best point that is this much higher. They ask as much again
# for each so many calls spent, since a faint component always gains a little by fitting noise.
IMPROVED, CALLS_PER_NAT = 1.0, 25_000
# A coordinate is held within about this many of a peak's widths, if that is this narrow.
PIN_WIDTH, PINNED_BELOW = 3.0, 0.2


@dataclass(frozen=True)
class _Line:
    """The likelihood at sorted quantiles of one coordinate, with the others held at `base`."""

    axis: int
    base: Array
    levels: Array
    heights: Array
    turns: Array  # the indices of the local maxima and minima


class Ripples:
    """The scans of one search. `starts` are draws from the prior, and give each line its range."""

    def __init__(self, search: Search, starts: Array, rng: np.random.Generator) -> None:
        self.search, self.target, self.rng = search, search.target, rng
        self._sorted = np.sort(starts, axis=0)
        self._scanned_height = -np.inf
        self.axes: set[int] = set()  # the coordinates that have been seen to ripple

    def follow(self, most_calls: float) -> None:
        """Scan from the best summit and climb from what stands out, until that gains nothing.

        Lines are drawn at random, so a second call scans ripples again from the same summit.
        """
        first_call, search, gain = self.target.calls, self.search, IMPROVED
        if self.axes:
            self._scanned_height = -np.inf
        while (top := search.peaks.heights.max(initial=-np.inf)) > self._scanned_height + gain:
            self._scanned_height = top
            lines = self._resolved_lines(search.peaks.points[search.peaks.heights.argmax()])
            self._climb_crests([line for line in lines if 1 < len(line.turns) < RIPPLING])
            lines = [line for line in lines if len(line.turns) >= RIPPLING]
            lines = sorted(lines, key=lambda line: -len(line.turns))[:MOST_AXES]
            if not lines:
                return
            self.axes |= {line.axis for line in lines}
            self._climb_leads(lines + self._further(lines))
            if (spent := self.target.calls - first_call) > most_calls:
                return
            gain = IMPROVED * max(1, spent / CALLS_PER_NAT)

    def _resolved_lines(self, base: Array) -> list[_Line]:
        """A line along each coordinate, refined until it shows every ripple."""
        none = np.empty(0)
        lines = [_Line(axis, base, none, none, none) for axis in range(self.target.dim)]
        counts = [KNOWN_POINTS if line.axis in self.axes else FIRST_POINTS for line in lines]
        wanted = [(np.arange(count) + self.rng.random()) / count for count in counts]
        while any(map(len, wanted)):
            lines = self._extended(lines, wanted)
            wanted = [_unresolved(line) for line in lines]
        return lines

    def _climb_crests(self, lines: list[_Line]) -> None:
        """Climb from the highest crest of each line that a trough parts from its base."""
        points = []
        for line in lines:
            own = np.searchsorted(self._at(line.axis, line.levels), line.base[line.axis])
            crests = line.turns[line.heights[line.turns] > line.heights[line.turns + 1]]
            if len(crests := crests[np.abs(crests + 0.5 - own) > 2]):
                points.append(self._on(line, line.levels[crests[[line.heights[crests].argmax()]]]))
        if points:
            self.search.climb_from(leads := np.vstack(points[:MOST_AXES]), self.target(leads))

    def _further(self, lines: list[_Line]) -> list[_Line]:
        copies = lines * FURTHER_LINES
        bases = np.vstack([self._on(line, self.rng.choice(line.levels, 1)) for line in copies])
        bases = self._settle(bases, np.array([line.axis for line in copies]))[0]
        none = np.empty(0)
        fresh = [_Line(c.axis, b, none, none, none) for c, b in zip(copies, bases, strict=True)]
        return self._extended(
            fresh, [line.levels[:: 1 + (len(line.levels) > THINNED)] for line in copies]
        )

    def _climb_leads(self, lines: list[_Line]) -> None:
        """Climb from ever fainter turns, for as long as they lead to mass beside the best peak."""
        search, rankings = self.search, [_outstanding(line) for line in lines]
        last_call = self.target.calls + WAVE_CALLS * sum(len(line.levels) for line in lines)
        for first, last in pairwise(LEADS_PER_LINE):
            leads = [
                self._on(line, line.levels[r[first:last]])
                for line, r in zip(lines, rankings, strict=True)
            ]
            axes = np.repeat([line.axis for line in lines], [len(points) for points in leads])
            if len(axes) == 0 or self.target.calls > last_call:
                return
            points, heights = self._settle(np.vstack(leads), axes)
            best, known = (
                np.argsort(-heights)[: len(heights) // 3 + 1],
                search.peaks.heights,
            )
            search.climb_from(points[best], heights[best])
            gained = normalised(search.peaks.log_masses) @ ~np.isin(search.peaks.heights, known)
            if (
                gained < WORTH_A_WAVE
                or search.peaks.heights.max() > self._scanned_height + IMPROVED
            ):
                return

    def _settle(self, points: Array, held: Array) -> tuple[Array, Array]:
        """Two sweeps of greedy steps in each coordinate, but for the one that each point holds."""
        points, heights = points.copy(), self.target(points)
        for axis in np.tile(np.arange(self.target.dim), 2):
            if len(rows := np.flatnonzero(held != axis)) == 0:
                continue
            trials = np.repeat(points[rows, None], TRIALS, axis=1)
            levels = (np.arange(TRIALS) + self.rng.random((len(rows), 1))) / TRIALS
            trials[:, :, axis] = self._at(axis, levels)
            found = self.target(np.concatenate(trials)).reshape(len(rows), TRIALS)
            better = found.max(1) > heights[rows]
            points[rows[better]] = trials[better, found[better].argmax(1)]
            heights[rows[better]] = found[better].max(1)
        return points, heights

    def _extended(self, lines: list[_Line], levels: list[Array]) -> list[_Line]:
        """The lines with these further levels, all evaluated in one batch."""
        points = np.vstack([self._on(*pair) for pair in zip(lines, levels, strict=True)])
        # The prior's own slope would hide faint ripples.
        found = self.target(points) + points**2 @ ~self.target.space.is_bare / 2
        parts, extended = np.split(found, np.cumsum([*map(len, levels)])[:-1]), []
        for line, new, part in zip(lines, levels, parts, strict=True):
            if len(new):
                every, order = np.unique(np.append(line.levels, new), return_index=True)
                heights = np.append(line.heights, part)[order]
                turns = _turns(heights, FAINTEST + 100 * rounding_noise(self.target, heights))
                line = _Line(line.axis, line.base, every, heights, turns)
            extended.append(line)
        return extended

    def _on(self, line: _Line, levels: Array) -> Array:
        points = np.tile(line.base, (len(levels), 1))
        points[:, line.axis] = self._at(line.axis, levels)
        return points

    def _at(self, axis: int, levels: Array) -> Array:
        count = len(self._sorted)
        return np.interp(levels * (count - 1), np.arange(count), self._sorted[:, axis])


def pinned(source: Mixture, peak: Summits, axes: tuple[int, ...]) -> Mixture:
    """A source for tempering that holds a peak's narrow coordinates near it.

    Particles from the prior alone would never find its basin, nor the mass beside it. One part of
    the source lets each of the rippling `axes` go, and one is the prior.
    """
    widths = PIN_WIDTH * np.linalg.norm(peak.factors[0], axis=1)
    is_held = np.tile(widths < PINNED_BELOW, (len(axes) + 2, 1))
    is_held[np.arange(len(axes)), axes] = is_held[-1] = False
    parts = []
    for held in np.unique(is_held, axis=0):
        factors = np.where(held[:, None] | held, np.diag(widths * held), source.factors)
        parts.append(
            replace(source, means=np.where(held, peak.points, source.means), factors=factors)
        )
    return Mixture.join(parts, np.ones(len(parts)))


def _turns(heights: Array, noise: Array) -> Array:
    """Where a line changes direction. Level stretches and forbidden ones are passed over."""
    change = np.diff(heights)
    moving = np.flatnonzero(np.isfinite(change) & (np.abs(change) > noise[1:]))
    return moving[1:][np.diff(np.sign(change[moving])) != 0]


def _unresolved(line: _Line) -> Array:
    """The middles of the gaps around which the line turns too often for its points to follow."""
    first, last, count = line.turns[:-2], line.turns[2:], len(line.levels)
    # So few points can fall on ripples and show little of them, so any second crest counts.
    if count < 4 * FIRST_POINTS and len(line.turns) > (1 if count == FIRST_POINTS else 3):
        return (line.levels[1:] + line.levels[:-1]) / 2
    crowded = last - first < WINDOW
    if not crowded.any() or count >= MOST_POINTS:
        return np.empty(0)
    opened = np.bincount(np.maximum(first[crowded] - 2, 0), minlength=count + 2)
    closed = np.bincount(last[crowded] + 2, minlength=count + 2)
    gaps = np.flatnonzero(np.cumsum(opened - closed)[: count - 1])
    gaps = gaps[np.diff(line.levels)[gaps] > 1 / MOST_POINTS**2]
    return (line.levels[gaps] + line.levels[gaps + 1]) / 2


def _outstanding(line: _Line) -> Array:
    """The highest turn, and then the others by how far they stand from their neighbours.

    A deep trough counts too. It is a crest at other values of the other coordinates. Nor are
    neighbours passed over, since an alias stands right beside the true peak.
    """
    heights = line.heights[line.turns]
    if len(heights) < 2:
        return line.turns
    steps = np.abs(np.diff(np.pad(heights, 1, "reflect")))
    relief = steps[:-1] + steps[1:]
    relief[heights.argmax()] = np.inf
    return line.turns[np.argsort(-relief)]
