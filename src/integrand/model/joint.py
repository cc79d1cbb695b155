"""Models whose parameters come from all the standard coordinates at once.

A hierarchy is one case: a group's effect is its mean plus its scale times a standard normal. A
prior transform is another.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

import numpy as np

from integrand.errors import ModelError
from integrand.model.context import Normalisation
from integrand.model.density import Density
from integrand.model.model import Model
from integrand.model.parameter import Parameter
from integrand.model.space import MAP_STEP, Scale, Space
from integrand.model.supports import Support
from integrand.records import Array, Values

# Above this many points, mapping them twice costs little beside their gradients.
MOST_KEPT = 64


class Chart(ABC):
    """A map to the parameters from independent base variables, one with each name and size."""

    pilot_calls = 0  # the calls of the likelihood that it took to choose this chart

    @property
    @abstractmethod
    def base(self) -> Mapping[str, Parameter]:
        """The base variables."""

    @abstractmethod
    def forward(self, base: Values, count: int) -> tuple[Values, Array]:
        """The values, and the log of the factor that turns the base's weight into the prior."""

    @abstractmethod
    def inverse(self, values: Values, count: int) -> Values:
        """The base variables. They are not finite for values that the prior excludes."""

    @abstractmethod
    def log_prior(self, base: Values, values: Values, count: int) -> Array:
        """The prior's log density in the values."""

    def pull_back(self, base: Values, gradients: Values, count: int) -> Values:
        """The gradient in the base of the log factor plus a function with these gradients."""
        raise NotImplementedError

    def leaks(self, base: Values, count: int) -> list[str]:
        """The parameters whose prior is undefined at some of these points."""
        return []


class Linked(Parameter):
    """A parameter that has no map of its own, since its model's chart gives it."""

    def __init__(self, support: Support, has_prior: bool) -> None:
        self.support, self.has_prior = support, has_prior

    def transform(self, z: Array) -> NoReturn:
        raise ModelError(
            "This parameter depends on the others of its model, so it cannot be used apart from "
            "them. Take parameters from model.declared()."
        )

    invert = log_prior = transform  # type: ignore[assignment]


class JointSpace(Space):
    """Standard coordinates, to base variables, to named values."""

    def __init__(self, parameters: Mapping[str, Parameter], chart: Chart, scale: Scale) -> None:
        super().__init__(parameters, scale)
        self.chart, self.base = chart, Space(chart.base)
        self.is_bare = self.base.is_bare
        # A gradient is asked for at the points that were just transformed.
        self._latest: tuple[Array, Values] = np.empty(0), {}

    def blocks(self) -> Any:
        """The base variables, which say how each coordinate behaves."""
        return self.base.blocks()

    def transform(self, z: Array) -> tuple[Values, Array]:
        values, standard, on_scale = self._weights(z)
        return values, standard if on_scale is None else on_scale

    def invert(self, values: Values) -> Array:
        count = len(next(iter(values.values())))
        with np.errstate(all="ignore"):
            own = {name: values[name] for name in self.parameters}
            return self.base.invert(self.chart.inverse(own, count))

    def pull_back(self, z: Array, gradients: Values) -> Array:
        points, base = self._latest
        base = base if np.array_equal(points, z) else self.base.values(z)
        in_base = self.chart.pull_back(base, gradients, len(z))
        total = self.base.pull_back(z, in_base)
        if self.scale != "standard":
            steps = MAP_STEP * np.array([np.eye(self.dim), -np.eye(self.dim)])
            _, standard, on_scale = self._weights((z[:, None, None] + steps).reshape(-1, self.dim))
            change = np.reshape(on_scale - standard, (len(z), 2, self.dim))
            total += (change[:, 0] - change[:, 1]) / (2 * MAP_STEP)
        return total

    def _place(self, name: str, value: Array, z: Array, columns: slice) -> Array:
        return self.invert(self.values(z[None]) | {name: value})[0, columns]

    def _weights(self, z: Array) -> tuple[Values, Array, Array | None]:
        """The values, and the prior's log density in z and on any other scale."""
        base, log_weight = self.base.transform(z)
        if len(z) <= MOST_KEPT:
            self._latest = z.copy(), {name: value.copy() for name, value in base.items()}
        values, log_factor = self.chart.forward(base, len(z))
        if self.scale == "standard":
            return values, log_weight + log_factor, None
        on_scale = self.chart.log_prior(base, values, len(z))
        if self.scale == "unconstrained":
            for name, parameter in self.parameters.items():
                support = parameter.support
                on_scale = on_scale + support.constrain(support.unconstrain(values[name]))[1].sum(1)
        return values, log_weight + log_factor, on_scale


class _NoData(Density):
    role = "log_likelihood"

    def __init__(self, has_gradient: bool) -> None:
        self.has_gradient = has_gradient

    def __call__(self, values: Values, count: int) -> Array:
        return np.zeros(count)

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        return np.zeros(count), {name: np.zeros(value.shape) for name, value in values.items()}


class JointModel(Model):
    """A likelihood, and a chart that holds the whole prior."""

    normalisation: Normalisation

    def __init__(
        self,
        likelihood: Density,
        supports: Mapping[str, Support],
        chart: Chart,
        improper: Collection[str] = (),
    ) -> None:
        parameters = {name: Linked(s, name not in improper) for name, s in supports.items()}
        super().__init__(likelihood, parameters)
        self.chart, self.normalisation = chart, Normalisation()

    def space(self, scale: Scale = "standard") -> JointSpace:
        return JointSpace(self.parameters, self.chart, scale)

    def without_data(self) -> Model:
        supports = {name: parameter.support for name, parameter in self.parameters.items()}
        return JointModel(_NoData(self.likelihood.has_gradient), supports, self.chart)
