"""Carry particles from the reference to the posterior (Del Moral, Doucet and Jasra 2006).

Tempering follows mass where climbing follows height, so it finds what has no peak: a broad host
around a spike, a plateau, the wide end of a funnel.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from integrand.numerics import clusters
from integrand.numerics.mixture import Mixture
from integrand.numerics.moves import Chains
from integrand.numerics.weights import effective_size, normalised, resample
from integrand.records import Array
from integrand.run.target import Target

# Each rung keeps this share of the particles effective. Exploration can afford long strides.
EXPLORING_SURVIVAL = 0.35
# Past this many rungs the particles are lost, and the last rung goes straight to the posterior.
MOST_RUNGS = 300


@dataclass(frozen=True)
class Rung:
    """One temperature, and the moves that suit it."""

    power: float
    guide: Mixture
    library: Array
    log_sizes: Array | None


@dataclass(frozen=True)
class Cloud:
    """Particles at the posterior, and the ladder by which they came."""

    points: Array
    log_density: Array
    ladder: tuple[Rung, ...]


def moves_per_rung(dim: int) -> int:
    return min(2 + dim // 3, 12)


def chains_on(
    rung: Rung,
    target: Target,
    source: Mixture,
    points: Array,
    log_density: Array,
    rng: np.random.Generator,
) -> Chains:
    """Chains on source^(1 - power) times target^power."""

    def log_goal(points: Array, log_density: Array, log_guide: Array) -> Array:
        return rung.power * log_density + (1 - rung.power) * source.log_density(points)

    return Chains(
        target, points, log_density, rung.guide, rung.library, rng, log_goal, rung.log_sizes
    )


def temper(
    target: Target,
    source: Mixture,
    points: Array,
    log_density: Array,
    particles: int,
    rng: np.random.Generator,
    survival: float = EXPLORING_SURVIVAL,
) -> Cloud:
    """Temper draws from `source`, choosing each rung from the particles as they go."""
    power, guide, log_sizes = 0.0, source, None
    ladder: list[Rung] = []
    while power < 1:
        log_ratio = log_density - source.log_density(points)
        wanted = survival * min(particles, np.isfinite(log_ratio).sum())
        stride = _stride(log_ratio, 1 - power, wanted if len(ladder) < MOST_RUNGS else 0)
        power = 1.0 if stride == 1 - power else power + stride
        weights = normalised(stride * log_ratio)
        live = weights > 0
        guide = clusters.split(guide, points[live], weights[live])
        guide = clusters.pruned(clusters.update(guide, points[live], weights[live], 2))
        rows = resample(weights, particles, rng)
        rung = Rung(power, guide, points[rows], log_sizes)
        chains = chains_on(rung, target, source, points[rows], log_density[rows], rng)
        for _ in range(moves_per_rung(target.dim)):
            chains.step()
        points, log_density, log_sizes = chains.points, chains.log_density, chains.log_sizes
        ladder.append(rung)
    return Cloud(points, log_density, tuple(ladder))


def _stride(log_ratio: Array, longest: float, wanted: float) -> float:
    """The increase in power that leaves `wanted` effective particles."""

    def surplus(log_stride: float) -> float:
        return effective_size(normalised(np.exp(log_stride) * log_ratio)) - wanted

    if surplus(np.log(longest)) >= 0:
        return longest
    return float(np.exp(optimize.brentq(surplus, -250, np.log(longest), xtol=0.02)))
