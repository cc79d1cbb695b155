"""Tempered sequential Monte Carlo, with an error from independent replicates."""

from __future__ import annotations

import numpy as np

from integrand.engine.reference import first_draws, reference
from integrand.engine.temper import chains_on, moves_per_rung, temper
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import log_mean_exp, normalised, resample
from integrand.records import Outcome, Sample
from integrand.run.sanity import check_undefined
from integrand.run.target import Target

REPLICATES = 32
# Rungs are closer, and chains longer, than for exploring, since the evidence depends on them.
SURVIVAL = 0.6
EXTRA_MOVES = 2
PILOT_PARTICLES = 1024


def smc(target: Target, n_particles: int, rng: np.random.Generator) -> Outcome:
    """The sampler of Del Moral, Doucet and Jasra (2006, JRSS B 68, 411).

    A pilot run chooses the ladder and the moves. They are then frozen, so that each replicate's
    estimate of the integral is unbiased.
    """
    target.enter("choosing a ladder")
    source = reference(target, rng)
    pilot = first_draws(target, source, PILOT_PARTICLES, np.empty((0, target.dim)), rng)
    ladder = temper(target, source, *pilot, PILOT_PARTICLES, rng, SURVIVAL).ladder

    target.enter("tempering")
    # Each replicate starts with enough draws to hold valid ones, where few of the prior's are.
    each = max(n_particles, int(8 * len(pilot[1]) / np.isfinite(pilot[1]).sum()))
    points = source.from_uniform(rng.random((REPLICATES * each, target.dim + 1)))
    log_density, log_integrals, power = target(points), np.zeros(REPLICATES), 0.0
    for rung in ladder:
        gains = (rung.power - power) * (log_density - source.log_density(points))
        gains = gains.reshape(REPLICATES, -1)
        log_integrals += [log_mean_exp(row) for row in gains]
        picks = [resample(np.nan_to_num(normalised(row)), n_particles, rng) for row in gains]
        rows = (np.array(picks) + gains.shape[1] * np.arange(REPLICATES)[:, None]).ravel()
        chains = chains_on(rung, target, source, points[rows], log_density[rows], rng)
        for _ in range(EXTRA_MOVES + moves_per_rung(target.dim)):
            chains.step(tune=False)
        points, log_density, power = chains.points, chains.log_density, rung.power

    replicate = np.repeat(np.arange(REPLICATES), n_particles)
    sample = Sample(points, log_density, log_integrals[replicate], replicate)
    weights = normalised(sample.log_weight)
    centred = points - weights @ points
    ess = np.min(weights @ centred**2 / error_of_sum(weights[:, None] * centred, replicate) ** 2)
    return Outcome(
        "tempered sequential Monte Carlo",
        log_mean_exp(log_integrals),
        float(error_of_sum(weights, replicate)),
        sample,
        float(min(ess, len(points))),
        {},
        notes=check_undefined(target, sample, rng),
    )
