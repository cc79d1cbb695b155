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
    clipped = np.minimum(np.maximum(x, low[:, None]), high[:, None])
    square = clipped * clipped
    shapes[:, 0], shapes[:, 1], shapes[:, 2] = x, square, square * clipped
    shapes[:, 4] = np.sqrt(1 + square)
    shapes[:, 3] = clipped / shapes[:, 4]
    return shapes.reshape(len(x) * SHAPES, x.shape[1])


class _Generation(NamedTuple):
    """Coordinates that depend on one another only through `linear`, and so invert together."""

    rows: Array
    coefficients: Array
    linear: Array  # their rows of it, with zeros for one another
    solver: Array
    ready: Array  # which parents are among them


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
        features = shapes_of(x[self.parents], self.low, self.high)
        location, log_scale = _conditional(self.coefficients, features, self.largest_log_scale)
        return (x - self.linear @ x - location) * np.exp(-log_scale), -log_scale.sum(0)

    def inverse(self, u: Array) -> Array:
        x, features = np.zeros(u.shape), np.zeros((len(self.parents), SHAPES, u.shape[1]))
        flat = features.reshape(len(self.parents) * SHAPES, u.shape[1])
        for rows, coefficients, linear, solver, ready in self._generations:
            location, log_scale = _conditional(coefficients, flat, self.largest_log_scale[rows])
            x[rows] = solver @ (location + linear @ x + np.exp(log_scale) * u[rows])
            if len(ready):
                shapes = shapes_of(x[self.parents[ready]], self.low[ready], self.high[ready])
                features[ready] = shapes.reshape(len(ready), SHAPES, -1)
        return x

    @cached_property
    def _uses(self) -> Array:
        """Whether each coordinate's three regressions use each parent, as (3, d, p)."""
        shape = (3, len(self.linear), len(self.parents), SHAPES)
        return np.abs(self.coefficients[:, :, 1:]).reshape(shape).sum(3) > 0

    @cached_property
    def _generations(self) -> list[_Generation]:
        waiting, generations = np.ones(len(self.linear), bool), []
        while waiting.any():
            free = waiting & ~(self._uses & waiting[self.parents]).any((0, 2))
            while (blocked := free & self.linear[:, waiting & ~free].any(1)).any():
                free &= ~blocked
            rows, ready = np.flatnonzero(free), np.flatnonzero(free[self.parents])
            solver = np.linalg.inv(np.eye(len(rows)) - self.linear[np.ix_(rows, rows)])
            generations.append(
                _Generation(
                    rows, self.coefficients[:, rows], self.linear[rows] * ~free, solver, ready
                )
            )
            waiting &= ~free
        return generations


def _conditional(coefficients: Array, features: Array, largest: Array) -> tuple[Array, Array]:
    terms = coefficients[:, :, 1:] @ features
    terms += coefficients[:, :, :1]
    location, log_scale, extra = terms
    log_scale = np.minimum(np.maximum(log_scale, largest - SCALE_RANGE), largest)
    if coefficients[2].any():
        location += np.exp(2 * log_scale) * extra
    return location, log_scale
