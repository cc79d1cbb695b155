"""A user's function of the parameters, evaluated over a sample."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from integrand.engine.expectation import Basis, Figures, means
from integrand.errors import ModelError, OptionError
from integrand.model.functions import UserFunction
from integrand.model.model import Model
from integrand.model.space import describe, point_of
from integrand.records import Array, Values

# A function may overflow at points that together hold less than this share of the mass.
NEGLIGIBLE_MASS = 1e-10


class Quantity:
    """A function of the parameters, or the name of one. With `is_log`, it gives logs."""

    def __init__(
        self,
        function: Callable[..., Any] | str,
        model: Model,
        vectorized: bool,
        *,
        is_log: bool = False,
    ) -> None:
        self.model, self.is_log, derived = model, is_log, model.context.derived
        asked = inspect.signature(function).parameters if callable(function) else [function]
        offered = [name for name in derived if name in asked or name not in model.context.unlisted]
        names = [*model.parameters, *model.fixed, *offered]
        self.label = function if isinstance(function, str) else getattr(function, "__name__", "h")
        self.label = self.label.replace("<lambda>", "h")
        if isinstance(function, str):
            if function not in names:
                raise OptionError(f"{function!r} is not among the parameters {names}.")
            names, function, vectorized = [function], lambda **values: values[self.label], True
        self.function = UserFunction(function, names, "The function", vectorized)
        self._derived = [name for name in self.function.names if name in derived]
        self.shape: tuple[int, ...] = ()

    def arrays(self, values: Values, count: int) -> Array:
        held = {k: np.broadcast_to(v, (count, *v.shape)) for k, v in self.model.fixed.items()}
        derived = self.model.derived(values, count, self._derived) if self._derived else {}
        return self.function.arrays(values | held | derived, count)

    def columns(self, values: Values, count: int) -> Array:
        result = self.arrays(values, count)
        self.shape = result.shape[1:]
        return result.reshape(count, -1)

    def over(self, values: Values, weights: Array) -> Array:
        """Its entries (n, k) at each point, with a harmless stand-in where there is no weight."""
        rows = np.flatnonzero(weights > 0)
        live = {name: value[rows] for name, value in values.items()}
        found = self.columns(live, len(rows))
        bad = ~(found < np.inf if self.is_log else np.isfinite(found))
        if (mass := weights[rows] * bad.any(1)).sum() > NEGLIGIBLE_MASS:
            where = describe(point_of(live, int(mass.argmax())))
            raise ModelError(f"The function is NaN or infinite at {where}.")
        stand_in = found[weights[rows].argmax()]
        result = np.tile(stand_in, (len(weights), 1))
        result[rows] = np.where(bad, stand_in, found)
        return result

    def mean(self, columns: Array, basis: Basis) -> Figures:
        """The mean of each column or, for logs, the log of the mean of their exponentials."""
        if not self.is_log:
            return means(columns, basis)
        top = np.maximum((columns + np.log(basis.weights)[:, None]).max(0), np.finfo(float).min)
        # The factor keeps a density from being mistaken for a count of events.
        value, error, concentration = means(np.exp(np.minimum(columns - top, 700)) * np.pi, basis)
        return Figures(np.log(value / np.pi) + top, error / value, concentration)

    def log_size(self, column: int, usual: float) -> Callable[[Values, int], Array]:
        """The log of how far one entry is from its usual value: where its mean comes from."""

        def log_size(values: Values, count: int) -> Array:
            entry = self.columns(values, count)[:, column]
            return entry if self.is_log else np.log(np.abs(entry - usual))

        return log_size
