"""Synthetic families with one mode: a base density, random maps, and random priors."""

from __future__ import annotations

import numpy as np

from . import densities, maps
from .draws import draw_count, draw_dim, log_uniform
from .embedding import FULL_SUPPORT, HEAVY_TAILS, LIGHT_TAILS, Embedding


def gaussian_density(rng, dim):
    return maps.correlate(rng, densities.standard_normal(dim), 1000)


def skewed_density(rng, dim):
    # Skew compounds across axes, so it eases as they multiply.
    most_ratio, split = 1 + 12 / np.sqrt(dim), rng.integers(dim + 1)
    base = densities.independent(
        densities.split_normal(np.ones(split), log_uniform(rng, 1, most_ratio, split)),
        densities.logit_beta(*log_uniform(rng, 6 / most_ratio, 6, (2, dim - split))),
    )
    return maps.correlate(rng, base, 30)


def heavy_tailed_density(rng, dim):
    """One multivariate t, or several independent ones, which give a star-shaped density."""
    groups = np.array_split(np.arange(dim), draw_count(rng, 1, min(dim, 6)))
    least_df = 1.5 if dim < 20 else 4
    parts = [densities.student(len(group), log_uniform(rng, least_df, 10)) for group in groups]
    return maps.correlate(rng, densities.independent(*parts), 30)


def funnel_density(rng, dim):
    inside = draw_count(rng, 2, min(dim, 12))
    base = densities.independent(
        densities.neal_funnel(inside, rng.uniform(0.4, 1.5)),
        densities.standard_normal(dim - inside),
    )
    return maps.correlate(rng, base, 5) if rng.random() < 0.4 else base


def banana_density(rng, dim):
    pairs = draw_count(rng, 1, min(dim // 2, 5))
    bend = np.eye(pairs, dim - pairs) * log_uniform(rng, 0.4, 4 / np.sqrt(pairs), (pairs, 1))
    base = densities.standard_normal(dim)
    bent = maps.shear(base, pairs, lambda xp, head: head**2 @ bend, bend.sum(0))
    return maps.correlate(rng, bent, 10) if rng.random() < 0.7 else bent


def warped_density(rng, dim):
    density = densities.split_normal(*log_uniform(rng, 0.5, 1.5, (2, dim)))
    for _ in range(rng.integers(1, 4)):
        density = maps.random_coupling(rng, density)
    return maps.correlate(rng, density, 10)


def cliff_density(rng, dim):
    walls = draw_count(rng, 1, min(dim, 3))
    base = densities.independent(
        densities.normal_tail(rng.uniform(-1.5, 1, walls)), densities.standard_normal(dim - walls)
    )
    return maps.correlate(rng, base, 10) if rng.random() < 0.6 else base


def gaussian(rng):
    density = gaussian_density(rng, draw_dim(rng, 1, 100))
    return Embedding(rng, density, LIGHT_TAILS).problem("regular")


def skewed(rng):
    density = skewed_density(rng, draw_dim(rng, 1, 100))
    return Embedding(rng, density, LIGHT_TAILS).problem("regular")


def heavy_tailed(rng):
    return Embedding(rng, heavy_tailed_density(rng, draw_dim(rng)), HEAVY_TAILS).problem("hard")


def funnel(rng):
    return Embedding(rng, funnel_density(rng, draw_dim(rng, 2, 30)), HEAVY_TAILS).problem("hard")


def banana(rng):
    return Embedding(rng, banana_density(rng, draw_dim(rng, 2)), LIGHT_TAILS).problem("hard")


def warped(rng):
    return Embedding(rng, warped_density(rng, draw_dim(rng, 2, 30)), LIGHT_TAILS).problem("hard")


def cliff(rng):
    """The likelihood is zero beyond walls that the priors do not declare."""
    density = cliff_density(rng, draw_dim(rng, 1, 19))
    while True:
        problem = Embedding(rng, density, FULL_SUPPORT).problem("hard")
        draws = {
            name: prior.rvs((1000, prior.median().size), random_state=rng)
            for name, prior in problem.priors.items()
        }
        if np.isfinite(problem.log_likelihood(np, **draws)).mean() > 0.03:
            return problem
