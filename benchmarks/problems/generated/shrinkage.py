"""Sparse effects under global-local shrinkage priors: the horseshoe, the lasso and one between."""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from ..common import Problem, normal
from .draws import draw_dim, log_uniform, pick, scale_prior
from .quadrature import integrate

LOG_LOCAL, LOG_STEP = np.linspace(-20, 20, 321, retstep=True)
# Priors on the local scales, as a family and its shape parameters.
HORSESHOE, LASSO, CUBIC_TAILS = (
    (stats.halfcauchy, ()),
    (stats.rayleigh, ()),
    (stats.invweibull, (3,)),
)


def shrinkage(rng):
    """Each effect is N(0, (overall * local)^2), and is measured once with unit noise."""
    count = (draw_dim(rng, 3, 41) - 1) // 2
    centred = rng.random() < 0.35
    y = rng.normal(size=count) + (rng.random(count) < 0.3) * rng.normal(0, 4, count)
    overall_prior = scale_prior(rng, log_uniform(rng, 0.3, 1))
    family, shape = pick(rng, HORSESHOE, HORSESHOE, LASSO, CUBIC_TAILS)

    def log_likelihood(xp, overall, local, effects):
        mean = effects if centred else overall[..., None] * local * effects
        return xp.sum(normal(xp, y, mean, 1.0), -1)

    def log_prior(xp, overall, local, effects):
        return xp.sum(normal(xp, effects, 0.0, overall[..., None] * local), -1)

    # Given the overall scale, each local scale is a separate smooth integral.
    local = np.exp(LOG_LOCAL)
    log_mass = family.logpdf(local, *shape) + LOG_LOCAL + np.log(LOG_STEP)
    local, log_mass = local[log_mass > -60], log_mass[log_mass > -60]

    def log_terms(overall):
        sd = np.hypot(1, overall[:, None, None] * local)
        return normal(np, y[:, None], 0, sd) + log_mass

    grid = integrate(lambda tau: special.logsumexp(log_terms(tau), -1).sum(1), [overall_prior])
    (overall,) = grid.nodes
    scale = overall[:, None, None] * local
    gain = scale ** (2 if centred else 1) / (1 + scale**2)
    effects = y * grid.mean(np.sum(special.softmax(log_terms(overall), -1) * gain, -1))
    return Problem(
        "hard",
        {
            "overall": overall_prior,
            "local": family(*shape, scale=np.ones(count)),
            "effects": count if centred else stats.norm(np.zeros(count)),
        },
        log_likelihood,
        grid.log_evidence,
        "effects in closed form, scales on nested grids",
        log_prior if centred else None,
        means={"effects": effects},
    )
