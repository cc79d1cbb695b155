"""A layer that straightens curved ridges and funnels.

Each coordinate gets a location and a log scale that are sparse regressions on the coordinates
before it, as in a masked autoregressive flow (Papamakarios, Pavlakou and Murray 2017). The location
may also have terms that are multiplied by the variance, since that is the exact form of a normal
conditional: its mean is a linear term over its precision.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from integrand.records import Array

SHAPES = 5  # the functions of each coordinate in `shapes_of`


def shapes_of(x: Array, low: Array, high: Array) -> Array:
    """Functions (k * SHAPES, n) of coordinates (k, n). The first of each is the coordinate."""
    shapes = np.empty((len(x), SHAPES, x.shape[1]))
    clipped = np.minimum(np.maximum(x, low[:, None]), high[:, None])
    square = clipped * clipped
    shapes[:, 0], shapes[:, 1], shapes[:, 2] = x, square, square * clipped
    shapes[:, 4] = np.sqrt(1 + square)
    shapes[:, 3] = clipped / shapes[:, 4]
    return shapes.reshape(len(x) * SHAPES, x.shape[1])


@dataclass(frozen=True)
class Autoregression:
    """Maps x to (x - location) / scale."""

    parents: Array  # (p,), the coordinates on which others depend
    low: Array  # (p,)
    high: Array  # (p,)
    # (3, d, 1 + p * SHAPES): the location, the log scale, and the location's terms in the variance
    coefficients: Array
    largest_log_scale: Array  # (d, 1)

    @property
    def drivers(self) -> Array:
        terms = (
            self.coefficients[:2, :, 1:].reshape(
                2, len(self.largest_log_scale), len(self.parents), SHAPES
            )
            != 0
        )
        return np.repeat(self.parents, (terms[0, :, :, 1:].any(2) | terms[1].any(2)).sum(0))

    def forward(self, x: Array) -> tuple[Array, Array]:
        features = shapes_of(x[self.parents], self.low, self.high)
        location, log_scale = _conditional(self.coefficients, features, self.largest_log_scale)
        return (x - location) * np.exp(-log_scale), -log_scale.sum(0)

    def inverse(self, u: Array) -> Array:
        x, features = np.empty(u.shape), np.zeros((len(self.parents), SHAPES, u.shape[1]))
        flat = features.reshape(len(self.parents) * SHAPES, u.shape[1])
        for rows, coefficients, ready in self._generations:
            location, log_scale = _conditional(coefficients, flat, self.largest_log_scale[rows])
            x[rows] = location + np.exp(log_scale) * u[rows]
            if len(ready):
                shapes = shapes_of(x[self.parents[ready]], self.low[ready], self.high[ready])
                features[ready] = shapes.reshape(len(ready), SHAPES, -1)
        return x

    @cached_property
    def _generations(self) -> list[tuple[Array, Array, Array]]:
        """Groups of coordinates that depend on earlier groups alone, and so invert together."""
        dim = self.coefficients.shape[1]
        depends = self.coefficients[:, :, 1:].reshape(3, dim, len(self.parents), SHAPES).any((0, 3))
        waiting, generations = np.ones(dim, bool), []
        while waiting.any():
            free = waiting & ~(depends & waiting[self.parents]).any(1)
            rows, ready = np.flatnonzero(free), np.flatnonzero(free[self.parents])
            generations.append((rows, self.coefficients[:, rows], ready))
            waiting &= ~free
        return generations


def _conditional(coefficients: Array, features: Array, largest: Array) -> tuple[Array, Array]:
    location, log_scale, extra = coefficients[:, :, 1:] @ features + coefficients[:, :, :1]
    log_scale = np.minimum(np.maximum(log_scale, largest - 40), largest)
    return location + np.exp(2 * log_scale) * extra, log_scale
