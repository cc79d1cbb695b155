"""Seeded latent Gaussian models, with the maximised log likelihoods that other programs find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import fft, signal, special, stats

import integrand as ig

# Laplace's approximation, by glmmTMB 1.1.5 and TMB 1.9.2.
LAPLACE = {
    "grouped_2k": -6128.376226,
    "grouped_20k": -60639.352200,
    "crossed": -55886.882480,
    "ar1_5k": -10463.937452,
    "ar1_50k": -105890.734979,
    "lattice": -21965.818264,
}
# lme4 1.1.31 with nAGQ=25.
QUADRATURE = {"grouped_2k": -6103.028862, "grouped_20k": -60391.459324}

COEFFICIENTS = {"intercept": stats.norm(0, 2), "slope": stats.norm(0, 2)}
SCALE, CORRELATION = stats.halfnorm(0, 2), stats.uniform(-1, 2)


@dataclass(frozen=True)
class Problem:
    data: dict[str, Any]  # columns of equal length
    log_likelihood: Callable[..., Any]
    log_prior: Callable[..., Any]  # of the latents
    priors: dict[str, Any]
    latents: dict[str, tuple[int, ...]]

    def marginal(self, nodes: int | None = None) -> ig.Model:
        parameters = self.priors | {name: ig.real(shape) for name, shape in self.latents.items()}
        model = ig.from_jax(self.log_likelihood, parameters, log_prior=self.log_prior)
        return ig.marginalize(model, self.latents, nodes=nodes)

    def write_csv(self, path: Path) -> None:
        table = np.column_stack(list(self.data.values()))
        np.savetxt(path, table, fmt="%.17g", delimiter=",", header=",".join(self.data), comments="")


def bernoulli(y: Any, logit: Any) -> Any:
    return jnp.sum(y * logit - jnp.logaddexp(0.0, logit))


def poisson(y: Any, log_rate: Any) -> Any:
    return jnp.sum(y * log_rate - jnp.exp(log_rate)) - special.gammaln(y + 1).sum()


def grouped(n_groups: int, seed: int) -> Problem:
    """Logistic regression with a random intercept for each five rows."""
    rng, group = np.random.RandomState(seed), np.repeat(np.arange(n_groups), 5)
    x, effect = rng.standard_normal(group.size), 1.2 * rng.standard_normal(n_groups)
    y = rng.binomial(1, special.expit(-0.5 + 0.8 * x + effect[group]))
    return Problem(
        {"y": y, "x": x, "group": group},
        lambda intercept, slope, u: bernoulli(y, intercept + slope * x + u[group]),
        lambda u, sigma: ig.iid_logpdf(u, sigma),
        COEFFICIENTS | {"sigma": SCALE},
        {"u": (n_groups,)},
    )


def crossed(n_rows: int, n_a: int, n_b: int, seed: int) -> Problem:
    """Logistic regression with random intercepts for two factors that are paired at random."""
    rng = np.random.RandomState(seed)
    a, b, x = rng.randint(n_a, size=n_rows), rng.randint(n_b, size=n_rows), rng.randn(n_rows)
    effect_a, effect_b = rng.standard_normal(n_a), 0.5 * rng.standard_normal(n_b)
    y = rng.binomial(1, special.expit(-0.5 + 0.8 * x + effect_a[a] + effect_b[b]))
    return Problem(
        {"y": y, "x": x, "a": a, "b": b},
        lambda intercept, slope, u_a, u_b: bernoulli(y, intercept + slope * x + u_a[a] + u_b[b]),
        lambda u_a, u_b, sigma_a, sigma_b: (
            ig.iid_logpdf(u_a, sigma_a) + ig.iid_logpdf(u_b, sigma_b)
        ),
        COEFFICIENTS | {"sigma_a": SCALE, "sigma_b": SCALE},
        {"u_a": (n_a,), "u_b": (n_b,)},
    )


def ar1(n_times: int, seed: int) -> Problem:
    """Poisson counts over a stationary AR(1) series."""
    rng = np.random.RandomState(seed)
    x, shocks = rng.standard_normal(n_times), 0.7 * rng.standard_normal(n_times)
    shocks[1:] *= np.sqrt(1 - 0.9**2)
    y = rng.poisson(np.exp(1 + 0.3 * x + signal.lfilter([1.0], [1.0, -0.9], shocks)))
    return Problem(
        {"y": y, "x": x, "time": np.arange(n_times)},
        lambda intercept, slope, u: poisson(y, intercept + slope * x + u),
        lambda u, sigma, rho: ig.ar1_logpdf(u, sigma, rho),
        COEFFICIENTS | {"sigma": SCALE, "rho": CORRELATION},
        {"u": (n_times,)},
    )


def lattice(side: int, seed: int) -> Problem:
    """Poisson counts over a field with precision (I - rho W / 4) / sigma^2 on a square grid."""
    rng, cosines = np.random.RandomState(seed), np.cos(np.pi * np.arange(1, side + 1) / (side + 1))
    eigenvalues = (
        cosines[:, None] + cosines
    ) / 2  # of W / 4, which the sine transform diagonalises
    x = rng.standard_normal(side * side)
    modes = rng.standard_normal((side, side)) / np.sqrt(1 - 0.95 * eigenvalues)
    y = rng.poisson(np.exp(1 + 0.3 * x + 0.5 * fft.dstn(modes, type=1, norm="ortho").ravel()))

    def log_prior(u: Any, sigma: Any, rho: Any) -> Any:
        neighbours = jnp.sum(u[1:] * u[:-1]) + jnp.sum(u[:, 1:] * u[:, :-1])
        constant = jnp.sum(jnp.log1p(-rho * eigenvalues)) / 2
        return ig.iid_logpdf(u, sigma) + rho * neighbours / (4 * sigma**2) + constant

    return Problem(
        {"y": y, "x": x, "row": np.arange(side * side) // side},
        lambda intercept, slope, u: poisson(y, intercept + slope * x + u.ravel()),
        log_prior,
        COEFFICIENTS | {"sigma": SCALE, "rho": CORRELATION},
        {"u": (side, side)},
    )


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "grouped_2k": partial(grouped, 2_000, seed=1),
    "grouped_20k": partial(grouped, 20_000, seed=2),
    "crossed": partial(crossed, 100_000, 2_000, 200, seed=3),
    "ar1_5k": partial(ar1, 5_000, seed=4),
    "ar1_50k": partial(ar1, 50_000, seed=5),
    "lattice": partial(lattice, 100, seed=6),
}
