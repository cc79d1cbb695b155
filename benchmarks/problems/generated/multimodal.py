"""Mixtures of skewed, correlated bumps, each of which drains a fair share of the prior."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import stats

from ..common import Problem, normal
from . import densities, maps
from .draws import SMALLEST_BASIN, draw_count, draw_dim, log_uniform, rotation

# Centres lie within 6 of the origin and no width is over 0.7, so the box loses under 1e-6.
BOX, REACH, WIDEST = 10.0, 6.0, 0.7
PRIOR_SD = 4.0


def separated_modes(rng):
    dim = draw_dim(rng, 1, 30)
    count = draw_count(rng, 2, min(2 + 2 * dim, 7))
    while True:
        width = log_uniform(rng, 0.05, WIDEST)
        mixture, problem = fair_mixture(rng, rng.uniform(-REACH, REACH, (count, dim)), width)
        if separated(rng, mixture):
            shares = tuple(mixture.weights.tolist())
            return dataclasses.replace(problem, shares=shares, mode_of=mixture.dominant)


def overlapping_modes(rng):
    """Bumps a few widths apart: shoulders, saddles and lobes."""
    dim, width = draw_dim(rng, 1, 30), log_uniform(rng, 0.1, WIDEST)
    scatter = rng.normal(size=(draw_count(rng, 2, 6), dim)) * rng.uniform(1.5, 3.5) / np.sqrt(dim)
    centres = np.clip(rng.uniform(-3, 3, dim) + width * scatter, -REACH, REACH)
    return fair_mixture(rng, centres, width)[1]


def fair_mixture(rng, centres, width):
    """Bumps as unlike in shape as fairness allows: the narrowest loses its basin first."""
    count, dim = centres.shape
    boxed = rng.random() < 0.6
    prior = (
        stats.uniform(np.full(dim, -BOX), 2 * BOX) if boxed else stats.norm(np.zeros(dim), PRIOR_SD)
    )
    starts = prior.rvs((1000, dim), random_state=rng)
    weights = log_uniform(rng, 1, 20, count)
    weights /= weights.sum()
    shared_shape = rotation(rng, dim) * log_uniform(rng, 0.4, 1, (dim, 1))
    narrowing = rng.uniform(0, 1.5, (count, 1, 1)) + rng.uniform(0, 1, (count, 2, dim))
    turns = [rotation(rng, dim) for _ in centres]

    for contrast in 0.75 ** np.arange(12):
        parts = [
            maps.affine(densities.split_normal(*np.exp(-contrast * n)), width * t @ shared_shape, c)
            for n, t, c in zip(narrowing, turns, centres, strict=False)
        ]
        mixture = densities.Mixture(parts, weights)
        # The margin allows for the error in a count of so few starts.
        if smallest_basin(mixture, centres, starts) >= 1.5 * SMALLEST_BASIN:
            return mixture, as_problem(mixture, prior, boxed, rng.uniform(-300, 50))
    # Even bumps of one shape hide one of their number, so drop the lightest.
    return fair_mixture(rng, np.delete(centres, weights.argmin(), 0), width)


def smallest_basin(mixture, centres, starts):
    """Count a start towards a bump if that bump dominates the whole way to its centre."""
    owner = mixture.dominant(np, starts)
    held = np.ones(len(starts), bool)
    for remaining in (0.6, 0.3, 0.1):
        on_the_way = centres[owner] + remaining * (starts - centres[owner])
        held &= mixture.dominant(np, on_the_way) == owner
    return np.bincount(owner[held], minlength=len(centres)).min() / len(starts)


def separated(rng, mixture):
    """Whether each bump's own draws are all its own, so that weights are also shares."""
    return len(mixture.parts) > 1 and all(
        np.all(mixture.dominant(np, part.sample(rng, 3000)) == index)
        for index, part in enumerate(mixture.parts)
    )


def as_problem(mixture, prior, boxed, log_evidence):
    def log_likelihood(xp, x):
        each = xp.full_like(x, -np.log(2 * BOX)) if boxed else normal(xp, x, 0.0, PRIOR_SD)
        return log_evidence + mixture.log_density(xp, x) - xp.sum(each, -1)

    return Problem(
        "hard", {"x": prior}, log_likelihood, log_evidence, "normalised", means={"x": mixture.mean}
    )
