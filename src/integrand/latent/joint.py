"""The log density of hyperparameters and latents together, as the inner algorithms see it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from integrand.latent.layout import Layout
from integrand.records import Array

# A call of compiled code costs about as much as this many numbers, so small problems are batched.
CALL_OVERHEAD = 4000


class Expansion(NamedTuple):
    """The log density at a point, its gradient, and the entries of minus its Hessian."""

    point: Array
    value: float
    gradient: Array
    precision: Array

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value + self.gradient.sum() + self.precision.sum())


class Joint(ABC):
    """Hyperparameters are one vector of their entries. Latents are unconstrained coordinates."""

    layout: Layout
    start: Array  # where a search for the mode begins
    batch: int  # how many points are best evaluated at once
    is_exact: bool  # whether derivatives are exact, and not differences
    cost: int  # about how many numbers one evaluation handles

    @abstractmethod
    def setting(self, hyper: Array) -> Any:
        """Whatever the other methods need to know of these hyperparameters."""

    @abstractmethod
    def expand(self, setting: Any, point: Array) -> Expansion:
        """The density to second order."""

    @abstractmethod
    def by_block(self, setting: Any, points: Array) -> Array:
        """Each small block's part of the density (m, blocks), up to a constant for each block."""
