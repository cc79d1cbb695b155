"""Look for a peak's mirror image, in which parameters have changed signs or places.

Such an image holds as much mass as the peak. Eight climbs all end on one side once in 128 runs,
and far more often if they are long, as along a thin ridge.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from integrand.engine.folding.exchange import alike
from integrand.engine.search import Search
from integrand.numerics.climb import HELD, climb

# More parameters than this with one prior are coefficients, and not rivals for one role.
LARGEST_GROUP = 4
MOST_PAIRS = 4
# An image is worth a look if it is this many widths from the peak.
APART = 3.0
# The reflection of one parameter is climbed from if it is within this many nats of the peak.
AS_HIGH = 10.0


def climb_reflections(search: Search) -> None:
    """Climb from the far side of the prior, and from any parameter's reflection that stays high."""
    target, peak = search.target, search.sound[:1]
    point, widths = peak.points[0], np.linalg.norm(peak.factors[0], axis=1)
    axes = np.arange(target.dim)
    flips = np.array([axes >= 0, *(np.isin(axes, axes[own]) for *_, own in target.space.blocks())])
    if len(flips := flips[(flips & (2 * np.abs(point) > APART * widths)).any(1)]):
        heights = target(points := np.where(flips, -point, point))
        floors = np.where(flips.all(1), -np.inf, peak.heights[0] - AS_HIGH)
        if (rows := heights > floors).any():
            search.climb_from(points[rows], heights[rows])


def climb_mirrors(search: Search) -> None:
    """Swap each pair, let the other parameters follow, and then climb freely."""
    target, peak = search.target, search.sound[:1]
    point, widths = peak.points[0], np.linalg.norm(peak.factors[0], axis=1)
    groups = [group for group in alike(target.space) if len(group) <= LARGEST_GROUP]
    pairs = [list(pair) for group in groups for pair in pairwise(group)]
    pairs = [p for p in pairs if np.ptp(point[p]) > APART * widths[p].min()]
    if not (pairs := pairs[:MOST_PAIRS]):
        return
    points, scales = np.tile(point, (len(pairs), 1)), np.tile(widths, (len(pairs), 1))
    for row, pair in enumerate(pairs):
        points[row, pair], scales[row, pair] = point[pair[::-1]], HELD * widths[pair]
    if (rows := np.isfinite(heights := target(points))).any():
        frames = scales[rows, :, None] * np.eye(target.dim)
        ends = climb(target, points[rows], heights[rows], frames, tolerance=1.0)
        search.climb_from(ends.points, ends.heights)
