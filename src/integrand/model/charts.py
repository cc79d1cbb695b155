"""Other coordinates for a model's parameters than the standard ones.

An approximation depends on the variables in which it is made, so the named methods work in those
that textbooks use. Real coordinates are shifted and scaled by their priors, which changes no
approximation and keeps finite differences sound in any units.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from integrand.errors import OptionError
from integrand.model.model import Model
from integrand.model.parameter import Parameter
from integrand.model.space import Space
from integrand.model.supports import Box, Correlation, Covariance, Simplex
from integrand.model.univariate import Uniform
from integrand.records import Array, Values

NamedScale: TypeAlias = Literal["unconstrained", "natural"]


class Unconstrained(Parameter):
    """A parameter in logs, logits and the like, with its prior and the Jacobian."""

    has_prior = False  # These coordinates are not standard normal under the prior.

    def __init__(self, declared: Parameter) -> None:
        self.declared, self.support = declared, declared.support
        self.centre, self.spread = np.zeros(self.support.size), np.ones(self.support.size)
        if self._is_real:
            probes = np.vstack([self.centre, np.diag(self.spread)])
            x = declared.transform(probes)[0].reshape(probes.shape)
            self.centre, self.spread = x[0], np.linalg.norm(x[1:] - x[0], axis=0)

    @property
    def _is_real(self) -> bool:
        return isinstance(self.support, Box) and self.support.is_real

    @property
    def is_elementwise(self) -> bool:
        return self.declared.is_elementwise

    def place(self, v: Array) -> tuple[Array, Array]:
        """Values, and terms of the log Jacobian."""
        x, terms = self.support.constrain(self.centre + self.spread * v)
        return x, terms + np.log(self.spread) if self._is_real else terms

    def transform(self, z: Array) -> tuple[Array, Array]:
        x, terms = self.place(z)
        if not self.is_elementwise:
            terms = terms.sum(1, keepdims=True)
        valid = np.isfinite(terms.sum(1)) & np.isfinite(x.reshape(len(x), -1)).all(1)
        terms = np.where(valid[:, None], terms, -np.inf)
        if valid.any():
            prior = self.log_prior(x[valid])
            terms[valid] += prior if self.is_elementwise else prior.sum(1, keepdims=True)
        return x, terms

    def invert(self, x: Array) -> Array:
        return (self.support.unconstrain(x) - self.centre) / self.spread

    def log_prior(self, x: Array) -> Array:
        return self.declared.log_prior(x)


class Natural(Unconstrained):
    """A parameter's free entries as declared. The weight is zero outside its support."""

    def place(self, v: Array) -> tuple[Array, Array]:
        x = self._completed(self.centre + self.spread * v)
        return x, np.where(np.isfinite(self.support.unconstrain(x)), np.log(self.spread), -np.inf)

    def invert(self, x: Array) -> Array:
        return (x.reshape(len(x), -1)[:, self.support.free] - self.centre) / self.spread

    def _completed(self, free: Array) -> Array:
        support = self.support
        if support.size == np.prod(support.shape):
            return free.reshape(len(free), *support.shape)
        if isinstance(support, Simplex):
            return np.column_stack([free, 1 - free.sum(1)])
        if isinstance(support, Covariance | Correlation):
            lower = support.triangle(free)
            unit = np.eye(support.shape[0]) * isinstance(support, Correlation)
            return lower + np.tril(lower, -1).mT + unit
        raise OptionError(
            f"A parameter on the support {type(support).__name__} has no natural scale. Use the "
            "unconstrained one."
        )


class Unweighted(Unconstrained):
    """Coordinates with no prior and no Jacobian, in which to climb a likelihood.

    They are the unconstrained ones, except that a circle's is the angle, which goes on round it.
    """

    def __init__(self, declared: Parameter) -> None:
        super().__init__(declared)
        self.period: Array | None = None
        if isinstance(declared, Uniform) and declared.is_periodic:
            self.low, self.period = declared.support.low.ravel(), declared.width.ravel()

    @property
    def slope(self) -> Array | None:
        return None if self.period is None else self.period / (2 * np.pi)

    def transform(self, z: Array) -> tuple[Array, Array]:
        if self.period is None:
            return self.place(z)[0], np.zeros(z.shape)
        x = self.low + self.period * (z / (2 * np.pi) % 1)
        return x.reshape(len(z), *self.support.shape), np.zeros(z.shape)

    def invert(self, x: Array) -> Array:
        if self.period is None:
            return super().invert(x)
        return 2 * np.pi * (x.reshape(len(x), -1) - self.low) / self.period


class ScaleChart(Space):
    """All parameters on one scale. Its weight is the density of the priors in its coordinates."""

    def __init__(self, model: Model, kind: type[Unconstrained] = Unconstrained) -> None:
        self.model = model.declared()
        self.parts = {name: kind(parameter) for name, parameter in self.model.parameters.items()}
        super().__init__(self.parts)
        self.standard = model.space()
        self.centre = np.concatenate([[], *(part.centre for part in self.parts.values())])
        self.spread = np.concatenate([[], *(part.spread for part in self.parts.values())])

    @classmethod
    def on(cls, scale: NamedScale, model: Model) -> ScaleChart:
        return cls(model, Natural if scale == "natural" else Unconstrained)

    def log_jacobian(self, v: Array) -> Array:
        """The log volume of the free entries in a unit of these coordinates."""
        terms = [self.parts[name].place(v[:, at])[1] for name, _, at in self.blocks()]
        return np.hstack(terms).sum(1)

    def to_standard(self, v: Array) -> Array:
        """Standard coordinates, which are NaN for a point outside the support."""
        z, inside = np.full(v.shape, np.nan), np.isfinite(self.log_jacobian(v))
        if inside.any():
            z[inside] = self.standard.invert(self.values(v[inside]))
        return z

    def from_standard(self, z: Array) -> Array:
        return self.invert(self.standard.values(z))


class Scores(ScaleChart):
    """The standard coordinates themselves, for a model whose bounds only its own map knows."""

    def __init__(self, model: Model, kind: type[Unconstrained] = Unconstrained) -> None:
        Space.__init__(self, model.parameters)
        self.model, self.standard, self._is_weighted = model, model.space(), kind is not Unweighted
        self.centre, self.spread = np.zeros(self.dim), np.ones(self.dim)

    def transform(self, z: Array) -> tuple[Values, Array]:
        values, log_weight = self.standard.transform(z)
        return values, log_weight if self._is_weighted else np.zeros(len(z))

    def invert(self, values: Values) -> Array:
        return self.standard.invert(values)

    def log_jacobian(self, v: Array) -> Array:
        return log_volume(self.model, v)

    def to_standard(self, v: Array) -> Array:
        return v

    def from_standard(self, z: Array) -> Array:
        return z


def log_volume(model: Model, z: Array) -> Array:
    """The log Jacobian from standard coordinates to the free entries."""
    return model.space().transform(z)[1] - model.space("natural").transform(z)[1]
