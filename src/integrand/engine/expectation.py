"""Posterior means from a sample, with errors that own up to thin tails."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from integrand.numerics.replicates import error_of_sum, sums_by_replicate
from integrand.numerics.weights import log_sum_exp
from integrand.records import Array

# Each call goes through the same points afresh, as rows of a sample and values (rows, k) there.
Blocks: TypeAlias = Callable[[], Iterable[tuple[slice | Array, Array]]]

# A block of about this many entries stays in the processor's cache. It has at least so many rows.
BLOCK_ENTRIES, FEWEST_ROWS = 2**16, 8
# If fewer effective points than this carry a function's variation, its mean lies in the tail.
FEWEST_CARRIERS = 20
# Below this many, a count of rare events may be short by one that was never drawn.
MANY_CARRIERS = 100
# Mass that a sample lacks is taken to lie this many standard deviations out.
UNSEEN_DISTANCE = 3.0


class Basis(NamedTuple):
    """What a sample contributes to every figure made from it."""

    weights: Array  # (n,), summing to one
    replicate: Array  # (n,)
    ess: float
    unseen_mass: float


class Figures(NamedTuple):
    value: Array
    error: Array
    concentration: Array  # one over the effective number of points behind each figure


def better_of(new: Figures, old: Figures) -> Figures:
    """For each entry, the figure with the smaller error."""
    is_better = new.error < old.error
    return Figures(*(np.where(is_better, *pair) for pair in zip(new, old, strict=True)))


def rows_in_block(width: int) -> int:
    return max(BLOCK_ENTRIES // max(width, 1), FEWEST_ROWS)


def blocks_of(values_at: Callable[[slice], Array], count: int, width: int) -> Blocks:
    """The blocks of a table (count, width) that is never held whole."""
    size = rows_in_block(width)
    parts = [slice(at, at + size) for at in range(0, count, size)]
    return lambda: ((rows, values_at(rows)) for rows in parts)


def means(values: Array, basis: Basis) -> Figures:
    """The mean of each column of values (n, k)."""
    return means_of_blocks(blocks_of(values.__getitem__, *values.shape), basis)


def means_of_blocks(blocks: Blocks, basis: Basis) -> Figures:
    mean = np.asarray(sum(basis.weights[rows] @ values for rows, values in blocks()))
    return _with_errors(mean, blocks, basis, may_count=True)


def log_means_of_blocks(blocks: Blocks, basis: Basis) -> Figures:
    """The log of the mean of the exponentials of each column."""
    log_mean = np.array(-np.inf)
    for rows, logs in blocks():
        log_mean = np.logaddexp(log_mean, log_sum_exp(logs + np.log(basis.weights[rows, None])))
    top, mean = np.maximum(log_mean, np.finfo(float).min), np.isfinite(log_mean).astype(float)

    def ratios() -> Iterable[tuple[slice | Array, Array]]:
        return ((rows, np.exp(np.minimum(logs - top, 700))) for rows, logs in blocks())

    _, error, concentration = _with_errors(mean, ratios, basis, may_count=False)
    return Figures(log_mean, error / mean, concentration)


def _with_errors(mean: Array, blocks: Blocks, basis: Basis, *, may_count: bool) -> Figures:
    """`may_count` says whether whole numbers can be counts of rare events."""
    if np.isinf(basis.ess):
        return Figures(mean, np.zeros_like(mean), np.zeros_like(mean))
    unit = np.where(mean != 0, np.abs(mean), 1)  # In this unit, no square overflows or vanishes.
    sums = np.zeros((int(basis.replicate.max()) + 1, len(mean)))
    deviation, squares = np.zeros((2, len(mean)))
    low, high, is_whole = np.inf + squares, -np.inf + squares, np.full(len(mean), may_count)
    for rows, values in blocks():
        low, high = np.minimum(low, values.min(0)), np.maximum(high, values.max(0))
        if is_whole.any():
            is_whole &= np.all(values == np.round(values), axis=0)
        carried = values - mean
        carried *= basis.weights[rows, None]
        carried /= unit
        _add_by_replicate(sums, carried, basis.replicate[rows])
        squares += np.einsum("nk,nk->k", carried, carried)
        deviation += np.ones(len(carried)) @ np.abs(carried, out=carried)
    parts = np.array_split(sums, 1 + len(mean) // BLOCK_ENTRIES, axis=1)  # Each is copied twice.
    error = np.concatenate([error_of_sum(part, np.arange(len(sums))) for part in parts])
    span = high - low
    concentration = np.where((span > 0) & (deviation > 0), squares / deviation**2, 1.0)
    error = unit * np.hypot(error, UNSEEN_DISTANCE * basis.unseen_mass * deviation)
    # An event that was not seen is rare. Nothing so bounds the mean of an unbounded function.
    is_count = (span == 0) | is_whole & (span < basis.ess)
    one_event = np.where(span > 0, span, np.maximum(np.abs(mean), 1)) / basis.ess
    error = np.where(
        is_count & (concentration > 1 / MANY_CARRIERS), np.hypot(error, one_event), error
    )
    is_lost = ~is_count & (concentration > 1 / FEWEST_CARRIERS)
    return Figures(mean, np.where(is_lost | np.isnan(error), np.inf, error), concentration)


def _add_by_replicate(sums: Array, terms: Array, replicate: Array) -> None:
    if len(terms) < len(sums):  # A product would fill every replicate's row.
        for row, term in zip(replicate, terms, strict=True):
            sums[row] += term
    else:
        sums += sums_by_replicate(terms, replicate, len(sums))
