"""The sets on which parameters live, each with a map from unconstrained coordinates.

The measure on a support is Lebesgue measure on its free entries. The maps are those of the Stan
reference manual's chapter on constraint transforms.
"""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from integrand.errors import ModelError
from integrand.records import Array

Shape: TypeAlias = int | tuple[int, ...]

# Values stay this far inside a bound at zero, so that their logs and reciprocals are finite.
SMALLEST = 1e-300


class Support(ABC):
    """A set of arrays of one shape, with `size` free entries."""

    shape: tuple[int, ...]
    free: Array  # where the free entries are in the flattened array

    @property
    def size(self) -> int:
        return len(self.free)

    @abstractmethod
    def constrain(self, u: Array) -> tuple[Array, Array]:
        """Values (n, *shape) from coordinates (n, size), and terms (n, k) of the log Jacobian."""

    @abstractmethod
    def unconstrain(self, x: Array) -> Array:
        """The coordinates of values. They are not finite for a value outside the support."""


class Box(Support):
    """Entries that each lie between two bounds, which may be infinite."""

    def __init__(self, low: Any, high: Any, shape: tuple[int, ...]) -> None:
        self.shape, self.free = shape, np.arange(math.prod(shape))
        self.low, self.high = (np.broadcast_to(end, shape).astype(float) for end in (low, high))
        self._below, self._above = np.isfinite(self.low), np.isfinite(self.high)
        self.is_real = not (self._below.any() or self._above.any())
        self._floor = np.maximum(np.nextafter(self.low, np.inf), self.low + SMALLEST)
        self._ceiling = np.minimum(np.nextafter(self.high, -np.inf), self.high - SMALLEST)

    def inside(self, x: Array) -> Array:
        """Values that rounded onto a bound, moved just within it."""
        return np.minimum(np.maximum(x, self._floor), self._ceiling)

    def constrain(self, u: Array) -> tuple[Array, Array]:
        flat, u = u.shape, u.reshape(len(u), *self.shape)
        if self.is_real:
            return u, np.zeros(flat)
        outward = np.exp(u)
        x = np.where(self._below, self.low + outward, np.where(self._above, self.high - outward, u))
        log_jacobian = u * (self._below | self._above)
        if (both := self._below & self._above).any():
            width = self.high - self.low
            x = np.where(both, self.low + width * special.expit(u), x)
            logistic = np.log(width) + special.log_expit(u) + special.log_expit(-u)
            log_jacobian = np.where(both, logistic, log_jacobian)
        return self.inside(x), log_jacobian.reshape(flat)

    def unconstrain(self, x: Array) -> Array:
        up, down = np.log(x - self.low), np.log(self.high - x)
        one_sided = np.where(self._below, up, np.where(self._above, down, x))
        return np.where(self._below & self._above, up - down, one_sided).reshape(len(x), self.size)


def joined_box(boxes: Sequence[Box]) -> Box:
    """The entries of them all, as one vector."""
    low = np.concatenate([box.low for box in boxes], axis=None)
    return Box(low, np.concatenate([box.high for box in boxes], axis=None), low.shape)


class Ordered(Support):
    """Increasing real vectors."""

    def __init__(self, n: int) -> None:
        self.shape, self.free = (n,), np.arange(n)

    def constrain(self, u: Array) -> tuple[Array, Array]:
        return np.cumsum(np.hstack([u[:, :1], np.exp(u[:, 1:])]), axis=1), u[:, 1:]

    def unconstrain(self, x: Array) -> Array:
        return np.hstack([x[:, :1], np.log(np.diff(x))])


class Simplex(Support):
    """Positive vectors that sum to one. The last entry is not free."""

    def __init__(self, n: int) -> None:
        self.shape, self.free = (n,), np.arange(n - 1)

    def constrain(self, u: Array) -> tuple[Array, Array]:
        log_x = special.log_softmax(np.hstack([u, np.zeros((len(u), 1))]), axis=1)
        return np.maximum(np.exp(log_x), SMALLEST), log_x

    def unconstrain(self, x: Array) -> Array:
        return np.log(x[:, :-1]) - np.log(x[:, -1:])


class _Matrices(Support):
    """Symmetric positive definite matrices, whose free entries lie in the lower triangle."""

    def __init__(self, n: int, first_diagonal: int) -> None:
        self.shape = (n, n)
        self.rows, self.columns = np.tril_indices(n, first_diagonal)
        self.free = self.rows * n + self.columns

    def triangle(self, entries: Array) -> Array:
        lower = np.zeros((len(entries), *self.shape))
        lower[:, self.rows, self.columns] = entries
        return lower


@np.errstate(all="ignore")
def cholesky_or_nan(matrices: Array) -> Array:
    """The lower Cholesky factor of each matrix, and NaN for those that have none.

    NumPy's raises for a whole batch, and eigenvalues do not foretell when it will.
    """
    lower = np.zeros(matrices.shape)
    for j in range(matrices.shape[1]):
        rest = matrices[:, j:, j] - np.vecdot(lower[:, j:, :j], lower[:, j, None, :j])
        lower[:, j:, j] = rest / np.sqrt(rest[:, :1])
    lower[~np.isfinite(lower).all((1, 2))] = np.nan
    return lower


class Covariance(_Matrices):
    """Covariance matrices, through a Cholesky factor with a logged diagonal."""

    def __init__(self, n: int) -> None:
        super().__init__(n, 0)
        self.on_diagonal = self.rows == self.columns

    def constrain(self, u: Array) -> tuple[Array, Array]:
        lower = self.triangle(np.exp(u, out=u.copy(), where=self.on_diagonal))
        powers = self.shape[0] + 1 - np.arange(self.shape[0])
        return lower @ lower.mT, np.log(2) + powers * u[:, self.on_diagonal]

    def unconstrain(self, x: Array) -> Array:
        entries = cholesky_or_nan(x)[:, self.rows, self.columns]
        return np.where(self.on_diagonal, np.log(entries), entries)


class Correlation(_Matrices):
    """Correlation matrices, through partial correlations (Lewandowski, Kurowicka and Joe 2009)."""

    def __init__(self, n: int) -> None:
        super().__init__(n, -1)

    def constrain(self, u: Array) -> tuple[Array, Array]:
        n = self.shape[0]
        log_rest = 2 * (np.log(2) - np.logaddexp(u, -u))  # log(1 - tanh(u)^2)
        rests = self.triangle(log_rest)
        lower = (self.triangle(np.tanh(u)) + np.eye(n)) * np.exp(0.5 * (rests.cumsum(2) - rests))
        x = lower @ lower.mT
        x[:, np.arange(n), np.arange(n)] = 1.0
        return x, 0.5 * (n - self.columns) * log_rest

    def unconstrain(self, x: Array) -> Array:
        lower = cholesky_or_nan(x)
        remaining = np.sqrt(np.cumsum(lower[..., ::-1] ** 2, axis=2)[..., ::-1])
        return np.arctanh((lower / remaining)[:, self.rows, self.columns])


def checked_shape(shape: Any, smallest: int = 1) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise ModelError(f"A shape is an integer or a tuple of them, not {shape!r}.") from None
    if any(length < smallest for length in lengths):
        raise ModelError(f"A length must be at least {smallest}, but the shape is {shape!r}.")
    return lengths


def real(shape: Shape = ()) -> Support:
    """Real numbers, with no prior."""
    return interval(-np.inf, np.inf, shape)


def positive(shape: Shape = ()) -> Support:
    """Positive numbers, with no prior."""
    return interval(0.0, np.inf, shape)


def interval(low: Any, high: Any, shape: Shape = ()) -> Box:
    """Numbers between `low` and `high`, with no prior. The bounds may be arrays, or infinite."""
    if not np.all(np.less(low, high)):
        raise ModelError(f"An interval needs low < high, but they are {low} and {high}.")
    return Box(low, high, np.broadcast_shapes(checked_shape(shape), np.shape(low), np.shape(high)))


def ordered(n: int) -> Support:
    """`n` increasing real numbers, with no prior."""
    return Ordered(*checked_shape(n))


def simplex(n: int) -> Support:
    """`n` positive numbers that sum to one, with no prior. The first `n - 1` are free."""
    return Simplex(*checked_shape(n, smallest=2))


def correlation(n: int) -> Support:
    """An `n` by `n` correlation matrix, with no prior. The entries below the diagonal are free."""
    return Correlation(*checked_shape(n, smallest=2))


def covariance(n: int) -> Support:
    """An `n` by `n` covariance matrix, with no prior. The lower triangle is free."""
    return Covariance(*checked_shape(n))
