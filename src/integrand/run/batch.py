"""Points that are ready for a likelihood, and what it returns for them."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from integrand.model.density import Density, join_entries
from integrand.model.space import describe, point_of
from integrand.records import Array, Values

# Work on a one-point function is handed in at least this often, unless one call takes longer.
LONGEST_SPELL = 0.25
# Differences smaller than this cannot move a log evidence, whatever their cause.
HARMLESS_NOISE = 1e-6
# The share of its size by which a log likelihood may differ between machines, by its precision.
DOUBLE_ALLOWANCE, SINGLE_ALLOWANCE = 1e-11, 4e-6


@dataclass(frozen=True)
class Batch:
    """Values of the parameters at `count` points, and whether gradients are wanted there."""

    values: Values
    count: int
    with_gradient: bool = False

    def __getitem__(self, rows: Array) -> Batch:
        """Some of the points, in rising order."""
        if len(rows) == self.count:
            return self
        return Batch({k: v[rows] for k, v in self.values.items()}, len(rows), self.with_gradient)

    @property
    def width(self) -> int:
        """The columns of a table of results: the log likelihood, then any gradient."""
        return 1 + self.with_gradient * sum(value[0].size for value in self.values.values())

    def describe(self, row: int) -> str:
        return describe(point_of(self.values, row))


def tabulate(density: Density, batch: Batch) -> Array:
    """The table of results, of shape (count, width)."""
    if not batch.with_gradient:
        return density(batch.values, batch.count)[:, None]
    found, gradients = density.with_gradient(batch.values, batch.count)
    return np.column_stack([found, join_entries({k: gradients[k] for k in batch.values})])


def tabulate_for_a_spell(density: Density, batch: Batch) -> Array:
    """The table for the first points: as many as a one-point function manages in a short time."""
    if density.is_batched:
        return tabulate(density, batch)
    end, rows = time.monotonic() + LONGEST_SPELL, list[Array]()
    while len(rows) < batch.count and not (rows and time.monotonic() > end):
        rows.append(tabulate(density, batch[np.array([len(rows)])]))
    return np.vstack(rows)


def agree(one: Array, other: Array) -> Array:
    """Which pairs of log densities are the same, up to the rounding of another machine."""
    is_single = np.array_equal(one, one.astype(np.float32), equal_nan=True)
    share = SINGLE_ALLOWANCE if is_single else DOUBLE_ALLOWANCE
    return np.isclose(one, other, rtol=share, atol=HARMLESS_NOISE, equal_nan=True)
