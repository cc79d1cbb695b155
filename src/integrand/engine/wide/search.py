"""Find the bulk of the posterior, and any other place that may hold mass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.engine.integrable import require_integrable
from integrand.engine.search import RELEVANT, unseen_share
from integrand.engine.wide.frame import Frame
from integrand.engine.wide.normal import Fitted, fit_normal, laplace_frame
from integrand.engine.wide.smoothed import blurred, mean_field
from integrand.engine.wide.summits import (
    ITERATIONS,
    MOST_RIVALS,
    climbed,
    distinct,
    elsewhere,
    first_starts,
    off_the_walls,
    summit_above,
)
from integrand.numerics.limited_memory import ascend
from integrand.records import Array, Check
from integrand.run.target import Target

# Beyond this variance of the log weights, the summit may be a poor guide to the bulk.
POOR_FIT = 20.0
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
    first, starts, heights = first_starts(target, n_starts, hints, rng)
    summit = summit_above(target, first)
    if summit.is_smooth:
        require_integrable(target, summit.as_summits())
    peak, fits, unfitted = _first_normals(
        target, first, summit.frame if summit.is_smooth else None, rng
    )

    target.enter("searching")
    frame = peak or fits[0][0].frame
    starts = off_the_walls(target, starts, heights, summit.height)
    u = frame.locate(np.vstack([starts, hints]))
    summits, lost = u[:0], u
    if peak is not None:
        ends = climbed(frame, summit.height, u, homing=True)
        summits, lost = elsewhere(ends, ends.arrived), u[~ends.arrived]
    # Chains start at the summits that get no normal of their own.
    for place in summits[:MOST_RIVALS]:
        rival = laplace_frame(frame.moved(place))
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
    modes = min(len(distinct(best.frame.locate(means) / 2)), 1 + len(summits))
    smallest_basin = unseen_share(len(starts) - stranded)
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
    return frame.points(distinct(ends.points[is_high])), int(np.sum(~is_high))
