"""Tempered sequential Monte Carlo, with an error from independent replicates."""

from __future__ import annotations

import numpy as np

from integrand.engine.population import Population
from integrand.engine.reference import reference
from integrand.records import Outcome
from integrand.run.target import Target


def smc(target: Target, n_particles: int | None, rng: np.random.Generator) -> Outcome:
    """The sampler of Del Moral, Doucet and Jasra (2006, JRSS B 68, 411)."""
    population = Population(target, reference(target, rng), n_particles, rng)
    for rung in population.ladder:
        population.advance(rung)
    return population.outcome("tempered sequential Monte Carlo")
