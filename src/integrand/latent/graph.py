"""Follow the variables of a JAX program, and run chosen parts of it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import Literal

CALLS = frozenset({"jit", "pjit", "closed_call", "remat", "remat2", "checkpoint"})


def variables(atoms: Iterable[Any]) -> list[Any]:
    """The atoms that are not literal numbers."""
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def ancestry(jaxpr: Any, outputs: Iterable[Any], known: Container[Any] = ()) -> list[Any]:
    """The equations that compute `outputs` from the inputs and the `known` variables, in order."""
    wanted, equations = {v for v in variables(outputs) if v not in known}, []
    for equation in reversed(jaxpr.eqns):
        if not wanted.isdisjoint(equation.outvars):
            equations.append(equation)
            wanted.update(v for v in variables(equation.invars) if v not in known)
    return equations[::-1]


def descendants(jaxpr: Any, sources: Iterable[Any]) -> set[Any]:
    """The sources, and every variable that is computed from one."""
    reached = set(sources)
    for equation in jaxpr.eqns:
        if not reached.isdisjoint(variables(equation.invars)):
            reached.update(equation.outvars)
    return reached


def evaluate(jaxpr: Any, known: Mapping[Any, Any], outputs: Sequence[Any]) -> list[Any]:
    """The values of `outputs`, given those of any variables that determine them."""
    equations = ancestry(jaxpr, outputs, known)
    part = jaxpr.replace(constvars=[], invars=list(known), outvars=list(outputs), eqns=equations)
    return list(jax.core.eval_jaxpr(part, [], *known.values()))


def callee(equation: Any) -> tuple[Any, Sequence[Any]]:
    """The program that a call runs, and its constants."""
    called = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
    return getattr(called, "jaxpr", called), getattr(called, "consts", ())
