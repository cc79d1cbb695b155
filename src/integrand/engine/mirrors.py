"""Look for a peak's mirror image, where two parameters with the same prior have changed places.

Such an image holds as much mass as the peak. If climbs are long, as along a thin ridge, the few
that reach the top can all be on one side.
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
# A pair is worth swapping if its values are this many widths apart.
APART = 3.0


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
