"""Adaptive Gauss-Legendre grids over the one or two parameters that have no closed form."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import special

ORDER = 6
CELL_TOLERANCE = 1e-6  # of the whole integral
PRIOR_TAIL = 1e-11
MOST_HALVINGS = 30
BATCH = 4096


@dataclass(frozen=True)
class Grid:
    """A marginal posterior as weighted nodes."""

    log_evidence: float
    nodes: list[np.ndarray]  # one flat array for each parameter
    weights: np.ndarray  # sum to one

    def mean(self, values):
        return np.tensordot(self.weights, values, 1)

    def shares(self, side, gap):
        """The mass where `side` is negative and positive, or () if there is any within `gap`."""
        below = float(self.mean(side < 0))
        separated = self.mean(np.abs(side) < gap) < 1e-4 and 1e-3 < below < 1 - 1e-3
        return (below, 1 - below) if separated else ()


class Axis:
    """A prior's range, in logarithms if it is positive, since scales span many decades."""

    def __init__(self, prior):
        self.prior = prior
        self.logarithmic = prior.support()[0] >= 0 and prior.dist.name != "uniform"
        ends = np.array([prior.ppf(PRIOR_TAIL), prior.isf(PRIOR_TAIL)])
        self.low, self.high = np.log(ends) if self.logarithmic else ends

    def value(self, unit):
        along = self.low + (self.high - self.low) * unit
        return np.exp(along) if self.logarithmic else along

    def log_density(self, value):
        """The prior's density per unit of the interval [0, 1]."""
        stretch = (self.high - self.low) * (value if self.logarithmic else 1)
        return self.prior.logpdf(value) + np.log(stretch)


def integrate(log_likelihood, priors, cells=8):
    """The grid for a likelihood that takes one flat array for each of these scalar priors."""
    axes = [Axis(prior) for prior in priors]

    def values_at(points):
        return [axis.value(unit) for axis, unit in zip(axes, points.T, strict=False)]

    def log_posterior(points):
        values = values_at(points)
        return log_likelihood(*values) + sum(
            a.log_density(v) for a, v in zip(axes, values, strict=False)
        )

    points, log_mass = refine(log_posterior, np.broadcast_to(cells, len(axes)))
    log_evidence = float(special.logsumexp(log_mass))
    kept = log_mass > log_evidence - 25
    return Grid(log_evidence, values_at(points[kept]), special.softmax(log_mass[kept]))


def lattice(*axes):
    return np.array(list(itertools.product(*axes)))


def refine(log_f, cells):
    """Nodes in the unit cube and their log masses, halving each cell until its sum settles."""
    dim = len(cells)
    abscissae, weights = np.polynomial.legendre.leggauss(ORDER)
    offsets = lattice(*[(abscissae + 1) / 2] * dim)
    log_weights = np.log(lattice(*[weights / 2] * dim)).sum(1)
    halves = lattice(*[(0, 1)] * dim)

    def evaluate(corners, width):
        points = corners[..., None, :] + offsets * width
        flat = points.reshape(-1, dim)
        heights = np.concatenate([log_f(flat[i : i + BATCH]) for i in range(0, len(flat), BATCH)])
        heights = heights.reshape(points.shape[:-1])
        return points, heights, heights + log_weights + np.log(width).sum()

    width = 1 / cells
    corners = lattice(*map(range, cells)) * width
    coarse = special.logsumexp(evaluate(corners, width)[2], -1)
    settled_points, settled_mass, top = [], [], -np.inf
    for _ in range(MOST_HALVINGS):
        width = width / 2
        corners = corners[:, None] + halves * width
        points, heights, log_mass = evaluate(corners, width)
        top = max(top, heights.max())
        children = special.logsumexp(log_mass, -1)
        total = special.logsumexp(np.concatenate([*settled_mass, children.ravel()]))
        fine = np.exp(children - total).sum(1)
        moved = np.abs(fine - np.exp(np.minimum(coarse - total, 1))) > CELL_TOLERANCE
        split = moved | may_hide_peak(heights.reshape(len(corners), -1), top)
        settled_points.append(points[~split].reshape(-1, dim))
        settled_mass.append(log_mass[~split].ravel())
        if not split.any():
            return np.concatenate(settled_points), np.concatenate(settled_mass)
        corners, coarse = corners[split].reshape(-1, dim), children[split].ravel()
    raise ArithmeticError("the grid did not settle")


def may_hide_peak(heights, top):
    """Cells so steep that a peak as high as `top` could lie between their nodes."""
    best = heights.max(1)
    drop = best - np.quantile(heights, 0.75, axis=1)
    return (drop > 4) & (best + drop > top - 8)
