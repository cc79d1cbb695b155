"""Split a log density into a sum of small terms.

A term is an entry of an array that reaches the result through linear operations alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from integrand.adapters.jaxprs import (
    ancestry,
    descendants,
    evaluate,
    precomputed,
    read_by,
    variables,
)
from integrand.latent.dependence import MOVES, Sets, dependence
from integrand.latent.flattening import flattened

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
        self.data = precomputed(self.jaxpr, traced.consts, self.data_names)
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
        return [v for v in read_by(equations, [self.result]) if v not in stage]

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
