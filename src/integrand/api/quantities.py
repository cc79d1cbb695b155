"""A user's function of the parameters, evaluated over a sample."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from integrand.engine.expectation import (
    FEWEST_ROWS,
    Basis,
    Figures,
    log_means_of_blocks,
    means_of_blocks,
    rows_in_block,
)
from integrand.errors import ModelError, OptionError
from integrand.model.functions import MAX_BATCH, UserFunction
from integrand.model.model import Model
from integrand.model.points import describe, picked, point_of, repeated, require_known
from integrand.model.portions import Portions
from integrand.records import Array, Values

# A function may overflow at points that together hold less than this share of the mass.
NEGLIGIBLE_MASS = 1e-10
# An error needs a second look at the values. Those beyond this many (512 MB) are computed again.
MOST_KEPT = 2**26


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
        self._portions = Portions() if vectorized and callable(function) else None
        if isinstance(function, str):
            require_known([function], names)
            names, function, vectorized = [function], lambda **values: values[self.label], True
        self.function = UserFunction(function, names, "The function", vectorized)
        self._derived = [name for name in self.function.names if name in derived]
        self.shape: tuple[int, ...] = ()

    def arrays(self, values: Values, count: int) -> Array:
        held = repeated(self.model.fixed, count)
        derived = self.model.derived(values, count, self._derived) if self._derived else {}
        values, portions, parts, done = values | held | derived, self._portions, [], 0
        while done < count and portions is not None and portions.size < MAX_BATCH:
            size = min(portions.size, count - done)
            piece = {name: value[done : done + size] for name, value in values.items()}
            parts.append(portions.tried(partial(self.function.arrays, piece, size), size))
            done += size
        if done < count:
            rest = {name: value[done:] for name, value in values.items()}
            parts.append(self.function.arrays(rest, count - done))
        self.function.require_one_shape({part.shape[1:] for part in parts})
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def columns(self, values: Values, count: int) -> Array:
        result = self.arrays(values, count)
        self.shape = result.shape[1:]
        return result.reshape(count, -1)

    def over(self, values: Values, weights: Array) -> Array:
        """Its entries (n, k) at each point, with a harmless stand-in where there is no weight."""
        table = None
        for rows, found in self._blocks(values, weights):
            if table is None:
                table = np.full((len(weights), found.shape[1]), found[0])
            table[rows] = found
        assert table is not None
        return table

    def mean(self, values: Values, basis: Basis) -> Figures:
        """The mean of each entry or, for logs, the log of the mean of their exponentials."""
        kept: list[tuple[Array, Array]] = []

        def blocks() -> Iterator[tuple[Array, Array]]:
            yield from kept
            done = sum(len(rows) for rows, _ in kept)
            for rows, found in self._blocks(values, basis.weights, done):
                if (done := done + len(rows)) * found.shape[1] <= MOST_KEPT:
                    kept.append((rows, found))
                yield rows, found

        return (log_means_of_blocks if self.is_log else means_of_blocks)(blocks, basis)

    def _blocks(
        self, values: Values, weights: Array, done: int = 0
    ) -> Iterator[tuple[Array, Array]]:
        """The rows that have weight, after the first `done`, some at a time with their entries."""
        live, lost = np.flatnonzero(weights > 0), 0.0
        if len(live) == 0:
            raise OptionError("There is nothing to average, since the run ended without a sample.")
        while done < len(live):
            size = FEWEST_ROWS if done == 0 else rows_in_block(math.prod(self.shape))
            rows, shape = live[done : done + size], self.shape
            found = self._at(values, rows)
            self.function.require_one_shape({self.shape, shape if done else self.shape})
            if (bad := ~(found < np.inf if self.is_log else np.isfinite(found))).any():
                mass = weights[rows] * bad.any(1)
                if (lost := lost + mass.sum()) > NEGLIGIBLE_MASS:
                    where = describe(point_of(values, rows[mass.argmax()]))
                    raise ModelError(f"The function is NaN or infinite at {where}.")
                found = np.where(bad, self._at(values, weights.argmax(0, keepdims=True)), found)
            done += len(rows)
            yield rows, found

    def _at(self, values: Values, rows: Array) -> Array:
        return self.columns(picked(values, rows), len(rows))

    def log_size(self, column: int, usual: float) -> Callable[[Values, int], Array]:
        """The log of how far one entry is from its usual value: where its mean comes from."""

        def log_size(values: Values, count: int) -> Array:
            entry = self.columns(values, count)[:, column]
            return entry if self.is_log else np.log(np.abs(entry - usual))

        return log_size
