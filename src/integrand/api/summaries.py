"""The moments and quantiles of each entry of a result."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from integrand.engine.expectation import Basis, Figures, blocks_of, means, means_of_blocks
from integrand.engine.quantiles import quantiles
from integrand.model.entries import entry_names, join_entries, shapes_of
from integrand.model.points import live_rows
from integrand.records import Array

if TYPE_CHECKING:
    from integrand.api.result import Result

SUMMARY_LEVELS = {"2.5%": 0.025, "50%": 0.5, "97.5%": 0.975}


def labels_of(result: Result, derived: Collection[str] = ()) -> list[str]:
    """The names of the entries of all parameters, and then of some deterministic quantities."""
    shapes = shapes_of(result.model.parameters)
    pairs = [*shapes.items(), *((name, result.context.derived[name]) for name in derived)]
    return [label for name, shape in pairs for label in entry_names(name, shape)]


@np.errstate(all="ignore")
def columns_of(
    result: Result, derived: Collection[str] = (), most: int | None = None
) -> dict[str, tuple[Array, Array]]:
    """Each column of a summary with its errors, for the first `most` of those entries."""
    figures = result._checked(lambda each: _summarised(_entries(each, derived, most), each._basis))
    return dict(zip(["mean", "sd", *SUMMARY_LEVELS], zip(*figures[:2], strict=True), strict=True))


def _entries(result: Result, derived: Collection[str], most: int | None) -> Array:
    """The entries (n, m), with a stand-in where a point has no weight."""
    weights, values, count = result.weights, {}, 0
    rows, is_whole = live_rows(weights), np.all(weights > 0)
    for name, parameter in result.model.parameters.items():
        if derived or most is None or count < most:
            x = result.points[name]
            values[name] = parameter.unwrapped(x if is_whole else x[rows], weights)
            count += math.prod(parameter.support.shape)
    values |= result.model.derived(values, len(rows), derived)
    flat = {name: value.reshape(len(rows), -1)[:, :most] for name, value in values.items()}
    return join_entries(flat)[:, :most] if flat else np.empty((len(rows), 0))


def _summarised(values: Array, basis: Basis) -> Figures:
    """Rows for the mean, the standard deviation and each quantile of the columns of values."""
    mean = means(values, basis)
    squares = blocks_of(lambda rows: (values[rows] - mean.value) ** 2, *values.shape)
    variance = means_of_blocks(squares, basis)
    sd = np.sqrt(variance.value)
    spread = Figures(sd, variance.error / (2 * sd), variance.concentration)
    levels = np.array([*SUMMARY_LEVELS.values()])
    value, error, concentration = map(
        np.vstack, zip(mean, spread, quantiles(values, levels, basis), strict=True)
    )
    # An entry that a constraint fixes, such as a correlation matrix's diagonal, is exact.
    is_fixed = np.all(values == values[0], axis=0)
    value[:, is_fixed], value[1, is_fixed] = values[0, is_fixed], 0
    return Figures(value, np.where(is_fixed, 0, error), concentration)
