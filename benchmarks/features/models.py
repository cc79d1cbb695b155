"""Everyday models with varied priors. Each function takes one point or a batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import integrand as ig

from ..problems.common import normal


class Recipe(NamedTuple):
    log_likelihood: Callable[..., Any]
    priors: dict[str, Any]
    log_prior: Callable[..., Any] | None = None


def column(value):
    return np.asarray(value)[..., None]


def lifetimes() -> Recipe:
    seen = np.random.default_rng(1).exponential(30, 40)
    return Recipe(
        lambda rate: len(seen) * np.log(rate) - rate * seen.sum(),
        {"rate": stats.loguniform(1e-6, 1e2)},
    )


def dose_response() -> Recipe:
    rng, dose = np.random.default_rng(2), np.geomspace(0.01, 100, 36)
    seen = 0.2 + 2.5 / (1 + (1.7 / dose) ** 1.3) + 0.15 * rng.standard_normal(len(dose))

    def log_likelihood(floor, gain, half, hill, noise):
        mean = column(floor) + column(gain) / (1 + (column(half) / dose) ** column(hill))
        return normal(np, seen, mean, column(noise)).sum(-1)

    priors = {
        "floor": stats.t(4),
        "gain": stats.gamma(2, scale=2),
        "half": stats.lognorm(2),
        "hill": stats.truncnorm(-1, 4, 1, 1),
        "noise": stats.invgamma(3, scale=0.5),
    }
    return Recipe(log_likelihood, priors)


def survey() -> Recipe:
    """Answers in eight classes, a share of which are given at random."""
    counts = np.array([61, 40, 22, 95, 13, 48, 30, 71])

    def log_likelihood(shares, careless):
        chance = (1 - column(careless)) * shares + column(careless) / len(counts)
        return np.log(chance) @ counts

    priors = {"shares": stats.dirichlet(np.full(8, 2.0)), "careless": stats.beta(2, 30)}
    return Recipe(log_likelihood, priors)


def clinics() -> Recipe:
    """Counts with a random effect for each of twelve clinics, under a `log_prior`."""
    rng = np.random.default_rng(3)
    counts = rng.poisson(np.exp(3 + 0.5 * rng.standard_normal(12)))
    constant = special.gammaln(counts + 1).sum()
    return Recipe(
        lambda effect: (counts * effect - np.exp(effect)).sum(-1) - constant,
        {"centre": stats.logistic(2, 2), "spread": stats.halfcauchy(), "effect": ig.real(12)},
        lambda centre, spread, effect: normal(np, effect, column(centre), column(spread)).sum(-1),
    )


def instruments(count: int) -> Recipe:
    """Many scalars, each with a prior of its own, seen through one linear response."""
    families = [
        stats.loguniform(0.01, 100),
        stats.beta(2, 5),
        stats.gamma(2),
        stats.t(4),
        stats.truncnorm(-1, 3),
        stats.lognorm(1),
        stats.truncweibull_min(1.5, 0.1, 5),
        stats.invgamma(3),
        stats.norm(0, 2),
        stats.uniform(-2, 4),
    ]
    priors = {f"x{k}": families[k % len(families)] for k in range(count)}
    rng = np.random.default_rng(count)
    response = rng.standard_normal((count, 4 * count))
    truth = [prior.ppf(rng.uniform(0.3, 0.7)) for prior in priors.values()]
    seen = truth @ response + 0.3 * rng.standard_normal(4 * count)

    def log_likelihood(**values):
        return normal(np, seen, np.array([*values.values()]).T @ response, 0.3).sum(-1)

    return Recipe(log_likelihood, priors)


def bare_shapes() -> Recipe:
    """An unnormalised density on bare supports of three kinds."""

    def log_density(place, width, share):
        return -(place**2).sum(-1) / 2 + 3 * np.log(width) - width + np.log(share * (1 - share))

    return Recipe(
        log_density, {"place": ig.real(3), "width": ig.positive(), "share": ig.interval(0, 1)}
    )


RECIPES: dict[str, Callable[[], Recipe]] = {
    "lifetimes": lifetimes,
    "dose_response": dose_response,
    "bare_shapes": bare_shapes,
    "survey": survey,
    "clinics": clinics,
    "instruments_10": lambda: instruments(10),
    "instruments_30": lambda: instruments(30),
}


class Regression:
    """A linear model with a known noise. Its likelihood is cheap at any number of rows."""

    NOISE = 0.5

    def __init__(self, parameters: int) -> None:
        rng = np.random.default_rng(parameters)
        self.slopes = rng.standard_normal(parameters)
        x, y = self.data(3 * parameters + 100, rng)
        self.gram, self.moment = x.T @ x / self.NOISE**2, y @ x / self.NOISE**2
        self.constant = normal(np, y, 0, self.NOISE).sum()

    def data(self, rows: int, rng: np.random.Generator):
        x = rng.standard_normal((rows, len(self.slopes)))
        return x, x @ self.slopes + self.NOISE * rng.standard_normal(rows)

    def log_likelihood(self, beta):
        return self.constant + beta @ self.moment - ((beta @ self.gram) * beta).sum(-1) / 2

    def gradient(self, beta):
        return self.moment - beta @ self.gram

    def priors(self, scale: float = 2.0):
        return {"beta": stats.norm(np.zeros(len(self.slopes)), scale)}

    def model(self) -> ig.Model:
        return ig.Model(self.log_likelihood, self.priors(), gradient=self.gradient, vectorized=True)
