"""A normal approximation, used as a system of coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from integrand.numerics.limited_memory import dot
from integrand.numerics.mixture import Mixture
from integrand.records import Array
from integrand.run.target import Target

# In many dimensions, draws from the t part of a proposal are all but wasted.
TAIL_SHARE = 0.02


@dataclass(frozen=True)
class Frame:
    """The target in coordinates u, which stand for the points `mean + factor u`."""

    target: Target
    mean: Array
    factor: Array
    log_volume: float  # the log determinant of the factor

    @classmethod
    def along_axes(cls, target: Target, mean: Array, widths: Array) -> Frame:
        return cls(target, mean, np.diag(widths), float(np.log(widths).sum()))

    @property
    def proposal(self) -> Mixture:
        return replace(Mixture.single(self.mean, self.factor), tail_share=TAIL_SHARE)

    def points(self, u: Array) -> Array:
        return self.mean + u @ self.factor.T

    def locate(self, points: Array) -> Array:
        return np.linalg.solve(self.factor, (points - self.mean).T).T

    def log_normal(self, u: Array) -> Array:
        """The normal's log density at the points for which these stand."""
        return -dot(u, u) / 2 - self.log_volume - len(self.mean) / 2 * np.log(2 * np.pi)

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        log_density, gradient = self.target.with_gradient(self.points(u))
        return log_density, gradient @ self.factor

    def excess(self, u: Array) -> tuple[Array, Array]:
        """The log of the target over the normal, and its gradient."""
        log_density, gradient = self.with_gradient(u)
        return log_density - self.log_normal(u), gradient + u

    def moved(self, u: Array) -> Frame:
        return replace(self, mean=self.points(u))

    def stretched(self, widths: Array, axes: Array | None = None) -> Frame:
        """With other widths along its own axes, or along these orthonormal ones."""
        factor = self.factor if axes is None else self.factor @ axes
        log_volume = self.log_volume + float(np.log(widths).sum())
        return replace(self, factor=factor * widths, log_volume=log_volume)
