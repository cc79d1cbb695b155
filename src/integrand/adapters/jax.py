"""Models written in JAX: compiled, batched and differentiated, in float64."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.jax_memory import device_batch
from integrand.errors import ModelError
from integrand.model.density import Density, join_entries, split_entries
from integrand.model.functions import names_taken
from integrand.model.model import Model
from integrand.records import Array, Values

# Each batch shape is compiled anew, so batches are padded to one of a few sizes.
VALUE_BATCHES = (32, 256)
GRADIENT_BATCHES = (16,)
# On an accelerator, compiling costs far more than padding. So there is one size, if memory allows.
DEVICE_VALUE_BATCH, DEVICE_GRADIENT_BATCH = 256, 32


class JaxDensity(Density):
    """A JAX function of one point. JAX's own settings are left as they were."""

    has_gradient = has_hessian = True

    def __init__(self, function: Callable[..., Any], shapes: dict[str, Any], role: str) -> None:
        jax = self.jax = require("jax")
        self.role, taken = role, names_taken(function, shapes, role)
        self._recipe = function, shapes, role
        edges = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes.values())])

        def at_point(point: Mapping[str, Any]) -> Any:
            result = jax.numpy.asarray(function(**{name: point[name] for name in taken}))
            if result.size != 1:
                raise ModelError(
                    f"{role} must return one number for a point, but it returned shape "
                    f"{result.shape}. Sum over the observations."
                )
            return result.reshape(()).astype(float)

        def of_entries(entries: Any) -> Any:
            parts = zip(shapes.items(), edges, edges[1:], strict=False)
            return at_point({name: entries[a:b].reshape(shape) for (name, shape), a, b in parts})

        self._at_point, self._size = at_point, int(edges[-1])
        with jax.enable_x64(True):
            traced = jax.make_jaxpr(of_entries)(np.zeros(edges[-1]))
        _refuse_rounded_data(traced.consts, role)
        # Data go in as arguments: as constants, XLA would copy and fold them at each compilation.
        with jax.enable_x64(True):
            self.data = jax.device_put(traced.consts)

        def evaluate(entries: Any, data: Any) -> Any:
            return jax.core.eval_jaxpr(traced.jaxpr, data, entries)[0]

        self._value, self._with_gradient, self._hessian = (
            jax.jit(jax.vmap(f, in_axes=(0, None)))
            for f in (evaluate, jax.value_and_grad(evaluate), jax.hessian(evaluate))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy traces the function again, since compiled code cannot be pickled."""
        return JaxDensity, self._recipe

    @cached_property
    def value_batches(self) -> tuple[int, ...]:
        return device_batch(self._value, self._size, self.data, DEVICE_VALUE_BATCH) or VALUE_BATCHES

    @cached_property
    def gradient_batches(self) -> tuple[int, ...]:
        sizes = device_batch(self._with_gradient, self._size, self.data, DEVICE_GRADIENT_BATCH)
        return sizes or GRADIENT_BATCHES

    def __call__(self, values: Values, count: int) -> Array:
        return self._in_batches(self._value, values, count, self.value_batches)[0]

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        value, gradient = self._in_batches(
            self._with_gradient, values, count, self.gradient_batches
        )
        return value, split_entries(gradient, values)

    def hessian(self, values: Values, count: int) -> Array:
        return self._in_batches(self._hessian, values, count, (1,))[0]

    def as_jax(self) -> Callable[[Mapping[str, Any]], Any]:
        return self._at_point

    def _in_batches(
        self, compiled: Callable[..., Any], values: Values, count: int, sizes: tuple[int, ...]
    ) -> list[Array]:
        entries = join_entries(values) if values else np.empty((count, 0))
        parts, start = [], 0
        with self.jax.enable_x64(True):
            while start < count:
                size = max([s for s in sizes if s <= 2 * (count - start)], default=sizes[0])
                rows = np.minimum(np.arange(start, start + size), count - 1)
                parts.append(self.jax.tree.leaves(compiled(entries[rows], self.data)))
                start += size
        return [np.concatenate(outputs)[:count] for outputs in zip(*parts, strict=True)]


def _refuse_rounded_data(constants: list[Any], role: str) -> None:
    for constant in constants:
        data = np.asarray(constant)
        if data.dtype in (np.float16, np.float32) and np.any(data * 256 != np.round(data * 256)):
            raise ModelError(
                f"{role} uses a {data.dtype} array of shape {data.shape}, whose rounding can shift "
                "the evidence. jax.numpy rounds data so by default. Keep the data in NumPy arrays, "
                "or, if that is all the precision they have, cast them with np.asarray(x, float)."
            )


def from_jax(
    log_likelihood: Callable[..., Any],
    parameters: Mapping[str, Any],
    *,
    log_prior: Callable[..., Any] | None = None,
) -> Model:
    """A `Model` from JAX functions of one point, which run on JAX's default device."""
    declared = Model(log_likelihood, parameters, log_prior=log_prior).parameters
    shapes = {name: parameter.support.shape for name, parameter in declared.items()}
    prior = None if log_prior is None else JaxDensity(log_prior, shapes, "log_prior")
    return Model(JaxDensity(log_likelihood, shapes, "log_likelihood"), declared, log_prior=prior)
