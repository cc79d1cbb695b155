"""Quadrature rules for means under a standard normal."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from integrand.records import Array


class Rule(NamedTuple):
    """Nodes (n, d), and weights `signs * exp(log_weights)` that sum to one."""

    nodes: Array
    log_weights: Array
    signs: Array


def product(axis: tuple[Array, Array], dim: int) -> Rule:
    """One rule's nodes and weights along every axis."""
    nodes, weights = axis
    index = np.arange(len(nodes) ** dim)[:, None] // len(nodes) ** np.arange(dim) % len(nodes)
    return Rule(nodes[index], np.log(weights / weights.sum())[index].sum(1), np.ones(len(index)))


def midpoints(count: int) -> Array:
    return (np.arange(count) + 0.5) / count


def gauss_hermite(count: int, dim: int) -> Rule:
    return product(special.roots_hermitenorm(count), dim)


def normal_midpoint(count: int, dim: int) -> Rule:
    return product((special.ndtri(midpoints(count)), np.ones(count)), dim)


def sparse_size(count: int, dim: int) -> float:
    """The number of nodes of `sparse`, without building it."""
    level = count // 2
    if dim == 1:
        return count
    by_level, total = np.maximum(2.0 * np.arange(level + 1), 1), np.ones(1)
    for _ in range(dim):
        total = np.convolve(total, by_level)[: level + 1]
    return float(total.sum())


def sparse(count: int, dim: int) -> Rule:
    """Smolyak's combination of Gauss-Hermite rules of 1, 3, ..., `count` nodes.

    See Heiss and Winschel (2008, Journal of Econometrics 144, 62). The rules share only their
    centre, so a node's weight is the product of its off-centre weights and a coefficient of
    (1 - t)^(d - 1) c(t)^k. Here c lists the centre's weight by level, and k counts centred axes.
    """
    if dim == 1:
        return gauss_hermite(count, 1)
    level = count // 2
    axis_nodes, axis_weights, axis_levels, centre = [np.zeros(1)], [np.ones(1)], [0], [1.0]
    for k in range(1, level + 1):
        rule = gauss_hermite(2 * k + 1, 1)
        axis_nodes.append(np.delete(rule.nodes[:, 0], k))
        axis_weights.append(np.exp(np.delete(rule.log_weights, k)))
        axis_levels += [k] * (2 * k)
        centre.append(float(np.exp(rule.log_weights[k])))
    places, sizes, levels = (
        np.concatenate(axis_nodes),
        np.concatenate(axis_weights),
        np.array(axis_levels),
    )

    index, spent = np.zeros((1, 0), np.int16), np.zeros(1, int)
    for _ in range(dim):
        choices = np.searchsorted(levels, level - spent, "right")
        rows = np.repeat(np.arange(len(spent)), choices)
        picks = np.arange(len(rows)) - np.repeat(np.cumsum(choices) - choices, choices)
        index = np.column_stack([index[rows], picks.astype(np.int16)])
        spent = spent[rows] + levels[picks]

    series = [np.pad(polynomial.polypow([1, -1], dim - 1, dim), (0, level))[: level + 1]]
    for _ in range(dim):
        series.append(np.convolve(series[-1], centre)[: level + 1])
    weights = sizes[index].prod(1) * np.array(series)[(index == 0).sum(1), level - spent]
    used = weights != 0
    return Rule(places[index[used]], np.log(np.abs(weights[used])), np.sign(weights[used]))
