"""JAX models of many parameters that sum over their rows, and whose evidences are known exactly."""

from __future__ import annotations

import numpy as np
from scipy import signal, special, stats

import integrand as ig

from .common import log_trapezoid, normal
from .wide import Case


def lifetimes(dim, rows, rng):
    """Censored exponential lifetimes in groups of uneven size, with a gamma prior on each rate."""
    import jax.numpy as jnp

    group = rng.choice(dim, rows, p=rng.dirichlet(np.full(dim, 5.0)))
    life = rng.exponential(1 / rng.gamma(3, 1 / 3, dim)[group])
    seen, died = np.minimum(life, 2), (life < 2).astype(float)

    def log_likelihood(rate):
        return jnp.sum(died * jnp.log(rate)[group] - seen * rate[group])

    shapes, rates = 3 + np.bincount(group, died, dim), 3 + np.bincount(group, seen, dim)
    masses = special.gammaln(shapes) - shapes * np.log(rates) + 3 * np.log(3) - special.gammaln(3)
    prior = stats.gamma(np.full(dim, 3), scale=1 / 3)
    return Case(ig.from_jax(log_likelihood, {"rate": prior}), masses.sum())


def ridge(dim, rows, rng):
    """A regression on correlated neighbours, with an unknown noise and an unknown shrinkage."""
    import jax.numpy as jnp

    x = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(rows, dim - 2)))
    y = x @ rng.normal(0, 0.2, dim - 2) + rng.normal(size=rows)
    scales = {"tau": stats.halfnorm(), "sigma": stats.expon()}
    model = ig.from_jax(
        lambda beta, sigma: normal(jnp, y, jnp.dot(x, beta), sigma).sum(),
        {"beta": ig.real(dim - 2), **scales},
        log_prior=lambda beta, tau: normal(jnp, beta, 0, tau).sum(),
    )
    values, vectors = np.linalg.eigh(x.T @ x)
    along = (y @ x @ vectors) ** 2 / values
    taus, sigmas = np.linspace(0.12, 0.3, 181), 1 + np.linspace(-8, 8, 161)[:, None] / rows**0.5
    spreads = (tau**2 * values + sigmas**2 for tau in taus)
    heights = np.array([-(along / v + np.log(v)).sum(1) / 2 for v in spreads])
    sigmas = sigmas[:, 0]
    heights -= (y @ y - along.sum()) / (2 * sigmas**2) + (rows - len(values)) * np.log(sigmas)
    heights += scales["tau"].logpdf(taus)[:, None] + scales["sigma"].logpdf(sigmas)
    return Case(model, log_trapezoid(heights, taus, sigmas) - rows / 2 * np.log(2 * np.pi))
