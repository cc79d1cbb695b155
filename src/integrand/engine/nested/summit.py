"""Find the one summit of a costly density in few calls, and move it to where the bias says."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from integrand.engine.nested.surrogate import Evaluator
from integrand.engine.search import is_on_peak
from integrand.numerics.climb import Summits, climb
from integrand.numerics.curvature import measure
from integrand.numerics.sobol import sobol
from integrand.records import Array
from integrand.run.target import Target

# A summit this many nats below the best holds no mass to speak of.
RELEVANT = 12.0
# Weights alone cannot move the summit by more standard deviations than this.
LARGEST_SHIFT = 1.0
# A bias counts as a plane if its slope changes by less than this share along the move,
# beyond the usual noise of two readings.
MOST_BEND, BEND_NOISE = 0.2, 0.4
MOST_MOVES = 8
FIRST_REACH = 3.0
# One move may widen the frame by at most the root of one over this.
LEAST_CURVATURE = 0.3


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
        return is_on_peak(heights - best.heights + squared / 2, squared, target.dim)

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


def polished(target: Target, summit: Summits) -> Summits:
    """The summit of a target that differs a little from the one that was climbed."""
    end = climb(target, summit.points, target(summit.points), summit.factors)
    return end if len(end) else summit


def shift_of(read: Evaluator, summit: Summits) -> Array:
    """The way from this summit to the true density's, in its standard deviations."""
    return read(summit.points)[1][0] @ summit.factors[0]


def tilted(
    target: Target, read: Evaluator, summit: Summits, shift: Array
) -> tuple[Evaluator, Summits] | None:
    """The target plus a plane that moves its summit, or None if the bias is far from a plane.

    Among many latents the posterior is narrow, and a plane does without noisy and costly readings.
    """
    slope = np.linalg.solve(summit.factors[0].T, shift)

    def evaluate(points: Array) -> tuple[Array, Array]:
        heights, gradients = target.with_gradient(points)
        return heights + (points - summit.points) @ slope, gradients + slope

    point = summit.points + summit.factors[0] @ shift
    heights, gradients = evaluate(point)
    moved = replace(summit, points=point, heights=heights)
    bend = np.linalg.norm(shift_of(read, moved) - gradients[0] @ moved.factors[0])
    is_summit = np.linalg.norm(gradients @ moved.factors[0]) < LARGEST_SHIFT
    is_plane = bend < min(LARGEST_SHIFT, BEND_NOISE + MOST_BEND * np.linalg.norm(shift))
    return (evaluate, moved) if is_summit and is_plane else None


def recentred(read: Evaluator, summit: Summits) -> Summits:
    """Newton's method on a noisy density, with differences a whole standard deviation wide."""
    point, factor, reach = summit.points[0], summit.factors[0], FIRST_REACH
    for _ in range(MOST_MOVES):
        heights, gradients = read(point + np.vstack([0 * point, factor.T, -factor.T]))
        up, down = np.split(gradients[1:] @ factor, 2)
        values, vectors = np.linalg.eigh(((down - up) + (down - up).T) / 4)
        factor = factor @ (vectors / np.sqrt(np.maximum(values, LEAST_CURVATURE)))
        step = gradients[0] @ factor
        if (length := np.linalg.norm(step)) < LARGEST_SHIFT:
            break
        point, reach = point + factor @ step * min(1, reach / length), 2 * reach
    return Summits(point[None], heights[:1], factor[None], summit.arrived)
