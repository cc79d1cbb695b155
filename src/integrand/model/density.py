"""A log density of named parameters, with whatever derivatives it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from integrand.errors import ModelError
from integrand.model.entries import join_entries, split_entries
from integrand.model.functions import UserFunction
from integrand.model.points import describe, point_of, repeated
from integrand.records import Array, Values


class Density(ABC):
    """A log likelihood or a log prior. Each method takes a batch of `count` points."""

    role: str  # its name in messages
    has_gradient = False
    has_hessian = False
    is_hand_written = False  # whether it is plain Python, whose derivatives and memory are watched
    is_batched = True  # whether a batch is one call of the user's code

    @abstractmethod
    def __call__(self, values: Values, count: int) -> Array:
        """The log density, of shape (count,)."""

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        """The log density, and its gradient in each parameter."""
        raise NotImplementedError

    def hessian(self, values: Values, count: int) -> Array:
        """Second derivatives (count, m, m) in all entries of all parameters, flattened in order."""
        raise NotImplementedError

    def as_jax(self) -> Callable[[Mapping[str, Any]], Any] | None:
        """The log density at one point as a function that JAX can trace, if there is one."""
        return None


class UserDensity(Density):
    """A log density written in Python, perhaps with the user's own derivatives."""

    is_hand_written = True

    def __init__(
        self,
        function: Callable[..., Any],
        names: list[str],
        role: str,
        vectorized: bool,
        gradient: Callable[..., Any] | None = None,
        hessian: Callable[..., Any] | None = None,
    ) -> None:
        self.role, self.function = role, UserFunction(function, names, role, vectorized)
        self.is_batched = self.function.vectorized
        self.has_gradient, self.has_hessian = gradient is not None, hessian is not None
        if gradient is not None:
            self._gradient = UserFunction(gradient, names, "gradient", vectorized)
        if hessian is not None:
            self._hessian = UserFunction(hessian, names, "hessian", vectorized)

    def __call__(self, values: Values, count: int) -> Array:
        result = self.function.arrays(values, count)
        if result.size != count:
            raise ModelError(
                f"{self.role} must return one number for a point, but it returned shape "
                f"{result.shape[1:]} at {describe(point_of(values, 0))}. Sum over the observations."
            )
        return result.reshape(count)

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        returns = self._gradient.returns(values, count)
        if isinstance(returns[0], Mapping):
            if missing := [name for name in values if name not in returns[0]]:
                raise ModelError(f"gradient returned no entry for {missing}.")
            parts = {k: self._gradient.stack([r[k] for r in returns], count) for k in values}
            flat = join_entries(parts)
        else:
            flat = self._gradient.stack(returns, count).reshape(count, -1)
        if flat.shape[1] != (size := join_entries(values).shape[1]):
            raise ModelError(f"gradient returned {flat.shape[1]} numbers for {size} parameters.")
        return self(values, count), split_entries(flat, values)

    def hessian(self, values: Values, count: int) -> Array:
        result, size = self._hessian.arrays(values, count), join_entries(values).shape[1]
        if result.size != count * size * size:
            raise ModelError(f"hessian must return shape {(size, size)}, not {result.shape[1:]}.")
        return result.reshape(count, size, size)


class Wrapper(Density):
    """A density that calls another, and has its abilities."""

    def __init__(self, inner: Density) -> None:
        self.inner, self.role = inner, inner.role
        self.has_gradient, self.has_hessian = inner.has_gradient, inner.has_hessian
        self.is_batched, self.is_hand_written = inner.is_batched, inner.is_hand_written


class Held(Wrapper):
    """Another density, with some of its parameters held at given values."""

    def __init__(self, inner: Density, names: list[str], held: Mapping[str, Array]) -> None:
        super().__init__(inner)
        self.names, self.held = names, held

    def _complete(self, values: Values, count: int) -> Values:
        held = repeated(self.held, count)
        return {name: (held if name in held else values)[name] for name in self.names}

    def __call__(self, values: Values, count: int) -> Array:
        return self.inner(self._complete(values, count), count)

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        log_density, gradients = self.inner.with_gradient(self._complete(values, count), count)
        return log_density, {name: gradients[name] for name in values}

    def hessian(self, values: Values, count: int) -> Array:
        complete = self._complete(values, count)
        free = np.concatenate([np.full(v[0].size, k in values) for k, v in complete.items()])
        return self.inner.hessian(complete, count)[:, free][:, :, free]

    def as_jax(self) -> Callable[[Mapping[str, Any]], Any] | None:
        inner = self.inner.as_jax()
        return None if inner is None else lambda point: inner({**point, **self.held})
