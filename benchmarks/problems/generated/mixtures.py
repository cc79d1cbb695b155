"""Mixture models with conjugate priors, summed over every allocation of the data."""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from ..common import LOG_2PI, Problem, normal
from .densities import log_sum_exp
from .draws import draw_count, log_uniform


def normal_mixture(rng):
    """Two or three spherical clusters with unknown centres, precisions and weights.

    A centre is `offset / sqrt(precision)`, which makes the conjugate prior a product.
    """
    components, features = int(rng.integers(2, 4)), draw_count(rng, 1, 4)
    rows = int(rng.integers(10, 18) if components == 2 else rng.integers(8, 12))
    centres = rng.normal(0, rng.uniform(2, 5) / np.sqrt(features), (components, features))
    y = centres[np.arange(rows) % components] + rng.normal(size=(rows, features))
    offset_sd, shape, concentration = rng.uniform(3, 6), rng.uniform(2, 6), rng.uniform(1, 4)

    def log_likelihood(xp, offsets, precisions, masses):
        table = xp.reshape(offsets, (*offsets.shape[:-1], 1, components, features))
        scaled = y[:, None, :] * xp.sqrt(precisions)[..., None, :, None]
        log_weights = xp.log(masses / xp.sum(masses, -1)[..., None])
        heights = log_weights + features / 2 * xp.log(precisions)
        each = xp.sum(normal(xp, scaled, table, 1.0), -1) + heights[..., None, :]
        return xp.sum(log_sum_exp(xp, each), -1)

    # The evidence for each subset of the rows as one cluster, indexed by its bit mask.
    member = (np.arange(2**rows)[:, None] >> np.arange(rows) & 1).astype(float)
    size, total = member.sum(1), member @ y
    information = size + offset_sd**-2
    new_shape = shape + size * features / 2
    new_rate = shape + (member @ np.sum(y**2, 1) - np.sum(total**2, 1) / information) / 2
    log_cluster = (
        special.gammaln(new_shape)
        - new_shape * np.log(new_rate)
        - (special.gammaln(shape) - shape * np.log(shape))
        - features / 2 * (np.log(information * offset_sd**2) + size * LOG_2PI)
        + np.log(special.poch(concentration, size))
    )
    masks = allocations(rows, components)
    terms = log_cluster[masks].sum(1) - np.log(special.poch(components * concentration, rows))

    # By symmetry every component has the same means as the first.
    weights = np.bincount(masks[:, 0], special.softmax(terms), 2**rows)
    root_precision = special.poch(new_shape, 0.5) / np.sqrt(new_rate)
    return Problem(
        "hard",
        {
            "offsets": stats.norm(np.zeros(components * features), offset_sd),
            "precisions": stats.gamma(np.full(components, shape), scale=1 / shape),
            "masses": stats.gamma(np.full(components, concentration)),
        },
        log_likelihood,
        float(special.logsumexp(terms)),
        "every labelling summed",
        means={
            "offsets": np.tile(weights * root_precision / information @ total, components),
            "precisions": np.full(components, weights @ (new_shape / new_rate)),
            "masses": np.full(components, concentration),
        },
    )


def allocations(rows, components):
    """Every way to label the rows, as one bit mask for each component."""
    masks = np.zeros((1, components), int)
    for row in range(rows):
        masks = (masks[:, None] + (np.eye(components, dtype=int) << row)).reshape(-1, components)
    return masks


def poisson_mixture(rng):
    """Two rates and a weight. The priors are not exchangeable, so the two labellings differ."""
    rows, low = draw_count(rng, 20, 120), log_uniform(rng, 0.5, 5)
    high = (np.sqrt(low) + rng.uniform(0.5, 2.2)) ** 2
    y = rng.poisson(np.where(rng.random(rows) < rng.uniform(0.2, 0.8), low, high))
    shapes, scales = rng.uniform(1, 2, 2), high * log_uniform(rng, 0.5, 2, 2)
    a, b = rng.uniform(1, 3, 2)
    values, repeats = np.unique(y * 1.0, return_counts=True)
    constant = special.gammaln(y + 1).sum()

    def log_likelihood(xp, rates, weight):
        log_weights = xp.stack([xp.log(weight), xp.log1p(-weight)], -1)
        each = values[:, None] * xp.log(rates)[..., None, :] + (log_weights - rates)[..., None, :]
        return xp.sum(repeats * xp.logaddexp(each[..., 0], each[..., 1]), -1) - constant

    # An allocation matters only through the size and the sum of the first component's rows.
    ways = subset_counts(y)
    size, total = np.nonzero(ways)
    new_shape = shapes + np.column_stack([total, y.sum() - total])
    new_rate = 1 / scales + np.column_stack([size, rows - size])
    terms = (
        np.log(ways[size, total])
        + np.sum(special.gammaln(new_shape) - new_shape * np.log(new_rate), 1)
        - np.sum(special.gammaln(shapes) + shapes * np.log(scales))
        + special.betaln(a + size, b + rows - size)
        - special.betaln(a, b)
    )
    weights = special.softmax(terms)

    def chance_of_ratio_below(ratio):
        scaled = ratio * new_rate[:, 0]
        return float(weights @ special.betainc(*new_shape.T, scaled / (scaled + new_rate[:, 1])))

    below = chance_of_ratio_below(1)
    separated = chance_of_ratio_below(1.3) - chance_of_ratio_below(1 / 1.3) < 1e-4
    return Problem(
        "hard",
        {"rates": stats.gamma(shapes, scale=scales), "weight": stats.beta(a, b)},
        log_likelihood,
        float(special.logsumexp(terms) - constant),
        "every labelling summed, by sufficient statistics",
        means={
            "rates": weights @ (new_shape / new_rate),
            "weight": weights @ (a + size) / (a + b + rows),
        },
        shares=(below, 1 - below) if separated else (),
        mode_of=(lambda xp, rates, **_: xp.argmin(rates, -1)) if separated else None,
    )


def subset_counts(y):
    """The number of subsets of y with each size and each sum."""
    ways = np.zeros((len(y) + 1, y.sum() + 1))
    ways[0, 0] = 1
    for value in y:
        ways[1:, value:] += ways[:-1, : ways.shape[1] - value].copy()
    return ways
