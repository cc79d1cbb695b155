"""Normal and uniform priors with independent entries, whose maps have closed forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from integrand.errors import ModelError
from integrand.model.parameter import Joiner, Parameter, log_standard_normal
from integrand.model.supports import Box, Shape, interval, joined_box
from integrand.records import Array


class Normal(Parameter):
    """A normal prior, whose map is exact at any distance and much faster than SciPy's."""

    def __init__(self, mean: Array, sd: Array) -> None:
        self.mean, self.sd = np.broadcast_arrays(mean, sd)
        self.support = Box(-np.inf, np.inf, self.mean.shape)

    @property
    def is_elementwise(self) -> bool:
        return True

    @property
    def joiner(self) -> Joiner:
        return _joined_normal

    @property
    def slope(self) -> Array:
        return self.sd.ravel()

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.mean + self.sd * z.reshape(len(z), *self.mean.shape), log_standard_normal(z)

    def invert(self, x: Array) -> Array:
        return ((x - self.mean) / self.sd).reshape(len(x), self.support.size)

    def log_prior(self, x: Array) -> Array:
        return log_standard_normal(self.invert(x)) - np.log(self.slope)


class Uniform(Parameter):
    """A uniform prior on an interval or a circle."""

    support: Box

    def __init__(self, support: Box, *, is_periodic: bool = False) -> None:
        self.support, self.is_periodic = support, is_periodic
        self.width = support.high - support.low

    @property
    def is_elementwise(self) -> bool:
        return True

    @property
    def joiner(self) -> Joiner:
        return _joined_uniform

    def transform(self, z: Array) -> tuple[Array, Array]:
        box, shaped = self.support, z.reshape(len(z), *self.support.shape)
        inset = self.width * special.ndtr(-np.abs(shaped))
        x = np.where(shaped < 0, box.low + inset, box.high - inset)
        return box.inside(x), log_standard_normal(z)

    def invert(self, x: Array) -> Array:
        below = (x - self.support.low) / self.width
        z = special.ndtri(below % 1 if self.is_periodic else below)
        return z.reshape(len(x), self.support.size)

    def log_prior(self, x: Array) -> Array:
        return np.tile(-np.log(self.width).ravel(), (len(x), 1))

    def unwrapped(self, x: Array, weights: Array) -> Array:
        if not self.is_periodic:
            return x
        turns = (x - self.support.low) / self.width
        centre = np.angle(np.tensordot(weights, np.exp(2j * np.pi * turns), 1)) / (2 * np.pi) % 1
        return x - self.width * np.round(turns - centre)


def _joined_normal(members: Sequence[Normal]) -> Normal:
    means, sds = zip(*((each.mean, each.sd) for each in members), strict=True)
    return Normal(np.concatenate(means, axis=None), np.concatenate(sds, axis=None))


def _joined_uniform(members: Sequence[Uniform]) -> Uniform:
    return Uniform(joined_box([each.support for each in members]))


def periodic(low: Any, high: Any, shape: Shape = ()) -> Parameter:
    """A uniform prior on a circle, such as an angle's, on which `low` and `high` are one point."""
    if not np.all(np.isfinite(low) & np.isfinite(high)):
        raise ModelError(f"A periodic parameter needs finite ends, not {low} and {high}.")
    return Uniform(interval(low, high, shape), is_periodic=True)
