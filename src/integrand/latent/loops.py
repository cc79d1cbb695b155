"""The few loops over sparse arrays that NumPy cannot vectorise, compiled by Numba."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba
import numpy as np

from integrand.records import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function) -> Function:
    # Reordering sums lets them use the processor's vector units.
    compile_ = partial(vars(numba)["njit"], fastmath={"reassoc", "contract"})
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # There is no folder in which to keep the compiled code.
        return compile_(function)


@_compiled
def colour_columns(
    starts: Array, columns: Array, column_starts: Array, rows: Array, colours: Array, taken: Array
) -> None:
    """Give each column the first colour that none in its rows has. Both outputs start at -1."""
    for column in range(len(colours)):
        for at in range(column_starts[column], column_starts[column + 1]):
            for other in range(starts[rows[at]], starts[rows[at] + 1]):
                if colours[columns[other]] >= 0:
                    taken[colours[columns[other]]] = column
        colour = 0
        while taken[colour] == column:
            colour += 1
        colours[column] = colour


@_compiled
def count_fill(starts: Array, rows: Array, parent: Array, seen: Array, limit: int) -> int:
    """The entries of a Cholesky factor, counted on its elimination tree until they pass `limit`.

    Both work arrays start at -1 (Liu 1990, SIAM J. Matrix Anal. Appl. 11, 134).
    """
    count = 0
    for column in range(len(parent)):
        seen[column] = column
        for at in range(starts[column], starts[column + 1]):
            row = rows[at]
            while seen[row] != column:
                if parent[row] < 0:
                    parent[row] = column
                seen[row], row, count = column, parent[row], count + 1
        if count > limit:
            break
    return count


@_compiled
def invert_on_pattern(
    starts: Array,
    rows: Array,
    lower: Array,
    diagonal: Array,
    below: Array,
    slots: Array,
    block: Array,
) -> None:
    """The entries of the inverse of L D L' on the pattern of L (Takahashi, Fagan and Chin 1973).

    `diagonal` enters as 1 / D, and `slots` as zeros. `block` holds the inverse among a column's
    rows, last row first, from its place 1. Place 0 takes what is not wanted, and its last two rows
    are vectors. A column whose rows are the next column and that one's rows reuses the block.
    """
    count, weights, totals = 0, block[-1], block[-2]
    for column in range(len(diagonal) - 1, -1, -1):
        first, last = starts[column], starts[column + 1]
        before, count = count, last - first
        if count != before + 1 or rows[first] != column + 1:
            for at in range(last - 1, first - 1, -1):
                line, row = block[last - at], rows[at]
                for other in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    line[slots[np.uint64(rows[other])]] = below[other]
                slots[row] = last - at
            for at in range(first, last):
                slots[rows[at]] = 0
        for place in range(1, count + 1):
            line, weight = block[place], lower[last - place]
            total = weight * diagonal[rows[last - place]]
            for other in range(np.uint64(1), np.uint64(place)):
                total += line[other] * weights[other]
                totals[other] += line[other] * weight
            weights[place], totals[place] = weight, total
        for place in range(1, count + 1):
            below[last - place] = block[count + 1, place] = -totals[place]
            diagonal[column] += weights[place] * totals[place]
