"""The planets' evidence by a route that shares nothing with `fit`.

Given its period, eccentricity and phase, a planet's signal is linear in K (cos w, sin w). Under a
normal prior of some scale, those terms and the offset integrate exactly. The true prior is near a
mixture of such normals, and a draw of the linear terms corrects for the difference. Periods and
scales are drawn from periodograms, and the rest from the priors. Pilot runs then sharpen those
proposals, and their draws are discarded.
"""

from __future__ import annotations

from itertools import permutations

import numpy as np
from scipy import special

from examples.exoplanets import AXES, VARIANCES, unit_orbits

LOG_PERIODS = np.union1d(
    np.linspace(np.log(1.25), np.log(1e4), 1500), -np.log(np.linspace(2e-4, 0.7999, 8000))
)
PERIODS = np.exp((LOG_PERIODS[1:] + LOG_PERIODS[:-1]) / 2)
SCALES = 2.0 ** np.arange(-8, 10)
SCALE_PRIOR = SCALES / (1 + SCALES) / np.sum(SCALES / (1 + SCALES))
CELL_PRIOR = np.diff(LOG_PERIODS)[:, None] / np.ptp(LOG_PERIODS) * SCALE_PRIOR
JITTER_CELLS = 400  # of equal prior mass
# Proposals come from circular orbits, so they are flattened and keep some of the prior.
POWER, PRIOR_SHARE = 0.6, 0.05
BATCH = 2000
SHAPE_CELLS = (8, 12)  # of the eccentricity and the phase, with equal prior mass
# Each pilot has this share of the draws. It trusts a cell that has this many effective ones, and
# leaves at least this share to the first proposal.
PILOTS, PILOT_SHARE, WELL_SEEN, KEPT_SHARE = 3, 0.1, 2, 0.15


def linear_fit(velocity, columns, scales, jitter):
    """The log evidence of the linear terms, their means, and the roots of their precisions.

    `columns` (n, 2 planets, days) are in the noise's axes. The offset comes first in the result.
    """
    ones = np.broadcast_to(AXES.sum(0), (len(columns), 1, len(AXES)))
    variances = VARIANCES + jitter[:, None] ** 2
    design = np.hstack([ones, columns]) / np.sqrt(variances)[:, None]
    data = velocity @ AXES / np.sqrt(variances)
    ridge = np.pad(np.repeat(scales, 2, axis=1) ** -2, [(0, 0), (1, 0)])
    root = np.linalg.cholesky(design @ design.mT + ridge[:, None] * np.eye(design.shape[1]))
    half = np.linalg.solve(root, design @ data[:, :, None])
    log_evidence = (
        (np.sum(half**2, (1, 2)) - np.sum(data**2 + np.log(2 * np.pi * variances), 1)) / 2
        - np.log(root.diagonal(0, 1, 2)).sum(1)
        - 2 * np.log(scales).sum(1)
        + np.log(np.sqrt(2 * np.pi) / 2000)
    )
    return log_evidence, np.linalg.solve(root.mT, half)[:, :, 0], root


def columns_of(period, eccentricity, phase):
    orbits = np.stack(unit_orbits(period, eccentricity, phase), axis=2)
    return (orbits.reshape(-1, len(AXES)) @ AXES).reshape(len(period), -1, len(AXES))


def jitter_at(cell):
    return 100 ** (cell / JITTER_CELLS) - 1


def periodogram(velocity, circles, others, jitter):
    """The log evidence (periods, scales) of one more circular orbit, up to a constant."""
    whitening = np.sqrt(VARIANCES + jitter**2)
    known = np.vstack([AXES.sum(0), *circles[others]]) / whitening
    basis, columns = np.linalg.qr(known.T).Q, circles / whitening
    columns = columns - columns @ basis @ basis.T
    values, vectors = np.linalg.eigh(columns @ columns.mT)
    pulls = (vectors.mT @ columns @ (velocity @ AXES / whitening))[:, None]
    precisions = values[:, None] + SCALES[:, None] ** -2
    return np.sum(pulls**2 / precisions - np.log(precisions * SCALES[:, None] ** 2), 2) / 2


def tilted(prior, log_evidence):
    chances = prior * np.exp(POWER * (log_evidence - log_evidence.max()))
    return (1 - PRIOR_SHARE) * chances / chances.sum() + PRIOR_SHARE * prior


def proposals(velocity, count):
    """The chances of each jitter cell, and for each planet of each period and scale, and shape."""
    circles = columns_of(PERIODS[:, None], *np.zeros((2, len(PERIODS), 1)))
    jitters, best = jitter_at(np.arange(JITTER_CELLS) + 0.5), []
    while True:
        columns = np.tile(circles[best].reshape(-1, len(AXES)), (JITTER_CELLS, 1, 1))
        by_jitter = linear_fit(velocity, columns, np.ones((JITTER_CELLS, len(best))), jitters)[0]
        jitter = jitters[by_jitter.argmax()]
        if len(best) == count:
            break
        best.append(periodogram(velocity, circles, best, jitter).max(1).argmax())
    scans = [periodogram(velocity, circles, np.delete(best, k), jitter) for k in range(count)]
    even = np.full(JITTER_CELLS, 1 / JITTER_CELLS)
    return (
        tilted(even, by_jitter / 2)[None],
        np.array([tilted(CELL_PRIOR, scan).ravel() for scan in scans]),
        np.full((count, np.prod(SHAPE_CELLS)), 1 / np.prod(SHAPE_CELLS)),
    )


def log_weights(velocity, chances, cells, rng):
    """The weights of draws from these cells of jitter, of period and scale, and of shape."""
    (by_jitter, by_signal, by_shape), (jitter_cell, signal_cell, shape_cell) = chances, cells
    period_cell, scale_cell = np.divmod(signal_cell, len(SCALES))
    period = np.exp(rng.uniform(LOG_PERIODS[period_cell], LOG_PERIODS[period_cell + 1]))
    level, turn = (
        (cell + rng.random(cell.shape)) / size
        for cell, size in zip(np.unravel_index(shape_cell, SHAPE_CELLS), SHAPE_CELLS, strict=True)
    )
    eccentricity = 0.2 * np.sqrt(-2 * np.log1p(level * np.expm1(-1 / 0.08)))
    log_evidence, mean, root = linear_fit(
        velocity,
        columns_of(period, eccentricity, 2 * np.pi * turn),
        SCALES[scale_cell],
        jitter_at(jitter_cell[:, 0] + rng.random(BATCH)),
    )
    terms = mean + np.linalg.solve(root.mT, rng.standard_normal((*mean.shape, 1)))[:, :, 0]
    size = np.hypot(terms[:, 1::2], terms[:, 2::2])
    true_prior = (size < 999) / (size * (1 + size) * np.log(1000))
    mixed_prior = np.exp(-((size[..., None] / SCALES) ** 2) / 2) @ (SCALE_PRIOR / SCALES**2)
    # Every order of the planets is the same system, so a draw could have come from any.
    ratios = by_signal[:, signal_cell] / CELL_PRIOR.ravel()[signal_cell] * by_shape[:, shape_cell]
    ratios, planets = ratios * by_shape.shape[1], range(len(ratios))
    tilt = np.mean([ratios[order, :, planets].prod(0) for order in permutations(planets)], axis=0)
    with np.errstate(divide="ignore"):
        correction = np.log(true_prior / mixed_prior).sum(1)
    return log_evidence + correction - np.log(tilt * by_jitter[0, jitter_cell[:, 0]] * JITTER_CELLS)


def sample(velocity, chances, draws, rng):
    """The cells of each draw, and its log weight."""
    draws = BATCH * max(int(draws) // BATCH, 1)
    cells = [np.transpose([rng.choice(len(p), draws, p=p) for p in table]) for table in chances]
    batches = zip(*(np.split(part, draws // BATCH) for part in cells), strict=True)
    return cells, np.concatenate([log_weights(velocity, chances, part, rng) for part in batches])


def sharpened(first, cells, weights):
    """The first chances, with the shares of the cells that a pilot has seen well."""
    seen = np.array([np.bincount(column, weights, first.shape[1]) for column in cells.T])
    seen[seen < WELL_SEEN * weights @ weights] = 0
    seen *= 1 - KEPT_SHARE
    return seen + (1 - seen.sum(1, keepdims=True)) * first


def log_evidence(velocity, count, draws, rng):
    """The value, its standard error, and the share of it that rests on one draw."""
    chances = first = proposals(velocity, count)
    for _ in range(PILOTS):
        cells, logs = sample(velocity, chances, PILOT_SHARE * draws, rng)
        weights = np.minimum(special.softmax(logs), len(logs) ** -0.5)
        chances = [
            sharpened(*pair, weights / weights.sum()) for pair in zip(first, cells, strict=True)
        ]
    logs = sample(velocity, chances, draws, rng)[1]
    weights = special.softmax(logs)
    error = np.sqrt(weights @ weights - 1 / len(logs))
    return float(special.logsumexp(logs) - np.log(len(logs))), float(error), float(weights.max())
