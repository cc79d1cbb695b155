"""A layer that straightens curved ridges and funnels.

Each coordinate gets a location and a log scale that are sparse regressions on the coordinates
before it, as in a masked autoregressive flow (Papamakarios, Pavlakou and Murray 2017). The location
may also have terms that are multiplied by the variance, since that is the exact form of a normal
conditional: its mean is a linear term over its precision.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from integrand.records import Array

SHAPES = 5  # the functions of each coordinate in `shapes_of`
# A scale may be this many e-folds below the largest that was fitted.
SCALE_RANGE = 40


def shapes_of(x: Array, low: Array, high: Array) -> Array:
    """Functions (k * SHAPES, n) of coordinates (k, n). The first of each is the coordinate."""
    shapes = np.empty((len(x), SHAPES, x.shape[1]))
    _fill_shapes(shapes.swapaxes(0, 1), x, low[:, None], high[:, None])
    return shapes.reshape(len(x) * SHAPES, x.shape[1])


def _fill_shapes(shapes: Array, x: Array, low: Array, high: Array) -> None:
    plain, square, cube, step, size = shapes
    plain[:], clipped = x, np.minimum(np.maximum(x, low), high)
    np.multiply(np.multiply(clipped, clipped, square), clipped, cube)
    np.divide(clipped, np.sqrt(square + 1, size), step)


class _Conditionals:
    """The locations and log scales of some coordinates, as functions of the features.

    Chains call this on few points, where each NumPy call counts, so unused terms are left out.
    """

    def __init__(self, coefficients: Array, largest: Array) -> None:
        self._has_extra = bool(coefficients[2].any())
        self._has_scales = self._has_extra or bool(coefficients[1, :, 1:].any())
        used = coefficients[: 1 + self._has_scales + self._has_extra]
        self._shape, self._matrix = used.shape[:2], np.concatenate(used)
        self._least, self._largest = largest - SCALE_RANGE, largest
        self._log_scale = coefficients[1, :, :1]
        self._scale = np.exp(self._log_scale)

    def __call__(self, features: Array) -> tuple[Array, Array, Array]:
        """The location, the scale and its log."""
        terms = self._matrix @ features
        if not self._has_scales:
            return terms, self._scale, self._log_scale
        terms = terms.reshape(*self._shape, features.shape[1])
        log_scale = np.minimum(np.maximum(terms[1], self._least), self._largest)
        scale = np.exp(log_scale)
        return (
            terms[0] + scale * scale * terms[2] if self._has_extra else terms[0],
            scale,
            log_scale,
        )


class _Generation(NamedTuple):
    """Coordinates that depend on one another only through `linear`, and so invert together."""

    rows: Array
    conditionals: _Conditionals
    solver: Array
    parents: Array  # those of the rows on which others depend, as indices of the rows
    features: slice  # the features that they supply
    low: Array
    high: Array


@dataclass(frozen=True)
class Autoregression:
    """Maps x to (x - location) / scale."""

    linear: Array  # (d, d), the location's linear terms. They may be dense, and the rest are few.
    parents: Array  # (p,), the coordinates on which others depend in any other way
    low: Array  # (p,)
    high: Array  # (p,)
    # (3, d, 1 + p * SHAPES): the location, the log scale, and the location's terms in the variance
    coefficients: Array
    largest_log_scale: Array  # (d, 1)

    @property
    def drivers(self) -> Array:
        return np.repeat(self.parents, self._uses[:2].any(0).sum(0))

    def forward(self, x: Array) -> tuple[Array, Array]:
        dim, count = x.shape
        features = np.empty((1 + dim + SHAPES * len(self.parents), count))
        features[0], features[1 : 1 + dim] = 1, x
        shapes = features[1 + dim :].reshape(len(self.parents), SHAPES, count).swapaxes(0, 1)
        _fill_shapes(shapes, x[self.parents], self.low[:, None], self.high[:, None])
        location, scale, log_scale = self._conditionals(features)
        return (x - location) / scale, np.zeros(count) - log_scale.sum(0)

    def inverse(self, u: Array) -> Array:
        dim, count = u.shape
        features = np.zeros((1 + dim + SHAPES * len(self.parents), count))
        features[0], x = 1, features[1 : 1 + dim]
        for rows, conditionals, solver, parents, supplied, low, high in self._generations:
            location, scale, _ = conditionals(features[: supplied.start])
            x[rows] = own = solver @ (location + scale * u[rows])
            if len(parents):
                shapes = features[supplied].reshape(SHAPES, len(parents), count)
                _fill_shapes(shapes, own[parents], low, high)
        return x

    @cached_property
    def _all_terms(self) -> Array:
        """The coefficients of a constant, the coordinates and the parents' shapes."""
        linear = np.array([self.linear, 0 * self.linear, 0 * self.linear])
        return np.dstack([self.coefficients[:, :, :1], linear, self.coefficients[:, :, 1:]])

    @cached_property
    def _conditionals(self) -> _Conditionals:
        return _Conditionals(self._all_terms, self.largest_log_scale)

    @cached_property
    def _uses(self) -> Array:
        """Whether each coordinate's three regressions use each parent, as (3, d, p)."""
        shape = (3, len(self.linear), len(self.parents), SHAPES)
        return np.abs(self.coefficients[:, :, 1:]).reshape(shape).sum(3) > 0

    @cached_property
    def _generations(self) -> list[_Generation]:
        dim = len(self.linear)
        waiting, generations, columns = np.ones(dim, bool), [], np.arange(1 + dim)
        while waiting.any():
            free = waiting & ~(self._uses & waiting[self.parents]).any((0, 2))
            while (blocked := free & self.linear[:, waiting & ~free].any(1)).any():
                free &= ~blocked
            rows, ready = np.flatnonzero(free), np.flatnonzero(free[self.parents])
            # The features are laid out in the order in which they become known.
            known, terms = len(columns), self._all_terms[:, rows][:, :, columns]
            columns = np.append(columns, 1 + dim + SHAPES * ready + np.arange(SHAPES)[:, None])
            generations.append(
                _Generation(
                    rows,
                    _Conditionals(terms, self.largest_log_scale[rows]),
                    np.linalg.inv(np.eye(len(rows)) - self.linear[np.ix_(rows, rows)]),
                    np.searchsorted(rows, self.parents[ready]),
                    slice(known, len(columns)),
                    self.low[ready, None],
                    self.high[ready, None],
                )
            )
            waiting &= ~free
        return generations
