"""Priors with independent entries, each mapped to a standard normal by its quantile function."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from integrand.errors import ModelError
from integrand.model.parameter import Parameter, log_standard_normal
from integrand.model.supports import Box, Shape, interval
from integrand.records import Array

# Above this many standard deviations, 1 - cdf has lost digits and the survival function is used.
UPPER_TAIL = 3.0
# Many of SciPy's quantile functions fail further out than this, and all of them beyond 38.
TRUSTED_RANGE = 6.0


class Law(NamedTuple):
    """The methods of a SciPy distribution, which its two generations name differently."""

    quantile: Callable[[Any], Array]
    upper_quantile: Callable[[Any], Array]
    cdf: Callable[[Any], Array]
    survival: Callable[[Any], Array]
    logpdf: Callable[[Any], Array]


class _Tail(NamedTuple):
    """The map beyond the trusted range: x = anchor + gap * exp(rate * (z - edge))."""

    edge: float
    anchor: Array
    gap: Array
    rate: Array


class Univariate(Parameter):
    """Any continuous distribution.

    Far in a tail the map continues as an exponential, and the weight comes from the density. Data
    may therefore pull the posterior any distance from the prior.
    """

    support: Box

    def __init__(self, law: Law, support: Box) -> None:
        self.law, self.support = law, support

    @property
    def is_elementwise(self) -> bool:
        return True

    def transform(self, z: Array) -> tuple[Array, Array]:
        flat, z = z.shape, z.reshape(len(z), *self.support.shape)
        trusted = np.clip(z, -TRUSTED_RANGE, TRUSTED_RANGE)
        x, log_weight = self.law.quantile(special.ndtr(trusted)), log_standard_normal(z)
        if (rows := (z > UPPER_TAIL).reshape(flat).any(1)).any():
            upper = self.law.upper_quantile(special.ndtr(-trusted[rows]))
            x[rows] = np.where(z[rows] > UPPER_TAIL, upper, x[rows])
        if (rows := (z != trusted).reshape(flat).any(1)).any():
            tail = self._tail_towards(z[rows] > 0)
            offset = tail.gap * np.exp(tail.rate * (z[rows] - tail.edge))
            far = self.support.inside(tail.anchor + offset)
            far_weight = self.law.logpdf(far) + np.log(tail.rate * offset)
            # Where the quantile has already rounded to a bound, there is nothing to continue.
            beyond = (z[rows] != trusted[rows]) & np.isfinite(tail.rate)
            x[rows] = np.where(beyond, far, x[rows])
            far_weight[~np.isfinite(far_weight)] = -np.inf
            log_weight[rows] = np.where(beyond, far_weight, log_weight[rows])
        return self.support.inside(x), log_weight.reshape(flat)

    def invert(self, x: Array) -> Array:
        below = self.law.cdf(x)
        z = np.where(below < 0.5, special.ndtri(below), -special.ndtri(self.law.survival(x)))
        if np.any(beyond := np.abs(z) > TRUSTED_RANGE):
            tail = self._tail_towards(z > 0)
            far = tail.edge + np.log((x - tail.anchor) / tail.gap) / tail.rate
            z = np.where(beyond & np.isfinite(tail.rate), far, z)
        return z.reshape(len(x), self.support.size)

    def log_prior(self, x: Array) -> Array:
        return self.law.logpdf(x).reshape(len(x), self.support.size)

    def _tail_towards(self, upper: Array) -> _Tail:
        return _Tail(*(np.where(upper, high, low) for low, high in zip(*self._tails, strict=True)))

    @cached_property
    def _tails(self) -> list[_Tail]:
        chance, tails = special.ndtr(-TRUSTED_RANGE), []
        for edge, x, bound in [
            (-TRUSTED_RANGE, self.law.quantile(chance), self.support.low),
            (TRUSTED_RANGE, self.law.upper_quantile(chance), self.support.high),
        ]:
            anchor = np.where(np.isfinite(bound), bound, self.law.quantile(0.5))
            slope = np.exp(log_standard_normal(np.array(edge)) - self.law.logpdf(x))
            rate = slope / (x - anchor)
            tails.append(_Tail(edge, anchor, x - anchor, np.where(rate != 0, rate, np.nan)))
        return tails


class Normal(Parameter):
    """A normal prior, whose map is exact at any distance and much faster than SciPy's."""

    def __init__(self, mean: Array, sd: Array) -> None:
        self.mean, self.sd = np.broadcast_arrays(mean, sd)
        self.support = Box(-np.inf, np.inf, self.mean.shape)

    @property
    def is_elementwise(self) -> bool:
        return True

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


def periodic(low: Any, high: Any, shape: Shape = ()) -> Parameter:
    """A uniform prior on a circle, such as an angle's, on which `low` and `high` are one point."""
    if not np.all(np.isfinite(low) & np.isfinite(high)):
        raise ModelError(f"A periodic parameter needs finite ends, not {low} and {high}.")
    return Uniform(interval(low, high, shape), is_periodic=True)
