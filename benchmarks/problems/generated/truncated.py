"""A correlated normal that the prior's box cuts, often with its peak outside."""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from ..common import Problem, normal
from . import densities, maps
from .draws import draw_count, draw_dim, log_uniform
from .embedding import draw_units
from .quadrature import integrate


def truncated(rng):
    """The axes share one normal factor. Given it they are independent, so the box mass is known."""
    dim = draw_dim(rng)
    loadings = rng.normal(size=dim) * log_uniform(rng, 0.3, 3)
    sd = np.hypot(1, loadings)
    low, high = sd * log_uniform(rng, 6, 60, (2, dim)) * [[-1], [1]]
    # The cuts lie around a typical point, so that together they leave a fair amount of mass.
    cut = rng.permutation(dim)[: draw_count(rng, 1, min(dim, 8))]
    low[cut] = (loadings * rng.normal() + rng.uniform(-1.5, 2, dim))[cut]
    high = np.maximum(high, low + 3 * sd)

    def given(factor):
        """Each axis's log mass inside the box, and its mean there."""
        centre = factor[:, None] * loadings
        a, b = low - centre, high - centre
        # Reflected into the lower tail, where log_ndtr keeps its precision.
        near, far = special.log_ndtr(np.minimum(b, -a)), special.log_ndtr(np.minimum(a, -b))
        log_mass = near + np.log1p(-np.exp(far - near))
        pull = np.exp(normal(np, a, 0, 1.0) - log_mass) - np.exp(normal(np, b, 0, 1.0) - log_mass)
        return log_mass, centre + pull

    # A wider stand-in for the factor's prior, since the cuts can push it far into its tail.
    wide = stats.norm(0, 3)
    grid = integrate(
        lambda factor: given(factor)[0].sum(1) + normal(np, factor, 0, 1.0) - wide.logpdf(factor),
        [wide],
    )
    units = draw_units(rng, dim) * rng.choice([-1, 1], dim)
    root = np.linalg.cholesky(np.eye(dim) + np.outer(loadings, loadings)).T
    density = maps.affine(densities.standard_normal(dim), root * units)
    span = (high - low) * np.abs(units)
    return Problem(
        "hard",
        {"x": stats.uniform(np.minimum(low * units, high * units), span)},
        lambda xp, x: density.log_density(xp, x),
        grid.log_evidence - float(np.log(span).sum()),
        "axes in closed form, their common factor on a grid",
        means={"x": grid.mean(given(*grid.nodes)[1]) * units},
    )
