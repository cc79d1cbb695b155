"""Models with gradients and any number of parameters, whose evidences are known exactly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats

import integrand as ig

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


class Case(NamedTuple):
    model: ig.Model
    log_integral: float
    mean: np.ndarray | None = None  # the posterior mean of the parameter `x`


def from_pair(both, parameters):
    """A vectorised model from a function that returns the log likelihood and its gradient."""
    return ig.Model(
        lambda **values: both(**values)[0],
        parameters,
        gradient=lambda **values: both(**values)[1],
        vectorized=True,
    )


def over_log_scale(log_likelihood, prior):
    """The log evidence for one positive number, on a fine grid of its log."""
    grid = np.linspace(-12, 5, 8001)
    heights = np.array([*map(log_likelihood, np.exp(grid))]) + prior.logpdf(np.exp(grid)) + grid
    return heights.max() + np.log(integrate.trapezoid(np.exp(heights - heights.max()), grid))


def regression(dim, rng, rows_each=5):
    """Correlated predictors in units that differ a hundredfold, and an unknown noise."""
    size, rows = dim - 1, rows_each * dim
    units = np.geomspace(0.1, 10, size)
    design = (rng.normal(size=(rows, size)) + rng.normal(size=(rows, 1))) * units
    y = design @ rng.normal(size=size) + 0.7 * rng.normal(size=rows)
    gram, moment, noise = design.T @ design, design.T @ y, stats.lognorm(1)
    fitted = np.linalg.solve(gram, moment)
    least = np.sum((y - design @ fitted) ** 2)

    def both(x, sigma):
        pull = (fitted - x) @ gram
        squares = least + np.sum(pull * (fitted - x), 1)
        value = -squares / (2 * sigma**2) - rows * (np.log(sigma) + LOG_ROOT_TWO_PI)
        return value, {"x": pull / sigma[:, None] ** 2, "sigma": squares / sigma**3 - rows / sigma}

    values, vectors = np.linalg.eigh(gram)
    along = (vectors.T @ fitted) ** 2 * values

    def given(sigma):
        spread = values + sigma**2
        squares = least / sigma**2 + np.sum(along / spread)
        volume = np.log(spread).sum() / 2 + (rows - size) * np.log(sigma)
        return -squares / 2 - volume - rows * LOG_ROOT_TWO_PI

    priors = {"x": stats.norm(np.zeros(size), 1), "sigma": noise}
    return Case(from_pair(both, priors), over_log_scale(given, noise))


def skewed(dim, rng, shape=10.0):
    """The logs of gamma variables, rotated and stretched."""
    mixing = stats.ortho_group.rvs(dim, random_state=rng) * np.geomspace(0.1, 10, dim)

    def both(x):
        y = x @ mixing.T
        return np.sum(shape * y - np.exp(y), 1), (shape - np.exp(y)) @ mixing

    log_integral = dim * special.gammaln(shape) - np.linalg.slogdet(mixing)[1]
    mean = np.linalg.solve(mixing, np.full(dim, special.digamma(shape)))
    return Case(from_pair(both, {"x": ig.real(dim)}), log_integral, mean)


def separable(log_likelihood, slope, data, prior_sd):
    """One observation for each entry, under a normal prior."""
    grid = np.linspace(-10, 10, 8001) * prior_sd
    prior, moments = stats.norm.pdf(grid, 0, prior_sd), []
    for datum in data:
        density = np.exp(log_likelihood(grid, datum)) * prior
        moments.append(integrate.trapezoid([density, grid * density], grid))
    masses, totals = np.transpose(moments)
    model = from_pair(
        lambda x: (log_likelihood(x, data).sum(1), slope(x, data)),
        {"x": stats.norm(np.zeros(len(data)), prior_sd)},
    )
    return Case(model, np.log(masses).sum(), totals / masses)


def counts(dim, rng, rate=30.0):
    """A Poisson count for each log rate, under a vague prior."""
    data = rng.poisson(rate * np.exp(0.5 * rng.normal(size=dim)))
    return separable(
        lambda x, y: y * x - np.exp(x) - special.gammaln(y + 1),
        lambda x, y: y - np.exp(x),
        data,
        5.0,
    )


def kinked(dim, rng):
    """A Laplace likelihood, whose summit has no curvature."""
    return separable(
        lambda x, y: -np.abs(x - y), lambda x, y: np.sign(y - x), rng.normal(size=dim), 0.5
    )


def mixture(dim, rng, apart=12.0, width=1.0, log_share=0.0):
    """A standard normal, and a second one with this distance, relative width and log mass."""
    direction = rng.normal(size=dim)
    centres = np.outer([-0.5, 0.5], apart * direction / np.linalg.norm(direction))
    widths, log_masses = np.array([1, width]), np.array([0, log_share])

    def both(x):
        u = (x[:, None] - centres) / widths[:, None]
        terms = log_masses - np.sum(u**2, 2) / 2 - dim * (np.log(widths) + LOG_ROOT_TWO_PI)
        shares = special.softmax(terms, 1) / widths
        return np.logaddexp(*terms.T), -np.einsum("nk,nkd->nd", shares, u)

    mean = special.softmax(log_masses) @ centres
    return Case(from_pair(both, {"x": ig.real(dim)}), np.logaddexp(*log_masses), mean)


def heavy(dim, rng, entries=None, df=5.0):
    """A multivariate t in the first entries, and normal in the rest."""
    k = entries or dim

    def both(x):
        squares = np.sum(x[:, :k] ** 2, 1)
        value = -(df + k) / 2 * np.log1p(squares / df) - np.sum(x[:, k:] ** 2, 1) / 2
        return value, -np.c_[x[:, :k] * ((df + k) / (df + squares))[:, None], x[:, k:]]

    log_t = special.gammaln(df / 2) - special.gammaln((df + k) / 2) + k / 2 * np.log(df * np.pi)
    log_integral = log_t + (dim - k) * LOG_ROOT_TWO_PI
    return Case(from_pair(both, {"x": ig.real(dim)}), log_integral, np.zeros(dim))


def hierarchy(dim, rng, spread=2.0, groups=None, log_normal=False):
    """Centred effects with an unknown scale, each seen with unit noise. The rest are normal.

    With a log-normal prior on the scale, the funnel's neck has a smooth summit.
    """
    k = groups or dim - 1
    y = np.hypot(spread, 1) * rng.normal(size=k)

    def both(x, tau):
        effects, squares = x[:, :k], np.sum(x[:, :k] ** 2, 1)
        value = -squares / (2 * tau**2) - k * np.log(tau) - np.sum((y - effects) ** 2, 1) / 2
        value -= np.sum(x[:, k:] ** 2, 1) / 2 + (dim - 1 + k) * LOG_ROOT_TWO_PI
        slope = np.c_[y - effects - effects / tau[:, None] ** 2, -x[:, k:]]
        return value, {"x": slope, "tau": squares / tau**3 - k / tau}

    def given(tau):
        return -y @ y / (2 + 2 * tau**2) - k * (np.log1p(tau**2) / 2 + LOG_ROOT_TWO_PI)

    prior = stats.lognorm(0.3) if log_normal else stats.halfnorm(0, 3)
    return Case(
        from_pair(both, {"x": ig.real(dim - 1), "tau": prior}), over_log_scale(given, prior)
    )
