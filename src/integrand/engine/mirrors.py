"""Look for a peak's mirror image, where two parameters with the same prior have changed places.

Such an image holds as much mass as the peak. If climbs are long, as along a thin ridge, the few
that reach the top can all be on one side.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

import numpy as np

from integrand.engine.search import Search
from integrand.model.space import Space
from integrand.numerics.climb import HELD, climb

# More parameters than this with one prior are coefficients, and not rivals for one role.
LARGEST_GROUP = 4
MOST_PAIRS = 4
# A pair is worth swapping if its values are this many widths apart.
APART = 3.0


def climb_mirrors(search: Search) -> None:
    """Swap each pair, let the other parameters follow, and then climb freely."""
    target, peak = search.target, search.relevant[:1]
    point, widths = peak.points[0], np.linalg.norm(peak.factors[0], axis=1)
    pairs = [p for p in _alike(target.space) if np.ptp(point[p]) > APART * widths[p].min()]
    if not (pairs := pairs[:MOST_PAIRS]):
        return
    points, scales = np.tile(point, (len(pairs), 1)), np.tile(widths, (len(pairs), 1))
    for row, pair in enumerate(pairs):
        points[row, pair], scales[row, pair] = point[pair[::-1]], HELD * widths[pair]
    if (rows := np.isfinite(heights := target(points))).any():
        frames = scales[rows, :, None] * np.eye(target.dim)
        ends = climb(target, points[rows], heights[rows], frames, tolerance=1.0)
        search.climb_from(ends.points, ends.heights)


def _alike(space: Space) -> list[list[int]]:
    """Pairs of coordinates that have the same prior, those of the smallest groups first."""
    groups = defaultdict(list)
    for _, parameter, columns in space.blocks():
        if parameter.has_prior and parameter.is_elementwise:
            sides = np.outer([-1, 1], np.ones(parameter.support.size))
            values = parameter.transform(sides)[0].reshape(2, -1)
            for axis, quantiles in enumerate(values.T, columns.start):
                groups[tuple(quantiles)].append(axis)
    small = sorted((g for g in groups.values() if len(g) <= LARGEST_GROUP), key=len)
    return [list(pair) for group in small for pair in pairwise(group)]
