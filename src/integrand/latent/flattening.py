"""Rewrite a JAX program without calls, and with its loops vectorised where they can be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from integrand.adapters.jaxprs import (
    CALLS,
    ancestry,
    apply,
    callee,
    descendants,
    evaluate,
    interpret,
    read_by,
    variables,
)


def flattened(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's closed jaxpr, with calls inlined and loops vectorised where they can be."""
    traced = jax.make_jaxpr(function)(*arguments)
    return jax.make_jaxpr(lambda *a: _inlined(traced.jaxpr, traced.consts, a))(*arguments)


def _inlined(jaxpr: Any, constants: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    live = jaxpr.replace(eqns=ancestry(jaxpr, jaxpr.outvars))
    return interpret(live, [*constants, *arguments], _rewritten)


def _rewritten(equation: Any, inputs: list[Any]) -> list[Any]:
    name = equation.primitive.name
    if name in CALLS:
        return _inlined(*callee(equation), inputs)
    if name == "scan":
        return _Loop(equation, inputs).outputs()
    if (
        name == "dot_general"
        and equation.params["dimension_numbers"][0] == ((0,), (0,))
        and jnp.ndim(inputs[0]) == jnp.ndim(inputs[1]) == 1
    ):
        # An inner product is a sum of separate terms, which a single number would hide.
        return [jnp.sum(jnp.multiply(*inputs))]
    return apply(equation, inputs)


class _Loop:
    """A scan, rewritten so that all of its steps run at once.

    A carried value that only remembers recent inputs is a shifted array, and a running total is a
    sum. True recurrences, such as a counter, stay in a loop of their own.
    """

    def __init__(self, equation: Any, inputs: Sequence[Any]) -> None:
        options = equation.params
        first, last = options["num_consts"], options["num_consts"] + options["num_carry"]
        self.length, self.order = options["length"], -1 if options["reverse"] else 1
        traced = jax.make_jaxpr(lambda *a: _inlined(*callee(equation), a))(
            *options["jaxpr"].in_avals
        )
        body = self.body = traced.jaxpr
        self.shared = dict(zip(body.constvars, traced.consts, strict=True))
        self.shared.update(zip(body.invars[:first], inputs[:first], strict=True))
        self.initial = dict(zip(body.invars[first:last], inputs[first:last], strict=True))
        self.updated = dict(zip(self.initial, body.outvars, strict=False))
        self.by_step = {
            v: jnp.asarray(x)[:: self.order]
            for v, x in zip(body.invars[last:], inputs[last:], strict=True)
        }

    def outputs(self) -> list[Any]:
        reach = {carry: descendants(self.body, [carry]) for carry in self.initial}
        totals = {carry for carry in self.initial if self._is_total(carry, reach[carry])}
        for carry in totals:
            self.shared[carry] = jnp.zeros(carry.aval.shape, carry.aval.dtype)
        waiting = {
            carry: {other for other in reach if reach[other] & set(variables([update]))}
            for carry, update in self.updated.items()
            if carry not in totals
        }
        while waiting:
            ready = [carry for carry, needs in waiting.items() if needs.isdisjoint(waiting)]
            if ready:
                for carry, after in zip(ready, self._all_steps(ready), strict=True):
                    start = jnp.asarray(self.initial[carry], after.dtype)[None]
                    self.by_step[carry] = jnp.concatenate([start, after])[:-1]
            else:
                ready = _smallest_cycle(waiting)
                self._run_recurrence(ready)
            waiting = {carry: needs for carry, needs in waiting.items() if carry not in ready}
        carries = list(self.initial)
        finals = [
            self.initial[carry] + after.sum(0) if carry in totals else after[-1]
            for carry, after in zip(carries, self._all_steps(carries), strict=True)
        ]
        stacked = self._mapped(self.body.outvars[len(carries) :])
        return [*finals, *(column[:: self.order] for column in stacked)]

    def _is_total(self, carry: Any, reach: set[Any]) -> bool:
        """Whether the carry is only ever added to."""
        for equation in self.body.eqns:
            holds = [bool(reach & set(variables([atom]))) for atom in equation.invars]
            allowed = {"add": sum(holds) == 1, "sub": holds == [True, False]}
            allowed["convert_element_type"] = True
            if any(holds) and not allowed.get(equation.primitive.name, False):
                return False
        outputs = [v for v in variables(self.body.outvars) if v in reach]
        return len(outputs) == 1 and outputs[0] is self.updated[carry]

    def _all_steps(self, carries: Sequence[Any]) -> list[Any]:
        return self._mapped([self.updated[carry] for carry in carries])

    def _mapped(self, outputs: Sequence[Any]) -> list[Any]:
        def step(columns: list[Any]) -> list[Any]:
            return evaluate(self.body, self._known(self.by_step, columns), outputs)

        return jax.vmap(step, axis_size=self.length)(list(self.by_step.values()))

    def _run_recurrence(self, carries: list[Any]) -> None:
        updates = [self.updated[carry] for carry in carries]
        # The loop takes only what it reads, so that it is not thought to depend on the rest.
        read = set(read_by(ancestry(self.body, updates), updates))
        stepped = [v for v in self.by_step if v in read]

        def step(state: list[Any], columns: list[Any]) -> tuple[list[Any], list[Any]]:
            known = self._known([*carries, *stepped], [*state, *columns])
            return evaluate(self.body, known, updates), state

        start, columns = [self.initial[c] for c in carries], [self.by_step[v] for v in stepped]
        history = jax.lax.scan(step, start, columns, length=self.length)[1]
        self.by_step.update(zip(carries, history, strict=True))

    def _known(self, names: Iterable[Any], values: Sequence[Any]) -> dict[Any, Any]:
        return self.shared | dict(zip(names, values, strict=True))


def _smallest_cycle(needs: Mapping[Any, set[Any]]) -> list[Any]:
    """The smallest set of carries that can be advanced without the others."""

    def closure(carry: Any) -> list[Any]:
        members = [carry]
        for member in members:
            members += [other for other in needs if other in needs[member] and other not in members]
        return members

    return min(map(closure, needs), key=len)
