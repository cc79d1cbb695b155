"""The rows of a batch that wait for a worker, and how they are cut into tasks."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from integrand.records import Array
from integrand.run.clock import Clock

# A shorter task is mostly overhead, and a longer one leaves other workers idle at a batch's end.
SHORTEST_TASK, LONGEST_TASK = 0.003, 0.1
# A vectorised function gets a few pieces a worker, unless they would be smaller than this.
PIECES_A_WORKER, SMALL_PIECE = 4, 32
# Points that were in flight at this many deaths are tried alone, and at twice as many, blamed.
SUSPICIOUS_DEATHS = 2


class Backlog:
    """Some rows of a batch of `count` points. A vectorised function has a `portion` of them."""

    def __init__(self, rows: Array, count: int, portion: int | None, workers: int) -> None:
        self._portion, self._left = portion, len(rows)
        self._pieces = deque(_fixed_pieces(rows, count, workers, portion) if portion else [rows])
        self._deaths = np.zeros(count, int)

    def __len__(self) -> int:
        return self._left

    @property
    def is_suspicious(self) -> bool:
        """Whether the next piece may be what kills the workers."""
        return bool(self._deaths[self._pieces[0][0]] >= SUSPICIOUS_DEATHS)

    @property
    def culprit(self) -> int | None:
        """A row that has killed workers even when it ran alone."""
        row = int(self._deaths.argmax())
        return row if self._deaths[row] >= 2 * SUSPICIOUS_DEATHS else None

    def take(self, workers: int, clock: Clock) -> Array:
        """Tasks shrink as a batch ends (Polychronopoulos and Kuck 1987, IEEE Trans. Comput. 36)."""
        if self._portion:
            size = self._portion
        elif self.is_suspicious:
            size = 1
        else:
            share = max(self._left // (2 * workers), clock.calls_in(SHORTEST_TASK))
            size = min(share, clock.calls_in(LONGEST_TASK))
        piece = self._pieces.popleft()
        self._left -= len(piece)
        self.put_back(piece[size:])
        return piece[:size]

    def put_back(self, piece: Array, *, after_death: bool = False) -> None:
        if len(piece):
            self._pieces.appendleft(piece)
            self._left += len(piece)
        if after_death:
            self._deaths[piece] += 1


def _fixed_pieces(rows: Array, count: int, workers: int, portion: int) -> list[Array]:
    """A vectorised function may round by its batch, so its pieces never depend on timing."""
    share = math.ceil(count / workers)
    pieces = min(max(share // SMALL_PIECE, 1), PIECES_A_WORKER)
    size = min(math.ceil(share / pieces), portion)
    return np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1)
