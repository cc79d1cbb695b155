"""How many points a user's vectorised function gets at once."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable

from integrand.model.functions import MAX_BATCH
from integrand.records import Array

# The points in a function's first batches. The first lets it load and cache, and the difference
# between the other two is the memory of one point.
TRIALS = (2, 1, 2)
# Batches are cut if they would take more bytes than this, as with tens of thousands of rows.
HARMLESS_BYTES = 2.5e8
# They then take at most this many, since arrays that stay in the processor's cache are faster.
AIMED_BYTES = 1.5e7


class Portions:
    """Batch sizes that bound a function's memory, as NumPy reports it to `tracemalloc`.

    A function may round by its batch, so the sizes must not depend on timing.
    """

    def __init__(self) -> None:
        self._peaks: list[int] = []
        self.size = TRIALS[0]

    @property
    def is_settled(self) -> bool:
        return len(self._peaks) == len(TRIALS)

    def tried(self, work: Callable[[], Array], count: int) -> Array:
        """Do the work on `count` points, which is at most `size`, and learn from it if need be."""
        if self.is_settled or count < self.size:
            return work()
        found, peak = _with_peak(work) if self._peaks else (work(), 0)
        self._peaks.append(peak)
        self.size = (
            _size_for(peak - self._peaks[1]) if self.is_settled else TRIALS[len(self._peaks)]
        )
        return found


def _size_for(bytes_a_point: int) -> int:
    size = MAX_BATCH
    if size * bytes_a_point > HARMLESS_BYTES:
        while size > 1 and size * bytes_a_point > AIMED_BYTES:
            size //= 4
    return size


def _with_peak(work: Callable[[], Array]) -> tuple[Array, int]:
    """What the work returns, and the most bytes that it held. A user's own tracing goes on."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        return work(), tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
