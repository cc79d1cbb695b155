"""Finished calls, kept so that a run which starts again need not repeat them.

A run is fixed by its seed and by what the likelihood returns. So it resumes by starting from the
top, and a stored call answers if it has the same number in the run and is at the same point. Any
other call is made anew, which is why no checkpoint can change an answer.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from integrand.errors import OptionError
from integrand.records import Array
from integrand.run.batch import agree
from integrand.run.journal import Journal

SETTINGS, CALLS = b"settings", struct.Struct("<II")  # the columns of a point, and of its results
# Another processor rounds differently, so its points are only this near to the stored ones.
SAME_POINT = 1e-9
# In a batch of this size, which may be a sample, they may have drifted this far. One new call tests
# that the largest shift moves the log likelihood by no more than this.
CHECKED_BATCH, CHECKED_POINT, HARMLESS_SHIFT = 64, 1e-6, 1e-4


class Checkpoint:
    """The calls in a journal. Each is a row of its number, its point and its results."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.reused, self._allows_shifts = journal, 0, True
        self.settings: dict[str, Any] | None = None
        groups: dict[tuple[int, int], list[memoryview]] = {}
        for record in journal.read():
            if record[: len(SETTINGS)] == SETTINGS:
                self.settings = json.loads(bytes(record[len(SETTINGS) :]))
            else:
                groups.setdefault(CALLS.unpack_from(record), []).append(record[CALLS.size :])
        if groups and self.settings is None:
            raise self.refusal("has lost its description of the model")
        # The numbers, points and results, by the width of the results.
        self.calls: dict[int, tuple[Array, Array, Array]] = {}
        for (dim, width), records in groups.items():
            rows = np.frombuffer(b"".join(records), "<f8").reshape(-1, 1 + dim + width)
            rows = rows[np.argsort(rows[:, 0], kind="stable")]
            self.calls[width] = rows[:, 0].astype(int), rows[:, 1 : 1 + dim], rows[:, 1 + dim :]
        self._numbers = np.unique(np.concatenate([[], *(c[0] for c in self.calls.values())]))

    @property
    def stored(self) -> int:
        """The length of the longest run that the file held when it was opened."""
        return len(self._numbers)

    def ahead_of(self, number: int) -> int:
        return self.stored - int(np.searchsorted(self._numbers, number))

    def begin(self, settings: Mapping[str, Any]) -> None:
        self.journal.append(SETTINGS + json.dumps(settings).encode())

    def recall(
        self, first: int, points: Array, table: Array, log_likelihood: Callable[[Array], Array]
    ) -> Array:
        """Fill in the rows of the table that are known, and return the others.

        `first` is the number of the first point's call, and `log_likelihood` evaluates rows anew.
        """
        shift, _, results = self._nearest(first, points, table.shape[1])
        table[:] = results
        moved = np.flatnonzero((shift > 0) & self._is_near(shift) & np.isfinite(table[:, 0]))
        if len(moved) and len(points) >= CHECKED_BATCH:
            high = moved[table[moved, 0] >= np.median(table[moved, 0])]
            row = high[shift[high].argmax(keepdims=True)]
            then, now = table[row, 0], log_likelihood(row)
            self._allows_shifts = (agree(then, now) | (abs(then - now) < HARMLESS_SHIFT)).item()
        missing = np.flatnonzero(~self._is_near(shift))
        self.reused += len(points) - len(missing)
        return missing

    def points_of(self, first: int, points: Array, width: int) -> Array | None:
        """Where the calls that were just recalled had been made, or None if at these points."""
        shift, stored, _ = self._nearest(first, points, width)
        is_moved = (shift > 0) & self._is_near(shift)
        if not is_moved.any():
            return None
        points = points.copy(order="K")  # Sums round by the layout too.
        points[is_moved] = stored[is_moved]
        return points

    def keep(self, numbers: Array, points: Array, table: Array) -> None:
        rows = np.column_stack([numbers, points, table]).astype("<f8")
        self.journal.append(CALLS.pack(points.shape[1], table.shape[1]) + rows.tobytes())

    def _nearest(self, first: int, points: Array, width: int) -> tuple[Array, Array, Array]:
        """For each call, the distance to the stored one of its number, its point and results."""
        shift, at = np.full(len(points), np.inf), points.copy()
        table = np.full((len(points), width), np.nan)
        if width in self.calls and first <= self.calls[width][0][-1]:
            numbers, stored, results = self.calls[width]
            span = np.arange(*np.searchsorted(numbers, [first, first + len(points)]))
            rows = numbers[span] - first
            gaps = np.abs(stored[span] - points[rows]) / (1 + np.abs(points[rows]))
            gaps = gaps.max(1, initial=0)
            # Runs that parted ways have left several calls with one number. The nearest counts.
            order = np.argsort(gaps, kind="stable")
            nearest = order[np.unique(rows[order], return_index=True)[1]]
            rows, span = rows[nearest], span[nearest]
            shift[rows], at[rows], table[rows] = gaps[nearest], stored[span], results[span]
        return shift, at, table

    def _is_near(self, shift: Array) -> Array:
        tolerance = SAME_POINT if len(shift) < CHECKED_BATCH else CHECKED_POINT
        return shift <= tolerance * self._allows_shifts

    def refusal(self, why: str) -> OptionError:
        return OptionError(
            f"The checkpoint {self.journal.name} {why}. It was left as it is. Give another path, "
            "or delete it to start afresh."
        )
