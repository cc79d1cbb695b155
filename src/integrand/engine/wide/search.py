"""Find the bulk of the posterior, and any other place that may hold mass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import distance

from integrand.engine.integrable import require_integrable
from integrand.engine.reference import BARE_SCALES, check_starts
from integrand.engine.search import RELEVANT
from integrand.engine.wide.frame import Frame
from integrand.engine.wide.normal import Fitted, fit_normal, laplace_frame
from integrand.engine.wide.smoothed import blurred, mean_field
from integrand.numerics.climb import Summits, rounding_noise
from integrand.numerics.limited_memory import Ends, ascend, dot
from integrand.records import Array, Check
from integrand.run.target import Target

STARTS = 32
# The first climb has no curvature to go by, so it starts from the best of some draws that are
# shrunk towards the middle of the prior.
SHRINKAGES = np.array([0.3, 0.1, 0.01, 0.001])
ITERATIONS = 200
MOST_HESSIANS = 4
# A curvature is measured again if the climb that it guides gains more than this.
FAR_BELOW = 10.0
# Summits closer than this many standard deviations are one.
SAME_PLACE = 2.0
# A start whose depth falls this many times when it is halved is on a wall, such as that of an
# exponential, where climbs crawl. It is moved towards the prior's middle, which favours no mode.
WALL = 8.0
MOST_HALVINGS = 30
# Beyond this variance of the log weights, the summit may be a poor guide to the bulk.
POOR_FIT = 20.0
# This many further summits get a normal of their own. Chains start at the rest.
MOST_RIVALS = 3
DRAWS_OF_RIVAL = 2
# A mode that is lower by this many nats for each dimension must be 3,000 times wider to compete.
DEEPEST_BULK = 8.0
MOST_STRANDED = 0.75


@dataclass(frozen=True)
class Survey:
    """The normal with the most mass, and the points from which chains must find their way to it."""

    best: Fitted
    summit: Array
    suspects: Array
    modes: int  # how many distinct summits were seen to hold mass
    smallest_basin: float
    check: Check


def explore(target: Target, n_starts: int | None, hints: Array, rng: np.random.Generator) -> Survey:
    """Climb to one summit, and then from the prior in the coordinates of that summit's normal."""
    target.enter("searching")
    starts = _prior_draws(target, n_starts or STARTS, rng)
    central = np.vstack([SHRINKAGES[:, None] * starts[0], hints])
    tried = np.vstack([central, starts])
    heights = target(tried)
    check_starts(target, tried, heights, hints)
    first = tried[heights.argmax()]
    peak, height = _summit(target, first)
    peak, fits, unfitted = _first_normals(target, first, peak, rng)

    target.enter("searching")
    frame = peak or fits[0][0].frame
    starts = _off_the_walls(target, starts, heights[len(central) :], height)
    u = frame.locate(np.vstack([starts, hints]))
    summits, lost = (u[:0], u) if peak is None else _other_summits(frame, height, u)
    for summit in summits[:MOST_RIVALS]:
        rival = laplace_frame(frame.moved(summit))
        fits.append((fit_normal(rival, rng), rival.mean))
    fits.sort(key=lambda pair: -pair[0].bound)
    best = fits[0][0]
    rivals = [f.frame for f, _ in fits[1:] if not f.bound + f.variance < best.bound - RELEVANT]
    rough, stranded = _over_the_roughness(best, frame.points(lost), rng)
    suspects = [
        *(f.points(rng.standard_normal((DRAWS_OF_RIVAL, target.dim))) for f in rivals + unfitted),
        frame.points(summits[MOST_RIVALS:]),
        rough,
    ]
    means = np.array([f.mean for f in [best.frame, *rivals]])
    modes = min(len(_distinct(best.frame.locate(means) / 2)), 1 + len(summits))
    smallest_basin = 1 - 0.05 ** (1 / max(len(starts) - stranded, 1))
    check = Check(
        stranded / len(u),
        MOST_STRANDED,
        "share of the climbs that led nowhere",
        "Other modes may have been missed. Use narrower priors, or name any random effects, states "
        "or fields in integrand.marginalize, and fit that.",
    )
    return Survey(best, fits[0][1], np.vstack(suspects), modes, smallest_basin, check)


def _first_normals(
    target: Target, first: Array, peak: Frame | None, rng: np.random.Generator
) -> tuple[Frame | None, list[tuple[Fitted, Array]], list[Frame]]:
    """The peak if it matters, normals with their summits, and any cloud too light to be fitted."""
    target.enter("fitting a normal")
    fits = [] if peak is None else [(fit_normal(peak, rng), peak.mean)]
    known = fits[0][0] if fits and fits[0][0].variance < POOR_FIT else None
    # Mass need not have a summit, and all climbs may end in the neck of a funnel that has little.
    cloud = mean_field(target, first, known.frame if known else None, rng)
    if cloud is None:
        return peak, fits, []
    if known and cloud[1] < known.bound - RELEVANT:
        return peak, fits, [cloud[0]]
    bulk = fit_normal(cloud[0], rng)
    if peak is None or bulk.bound > fits[0][0].bound + RELEVANT:
        return None, [(bulk, bulk.frame.mean)], []
    return peak, fits + [(bulk, peak.mean)] * (bulk.bound > fits[0][0].bound - RELEVANT), []


def _prior_draws(target: Target, count: int, rng: np.random.Generator) -> Array:
    """Draws in opposite pairs, with several scales for the bare parameters."""
    draws = rng.standard_normal(((count + 1) // 2, target.dim))
    draws *= np.where(target.space.is_bare, np.resize(BARE_SCALES, len(draws))[:, None], 1)
    return np.vstack([draws, -draws])[:count]


def _summit(target: Target, start: Array) -> tuple[Frame | None, float]:
    """Laplace's normal at the summit above a point, if it has a smooth one, and the height."""
    ends = ascend(target.with_gradient, start[None], ITERATIONS, reach=1.0)
    frame = Frame.along_axes(target, ends.points[0], np.full(target.dim, ends.widths[0]))
    for _ in range(MOST_HESSIANS):
        before, frame = ends.heights[0], laplace_frame(frame)
        ends = _climbed(frame, before, np.zeros((1, target.dim)))
        frame = frame.moved(ends.points[0])
        if ends.heights[0] < before + FAR_BELOW:
            break
    peak = Summits(frame.mean[None], ends.heights, frame.factor[None], ends.arrived)
    is_smooth = ends.arrived[0] and ends.heights[0] < before + FAR_BELOW
    if is_smooth:
        require_integrable(target, peak)
    return frame if is_smooth else None, float(ends.heights[0])


def _climbed(frame: Frame, height: float, u: Array, *, homing: bool = False) -> Ends:
    noise = 10 * float(rounding_noise(frame.target, np.array(height)))

    def is_home(at: Array) -> Array:
        return homing & (dot(at, at) < SAME_PLACE**2)

    ends = ascend(frame.with_gradient, u, ITERATIONS, noise=min(noise, 0.1), is_home=is_home)
    # Steps also shrink to nothing at a kink and in a funnel's neck, but there the slope does not.
    is_level = is_home(ends.points) | (dot(ends.slopes, ends.slopes) < 1)
    return ends._replace(arrived=ends.arrived & is_level)


def _off_the_walls(target: Target, starts: Array, heights: Array, top: float) -> Array:
    starts, rows = starts.copy(), np.arange(len(starts))
    for _ in range(MOST_HALVINGS):
        halfway = target(starts[rows] / 2)
        is_steep = ~(top - heights < WALL * np.maximum(top - halfway, target.dim))
        if len(rows := rows[is_steep]) == 0:
            break
        starts[rows], heights = starts[rows] / 2, halfway[is_steep]
    return starts


def _other_summits(frame: Frame, height: float, u: Array) -> tuple[Array, Array]:
    """The distinct summits, the highest first, and the starts from which none was reached."""
    ends = _climbed(frame, height, u, homing=True)
    order = np.argsort(-ends.heights)
    summits = np.vstack([np.zeros(u.shape[1]), ends.points[order[ends.arrived[order]]]])
    return _distinct(summits)[1:], u[~ends.arrived]


def _over_the_roughness(best: Fitted, starts: Array, rng: np.random.Generator) -> tuple[Array, int]:
    """Where climbs end on a blurred surface, which has no funnel's neck to draw them in.

    Also returns how many were stranded, far below any place that could hold mass.
    """
    if len(starts) == 0:
        return starts, 0
    frame, dim = best.frame, starts.shape[1]
    ends = ascend(blurred(frame, rng), frame.locate(starts), ITERATIONS // 2)
    bulk = best.bound + frame.log_normal(np.ones(dim))
    is_high = ends.heights > bulk - DEEPEST_BULK * dim
    return frame.points(_distinct(ends.points[is_high])), int(np.sum(~is_high))


def _distinct(u: Array) -> Array:
    """The points that are not in the same place as an earlier one."""
    is_near = distance.cdist(u, u) < SAME_PLACE
    return u[~np.triu(is_near, 1).any(0)]
