"""The maximum of a likelihood, at few calls."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from integrand.engine.limits import MAX_DIMENSION
from integrand.engine.modes import CARRYING_STEP, is_costly
from integrand.engine.search import Search
from integrand.engine.smoothness import Flaw, lone_climb, no_mode, sharpened
from integrand.engine.wide.summits import summit_above, summits_beside
from integrand.errors import ModelError
from integrand.model.charts import NamedScale, ScaleChart
from integrand.model.entries import join_entries
from integrand.model.points import point_of
from integrand.numerics.climb import Summits, climb
from integrand.numerics.curvature import measure
from integrand.numerics.sobol import sobol
from integrand.records import Array, Mode
from integrand.run.sanity import check_model, no_finite_value
from integrand.run.target import Target

# The climbs that are owed grow as the square of the local maxima found, as in the stopping rule of
# Boender and Rinnooy Kan (1987, Mathematical Programming 37, 59), with a smaller constant.
CLIMBS_FOR_ONE = 3
MOST_CLIMBS = 256
DRAWS_PER_CLIMB = 4
MOST_DRAWS = 2**15
# Standard errors need three digits, and not the five of a Laplace evidence.
SETTLED = 3e-3
# A coordinate is pushed this many e-folds towards its bound, to see if the maximum lies there.
PUSH = 12.0
# Past about 36 e-folds, a value rounds onto any bound but zero.
UNROUNDED = 30.0
SAME_HEIGHT = 1e-3


@dataclass
class _Face:
    """A target with some coordinates held where they are in `base`."""

    target: Target
    base: Array
    free: Array
    has_gradient: bool

    @property
    def precision(self) -> float:
        return self.target.precision

    def whole(self, z: Array) -> Array:
        points = np.tile(self.base, (len(z), 1))
        points[:, self.free] = z
        return points

    def __call__(self, z: Array) -> Array:
        return self.target(self.whole(z))

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        heights, gradient = self.target.with_gradient(self.whole(z))
        return heights, gradient[:, self.free]


def maximum(
    target: Target,
    chart: ScaleChart,
    scale: NamedScale,
    n_starts: int | None,
    hints: Array,
    rng: np.random.Generator,
) -> Mode:
    """The highest maximum of a target, which is a likelihood in the coordinates of `chart`."""
    target.enter("maximising")
    is_smooth = False
    if is_costly(target, n_starts):
        middle = chart.from_standard(np.zeros((1, target.dim)))
        summit, is_smooth = lone_climb(target, hints if len(hints) else middle)
        summit = summit if is_smooth else measure(target, summit)
    elif target.dim > MAX_DIMENSION:
        summit = _highest_of_many(target, chart, n_starts, hints, rng)
    else:
        summit = _highest(target, chart, n_starts, hints, rng)
    peak = summit if is_smooth else sharpened(target, summit, SETTLED)
    point, free = summit.points[0], np.arange(target.dim)
    if isinstance(peak, Flaw):
        pushed = _pushed_to_bounds(target, summit)
        free = np.flatnonzero(pushed == point)
        if len(free) == target.dim:
            raise no_mode(target, "likelihood", point, peak)
        point, peak = pushed, _on_face(_Face(target, pushed, free, target.has_gradient))
        if isinstance(peak, Flaw):
            raise no_mode(target, "likelihood", point, Flaw(free[peak.axes], peak.is_flat))
    point, columns = point.copy(), np.zeros((len(free), target.dim))
    point[free], columns[:, free] = peak.points[0], peak.factors[0].T

    covariance, log_mass = np.full((target.dim, target.dim), np.nan), np.nan
    if len(free):
        moved = point + CARRYING_STEP * np.vstack([columns, -columns])
        values = chart.values(moved)
        if scale == "natural":  # Neighbours may lie on both sides of a circle's cut.
            declared = chart.model.parameters
            values = {k: declared[k].unwrapped(v, np.ones(len(v))) for k, v in values.items()}
        on_scale = ScaleChart.on(scale, chart.model)
        up, down = np.split((on_scale.invert(values) * on_scale.spread)[:, free], 2)
        factor = (up - down).T / (2 * CARRYING_STEP)
        covariance[np.ix_(free, free)] = factor @ factor.T
        if len(free) == target.dim:
            log_mass = Summits(point[None], peak.heights, factor[None], peak.arrived).log_masses[0]
    return Mode(
        point_of(chart.values(point[None]), 0),
        float(peak.heights[0]),
        float(log_mass),
        covariance,
        scale,
        chart.labels,
        tuple(label for axis, label in enumerate(chart.labels) if axis not in free),
    )


def _highest(
    target: Target, chart: ScaleChart, n_starts: int | None, hints: Array, rng: np.random.Generator
) -> Summits:
    """Climb from the hints, and from the prior for as long as new local maxima turn up."""
    search, climbs = Search(target), len(hints)
    if len(hints):
        search.climb_from(hints, _heights_of(target, hints))
    owed = n_starts or (len(hints) or CLIMBS_FOR_ONE)
    while climbs < owed:
        starts, heights = _starts(target, chart, owed - climbs, climbs == 0, rng)
        if climbs == 0:
            check_model(target, starts[:1], heights[:1])
        # The first climb goes alone, so that the rest can stop as soon as they near its summit.
        for rows in np.split(np.arange(len(starts)), [1]):
            if len(rows):
                search.climb_from(starts[rows], heights[rows])
        climbs = owed
        if n_starts is None:
            owed = min(CLIMBS_FOR_ONE * _count_distinct(search.peaks) ** 2, MOST_CLIMBS)
    if len(search.peaks) == 0:
        raise ModelError("Every climb overflowed, so the likelihood may have no maximum. Use fit.")
    heights = search.peaks.heights + SAME_HEIGHT * search.peaks.arrived
    return search.peaks[heights.argmax(0, keepdims=True)]


def _highest_of_many(
    target: Target, chart: ScaleChart, n_starts: int | None, hints: Array, rng: np.random.Generator
) -> Summits:
    """The same in many dimensions, where the number of climbs is fixed beforehand."""
    starts, heights = hints, _heights_of(target, hints) if len(hints) else np.empty(0)
    if (owed := (n_starts or len(hints) or CLIMBS_FOR_ONE) - len(hints)) > 0:
        drawn, found = _starts(target, chart, owed, len(hints) == 0, rng)
        if len(hints) == 0:
            check_model(target, drawn[:1], found[:1])
        starts, heights = np.vstack([starts, drawn]), np.append(heights, found)
    starts = starts[np.argsort(-heights)]
    summits = summits_beside(summit_above(target, starts[0]), starts[1:], most=1)[0]
    return summits[summits.heights.argmax(0, keepdims=True)]


def _heights_of(target: Target, hints: Array) -> Array:
    """The likelihood at the user's starts, after a check of them and of the model."""
    heights = target(hints)
    if not np.isfinite(heights).all():
        where = target.describe(hints[heights.argmin()])
        raise ModelError(f"The likelihood is zero or NaN at the start {where}.")
    check_model(target, hints[:1], heights[:1])
    return heights


def _starts(
    target: Target, chart: ScaleChart, count: int, with_middle: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The highest of some points of the prior."""
    size = DRAWS_PER_CLIMB * count
    while True:
        standard = special.ndtri(sobol(size, target.dim, rng))
        standard[0] *= not with_middle
        points = chart.from_standard(standard)
        heights = target(points)
        if valid := np.isfinite(heights).sum():
            best = np.argsort(-heights)[: min(count, valid)]
            return points[best], heights[best]
        if (size := 4 * size) > min(MOST_DRAWS, target.calls_left):
            raise no_finite_value(target, len(points))


def _count_distinct(summits: Summits) -> int:
    """How many local maxima there are, without the plateaus on which a climber can strand."""
    is_sharp = summits.arrived & (np.linalg.norm(summits.factors, axis=2).max(1) < PUSH / 4)
    is_sharp[summits.heights == summits.heights.max(initial=-np.inf)] = True
    return int(is_sharp.sum())


def _pushed_to_bounds(target: Target, summit: Summits) -> Array:
    """The summit, with each coordinate on a finite bound if the likelihood is as high there."""
    point = summit.points[0].copy()
    for axis, start in enumerate(summit.points[0]):
        trials = np.tile(point, (3, 1))
        depth = abs(start) + PUSH
        trials[:, axis] = np.copysign([depth, min(depth - PUSH / 2, UNROUNDED), 0], start)
        far, near, middle = join_entries(target.space.values(trials))
        if not np.abs(far - near).max() < 0.01 * np.abs(near - middle).max():
            continue
        on_bound, beside = target(trials[:2])
        is_level = on_bound > summit.heights[0] - SAME_HEIGHT and on_bound < beside + SAME_HEIGHT
        # A parameter that the likelihood ignores is as high in the middle, and is on no bound.
        if is_level and target(trials[2:])[0] < on_bound - SAME_HEIGHT:
            point = trials[0]
    return point


def _on_face(face: _Face) -> Summits | Flaw:
    start = face.base[None, face.free]
    if len(face.free) == 0:
        return Summits(start, face(start), np.empty((1, 0, 0)), np.ones(1, bool))
    summit = climb(face, start, face(start))
    if len(summit) == 0:
        return Flaw(np.arange(len(face.free)), False)
    return sharpened(face, measure(face, summit), SETTLED)
