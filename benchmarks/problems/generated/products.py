"""Data that fix only a product of parameters, leaving a thin hyperbolic ridge."""

from __future__ import annotations

import numpy as np
from scipy import signal, special, stats

from ..common import Problem, normal
from .draws import draw_count, draw_dim, log_uniform, pick
from .quadrature import integrate

LOG_STEP = 0.002


def signed_product(rng):
    """An unknown gain times unknown sources. Flipping every sign gives a second, unequal mode."""
    count = draw_dim(rng, 2, 30) - 1
    gain_prior = stats.norm(rng.uniform(0, 1), 1)
    noise = log_uniform(rng, 0.03, 0.7)
    y = rng.uniform(0.5, 2) * rng.normal(size=count) + rng.normal(0, noise, count)

    def log_likelihood(xp, gain, sources):
        return xp.sum(normal(xp, y, gain[..., None] * sources, noise), -1)

    grid = integrate(
        lambda gain: normal(np, y, 0, np.hypot(gain, noise)[:, None]).sum(1), [gain_prior], 32
    )
    (gain,) = grid.nodes
    shares = grid.shares(gain, gap=0.1)
    return Problem(
        "hard",
        {"gain": gain_prior, "sources": stats.norm(np.zeros(count))},
        log_likelihood,
        grid.log_evidence,
        "sources in closed form, gain on a grid",
        means={"gain": grid.mean(gain), "sources": grid.mean(gain / (gain**2 + noise**2)) * y},
        shares=shares,
        mode_of=(lambda xp, gain, **_: (gain > 0) * 1) if shares else None,
    )


def positive_product(rng):
    """A count whose mean is a product of factors, such as flux, area and efficiency."""
    priors = {f"factor{i}": factor_prior(rng) for i in range(draw_count(rng, 2, 6))}
    count = draw_count(rng, 5, 2000)
    exposure = count / np.prod([prior.ppf(rng.uniform(0.15, 0.85)) for prior in priors.values()])

    def given(xp, log_product):
        log_mean = np.log(exposure) + log_product
        return count * log_mean - xp.exp(log_mean) - special.gammaln(count + 1)

    def log_likelihood(xp, **factors):
        return given(xp, sum(xp.log(factor) for factor in factors.values()))

    # Logarithms add, so the product's prior is a convolution of the factors' priors.
    logs = [
        np.arange(np.log(p.ppf(1e-10)), np.log(p.isf(1e-12)), LOG_STEP) for p in priors.values()
    ]
    masses = [
        p.pdf(np.exp(u)) * np.exp(u) * LOG_STEP for p, u in zip(priors.values(), logs, strict=False)
    ]

    def expectation(tilted=None):
        """The prior mean of the likelihood, times the factor with index `tilted`."""
        total = np.ones(1)
        for index, (mass, u) in enumerate(zip(masses, logs, strict=False)):
            total = signal.fftconvolve(total, mass * np.exp(u) if index == tilted else mass)
        log_product = sum(u[0] for u in logs) + LOG_STEP * np.arange(len(total))
        return total @ np.exp(given(np, log_product))

    evidence = expectation()
    return Problem(
        "hard",
        priors,
        log_likelihood,
        float(np.log(evidence)),
        "the priors convolved on a logarithmic grid",
        means={name: expectation(index) / evidence for index, name in enumerate(priors)},
    )


def factor_prior(rng):
    """Priors with all their moments, and no jump for the grid to straddle."""
    family, shapes = pick(
        rng,
        (stats.gamma, (rng.uniform(1, 6),)),
        (stats.lognorm, (rng.uniform(0.2, 1.2),)),
        (stats.halfnorm, ()),
        (stats.beta, (rng.uniform(1.5, 5), rng.uniform(3, 6))),
    )
    return family(*shapes, scale=1 if family is stats.beta else log_uniform(rng, 0.1, 10))
