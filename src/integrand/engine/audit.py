"""Look for mass that the proposal misses, which its own weights cannot show.

Chains sample the posterior times the importance weight, clipped to [1, ceiling]. That pulls them to
wherever the proposal is thin, and multiplies the time that they spend in any region that it misses
by the ceiling.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.engine.estimate import POOR_PROPOSAL
from integrand.engine.pool import Weighted
from integrand.numerics.mixture import Mixture
from integrand.numerics.moves import Chains
from integrand.numerics.weights import resample
from integrand.records import Array, Check
from integrand.run.target import Target

CHAINS = 32
CLONED = 6
MOST_EFFORT = 16
# A region is missed if its weights exceed 1% of the whole final sample's, or this at least.
LOWEST_CEILING = 50.0
# The chains may spend this share of their time in missed regions. That is under one chain, since
# a single one that stays there can stand for several percent of the mass.
TIME_ALLOWED = 0.025
# Chains in a missed region get this many spells to leave it, as they will if it is light.
SPELLS = 4
# Once they spend this share of their time there, and rising, they will not leave.
CROWDED = 0.15


@dataclass(frozen=True)
class Findings:
    """The states at which the chains were in a missed region, and what they imply."""

    points: Array
    log_density: Array
    check: Check
    unseen_mass: float


def ceiling_for(draws: float) -> float:
    return max(LOWEST_CEILING, draws / 100)


def audit(
    target: Target,
    proposal: Mixture,
    pool: Weighted,
    suspects: tuple[Array, Array],
    ceiling: float,
    calls: float,
    rng: np.random.Generator,
) -> Findings:
    """Run the chains from the pool, and from any `suspects`, given with their log densities.

    There are more and longer chains if `calls` allows them.
    """
    target.enter("auditing")

    def log_goal(points: Array, log_density: Array, log_guide: Array) -> Array:
        return log_density + np.clip(
            log_density - log_guide - pool.log_integral, 0, np.log(ceiling)
        )

    spell = min(6 + 3 * target.dim // 2, 40)
    effort = np.clip(calls / (2 * spell * CHAINS), 1, MOST_EFFORT) ** 0.5
    count, spell, cloned = (int(effort * size) for size in (CHAINS, spell, CLONED))
    library = resample(pool.weights, 512, rng)
    starts = _starts(proposal, pool, library, count, rng)
    points = np.vstack([pool.points[starts], suspects[0]])
    log_density = np.concatenate([pool.log_density[starts], suspects[1]])
    chains = Chains(target, points, log_density, proposal, pool.points[library], rng, log_goal)
    for step in range(1, spell + 1):
        chains.step(tune=False, tune_each=True)
        if step in (spell // 2, spell):
            # The chains that have found the thinnest places take over from those that found least.
            excess, rows = chains.log_density - chains.log_guide, np.arange(len(points))
            rows[np.argsort(excess[:count])[:cloned]] = np.argsort(-excess)[np.arange(cloned) // 2]
            chains.keep(rows)
    time_before = 1.0
    for _ in range(SPELLS):
        findings = _watched(chains, spell, ceiling)
        if findings.check.passed or findings.check.figure > max(time_before, CROWDED):
            break
        time_before = findings.check.figure
    return findings


def _watched(chains: Chains, steps: int, ceiling: float) -> Findings:
    states = chains.run(steps, tune=False, tune_each=True)
    points, log_density, log_guide = map(np.concatenate, states)
    pull = np.exp(chains.log_goal(points, log_density, log_guide) - log_density)
    return findings_from(points, log_density, pull, ceiling)


def findings_from(points: Array, log_density: Array, pull: Array, ceiling: float) -> Findings:
    """What the chains' states show, given the clipped weight at each."""
    missed = pull > 0.999 * ceiling
    check = Check(
        float(missed.mean()),
        TIME_ALLOWED,
        "time that chains spent where the proposal is thin",
        POOR_PROPOSAL,
    )
    return Findings(
        points[missed], log_density[missed], check, float((missed / pull).sum() / (1 / pull).sum())
    )


def _starts(
    proposal: Mixture, pool: Weighted, library: Array, count: int, rng: np.random.Generator
) -> Array:
    """Typical points with the largest weights, at the ends of the coordinates, and at random."""
    typical = pool.log_density >= pool.log_density[library].min() - 1
    rows = np.union1d(library, np.flatnonzero(typical & (pool.weights > 0))[-2000:])
    log_weight = pool.log_density[rows] - proposal.log_density(pool.points[rows])
    heaviest = rows[np.argsort(-log_weight)[: count // 3]]
    ends = np.unique([pool.points[rows].argmin(0), pool.points[rows].argmax(0)])
    outermost = rng.permutation(rows[ends])[: count // 2]
    return np.concatenate([heaviest, outermost, library])[:count]
