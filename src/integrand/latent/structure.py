"""Split a log density into a sum of small terms, and plan how to get its Hessian from them.

A term is an entry of an array that reaches the result through linear operations alone. Latents
that never share a term can be perturbed together, so a few directional derivatives give every
term's Hessian (Griewank and Toint 1982, on partial separability). Crossed effects need three of
them, where colouring the Hessian itself would need one for each level.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from integrand.adapters.extras import require
from integrand.latent.dependence import MOVES, Sets, dependence
from integrand.latent.graph import ancestry, descendants, evaluate, flattened, variables
from integrand.latent.layout import MOST_DENSE, MOST_ENTRIES, Layout, TooDense
from integrand.records import Array

SUMS = frozenset({"add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "copy", "copy_p"})


class Program:
    """A scalar function of hyperparameters and latents, in three stages.

    `data` depend on neither and are computed now. The `setting` depends on the hyperparameters
    alone, as a covariance matrix's factor does, and is computed once for each of their values.
    """

    def __init__(self, function: Callable[[Any, Any], Any], n_hyper: int, size: int) -> None:
        traced = flattened(function, np.zeros(n_hyper), np.zeros(size))
        self.jaxpr, self.size = traced.jaxpr, size
        (self.hyper, self.latent), self.result = self.jaxpr.invars, self.jaxpr.outvars[0]
        self.moving = descendants(self.jaxpr, [self.latent])
        changing = descendants(self.jaxpr, self.jaxpr.invars)
        self.data_names = self._inputs_to(changing)
        self.setting_names = [v for v in self._inputs_to(self.moving) if v in changing]

        def folded(constants: list[Any]) -> list[Any]:
            known = dict(zip(self.jaxpr.constvars, constants, strict=True))
            return evaluate(self.jaxpr, known, self.data_names)

        self.data = jax.jit(folded)(traced.consts)
        self.terms = self._find_terms()

    def setting(self, data: Sequence[Any], hyper: Any) -> list[Any]:
        known = dict(zip(self.data_names, data, strict=True)) | {self.hyper: hyper}
        return evaluate(self.jaxpr, known, self.setting_names)

    def run(self, fixed: Sequence[Any], latent: Any, outputs: Sequence[Any]) -> list[Any]:
        """Some of the program's variables. `fixed` lists the data and then the setting."""
        return evaluate(self.jaxpr, self._known(fixed) | {self.latent: latent}, outputs)

    def weights(self, fixed: Sequence[Any]) -> list[Any]:
        """The coefficients with which the latents themselves, and then each term, are summed."""
        names = [self.latent, *self.terms]

        def total(parts: list[Any]) -> Any:
            known = self._known(fixed) | dict(zip(names, parts, strict=True))
            return evaluate(self.jaxpr, known, [self.result])[0]

        return jax.grad(total)([jnp.zeros(v.aval.shape, v.aval.dtype) for v in names])

    def term_sets(self) -> list[Sets]:
        """The latents of each entry of each term."""
        sources = {self.latent: sparse.eye_array(self.size, dtype=bool, format="csr")}
        data = dict(zip(self.data_names, map(np.asarray, self.data), strict=True))
        found = dependence(self.jaxpr, sources, data, self.terms)
        return [
            sparse.csr_array((term.aval.size, self.size), dtype=bool) if sets is None else sets
            for term, sets in zip(self.terms, found, strict=True)
        ]

    def _known(self, fixed: Sequence[Any]) -> dict[Any, Any]:
        return dict(zip([*self.data_names, *self.setting_names], fixed, strict=True))

    def _inputs_to(self, stage: set[Any]) -> list[Any]:
        """The variables from outside a stage that it reads."""
        equations = [e for e in ancestry(self.jaxpr, [self.result]) if e.outvars[0] in stage]
        read = variables([self.result, *(atom for e in equations for atom in e.invars)])
        return list(dict.fromkeys(v for v in read if v not in stage))

    def _find_terms(self) -> list[Any]:
        summed, terms = self.moving & set(variables([self.result])), []
        for equation in reversed(self.jaxpr.eqns):
            if outputs := [v for v in equation.outvars if v in summed]:
                if self._is_linear(equation):
                    summed.update(self.moving.intersection(variables(equation.invars)))
                else:
                    terms += outputs
        return terms

    def _is_linear(self, equation: Any) -> bool:
        name, atoms = equation.primitive.name, equation.invars
        moving = [k for k, a in enumerate(atoms) if self.moving.intersection(variables([a]))]
        if not all(jnp.issubdtype(atoms[k].aval.dtype, jnp.floating) for k in moving):
            return False
        if name in ("mul", "dot_general"):
            return len(moving) == 1
        if name in ("div", "convert_element_type"):
            return moving == [0]
        return name in SUMS or name in MOVES or name == "scatter-add"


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
