"""Thermodynamic integration (Gelman and Meng 1998, Statistical Science 13, 163)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.adapt import Learner
from integrand.engine.explore import explore
from integrand.engine.goal import Goal
from integrand.engine.population import REPLICATES, Population
from integrand.numerics.mixture import Mixture
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import log_mean_exp, normalised
from integrand.records import Array, Estimate, Outcome
from integrand.run.target import Target

# The reference need only overlap the posterior, so it is learned briefly.
ROUGH_FIT = Goal(0.03, 1000)
LEARNING_SHARE = 0.1
# A step is halved while the rule is off by more than this across it, as far as this share of the
# budget allows.
BUDGET_SHARE = 0.7
STEP_ERROR = 1e-3
MOST_HALVINGS = 8
# Halving makes the ladder about this many times longer than the pilot's.
RUNG_GROWTH = 4
# Where the density falls this many nats within a step, the integrand has no useful mean. That
# region counts as forbidden, and its share enters as a ratio of volumes.
VANISHED = 8.0


def fitted(target: Target, hints: Array, rng: np.random.Generator) -> Mixture:
    """A mixture near the posterior, from which the path is short."""
    learner = Learner(explore(target, None, hints, rng), rng)
    learner.learn(ROUGH_FIT, LEARNING_SHARE * target.calls_left)
    return learner.proposal


def thermodynamic(
    target: Target, source: Mixture, label: str, n_particles: int | None, rng: np.random.Generator
) -> Outcome:
    """Integrate the mean log ratio of target to source over the power.

    The rule is the trapezoid with the variance correction of Friel, Hurn and Wyse (2014, Statistics
    and Computing 24, 709). The same particles give the stepping-stone estimate of Xie et al. (2011,
    Systematic Biology 60, 150), which has no discretisation error.
    """
    population = Population(target, source, n_particles, rng, RUNG_GROWTH)
    cost = REPLICATES * population.size * population.moves
    total, discretisation, influence, rungs = 0.0, 0.0, np.zeros(REPLICATES), 0
    path = []
    for done, rung in enumerate(population.ladder):
        while population.power < rung.power:
            before, left = population.log_ratio, rung.power - population.power
            # Each halving adds about one rung.
            spare = BUDGET_SHARE * target.calls_left / cost - (len(population.ladder) - done)
            top = before.max()
            for halvings in range(1 + int(np.clip(spare, 0, MOST_HALVINGS))):
                step = left / 2**halvings
                if (gap := _rule_error(step * (before - top))) < STEP_ERROR:
                    break
            path.append((population.power, *_height(step * (before - top), step, top)))
            population.advance(replace(rung, power=rung.power - (left - step)))
            start, end = step * (before - top), step * (population.log_ratio - top)
            total += step * top + _trapezoid(start, end, np.ones(end.shape))
            influence += _influence(start, with_share=True) + _influence(end, with_share=False)
            discretisation, rungs = discretisation + gap, rungs + 1
    path.append((population.power, *_height(end, step, top)))

    stones = population.outcome(f"thermodynamic integration from {label}, over {rungs} rungs")
    error = np.hypot(error_of_sum(influence / REPLICATES, np.arange(REPLICATES)), discretisation)
    beside = Estimate(stones.log_integral, stones.error, "log integral", "stepping stones")
    note = (
        f"Stepping stones give {beside}. The ladder's discretisation adds {discretisation:.2g} to "
        "the method's own error."
    )
    return replace(
        stones,
        log_integral=float(total),
        error=float(error),
        estimates={"stepping_stone": beside},
        notes=(*stones.notes, note),
        path=np.array(path),
    )


def _height(gains: Array, step: float, top: float) -> tuple[float, float]:
    """The mean log ratio that the rule uses at one end of a step, and its error."""
    error = error_of_sum(2 * _influence(gains, with_share=False), np.arange(REPLICATES))
    return top + _moments(gains, np.ones(gains.shape))[0] / step, float(error / REPLICATES / step)


def _moments(gains: Array, weights: Array) -> tuple[float, float]:
    kept = _surviving(gains)
    mean = np.average(gains[kept], weights=weights[kept])
    return mean, np.average((gains[kept] - mean) ** 2, weights=weights[kept])


def _surviving(gains: Array) -> Array:
    """The particles that a step does not wipe out, beside the typical survivor."""
    finite = np.isfinite(gains)
    return gains > normalised(gains[finite]) @ gains[finite] - VANISHED


def _trapezoid(start: Array, end: Array, end_weights: Array) -> float:
    """One step's log ratio of integrals, from the log gains across it at both of its ends."""
    first, last = _moments(start, np.ones(start.shape)), _moments(end, end_weights)
    log_share = np.log(_surviving(start).mean())
    return float(log_share + (first[0] + last[0]) / 2 - (last[1] - first[1]) / 12)


def _rule_error(gains: Array) -> float:
    """The rule's error on the particles themselves, whose exact ratio is their mean weight."""
    return abs(_trapezoid(gains, gains, np.exp(gains)) - log_mean_exp(gains.ravel()))


def _influence(gains: Array, *, with_share: bool) -> Array:
    """How far each replicate pulls one end's part of the trapezoid, to first order."""
    kept = _surviving(gains)
    pulls = np.where(kept, (gains - gains[kept].mean()) / 2 + with_share, 0)
    return pulls.mean(1) / kept.mean()
