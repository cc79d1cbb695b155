"""What the library needs to know of one parameter."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from integrand.model.supports import Box, Support, joined_box, real
from integrand.records import Array

Joiner: TypeAlias = Callable[[Sequence[Any]], "Parameter"]

LOG_TWO_PI = float(np.log(2 * np.pi))


class Parameter(ABC):
    """A support, perhaps a prior on it, and a map to it from standard coordinates.

    In standard coordinates a prior is a standard normal, so units and bounds vanish.
    """

    support: Support
    has_prior = True
    declaration: object = None  # the SciPy distribution, if its entries are independent

    def __init_subclass__(cls) -> None:
        # A map of its own must not be passed over for the one that joins its parent's kind.
        if "transform" in vars(cls) and "joiner" not in vars(cls):
            cls.joiner = Parameter.joiner  # type: ignore[method-assign]

    @abstractmethod
    def transform(self, z: Array) -> tuple[Array, Array]:
        """Values (n, *shape) from coordinates (n, size), and terms (n, k) of the log weight.

        The weight is the prior's density, if there is one, times the Jacobian. For a parameter
        whose support is a `Box` and whose entries are independent, there is a term for each entry.
        """

    @abstractmethod
    def invert(self, x: Array) -> Array:
        """The standard coordinates of values."""

    @abstractmethod
    def log_prior(self, x: Array) -> Array:
        """Terms (n, k) of the prior's log density."""

    @property
    def is_elementwise(self) -> bool:
        """Whether each entry depends on one coordinate alone."""
        return False

    @property
    def joiner(self) -> Joiner | None:
        """What makes one vector of all parameters of this kind, so that they are mapped at once."""
        return None

    @property
    def slope(self) -> Array | None:
        """The derivative of each entry by its coordinate, if that is a constant."""
        return None

    @property
    def jacobian(self) -> Array | None:
        """The derivatives of the entries by the coordinates, if that is a constant dense matrix."""
        return None

    def unwrapped(self, x: Array, weights: Array) -> Array:
        """Weighted values, placed so that their moments and quantiles make sense."""
        return x


class Bare(Parameter):
    """A parameter with no prior. Its standard coordinates are its unconstrained ones."""

    has_prior = False

    def __init__(self, support: Support) -> None:
        self.support = support

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.support.constrain(z)

    def invert(self, x: Array) -> Array:
        return self.support.unconstrain(x)

    def log_prior(self, x: Array) -> Array:
        return np.zeros((len(x), 1))

    @property
    def is_elementwise(self) -> bool:
        return isinstance(self.support, Box)

    @property
    def joiner(self) -> Joiner | None:
        if not isinstance(self.support, Box):
            return None
        return _joined_real if self.support.is_real else _joined_bounded

    @property
    def slope(self) -> Array | None:
        is_real = isinstance(self.support, Box) and self.support.is_real
        return np.ones(self.support.size) if is_real else None


def _joined_bounded(members: Sequence[Any]) -> Bare:
    return Bare(joined_box([each.support for each in members]))


def _joined_real(members: Sequence[Bare]) -> Bare:
    return Bare(real(sum(each.support.size for each in members)))


def log_standard_normal(z: Array) -> Array:
    """The log density of each entry."""
    return -0.5 * (z * z + LOG_TWO_PI)
