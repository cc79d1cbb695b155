"""Points that are ready for a likelihood, and what it returns for them."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from integrand.model.density import Density
from integrand.model.entries import join_entries
from integrand.model.points import describe, picked, point_of
from integrand.records import Array, Values

# Work on a one-point function is handed in at least this often, unless one call takes longer.
LONGEST_SPELL = 0.25
# Differences smaller than this cannot move a log evidence, whatever their cause.
HARMLESS_NOISE = 1e-6
# The share of its size by which a log likelihood may differ between machines, by its precision.
DOUBLE_ALLOWANCE, SINGLE_ALLOWANCE = 1e-11, 4e-6


@dataclass(frozen=True)
class Batch:
    """Values of the parameters at `count` points, and the highest derivative wanted there."""

    values: Values
    count: int
    order: int = 0

    def __getitem__(self, rows: Array) -> Batch:
        """Some of the points, in rising order."""
        if len(rows) == self.count:
            return self
        return Batch(picked(self.values, rows), len(rows), self.order)

    @property
    def width(self) -> int:
        """The columns of a table of results: the log likelihood, any gradient, and any Hessian."""
        if self.order == 0:
            return 1
        entries = sum(value[0].size for value in self.values.values())
        return sum(entries**order for order in range(self.order + 1))

    def describe(self, row: int) -> str:
        return describe(point_of(self.values, row))


def tabulate(density: Density, batch: Batch) -> Array:
    """The table of results, of shape (count, width)."""
    if batch.order == 0:
        return density(batch.values, batch.count)[:, None]
    found, gradients = density.with_gradient(batch.values, batch.count)
    columns = [found, join_entries({k: gradients[k] for k in batch.values})]
    if batch.order == 2:
        columns.append(density.hessian(batch.values, batch.count).reshape(batch.count, -1))
    return np.column_stack(columns)


def tabulate_for_a_spell(density: Density, batch: Batch) -> Array:
    """The table for the first points: as many as a one-point function manages in a short time."""
    if density.is_batched or batch.count == 1:
        return tabulate(density, batch)
    end, tables = time.monotonic() + LONGEST_SPELL, []
    for row in range(batch.count):
        point = {name: value[row : row + 1] for name, value in batch.values.items()}
        tables.append(tabulate(density, Batch(point, 1, batch.order)))
        if time.monotonic() > end:
            break
    return np.concatenate(tables)


def agree(one: Array, other: Array) -> Array:
    """Which pairs of log densities are the same, up to the rounding of another machine."""
    is_single = np.array_equal(one, one.astype(np.float32), equal_nan=True)
    share = SINGLE_ALLOWANCE if is_single else DOUBLE_ALLOWANCE
    return np.isclose(one, other, rtol=share, atol=HARMLESS_NOISE, equal_nan=True)
