"""Counts whose rate jumps at unknown times. The likelihood is a staircase in those times."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import special, stats

from ..common import Problem, box
from .draws import draw_count, log_uniform


def sharp_change(rng):
    """The times are exchangeable: a bin's regime is the number of them that it has passed."""
    changes, channels = draw_count(rng, 1, 2), draw_count(rng, 1, 4)
    bins = draw_count(rng, 15, 80 if changes == 1 else 30)
    shape, scale = rng.uniform(1, 3), log_uniform(rng, 0.5, 8)
    index, regimes = np.arange(bins), np.arange(changes + 1)

    def membership(xp, times):
        regime = xp.sum(times[..., None] < index, -2)
        return (regime[..., None, :] == regimes[:, None]) * 1.0

    true_rates = shape * scale * rng.lognormal(0, rng.uniform(0.2, 0.8), (changes + 1, channels))
    y = rng.poisson(membership(np, rng.uniform(0.1, 0.9, changes) * bins).T @ true_rates) * 1.0
    constant = special.gammaln(y + 1).sum()

    def log_likelihood(xp, times, rates):
        member = membership(xp, times)
        table = xp.reshape(rates, (*rates.shape[:-1], changes + 1, channels))
        exposure = xp.sum(member, -1)[..., None]
        return xp.sum(member @ y * xp.log(table) - exposure * table, (-2, -1)) - constant

    # The likelihood is constant between bins, so the midpoints of the gaps give an exact sum.
    gaps = np.array(list(itertools.product(index[:-1] + 0.5, repeat=changes)))
    member = membership(np, gaps)
    new_shape, new_rate = shape + member @ y, 1 / scale + member.sum(-1)[..., None]
    terms = special.gammaln(new_shape) - new_shape * np.log(new_rate)
    terms = np.sum(terms - special.gammaln(shape) - shape * np.log(scale), (1, 2))
    weights = special.softmax(terms)
    return Problem(
        "hard",
        {
            "times": box(0, bins - 1, changes),
            "rates": stats.gamma(np.full(true_rates.size, shape), scale=scale),
        },
        log_likelihood,
        float(special.logsumexp(terms) - np.log(len(gaps)) - constant),
        "rates in closed form, every placing of the changes summed",
        means={
            "times": weights @ gaps,
            "rates": weights @ (new_shape / new_rate).reshape(len(gaps), -1),
        },
    )
