"""Centred hierarchies: a funnel when the data are weak, and one bump when they are strong."""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from ..common import LOG_2PI, Problem, normal
from .draws import draw_dim, log_uniform, scale_prior
from .quadrature import integrate


def normal_hierarchy(rng):
    """Group means around a common mean, each measured with a known error."""
    groups = draw_dim(rng, 5, 100) - 2
    error = log_uniform(rng, 0.1, 10) * log_uniform(rng, 0.6, 1.6, groups)
    # Many groups get informative data: a funnel in 100 dimensions is not a mild shape.
    spread = error.mean() * log_uniform(rng, 0.3 if groups < 18 else 1.5, 5)
    mu_sd, tau_prior = spread * log_uniform(rng, 2, 30), scale_prior(rng, spread)
    y = rng.normal(0, mu_sd) + rng.normal(0, np.hypot(spread, error))

    def log_likelihood(xp, mu, tau, theta):
        return xp.sum(normal(xp, y, theta, error), -1)

    def log_prior(xp, mu, tau, theta):
        return xp.sum(normal(xp, theta, mu[..., None], tau[..., None]), -1)

    def given(tau):
        """The log evidence, and the means of mu and theta."""
        variance = tau[:, None] ** 2 + error**2
        information = np.sum(1 / variance, 1) + mu_sd**-2
        mu = np.sum(y / variance, 1) / information
        residual = y - mu[:, None]
        misfit = np.sum(residual**2 / variance + np.log(variance) + LOG_2PI, 1) + (mu / mu_sd) ** 2
        log_evidence = -0.5 * (misfit + np.log(information * mu_sd**2))
        return log_evidence, mu, y - residual * error**2 / variance

    grid = integrate(lambda tau: given(tau)[0], [tau_prior], 32)
    _, mu, theta = given(*grid.nodes)
    means = {"mu": grid.mean(mu), "theta": grid.mean(theta)}
    if groups > 3:  # with fewer, a half-Cauchy prior leaves tau no fourth moment
        means["tau"] = grid.mean(grid.nodes[0])
    return Problem(
        "hard",
        {"mu": stats.norm(0, mu_sd), "tau": tau_prior, "theta": groups},
        log_likelihood,
        grid.log_evidence,
        "means in closed form, tau on a grid",
        log_prior,
        means=means,
    )


def count_hierarchy(rng):
    """Poisson counts whose rates are gamma distributed, with an unknown mean and shape."""
    groups = draw_dim(rng, 5, 49) - 2
    exposure = log_uniform(rng, 2, 40) * log_uniform(rng, 0.3, 3, groups)
    true_shape = log_uniform(rng, 1.5, 20)
    y = rng.poisson(exposure * rng.gamma(true_shape, 1 / true_shape, groups)) * 1.0
    constant = np.sum(y * np.log(exposure) - special.gammaln(y + 1))
    priors = {
        "level": stats.lognorm(rng.uniform(0.7, 2), scale=log_uniform(rng, 0.5, 2)),
        "shape": stats.loguniform(0.5, 300) if rng.random() < 0.5 else stats.lognorm(1.2, scale=5),
    }

    def log_likelihood(xp, level, shape, log_rates):
        return xp.sum(y * log_rates - exposure * xp.exp(log_rates), -1) + constant

    def log_prior(xp, level, shape, log_rates):
        z = log_rates + xp.log(shape / level)[..., None]
        return xp.sum(shape[..., None] * z - xp.exp(z), -1) - groups * log_gamma(xp, shape)

    def updated(level, shape):
        return shape[:, None] + y, (shape / level)[:, None] + exposure

    def given(level, shape):
        new_shape, new_rate = updated(level, shape)
        after = np.sum(special.gammaln(new_shape) - new_shape * np.log(new_rate), 1)
        return after - groups * (special.gammaln(shape) - shape * np.log(shape / level)) + constant

    grid = integrate(given, priors.values())
    new_shape, new_rate = updated(*grid.nodes)
    means = {name: grid.mean(nodes) for name, nodes in zip(priors, grid.nodes, strict=False)}
    return Problem(
        "hard",
        priors | {"log_rates": groups},
        log_likelihood,
        grid.log_evidence,
        "rates in closed form, level and shape on a grid",
        log_prior,
        means=means | {"log_rates": grid.mean(special.digamma(new_shape) - np.log(new_rate))},
    )


def log_gamma(xp, x):
    """Stirling's series at x + 8, good to 1e-9. Neither array namespace has this function."""
    z = x + 8
    series = 1 / (12 * z) - 1 / (360 * z**3) + 1 / (1260 * z**5)
    steps = xp.sum(xp.log(x[..., None] + np.arange(8)), -1)
    return (z - 0.5) * xp.log(z) - z + 0.5 * LOG_2PI + series - steps
