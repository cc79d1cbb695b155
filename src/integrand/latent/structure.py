"""Plan how to get a Hessian from the terms of a log density.

Latents that never share a term can be perturbed together, so a few directional derivatives give
every term's Hessian (Griewank and Toint 1982, on partial separability). Crossed effects need three
of them, where colouring the Hessian itself would need one for each level.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from integrand.adapters.extras import require
from integrand.latent.dependence import Sets
from integrand.latent.layout import MOST_DENSE, MOST_ENTRIES, Layout, TooDense
from integrand.latent.program import Program
from integrand.records import Array


@dataclass(frozen=True)
class Plan:
    """How the entries of a `Layout` come from derivatives along sums of latents of one colour.

    With `slots`, second derivatives of the terms along each of the `pairs` of colours are added
    into those entries. Without, the entries are read from products of the Hessian with each colour.
    """

    layout: Layout
    colours: Array
    pairs: Array | None = None  # (2, pairs)
    slots: list[Array] | None = None  # for each term, (pairs, entries); past the end if unused
    blocks: list[Array] | None = None  # for each term, the small block of each of its entries


def plan_for(program: Program) -> Plan:
    """The cheaper way to the Hessian. It raises `TooDense` if neither fits in memory."""
    size = program.size
    try:
        term_sets = program.term_sets()
        sets = sparse.vstack([sparse.csr_array((1, size), dtype=bool), *term_sets], format="csr")
        pattern = _pattern(sets)
    except TooDense:
        return Plan(Layout.dense(size), np.arange(size))
    layout = Layout(pattern)
    if layout.has_small_blocks:
        return _by_terms(layout, layout.place, term_sets)
    # A product with the Hessian costs about as much as two second derivatives of the terms.
    fewest_products, width = np.diff(pattern.indptr).max(), np.diff(sets.indptr).max()
    if width * (width + 1) / 2 <= 2 * fewest_products:
        colours = _coloured(sets)
        pairs = (colours.max() + 1) * (colours.max() + 2) / 2
        if pairs <= 2 * fewest_products and pairs * sets.shape[0] <= MOST_ENTRIES:
            return _by_terms(layout, colours, term_sets)
    if fewest_products * size > MOST_ENTRIES:
        raise TooDense
    is_full = 2 * fewest_products > size
    colours = np.arange(size) if is_full else _coloured(pattern)
    if (colours.max() + 1) * size > MOST_ENTRIES:
        raise TooDense
    return Plan(layout, colours)


def _pattern(sets: Sets) -> Any:
    """The pairs of latents that share a term."""
    widths = np.diff(sets.indptr).astype(float)
    if (widths**2).sum() > 2 * MOST_ENTRIES or widths.max() > MOST_DENSE:
        # Many terms may repeat the same pairs, which only counting them can tell.
        columns, count = sets.T.tocsr(), 0
        if widths.max() > min(MOST_DENSE, sets.shape[1] / 2):
            raise TooDense
        step = max(1, MOST_ENTRIES // sets.shape[1])
        for start in range(0, sets.shape[1], step):
            if (count := count + (columns[start : start + step] @ sets).nnz) > MOST_ENTRIES:
                raise TooDense
    return sets.T.tocsr() @ sets


def _coloured(sets: Sets) -> Array:
    """A colour for each latent, such that those in one set all differ."""
    require("numba")
    from integrand.latent.loops import colour_columns

    by_column, (colours, taken) = sets.tocsc(), np.full((2, sets.shape[1]), -1)
    indices = (sets.indptr, sets.indices, by_column.indptr, by_column.indices)
    starts, columns, column_starts, rows = (a.astype(np.int64) for a in indices)
    colour_columns(starts, columns, column_starts, rows, colours, taken)
    return colours


def _by_terms(layout: Layout, colours: Array, term_sets: list[Sets]) -> Plan:
    count = colours.max() + 1
    pairs, slots, blocks = np.array(np.triu_indices(count)), [], []
    for sets in term_sets:
        rows, latents = sets.nonzero()
        members = np.full((count, sets.shape[0]), -1)
        members[colours[latents], rows] = latents
        first, second = members[pairs]
        found = np.where((first >= 0) & (second >= 0), layout.find(first, second), len(layout.rows))
        slots.append(found.astype(np.int32))
        blocks.append(np.append(layout.block, layout.size)[members.max(0)].astype(np.int32))
    return Plan(layout, colours, pairs, slots, blocks if layout.has_small_blocks else None)
