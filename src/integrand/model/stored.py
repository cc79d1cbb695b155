"""What is left of a model in a saved result: names, shapes, and values at the saved points."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import NoReturn

import numpy as np

from integrand.errors import OptionError
from integrand.model.context import Context, ImproperPrior
from integrand.model.density import Density
from integrand.model.entries import join_entries
from integrand.model.model import Model
from integrand.model.parameter import Bare, Parameter
from integrand.model.points import live_rows
from integrand.model.supports import real
from integrand.model.univariate import periodic
from integrand.records import Array, Values


def needs_model(what: str) -> OptionError:
    return OptionError(f"{what} needs the model, which a saved result does not hold.")


def entries_of(values: Values, count: int) -> Array:
    """Values as the standard coordinates of a `StoredModel`."""
    return join_entries(values) if values else np.empty((count, 0))


class StoredParameter(Bare):
    """A parameter whose standard coordinates are its entries. `circle` holds a period's ends."""

    def __init__(self, shape: tuple[int, ...], circle: list[Array] | None) -> None:
        super().__init__(real(shape))
        self.circle = circle

    def unwrapped(self, x: Array, weights: Array) -> Array:
        if self.circle is None:
            return x
        return periodic(self.circle[0], self.circle[1], self.support.shape).unwrapped(x, weights)


class _Absent(Density):
    role = "log_likelihood"

    def __call__(self, values: Values, count: int) -> NoReturn:
        raise needs_model("Calling the likelihood")


class StoredModel(Model):
    """A model with no functions. It looks its deterministic quantities up by the point.

    `priors` are those that can be exchanged, and `improper` describes any that has no integral.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        fixed: Values,
        context: Context,
        table: tuple[Values, Array, Values],
    ) -> None:
        """`table` holds the saved points, their weights, and the deterministic quantities there."""
        super().__init__(_Absent(), parameters)
        self.fixed, self.context = fixed, context
        self._points, self._weights, self._derived = table
        self.prior_makers: dict[str, Callable[[], Parameter]] = {}
        self.improper: ImproperPrior | None = None

    @cached_property
    def priors(self) -> dict[str, Parameter]:
        """Made on first use, since SciPy takes a millisecond for each."""
        return {name: make() for name, make in self.prior_makers.items()}

    def with_weights(self, weights: Array) -> StoredModel:
        table = self._points, weights, self._derived
        other = StoredModel(self.parameters, self.fixed, self.context, table)
        other.priors, other.improper = self.priors, self.improper
        return other

    def remade(self, change: Callable[[Model], Model]) -> NoReturn:
        raise needs_model("Making another model")

    def derived(self, values: Values, count: int, names: Collection[str]) -> Values:
        if not names:
            return {}
        try:
            rows = [self._rows[key] for key in self._keys(values, count)]
        except KeyError:
            raise needs_model(f"Finding {list(names)} at a new point") from None
        return {name: self._derived[name][rows] for name in names}

    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> NoReturn:
        raise needs_model("Predicting without a function")

    @cached_property
    def _rows(self) -> dict[bytes, int]:
        """The row of each point, also as a summary sees it, with its angles turned."""
        count, weights = len(self._weights), self._weights
        live = live_rows(weights)
        turned = {
            k: p.unwrapped(self._points[k][live], weights) for k, p in self.parameters.items()
        }
        keys = self._keys(turned, count) + self._keys(self._points, count)
        return dict(zip(keys, [*live, *range(count)], strict=True))

    def _keys(self, values: Values, count: int) -> list[bytes]:
        own = {name: values[name] for name in self.parameters}
        return [row.tobytes() for row in entries_of(own, count)]
