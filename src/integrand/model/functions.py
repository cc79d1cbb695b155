"""Call a user's function of the parameters on a batch of points."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from integrand.errors import ModelError
from integrand.model.points import describe, point_of
from integrand.records import Array, Values

# The most points that a vectorised function gets at once.
MAX_BATCH = 1024
NUMBERS = {float, int, bool, np.float64, np.bool_}


def names_taken(function: Callable[..., Any], names: Collection[str], role: str) -> list[str]:
    """The parameters that a function names, or all of them if it takes `**values`."""
    if not callable(function):
        raise ModelError(f"{role} must be a function of the parameters, not {function!r}.")
    arguments = inspect.signature(function).parameters.values()
    by_name = [a.name for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
    required = [a.name for a in arguments if a.default is a.empty and a.kind is not a.VAR_KEYWORD]
    takes_all = any(a.kind is a.VAR_KEYWORD for a in arguments)
    if takes_all:
        required = [
            a.name for a in arguments if a.name in required and a.kind is not a.VAR_POSITIONAL
        ]
    if unknown := [name for name in required if name not in names or name not in by_name]:
        raise ModelError(
            f"{role} takes {unknown}, but the parameters are {list(names)}. Arguments are matched "
            "to parameters by name. Bind data with a closure or functools.partial."
        )
    return [name for name in names if takes_all or name in by_name]


class UserFunction:
    """A function of named parameters, which takes one point or, if `vectorized`, a batch."""

    def __init__(
        self, function: Callable[..., Any], names: Collection[str], role: str, vectorized: bool
    ) -> None:
        self.function, self.role = function, role
        self.names = names_taken(function, names, role)
        self.vectorized = vectorized and bool(self.names)

    def returns(self, values: Values, count: int) -> list[Any]:
        """What the function returns for each point or, if vectorised, each part of the batch."""
        if not self.vectorized:
            return self._at_points(values, count)
        if count <= MAX_BATCH:
            return [self._on_batch(values)]
        starts = range(0, count, MAX_BATCH)
        return [
            self._on_batch({k: v[at : at + MAX_BATCH] for k, v in values.items()}) for at in starts
        ]

    def arrays(self, values: Values, count: int) -> Array:
        """The function's numbers, with the points on the first axis."""
        return self.stack(self.returns(values, count), count)

    def stack(self, returns: list[Any], count: int) -> Array:
        """Join what `returns` gave into one float array."""
        if not self.vectorized and set(map(type, returns)) <= NUMBERS:
            return np.array(returns, float)  # The usual case, at a tenth of the cost.
        parts = [np.asarray(part) for part in returns]
        for part, returned in zip(parts, returns, strict=True):
            if part.dtype.kind not in "biuf":
                raise ModelError(f"{self.role} must return real numbers, not {returned!r}.")
        if not self.vectorized:
            if len({part.shape for part in parts if part.size != 1}) == 0:
                return np.array([part.item() for part in parts], float).reshape(-1, *parts[0].shape)
            self.require_one_shape({part.shape for part in parts})
            return np.array(parts, dtype=float)
        for part, start in zip(parts, range(0, count, MAX_BATCH), strict=True):
            if part.shape[:1] != (size := min(MAX_BATCH, count - start),):
                raise ModelError(
                    f"{self.role} returned shape {part.shape} for a batch of {size} points. With "
                    "vectorized=True, its first axis must be the batch, so sum over the last axis."
                )
        self.require_one_shape({part.shape[1:] for part in parts})
        return np.concatenate(parts, dtype=float)

    def require_one_shape(self, shapes: Collection[tuple[int, ...]]) -> None:
        if len(shapes) > 1:
            raise ModelError(f"{self.role} returns different shapes for a point: {sorted(shapes)}.")

    def _at_points(self, values: Values, count: int) -> list[Any]:
        function, names, returns = self.function, self.names, list[Any]()
        # Copies, here and in a batch, so that a function may change its arguments.
        rows = zip(*(values[name].copy() for name in names), strict=True) if names else [()] * count
        for row in rows:
            try:
                returns.append(function(**dict(zip(names, row))))  # noqa: B905 (strict is slower)
            except OverflowError:  # The math module raises where NumPy gives inf or NaN.
                returns.append(np.nan)
            except Exception as failure:
                where = describe(point_of(values, len(returns)))
                failure.add_note(f"Raised by {self.role} at {where}.")
                raise
        return returns

    def _on_batch(self, values: Values) -> Any:
        try:
            return self._call(values)
        except Exception as failure:
            row, count = self._first_failure(values), len(values[self.names[0]])
            where = "" if row is None else f", and alone at {describe(point_of(values, row))}"
            failure.add_note(f"Raised by {self.role} on a batch of {count} points{where}.")
            if row is None:
                failure.add_note(
                    "With vectorized=True, each argument has a leading batch axis. To combine one "
                    "with an array of data, write it as x[:, None], and sum over the last axis."
                )
            raise

    def _call(self, values: Values) -> Any:
        return self.function(**{name: values[name].copy() for name in self.names})

    def _first_failure(self, values: Values) -> int | None:
        """Bisect a failing batch for a point that fails by itself."""

        def fails(start: int, stop: int) -> bool:
            try:
                self._call({name: values[name][start:stop] for name in self.names})
            except Exception:  # noqa: BLE001 (the first failure is the one that is raised)
                return True
            return False

        start, stop = 0, len(values[self.names[0]])
        while stop - start > 1:
            middle = (start + stop) // 2
            start, stop = (start, middle) if fails(start, middle) else (middle, stop)
        return start if fails(start, stop) else None
