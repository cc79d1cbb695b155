"""Importance weights: their sums, their quality, and draws from them."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from integrand.records import Array


def log_sum_exp(terms: Array) -> Array:
    """The log of the sum over the first axis. SciPy's takes ten times as long on small arrays."""
    top = np.maximum(terms.max(0), np.finfo(float).min)
    return np.log(np.exp(terms - top).sum(0)) + top


def log_mean_exp(terms: Array) -> float:
    return float(log_sum_exp(terms) - np.log(len(terms)))


def log_weights(log_target: Array, log_proposal: Array) -> Array:
    """The log of target over proposal. A draw that overflowed has no weight."""
    return np.where(np.isfinite(log_proposal), log_target - log_proposal, -np.inf)


def normalised(log_weight: Array) -> Array:
    """Weights that sum to one."""
    weights = np.exp(log_weight - log_weight.max())
    return weights / weights.sum()


def effective_size(weights: Array) -> float:
    """Kish's (1965) effective sample size. It is zero if there is no weight."""
    return float(np.nan_to_num(weights.sum() ** 2 / (weights @ weights)))


def resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices in random order, by systematic resampling (Kitagawa 1996)."""
    total = np.cumsum(weights)
    positions = (np.arange(count) + rng.random()) / count * total[-1]
    return rng.permutation(np.minimum(np.searchsorted(total, positions, "right"), total.argmax()))


def weighted_quantile(values: Array, weights: Array, levels: Array) -> Array:
    """Quantiles of values (n,), interpolated between the middles of their weights."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    sorted_weights = weights[order]
    total = np.cumsum(sorted_weights)
    return np.interp(levels * total[-1], total - sorted_weights / 2, values[order])


def pareto_k(weights: Array) -> float:
    """The shape of the weights' upper tail. Above 0.7, their mean converges too slowly to trust.

    This is the estimate of Zhang and Stephens (2009, Technometrics 51, 316), as adjusted by
    Vehtari et al. (2024, JMLR 25, 72). A tail of tied values gives -inf.
    """
    size = int(np.ceil(min(0.2 * len(weights), 3 * np.sqrt(len(weights)))))
    top = np.sort(np.partition(weights, -size - 1)[-size - 1 :])
    excess = top[top > top[0]] - top[0]
    if (size := len(excess)) < 5:
        return -np.inf
    excess = excess / excess[-1]
    grid = 30 + int(np.sqrt(size))
    quartile = excess[int(size / 4 + 0.5) - 1]
    rates = 1 + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(1)
    rate = rates @ normalised(size * (np.log(-rates / shapes) - shapes - 1))
    shape = (size * np.log1p(-rate * excess).mean() + 5) / (size + 10)
    return float(np.nan_to_num(shape, nan=np.inf))


def bridge_log_integral(log_weight: Array, from_target: int) -> float:
    """The optimal bridge estimate (Meng and Wong 1996, Statistica Sinica 6, 831).

    `log_weight` is the log of target over proposal at all points, of which `from_target` were
    drawn from the target and the rest from the proposal.
    """
    finite = log_weight[np.isfinite(log_weight)]
    centre = np.median(finite)
    log_odds = np.clip(finite - centre, -1e6, 1e6) + np.log(
        from_target / (len(log_weight) - from_target)
    )

    def surplus(log_integral: float) -> float:
        return float(special.expit(log_odds - log_integral).sum()) - from_target + 1e-9

    return float(
        centre + optimize.brentq(surplus, log_odds.min() - 50, log_odds.max() + 50, maxiter=999)
    )


def bridge(walked: Array, drawn: Array) -> tuple[float, Array, Array]:
    """The log integral from log weights (steps, chains) at chain states, and at the draws.

    Also returns each chain's and each draw's first-order influence on it.
    """
    log_integral = bridge_log_integral(np.concatenate([walked.ravel(), drawn]), walked.size)
    offset = np.log(walked.size / len(drawn)) - log_integral
    on_chains, on_draws = special.expit(walked + offset), special.expit(drawn + offset)
    slope = np.sum(on_chains * (1 - on_chains)) + np.sum(on_draws * (1 - on_draws))
    return log_integral, on_chains.sum(0) / slope, on_draws / slope
