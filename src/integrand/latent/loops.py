"""The few loops over sparse arrays that NumPy cannot vectorise, compiled by Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

from integrand.records import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function) -> Function:
    compile_ = vars(numba)["njit"]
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
    starts: Array, rows: Array, lower: Array, diagonal: Array, below: Array, work: Array
) -> None:
    """The entries of the inverse of L D L' on the pattern of L (Takahashi, Fagan and Chin 1973).

    `diagonal` enters as 1 / D, and `work` (2, n) as zeros.
    """
    for column in range(len(diagonal) - 1, -1, -1):
        first, last = starts[column], starts[column + 1]
        for at in range(first, last):
            work[0, rows[at]], work[1, rows[at]] = lower[at], 0.0
        for at in range(first, last):
            row, weight = rows[at], lower[at]
            total = weight * diagonal[row]
            for other in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                further = np.uint64(rows[other])
                total += work[0, further] * below[other]
                work[1, further] += weight * below[other]
            work[1, row] += total
        for at in range(first, last):
            below[at], work[0, rows[at]] = -work[1, rows[at]], 0.0
            diagonal[column] -= lower[at] * below[at]


@_compiled
def substitute(starts: Array, rows: Array, lower: Array, vectors: Array, transposed: bool) -> None:
    """Solve with a unit lower triangle or its transpose, in place, for each row of `vectors`."""
    size = len(starts) - 1
    for k in range(len(vectors)):
        if transposed:
            for column in range(size - 1, -1, -1):
                total = vectors[k, column]
                for at in range(starts[column], starts[column + 1]):
                    total -= lower[at] * vectors[k, rows[at]]
                vectors[k, column] = total
        else:
            for column in range(size):
                known = vectors[k, column]
                for at in range(starts[column], starts[column + 1]):
                    vectors[k, rows[at]] -= lower[at] * known
