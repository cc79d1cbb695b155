"""Coordinates in which each uniform prior is a plain box, so that straight lines stay straight."""

from __future__ import annotations

import numpy as np
from scipy import special

from integrand.model.parameter import log_standard_normal
from integrand.model.univariate import Uniform
from integrand.records import Array
from integrand.run.target import Target


def uniform_coordinates(target: Target) -> Array:
    """A mask of the coordinates that have uniform priors."""
    return target.space.mask(lambda parameter: isinstance(parameter, Uniform))


class Boxed:
    """A target's log density, with each uniform coordinate as a share of its interval."""

    def __init__(self, target: Target) -> None:
        self.target, self.has_gradient = target, target.has_gradient
        self._boxed = uniform_coordinates(target)

    @property
    def precision(self) -> float:
        return self.target.precision

    def of(self, z: Array) -> Array:
        return np.where(self._boxed, special.ndtr(z), z)

    def standard(self, y: Array) -> Array:
        return np.where(self._boxed, special.ndtri(y), y)

    def log_slopes(self, z: Array) -> Array:
        """The log derivative of each of these coordinates by the standard one."""
        return np.where(self._boxed, log_standard_normal(z), 0)

    def __call__(self, z: Array) -> Array:
        z = self.standard(z)
        return np.fmax(self.target(z) - self.log_slopes(z).sum(1), -np.inf)

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        z = self.standard(z)
        (log_density, gradient), log_slopes = self.target.with_gradient(z), self.log_slopes(z)
        gradient = (gradient + self._boxed * z) * np.exp(-log_slopes)
        return np.fmax(log_density - log_slopes.sum(1), -np.inf), np.nan_to_num(gradient)
