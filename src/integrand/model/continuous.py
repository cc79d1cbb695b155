"""Any continuous prior with independent entries, mapped to standard normals by its quantiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from integrand.model import tables
from integrand.model.parameter import Joiner, Parameter, log_standard_normal
from integrand.model.supports import Box, joined_box
from integrand.model.tables import SCORES, TRUSTED_RANGE, Table
from integrand.records import Array

# Above this many standard deviations, 1 - cdf has lost digits and the survival function is used.
UPPER_TAIL = 3.0


class Law(NamedTuple):
    """The methods of a SciPy distribution, which its two generations name differently."""

    quantile: Callable[[Any], Array]
    upper_quantile: Callable[[Any], Array]
    cdf: Callable[[Any], Array]
    survival: Callable[[Any], Array]
    logpdf: Callable[[Any], Array]


class _Tail(NamedTuple):
    """The map beyond the trusted range: x = anchor + gap * exp(rate * (z - edge))."""

    edge: Array
    anchor: Array
    gap: Array
    rate: Array  # NaN where the quantile has rounded to a bound, and there is nothing to continue
    last: Array  # the quantile at the edge


class Univariate(Parameter):
    """Any continuous distribution.

    Far in a tail the map continues as an exponential, and the weight comes from the density. Data
    may therefore pull the posterior any distance from the prior.
    """

    support: Box

    def __init__(self, law: Law, support: Box) -> None:
        """The law's arguments have the support's shape, or are numbers that hold for all of it."""
        self.law, self.support = law, support

    @property
    def is_elementwise(self) -> bool:
        return True

    @property
    def joiner(self) -> Joiner:
        return _Joined

    def transform(self, z: Array) -> tuple[Array, Array]:
        x, log_weight = self._table(z), log_standard_normal(z)
        if (rows := np.isnan(x).any(1)).any():
            x[rows], log_weight[rows] = self._beyond_table(z[rows], x[rows], log_weight[rows])
        return self.support.inside(x.reshape(len(z), *self.support.shape)), log_weight

    def invert(self, x: Array) -> Array:
        x = x.reshape(len(x), self.support.size)
        below = self._law_at("cdf", x, np.ones(x.shape, bool))
        above = self._law_at("survival", x, below >= 0.5)
        z = np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))
        if np.any(beyond := np.abs(z) > TRUSTED_RANGE):
            tail = self._tail_towards(z > 0)
            far = tail.edge + np.log((x - tail.anchor) / tail.gap) / tail.rate
            z = np.where(beyond & np.isfinite(tail.rate), far, z)
        return z

    def log_prior(self, x: Array) -> Array:
        return self.law.logpdf(x).reshape(len(x), self.support.size)

    def _beyond_table(self, z: Array, x: Array, log_weight: Array) -> tuple[Array, Array]:
        """Values and weights, with what the table left as NaN filled in."""
        is_far = np.abs(z) > TRUSTED_RANGE
        if (missing := np.isnan(x) & ~is_far).any():
            trusted = np.clip(z, -TRUSTED_RANGE, TRUSTED_RANGE)
            lower, upper = missing & (z <= UPPER_TAIL), missing & (z > UPPER_TAIL)
            x = np.where(lower, self._law_at("quantile", special.ndtr(trusted), lower), x)
            x = np.where(upper, self._law_at("upper_quantile", special.ndtr(-trusted), upper), x)
        if is_far.any():
            tail = self._tail_towards(z > 0)
            offset = tail.gap * np.exp(tail.rate * (z - tail.edge))
            goes_on = is_far & np.isfinite(tail.rate)
            x = self._inside(
                np.where(goes_on, tail.anchor + offset, np.where(is_far, tail.last, x))
            )
            far = self._law_at("logpdf", x, goes_on) + np.log(tail.rate * offset)
            log_weight = np.where(goes_on, np.where(np.isfinite(far), far, -np.inf), log_weight)
        return x, log_weight

    def _law_at(self, method: str, arguments: Array, wanted: Array) -> Array:
        """One of the law's methods at arguments (n, size), in the rows that want any entry."""
        found = np.full(arguments.shape, np.nan)
        if (rows := wanted.any(1)).any():
            shaped = arguments[rows].reshape(-1, *self.support.shape)
            found[rows] = getattr(self.law, method)(shaped).reshape(-1, self.support.size)
        return found

    def _inside(self, x: Array) -> Array:
        return self.support.inside(x.reshape(len(x), *self.support.shape)).reshape(x.shape)

    def _tail_towards(self, upper: Array) -> _Tail:
        return _Tail(*np.where(upper, self._tails[1, :, None], self._tails[0, :, None]))

    @cached_property
    def _quantiles(self) -> Array:
        """At the table's scores, with one column if all entries have the same law."""
        z = SCORES.reshape(-1, *[1] * len(self.support.shape))
        lower, upper = np.split(z, [np.count_nonzero(SCORES <= UPPER_TAIL)])
        sides = (
            self.law.quantile(special.ndtr(lower)),
            self.law.upper_quantile(special.ndtr(-upper)),
        )
        return np.concatenate(sides).reshape(len(z), -1)

    @cached_property
    @np.errstate(all="ignore")
    def _table(self) -> Table:
        x, box = self._quantiles, self.support
        x = self._inside(np.broadcast_to(x, (len(x), box.size)))[:, : x.shape[1]]
        return tables.table_of(x, box.low.ravel(), box.high.ravel())

    @cached_property
    @np.errstate(all="ignore")
    def _tails(self) -> Array:
        """The fields of a `_Tail` on each side, of shape (2, fields, size)."""
        x, box = self._quantiles, self.support
        bounds = np.array([box.low.ravel(), box.high.ravel()])
        edge, last = np.array([[-TRUSTED_RANGE], [TRUSTED_RANGE]]), x[[0, -1]] + np.zeros(box.size)
        anchor = np.where(np.isfinite(bounds), bounds, x[len(x) // 2])
        slope = np.exp(log_standard_normal(edge) - self.log_prior(last.reshape(2, *box.shape)))
        rate = slope / (last - anchor)
        tail = _Tail(edge, anchor, last - anchor, np.where(rate != 0, rate, np.nan), last)
        return np.stack(np.broadcast_arrays(*tail), axis=1)


class _Joined(Univariate):
    """The entries of several such priors as one vector."""

    def __init__(self, members: Sequence[Univariate]) -> None:
        self.members, self.support = members, joined_box([each.support for each in members])
        self._edges = np.cumsum([0] + [each.support.size for each in members])

    def log_prior(self, x: Array) -> Array:
        return self._law_at("logpdf", x, np.ones(x.shape, bool))

    def _law_at(self, method: str, arguments: Array, wanted: Array) -> Array:
        found = np.full(arguments.shape, np.nan)
        for k in np.flatnonzero(np.logical_or.reduceat(wanted.any(0), self._edges[:-1])).tolist():
            own = slice(None), slice(self._edges[k], self._edges[k + 1])
            found[own] = self.members[k]._law_at(method, arguments[own], wanted[own])
        return found

    @cached_property
    def _table(self) -> Table:
        return tables.joined([each._table for each in self.members])

    @cached_property
    def _tails(self) -> Array:
        return np.concatenate([each._tails for each in self.members], axis=2)


@dataclass(frozen=True)
class _BetaQuantile:
    """In SciPy 1.17, `stats.beta(0.5, 3).ppf` warns and is far out below a chance of 3e-8."""

    a: Any
    b: Any
    loc: Any = 0.0
    scale: Any = 1.0

    def __call__(self, chance: Array) -> Array:
        return self.loc + self.scale * special.betaincinv(self.a, self.b, chance)


def from_frozen(frozen: Any) -> Univariate:
    """A prior from a frozen distribution of `scipy.stats`."""
    low, high = frozen.support()
    arguments = [np.ravel(each) for each in (*frozen.args, *frozen.kwds.values())]
    if np.size(low) > 1 and all(np.all(each == each[0]) for each in arguments):
        numbers, count = [each[0] for each in arguments], len(frozen.args)
        frozen = frozen.dist(
            *numbers[:count], **dict(zip(frozen.kwds, numbers[count:], strict=True))
        )
    law = Law(frozen.ppf, frozen.isf, frozen.cdf, frozen.sf, frozen.logpdf)
    if type(frozen.dist) is type(stats.beta):
        law = law._replace(quantile=_BetaQuantile(*frozen.args, **frozen.kwds))
    return Univariate(law, Box(low, high, np.shape(low)))
