"""Inequalities among the parameters, and a likelihood that is confined by them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.errors import ModelError
from integrand.model.density import Density, Wrapper
from integrand.model.functions import UserFunction
from integrand.model.points import repeated
from integrand.records import Array, Values

if TYPE_CHECKING:
    from integrand.model.model import Model


class Condition:
    """A user's function that is true or false at each point of a model.

    `names` are the free parameters and the deterministic quantities that it takes.
    """

    def __init__(self, function: Callable[..., Any], model: Model, vectorized: bool) -> None:
        asked = inspect.signature(function).parameters if callable(function) else ()
        self._derived = [name for name in model.context.derived if name in asked]
        offered = [*model.parameters, *model.fixed, *self._derived]
        self._function = UserFunction(function, offered, "The condition", vectorized)
        self._fixed, self._derive = model.fixed, model.derived if self._derived else None
        self.names = [name for name in self._function.names if name not in model.fixed]

    def on(self, model: Model) -> Condition:
        return Condition(self._function.function, model, self._function.vectorized)

    def __call__(self, values: Values, count: int) -> Array:
        held = repeated(self._fixed, count)
        derived = self._derive(values, count, self._derived) if self._derive else {}
        found = self._function.arrays(values | held | derived, count).reshape(count, -1)
        if len(odd := found[(found != 0) & (found != 1)]):
            raise ModelError(
                f"The condition must be true or false, as in delta > 0, but it gave {odd[0]:g}."
            )
        return np.asarray(found.all(1))


def all_hold(conditions: Sequence[Condition], values: Values, count: int) -> Array:
    return np.logical_and.reduce([condition(values, count) for condition in conditions])


class Within(Wrapper):
    """Another density where the conditions hold, and zero elsewhere. It is called only there."""

    def __init__(self, inner: Density, conditions: Sequence[Condition]) -> None:
        super().__init__(inner)
        self.conditions = conditions

    def __call__(self, values: Values, count: int) -> Array:
        rows, inside = self._inside(values, count)
        log_density = np.full(count, -np.inf)
        if len(rows):
            log_density[rows] = self.inner(inside, len(rows))
        return log_density

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        rows, inside = self._inside(values, count)
        log_density = np.full(count, -np.inf)
        gradients = {name: np.zeros(value.shape) for name, value in values.items()}
        if len(rows):
            log_density[rows], found = self.inner.with_gradient(inside, len(rows))
            for name, gradient in gradients.items():
                gradient[rows] = found[name]
        return log_density, gradients

    def hessian(self, values: Values, count: int) -> Array:
        return self.inner.hessian(values, count)

    def _inside(self, values: Values, count: int) -> tuple[Array, Values]:
        rows = np.flatnonzero(all_hold(self.conditions, values, count))
        return rows, {name: value[rows] for name, value in values.items()}
