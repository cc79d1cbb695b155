"""Follow the variables of a JAX program, and run chosen parts of it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from integrand.adapters.extras import require

CALLS = frozenset({"jit", "pjit", "closed_call", "remat", "remat2", "checkpoint"})


def is_literal(atom: Any) -> bool:
    """Whether an equation's input is a number, and not a variable."""
    return hasattr(atom, "val")


def variables(atoms: Iterable[Any]) -> list[Any]:
    return [atom for atom in atoms if not is_literal(atom)]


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


def read_by(equations: Iterable[Any], outputs: Iterable[Any]) -> list[Any]:
    """The variables among some outputs and the inputs of some equations, each once."""
    atoms = [*outputs, *(atom for equation in equations for atom in equation.invars)]
    return list(dict.fromkeys(variables(atoms)))


def evaluate(jaxpr: Any, known: Mapping[Any, Any], outputs: Sequence[Any]) -> list[Any]:
    """The values of `outputs`, given those of any variables that determine them."""
    equations = ancestry(jaxpr, outputs, known)
    part = jaxpr.replace(constvars=[], invars=list(known), outvars=list(outputs), eqns=equations)
    return list(require("jax").core.eval_jaxpr(part, [], *known.values()))


def precomputed(jaxpr: Any, constants: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """The values of variables that depend on the constants alone, at one compilation."""

    def computed(constants: Sequence[Any]) -> list[Any]:
        return evaluate(jaxpr, dict(zip(jaxpr.constvars, constants, strict=True)), outputs)

    return require("jax").jit(computed)(constants)


def apply(equation: Any, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of one equation, for other inputs."""
    arguments = equation.primitive.get_bind_params(equation.params)
    functions, parameters = arguments if isinstance(arguments, tuple) else ((), arguments)
    outputs = equation.primitive.bind(*functions, *inputs, **parameters)
    return list(outputs) if equation.primitive.multiple_results else [outputs]


def interpret(
    jaxpr: Any, inputs: Sequence[Any], rule: Callable[[Any, list[Any]], list[Any]]
) -> list[Any]:
    """The outputs, from the constants and then the arguments, with `rule` in place of `apply`."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if is_literal(atom) else values[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        values.update(zip(equation.outvars, rule(equation, read(equation.invars)), strict=True))
    return read(jaxpr.outvars)


def callee(equation: Any) -> tuple[Any, Sequence[Any]]:
    """The program that a call runs, and its constants."""
    called = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
    return getattr(called, "jaxpr", called), getattr(called, "consts", ())


def programs_in(equation: Any) -> Iterator[Any]:
    """The programs that an equation runs, such as a loop's body."""
    for option in equation.params.values():
        options = option if isinstance(option, tuple) else (option,)
        yield from (inner for inner in options if hasattr(inner, "eqns"))


def constants_in(program: Any) -> Iterator[Any]:
    yield from getattr(program, "consts", ())
    for equation in program.eqns:
        for inner in programs_in(equation):
            yield from constants_in(inner)
