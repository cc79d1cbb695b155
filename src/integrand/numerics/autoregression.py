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

from integrand.numerics.regression import select
from integrand.numerics.weights import effective_size
from integrand.records import Array

SHAPES = 5  # the functions of each coordinate in `_shapes`
# The curved features follow their formulas this far past the data, and are constant beyond.
MARGIN = 1.5
# Location and scale are fitted in turn. Each turn reaches about two e-folds deeper into a funnel.
TURNS = 2
# Added to a residual, as a share of its scale, so that a log near zero is not mostly noise.
SOFTENING = 0.1


def _shapes(x: Array, low: Array, high: Array) -> Array:
    """Functions (k * SHAPES, n) of coordinates (k, n). The first of each is the coordinate."""
    shapes = np.empty((len(x), SHAPES, x.shape[1]))
    clipped = np.minimum(np.maximum(x, low[:, None]), high[:, None])
    square = clipped * clipped
    shapes[:, 0], shapes[:, 1], shapes[:, 2] = x, square, square * clipped
    shapes[:, 4] = np.sqrt(1 + square)
    shapes[:, 3] = clipped / shapes[:, 4]
    return shapes.reshape(-1, x.shape[1])


@dataclass(frozen=True)
class Autoregression:
    """Maps x to (x - location) / scale."""

    parents: Array  # (p,), the coordinates on which others depend
    low: Array  # (p,)
    high: Array  # (p,)
    # (3, d, 1 + p * SHAPES): the location, the log scale, and the location's terms in the variance
    coefficients: Array
    largest_log_scale: Array  # (d, 1)

    def forward(self, x: Array) -> tuple[Array, Array]:
        features = _shapes(x[self.parents], self.low, self.high)
        location, log_scale = _conditional(self.coefficients, features, self.largest_log_scale)
        return (x - location) * np.exp(-log_scale), -log_scale.sum(0)

    def inverse(self, u: Array) -> Array:
        x, features = np.empty(u.shape), np.zeros((len(self.parents), SHAPES, u.shape[1]))
        flat = features.reshape(-1, u.shape[1])
        for rows, coefficients, ready in self._generations:
            location, log_scale = _conditional(coefficients, flat, self.largest_log_scale[rows])
            x[rows] = location + np.exp(log_scale) * u[rows]
            if len(ready):
                shapes = _shapes(x[self.parents[ready]], self.low[ready], self.high[ready])
                features[ready] = shapes.reshape(len(ready), SHAPES, -1)
        return x

    @cached_property
    def _generations(self) -> list[tuple[Array, Array, Array]]:
        """Groups of coordinates that depend on earlier groups alone, and so invert together."""
        dim = self.coefficients.shape[1]
        depends = self.coefficients[:, :, 1:].reshape(3, dim, -1, SHAPES).any((0, 3))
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


def fit_autoregression(x: Array, weights: Array, covariance: Array) -> Autoregression | None:
    """Fit standardised points (d, n), or give None if no coordinate depends on another.

    `covariance` is a good normal approximation. Its linear predictions are offered as features,
    which saves learning a dense correlation one term at a time.
    """
    dim, count = len(x), effective_size(weights)
    low, high = x.min(1) - MARGIN, x.max(1) + MARGIN
    shapes = _shapes(x, low, high)
    order = _causal_order(x, shapes, weights, count)
    rank, owner = np.argsort(order), np.repeat(np.arange(dim), SHAPES)
    lower = np.linalg.cholesky(covariance[np.ix_(order, order)])
    predictor = np.tril(-lower.diagonal()[:, None] * np.linalg.inv(lower), -1)[np.ix_(rank, rank)]

    features = np.vstack([np.ones(x.shape[1]), shapes, predictor @ x])
    linear = 1 + SHAPES * np.arange(dim)
    allowed = np.hstack([np.zeros((dim, 1), bool), rank[owner] < rank[:, None], np.eye(dim) > 0])
    weighted = features * weights
    gram = weighted @ features.T

    def regress(responses: Array, rows: Array) -> Array:
        moments, totals = responses @ weighted.T, responses**2 @ weights
        fits = zip(moments, totals, allowed[rows], strict=True)
        return np.array([select(gram, *fit, count) for fit in fits])

    everyone = np.arange(dim)
    coefficients = np.zeros((3, dim, len(features)))
    location, scale, extra = coefficients
    location[:] = regress(x, everyone)
    miss = np.abs(x - location @ features)
    scale[:] = regress(np.log(miss + 1e-3 * (miss @ weights)[:, None] + 1e-300), everyone)
    varying = np.flatnonzero(scale[:, 1:].any(1))
    for _ in range(TURNS if len(varying) else 0):
        spread = np.exp(scale[varying] @ features)
        for i, variance in zip(varying, spread**2, strict=True):
            used = np.isin(owner, owner[(location[i] + scale[i] != 0)[1:-dim]])
            earlier = linear[rank < rank[i]]
            plain = np.unique([0, *earlier, *(1 + np.flatnonzero(used)), len(features) - dim + i])
            scaled = np.array([0, *earlier])
            design = np.vstack([features[plain], features[scaled] * variance])
            fitted = _regress_unevenly(design, x[i], weights / variance, count)
            location[i], extra[i] = 0, 0
            location[i, plain], extra[i, scaled] = fitted[: len(plain)], fitted[len(plain) :]
            miss[i] = np.abs(x[i] - fitted @ design)
        if _ < TURNS - 1:
            scale[varying] = regress(np.log(miss[varying] + 2 * SOFTENING * spread), varying)

    largest = (scale @ features).max(1, keepdims=True) + MARGIN
    coefficients[:, :, linear] += (
        coefficients[:, :, -dim:].diagonal(0, 1, 2)[:, :, None] * predictor
    )
    parents = np.unique(owner[coefficients[:, :, 1:-dim].any((0, 1))])
    if len(parents) == 0:
        return None
    kept = np.concatenate([[0], 1 + np.flatnonzero(np.isin(owner, parents))])
    return Autoregression(parents, low[parents], high[parents], coefficients[:, :, kept], largest)


def _regress_unevenly(design: Array, response: Array, weights: Array, count: float) -> Array:
    weighted = design * weights
    allowed = np.arange(len(design)) > 0
    return select(weighted @ design.T, weighted @ response, response**2 @ weights, allowed, count)


def _causal_order(x: Array, shapes: Array, weights: Array, count: float) -> Array:
    """Coordinates that bend or scale others come first, and then those that shift many."""

    def standardised(rows: Array) -> Array:
        centred = rows - (rows @ weights)[:, None]
        return centred / np.sqrt(centred**2 @ weights + 1e-300)[:, None]

    dim = len(x)
    precision = np.linalg.inv((x * weights) @ x.T + 1e-12 * np.eye(dim))
    residuals = standardised(precision @ x)
    responses = np.vstack([residuals, standardised(np.log(np.abs(residuals) + SOFTENING))])
    explained = ((standardised(shapes) * weights) @ responses.T) ** 2
    explained = explained.reshape(dim, SHAPES, 2, dim).max(1)
    drives = np.maximum(explained - 8 / count, 0).sum(1)
    partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
    lead = drives - drives.T + 0.1 * np.maximum(partial - 8 / count, 0)
    order, waiting = np.empty(dim, int), np.ones(dim)
    for position in range(dim):
        order[position] = np.where(waiting, lead @ waiting, -np.inf).argmax()
        waiting[order[position]] = 0
    return order
