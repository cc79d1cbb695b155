"""The random choices that families share."""

from __future__ import annotations

import numpy as np
from scipy import stats

# The least share of the prior that must drain to a mode with real mass.
SMALLEST_BASIN = 0.01


def pick(rng, *options):
    return options[rng.integers(len(options))]


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw_count(rng, low, high):
    """An integer from low to high inclusive, with small ones the likelier."""
    return int(log_uniform(rng, low, high + 1))


def draw_dim(rng, low=1, high=49):
    """A dimension, usually under 20. Only the mild shapes ask for a `high` of 50 or more."""
    band = rng.random()
    if band < 0.2 and high >= 50:
        return draw_count(rng, 50, high)
    if band > 0.78 and high >= 20:
        return draw_count(rng, 20, min(high, 49))
    # The offset keeps one and two dimensions from crowding out the rest.
    return draw_count(rng, low + 3, min(high, 19) + 3) - 3


def rotation(rng, dim):
    q, r = np.linalg.qr(rng.normal(size=(dim, dim)))
    return q * np.sign(np.diag(r))


def scale_prior(rng, typical):
    """One of the priors that people put on a positive scale of about this size."""
    guess = typical * log_uniform(rng, 0.7, 4)
    family, shape, scale = pick(
        rng,
        (stats.halfcauchy, (), guess),
        (stats.halfnorm, (), 2 * guess),
        (stats.expon, (), guess),
        (stats.gamma, (2,), guess),
        (stats.lognorm, (1.2,), guess),
        (stats.uniform, (), 8 * guess),
        (stats.loguniform, (guess / 50, guess * 20), 1),
    )
    return family(*shape, scale=scale)
