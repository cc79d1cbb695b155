"""Quantile functions as checked tables, since SciPy takes 100 microseconds to begin each call.

This is polynomial inversion, as in Derflinger, Hörmann and Leydold (2010, ACM TOMACS 20, 18), but
on an even grid of normal scores, so that many priors are looked up at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from integrand.records import Array

# Many of SciPy's quantile functions fail further out than this, and all of them beyond 38.
TRUSTED_RANGE = 6.0
# With these, a smooth prior's table is right to about 1e-12 of a standard normal's unit.
WIDTH, DEGREE = 0.25, 7
# A piece that misses by more than this in the score, and by more than rounding, is left to SciPy.
LARGEST_MISS, ROUNDING = 1e-9, 4 * np.finfo(float).eps
# More entries than this are looked up in parts, which stay in the processor's cache.
MOST_AT_ONCE = 8192

PIECES = round(2 * TRUSTED_RANGE / WIDTH)
# Within a piece: Chebyshev's points, and two between them at which the polynomial is checked.
NODES, CHECKED = (1 - np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE)) / 2, np.array([0.28, 0.72])
_STEPS = np.sort(np.concatenate([NODES, CHECKED]))
_IS_NODE = np.isin(_STEPS, NODES)
# The normal scores at which a table needs the quantiles. Neighbouring pieces share their ends.
SCORES = WIDTH * np.append(np.add.outer(np.arange(PIECES), _STEPS[:-1]), PIECES) - TRUSTED_RANGE


class Table(NamedTuple):
    """Values from normal scores (n, entries), or NaN where the table does not vouch for one.

    On a piece, the value is `start + gap * expm1(polynomial)`, where `gap` is the distance from an
    anchor such as a bound. So a value that falls through many decades keeps its relative precision.
    """

    rows: Array  # the start, the gap and each coefficient, with a column for each piece
    firsts: Array  # (entries,), the column at which each entry's pieces begin

    def __call__(self, z: Array) -> Array:
        if z.size > MOST_AT_ONCE and len(z) > 1:
            step = max(MOST_AT_ONCE // z.shape[1], 1)
            return np.concatenate([self(z[at : at + step]) for at in range(0, len(z), step)])
        place = z / WIDTH
        piece = np.fmin(np.fmax(np.floor(place), -PIECES // 2 - 1), PIECES // 2)
        columns = piece.astype(np.intp) + (self.firsts + (PIECES // 2 + 1))
        place -= piece
        total = self.rows[-1].take(columns) * place
        for coefficients in self.rows[-2:1:-1]:
            total += coefficients.take(columns)
            total *= place
        return self.rows[0].take(columns) + self.rows[1].take(columns) * np.expm1(total)


def joined(tables: Sequence[Table]) -> Table:
    """One table for the entries of them all."""
    before = np.cumsum([0] + [table.rows.shape[1] for table in tables[:-1]])
    firsts = [table.firsts + shift for table, shift in zip(tables, before, strict=True)]
    return Table(np.hstack([table.rows for table in tables]), np.concatenate(firsts))


def table_of(quantiles: Array, low: Array, high: Array) -> Table:
    """The table of the quantiles at `SCORES`, which have a column for each entry or one for all."""
    count = quantiles.shape[1]
    on_pieces = np.add.outer(np.arange(len(_STEPS)), (len(_STEPS) - 1) * np.arange(PIECES))
    x = quantiles[on_pieces]  # (steps, pieces, count)
    start, rise = x[0], x - x[0]
    gap = _from_nearest_anchor(start, low[:count], high[:count])
    logs = np.log1p(rise[_IS_NODE][1:] / gap).reshape(DEGREE, -1)
    powers = np.arange(1, DEGREE + 1)
    coefficients = np.linalg.solve(NODES[1:, None] ** powers, logs)
    fitted = gap * np.expm1(CHECKED[:, None] ** powers @ coefficients).reshape(-1, PIECES, count)
    slope = np.diff(x, axis=0)[~_IS_NODE[1:]] / (WIDTH * np.diff(_STEPS)[~_IS_NODE[1:], None, None])
    allowed = LARGEST_MISS * slope + ROUNDING * np.abs(x[~_IS_NODE])
    is_right = np.all(np.abs(fitted - rise[~_IS_NODE]) <= allowed, axis=0)
    rows = np.full((DEGREE + 2, count, PIECES + 2), np.nan)  # with a blank piece at each end
    found = np.concatenate([[start, gap], coefficients.reshape(DEGREE, PIECES, count)])
    rows[:, :, 1:-1] = np.where(is_right, found, np.nan).mT
    return Table(rows.reshape(DEGREE + 2, -1), (PIECES + 2) * (np.arange(len(low)) % count))


def _from_nearest_anchor(start: Array, low: Array, high: Array) -> Array:
    """The signed distance of each piece from a bound, or from a quantile well across the median."""
    is_lower = (np.arange(PIECES) < PIECES // 2)[:, None]
    across = np.where(is_lower, start[2 * PIECES // 3], start[PIECES // 3])
    gaps = np.array([start - low, start - high, np.where(start == across, np.inf, start - across)])
    return np.take_along_axis(gaps, np.abs(gaps).argmin(0)[None], 0)[0]
