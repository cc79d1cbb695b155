"""Models written in JAX: compiled, batched and differentiated, in float64."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from integrand.adapters.extras import require
from integrand.adapters.jax_batches import GRADIENT_BATCHES, VALUE_BATCHES, Batched, Sizes
from integrand.adapters.jax_tracing import of_named
from integrand.errors import ModelError
from integrand.model.density import Density
from integrand.model.entries import named, shapes_of, split_entries
from integrand.model.functions import names_taken
from integrand.model.model import Model
from integrand.records import Array, Values


class JaxDensity(Density):
    """A JAX function of one point. JAX's own settings are left as they were."""

    has_gradient = has_hessian = True

    def __init__(self, function: Callable[..., Any], shapes: dict[str, Any], role: str) -> None:
        jnp, taken = require("jax").numpy, names_taken(function, shapes, role)
        self.function, self.shapes, self.role = function, shapes, role

        def at_point(point: Mapping[str, Any]) -> Any:
            result = jnp.asarray(function(**{name: point[name] for name in taken}))
            if result.size != 1:
                raise ModelError(
                    f"{role} must return one number for a point, but it returned shape "
                    f"{result.shape}. Sum over the observations."
                )
            return result.reshape(()).astype(float)

        self._at_point = of_named(at_point, shapes, role)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy traces the function again, since compiled code cannot be pickled."""
        return JaxDensity, (self.function, self.shapes, self.role)

    def __call__(self, values: Values, count: int) -> Array:
        return self._value(values, count)[0]

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        value, gradient = self._with_gradient(values, count)
        return value, split_entries(gradient, values)

    def hessian(self, values: Values, count: int) -> Array:
        return self._hessian(values, count)[0]

    def as_jax(self) -> Callable[[Mapping[str, Any]], Any]:
        return self._at_point

    @cached_property
    def _value(self) -> Batched:
        return Batched(self._of_entries, self.shapes, self.role, VALUE_BATCHES)

    @cached_property
    def _with_gradient(self) -> Batched:
        both = require("jax").value_and_grad(self._of_entries)
        return Batched(both, self.shapes, self.role, GRADIENT_BATCHES)

    @cached_property
    def _hessian(self) -> Batched:
        hessian = require("jax").hessian(self._of_entries)
        return Batched(hessian, self.shapes, self.role, Sizes((1,), 1, (1,)))

    def _of_entries(self, entries: Any) -> Any:
        return self._at_point(named(entries, self.shapes))


def from_jax(
    log_likelihood: Callable[..., Any],
    parameters: Mapping[str, Any],
    *,
    log_prior: Callable[..., Any] | None = None,
) -> Model:
    """A `Model` from JAX functions of one point, which run on JAX's default device."""
    declared = Model(log_likelihood, parameters, log_prior=log_prior).parameters
    shapes = shapes_of(declared)
    prior = None if log_prior is None else JaxDensity(log_prior, shapes, "log_prior")
    return Model(JaxDensity(log_likelihood, shapes, "log_likelihood"), declared, log_prior=prior)
