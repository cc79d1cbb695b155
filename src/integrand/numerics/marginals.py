"""A layer that makes each coordinate standard normal, whatever its skew, tails or edges.

This is the marginal step of Gaussianisation (Chen and Gopinath 2000).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import integrate, interpolate, special

from integrand.numerics.weights import effective_size, weighted_quantile
from integrand.records import Array

CELLS = 48
# Quantiles at every 24th, 12th, ... node are interpolated. Each coordinate takes the best.
STRIDES = (24, 12, 6, 3, 2)
# The outermost quantile has this many effective points beyond it.
TAIL_POINTS = 5
# Past the outermost quantile, these further nodes stretch the map by these factors. Too wide a tail
# wastes a few draws, and too narrow a tail ruins the weights.
TAIL_NODES = np.array([0.6, 1.2, 1e9])
TAIL_STRETCH = np.array([1.2, 1.8, 3.0])
# A marginal whose density is known is tabulated to this many standard deviations.
KNOWN_REACH = 3.3
# The charge for each quantile, in nats: twice Akaike's, since the best of several is taken.
PENALTY = 2.0
# Normal scores are tabulated at this many levels, and smoothed through this many.
RANK_LEVELS, RANK_KNOTS = 400, 9


@dataclass(frozen=True)
class Marginals:
    """Standardises each coordinate, and then maps those in `bent` through a table."""

    mean: Array  # (d, 1)
    sd: Array  # (d, 1)
    bent: Array  # (b,)
    nodes: Array  # (m,), in the base
    tables: Array  # (b, m), the standardised coordinates at the nodes
    slopes: Array  # (b, m - 1), of the nodes by the tables

    @property
    def drivers(self) -> Array:
        return np.empty(0, int)

    def forward(self, x: Array) -> tuple[Array, Array]:
        u = (x - self.mean) / self.sd
        log_determinant = np.full(x.shape[1], -np.log(self.sd).sum())
        if len(self.bent):
            rows = u[self.bent]
            cells = np.array([t.searchsorted(r) for t, r in zip(self._edges, rows, strict=True)])
            table, node, slope, log_slope = self._pieces.take(cells + self._firsts, axis=1)
            u[self.bent] = node + slope * (rows - table)
            log_determinant += log_slope.sum(0)
        return u, log_determinant

    def inverse(self, u: Array) -> Array:
        x = u.copy()
        if len(self.bent):
            rows = u[self.bent]
            cells = self.nodes[1:-1].searchsorted(rows)
            table, node, slope = self._pieces[:3].take(cells + self._firsts, axis=1)
            x[self.bent] = table + (rows - node) / slope
        return self.mean + self.sd * x

    @cached_property
    def _edges(self) -> list[Array]:
        return list(self.tables[:, 1:-1])

    @cached_property
    def _firsts(self) -> Array:
        return self.slopes.shape[1] * np.arange(len(self.bent))[:, None]

    @cached_property
    def _pieces(self) -> Array:
        """A point on each straight piece of each table, its slope, and the log of that."""
        # The first node is so far out that measuring from it would lose all precision.
        anchors = np.maximum(np.arange(self.slopes.shape[1]), 1)
        columns = self.tables[:, anchors], self.nodes[anchors], self.slopes, np.log(self.slopes)
        return np.reshape(np.broadcast_arrays(*columns), (4, -1))


def fit_marginals(x: Array, weights: Array) -> Marginals:
    """Fit points (d, n) whose weights sum to one. A coordinate that looks normal stays linear."""
    count, mean = effective_size(weights), (x @ weights)[:, None]
    sd = np.sqrt((x - mean) ** 2 @ weights)[:, None] + 1e-300
    reach = -special.ndtri(min(TAIL_POINTS / count, 0.1))
    fine = np.linspace(-reach, reach, 2 * CELLS + 1)
    nodes, mass = fine[::2], np.diff(special.ndtr(fine[::2]))
    both = np.array(
        [weighted_quantile(row, weights, special.ndtr(fine)) for row in (x - mean) / sd]
    )
    both += 1e-6 * fine  # Repeated points must not make a map flat.
    quantiles, middles = both[:, ::2], both[:, 1::2]

    def score(table: Array) -> Array:
        """The mean log density of the data, represented by the middles of their cells."""
        u = np.array([np.interp(m, t, nodes) for m, t in zip(middles, table, strict=True)])
        cells = np.minimum(((u - nodes[0]) / (nodes[1] - nodes[0])).astype(int), CELLS - 1)
        widths = np.take_along_axis(np.diff(table), cells, axis=1) / (nodes[1] - nodes[0])
        return (-0.5 * u**2 - np.log(widths)) @ mass

    best, tables = -0.5 * middles**2 @ mass - 2 * PENALTY / count, np.zeros_like(quantiles)
    for stride in STRIDES:
        curve = interpolate.PchipInterpolator(nodes[::stride], quantiles[:, ::stride], axis=1)
        table = curve(nodes) + 1e-6 * nodes
        scores = score(table) - PENALTY * (CELLS / stride + 1) / count
        tables[scores > best], best = table[scores > best], np.maximum(scores, best)

    bent = np.flatnonzero(tables.any(1))
    return _with_tails(mean, sd, bent, nodes, tables[bent])


def fit_ranks(x: Array, is_fine: Array) -> Marginals:
    """The normal scores of points (d, n), smoothed but for the coordinates that are fine."""
    nodes = special.ndtri(np.arange(1, RANK_LEVELS + 1) / (RANK_LEVELS + 1))
    knots = np.linspace(nodes[0], nodes[-1], RANK_KNOTS)
    mean, sd = x.mean(1, keepdims=True), x.std(1, keepdims=True) + 1e-300
    fine, coarse = (np.quantile((x - mean) / sd, special.ndtr(u), axis=1).T for u in (nodes, knots))
    smooth = interpolate.PchipInterpolator(knots, coarse, axis=1)(nodes)
    tables = np.where(is_fine[:, None], fine, smooth) + 1e-6 * nodes
    return _with_tails(mean, sd, np.arange(len(x)), nodes, tables)


def unchanged(dim: int) -> Marginals:
    none = np.empty(0, int)
    return Marginals(np.zeros((dim, 1)), np.ones((dim, 1)), none, none, none, none)


def marginals_from(grid: Array, log_densities: Array, bent: Array, dim: int) -> Marginals:
    """The layer for coordinates with these log densities (b, m) on a grid, and normal otherwise."""
    nodes = np.linspace(-KNOWN_REACH, KNOWN_REACH, CELLS + 1)
    density = np.exp(log_densities - log_densities.max(1, keepdims=True)) + 1e-12
    total = integrate.cumulative_trapezoid(density, axis=1, initial=0)
    tables = [np.interp(special.ndtr(nodes) * row[-1], row, grid) for row in total]
    ones = np.ones((dim, 1))
    return _with_tails(0 * ones, ones, bent, nodes, np.reshape(tables, (len(bent), len(nodes))))


def _with_tails(mean: Array, sd: Array, bent: Array, nodes: Array, tables: Array) -> Marginals:
    inward, reach = CELLS // 12, nodes[-1]

    def beyond(end: int, inner: int) -> Array:
        slope = (tables[:, [end]] - tables[:, [inner]]) / (nodes[end] - nodes[inner])
        stretched = np.maximum(slope * TAIL_STRETCH, [0, 0.1, 0.5])
        return np.cumsum(stretched * np.diff(TAIL_NODES, prepend=0), axis=1)

    below, above = tables[:, :1] - beyond(0, inward), tables[:, -1:] + beyond(-1, -1 - inward)
    tables = np.hstack([below[:, ::-1], tables, above])
    nodes = np.concatenate([-reach - TAIL_NODES[::-1], nodes, reach + TAIL_NODES])
    return Marginals(mean, sd, bent, nodes, tables, np.diff(nodes) / np.diff(tables))
