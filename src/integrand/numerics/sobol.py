"""Independent replicates of one scrambled Sobol sequence."""

from __future__ import annotations

import numpy as np
from scipy.stats import qmc

from integrand.records import Array

BITS = 30


class SobolReplicates:
    """Copies of a scrambled sequence, each under its own random digital shift.

    The copies are independent, and each point is uniform (L'Ecuyer 2018, "Randomized quasi-Monte
    Carlo: an introduction for practitioners"). A shift costs far less than a new scramble.
    """

    def __init__(self, dim: int, count: int, rng: np.random.Generator) -> None:
        self._engine = qmc.Sobol(dim, bits=BITS, rng=rng)
        self._shifts = rng.integers(2**BITS, size=(count, dim))
        self._table, self._used = self._engine.random(1), 0

    def take(self, each: int) -> Array:
        """The next `each` points of every copy. Row i belongs to copy i modulo their count."""
        while len(self._table) < self._used + each:
            self._table = np.vstack([self._table, self._engine.random(len(self._table))])
        digits = (self._table[self._used : self._used + each, None] * 2**BITS).astype(np.int64)
        self._used += each
        return ((digits ^ self._shifts).reshape(-1, self._shifts.shape[1]) + 0.5) / 2**BITS


def sobol(count: int, dim: int, rng: np.random.Generator) -> Array:
    """Scrambled Sobol points (count, dim), strictly inside the unit cube."""
    return SobolReplicates(dim, 1, rng).take(count)
