"""Fit an `Autoregression` to weighted points, by sparse regression of each coordinate."""

from __future__ import annotations

import numpy as np

from integrand.numerics.autoregression import SHAPES, Autoregression, shapes_of
from integrand.numerics.regression import select
from integrand.numerics.weights import effective_size
from integrand.records import Array

# The curved features follow their formulas this far past the data, and are constant beyond.
MARGIN = 1.5
# Location and scale are fitted in turn. Each turn reaches about two e-folds deeper into a funnel.
TURNS = 2
# Added to a residual, as a share of its scale, so that a log near zero is not mostly noise.
SOFTENING = 0.2
# A coordinate with more predecessors than this is refitted on the leading ones and those it uses.
MOST_SCALED = 12


class Design:
    """An order of the coordinates of standardised points (d, n), and the features of each.

    The features are a constant, the shapes of every coordinate, and each coordinate's linear
    prediction under `covariance`. Those last save learning a dense correlation term by term.
    """

    def __init__(self, x: Array, weights: Array, covariance: Array, precedence: Array) -> None:
        self.x, dim = x, len(x)
        self.low, self.high = x.min(1) - MARGIN, x.max(1) + MARGIN
        shapes = shapes_of(x, self.low, self.high)
        order = _causal_order(x, shapes, weights, covariance, precedence)
        rank, self.owner = np.argsort(order), np.repeat(np.arange(dim), SHAPES)
        lower = np.linalg.cholesky(covariance[np.ix_(order, order)])
        predictor = np.tril(-lower.diagonal()[:, None] * np.linalg.inv(lower), -1)
        self.predictor, self.conditional_sd = predictor[np.ix_(rank, rank)], lower.diagonal()[rank]
        self.features = np.vstack([np.ones(x.shape[1]), shapes, self.predictor @ x])
        self.linear = 1 + SHAPES * np.arange(dim)
        self.leading = np.append(0, self.linear[order[:4]])
        earlier, own = rank[self.owner] < rank[:, None], np.diag(rank > 0)
        # Which features each coordinate's location, log scale and variance terms may use.
        self.allowed = np.tile(np.hstack([np.zeros((dim, 1), bool), earlier, own]), (3, 1, 1))
        self.allowed[2, :, 1:-dim] &= np.arange(SHAPES * dim) % SHAPES == 0
        self.allowed[2, :, 0] = True

    def normal(self) -> Array:
        """The coefficients of the normal with the given covariance."""
        coefficients, dim = np.zeros(self.allowed.shape), len(self.x)
        coefficients[0, :, -dim:] = self.allowed[0, :, -dim:]
        coefficients[1, :, 0] = np.log(self.conditional_sd)
        return coefficients

    def layer(self, coefficients: Array) -> Autoregression:
        """The layer with these coefficients (3, d, features), less the features it does not use."""
        if not np.isfinite(coefficients).all():
            raise np.linalg.LinAlgError("The regression overflowed.")
        # A coordinate that depends on a later one would have no inverse, and a wrong Jacobian.
        assert not coefficients[:, :, 1:][~self.allowed[:, :, 1:]].any()
        dim, folded = len(self.x), coefficients.copy()
        largest = (coefficients[1] @ self.features).max(1, keepdims=True) + MARGIN
        folded[:, :, self.linear] += (
            folded[:, :, -dim:].diagonal(0, 1, 2)[:, :, None] * self.predictor
        )
        linear, folded[0][:, self.linear] = folded[0][:, self.linear], 0
        parents = np.unique(self.owner[folded[:, :, 1:-dim].any((0, 1))])
        kept = np.concatenate([[0], 1 + np.flatnonzero(np.isin(self.owner, parents))])
        return Autoregression(
            linear, parents, self.low[parents], self.high[parents], folded[:, :, kept], largest
        )


def fit_conditionals(design: Design, weights: Array) -> Array:
    """Coefficients under which each coordinate's residual has mean zero and unit variance."""
    x, features, count = design.x, design.features, effective_size(weights)
    dim, weighted = len(x), features * weights
    gram = weighted @ features.T

    def regress(responses: Array, rows: Array) -> Array:
        moments, totals = responses @ weighted.T, responses**2 @ weights
        fits = zip(moments, totals, design.allowed[0, rows], strict=True)
        return np.array([select(gram, *fit, count) for fit in fits])

    coefficients = np.zeros((3, dim, len(features)))
    location, scale, extra = coefficients
    location[:] = regress(x, np.arange(dim))
    miss = np.abs(x - location @ features)
    scale[:] = regress(np.log(miss + 0.01 * (miss @ weights)[:, None] + 1e-300), np.arange(dim))
    varying = np.flatnonzero(scale[:, 1:].any(1))
    for turn in range(TURNS if len(varying) else 0):
        spread = np.exp(scale[varying] @ features)
        if turn:
            scale[varying] = regress(np.log(miss[varying] + SOFTENING * spread), varying)
            spread = np.exp(scale[varying] @ features)
        for i, variance in zip(varying, spread**2, strict=True):
            parents = design.owner[(location[i] + scale[i] != 0)[1:-dim]]
            scaled = np.flatnonzero(design.allowed[2, i])
            if len(scaled) > MOST_SCALED:
                in_use = (location[i, scaled] != 0) | np.isin(scaled, design.linear[parents])
                scaled = scaled[in_use | np.isin(scaled, design.leading) | (scaled == scaled[-1])]
            plain = np.union1d(scaled, 1 + np.flatnonzero(np.isin(design.owner, parents)))
            terms = np.vstack([features[plain], features[scaled] * variance])
            fitted = _regress_unevenly(terms, x[i], weights / variance, count)
            location[i], extra[i] = 0, 0
            location[i, plain], extra[i, scaled] = fitted[: len(plain)], fitted[len(plain) :]
            miss[i] = np.abs(x[i] - fitted @ terms)
    sd = np.sqrt((miss * np.exp(-scale @ features)) ** 2 @ weights)
    scale[:, 0] += np.log(sd)
    extra /= sd[:, None] ** 2
    return coefficients


def _regress_unevenly(terms: Array, response: Array, weights: Array, count: float) -> Array:
    weighted, allowed = terms * weights, np.arange(len(terms)) > 0
    return select(weighted @ terms.T, weighted @ response, response**2 @ weights, allowed, count)


def _causal_order(
    x: Array, shapes: Array, weights: Array, covariance: Array, precedence: Array
) -> Array:
    """Coordinates that bend or scale others come first, and then those that shift many.

    `precedence` is added to the share of variance by which one coordinate leads another.
    """

    def standardised(rows: Array) -> Array:
        centred = rows - (rows @ weights)[:, None]
        return centred / np.sqrt(centred**2 @ weights + 1e-300)[:, None]

    dim, count = len(x), effective_size(weights)
    precision = np.linalg.inv((x * weights) @ x.T + 1e-12 * np.eye(dim))
    residuals = standardised(precision @ x)
    responses = np.vstack([residuals, standardised(np.log(np.abs(residuals) + SOFTENING))])
    explained = ((standardised(shapes) * weights) @ responses.T) ** 2
    explained = explained.reshape(dim, SHAPES, 2, dim).max(1)
    drives = np.maximum(explained - 8 / count, 0).sum(1)
    # Many proxies of one cause must not count many times.
    drives *= drives.max(0) / (drives.sum(0) + 1e-300)
    links = np.abs(np.linalg.inv(covariance))
    links /= np.sqrt(np.outer(links.diagonal(), links.diagonal()))
    lead = np.where(
        np.maximum(drives, drives.T) > 1.5 * np.minimum(drives, drives.T), drives - drives.T, 0
    )
    lead += 0.5 * np.clip(links - 0.02, 0, 0.2) + precedence[:, None] - precedence
    order, waiting = np.empty(dim, int), np.ones(dim)
    for position in range(dim):
        order[position] = np.where(waiting, lead @ waiting, -np.inf).argmax()
        waiting[order[position]] = 0
    return order
