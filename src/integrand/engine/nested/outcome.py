"""Turn a first posterior into one that accounts for the inner bias."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from integrand.engine.estimate import integral_of
from integrand.engine.goal import Goal
from integrand.engine.nested.correction import GROUPS, correction, jackknife_error
from integrand.engine.nested.marginals import Marginals
from integrand.engine.nested.readings import Readings
from integrand.latent.gauge import Gauge
from integrand.numerics.weights import log_sum_exp, normalised, resample
from integrand.records import Check, Outcome
from integrand.run.target import OutOfCalls

# Readings of the bias, for large models and for those that are batched.
READINGS, CHEAP_READINGS = 32, 96
READINGS_PER_DIMENSION = 6
# So few latents leave a wide posterior, and their tails need more readings than the evidence does.
FEW_LATENTS, FEW_LATENTS_FACTOR = 30, 3
# This many of the readings also look for a second mode.
PROBED = 6
MOST_READINGS = 1024
# More readings are asked for than seem needed, by this factor, since the noise is an estimate.
SPARE = 1.2
# The first readings aim to keep their noise within this share of the tolerance.
NOISE_SHARE = 0.7
MOST_MOMENTS = 2**26
# Weights can carry a correction that leaves this share of the effective draws.
LEAST_OVERLAP = 0.1
MOST_REJECTED = 0.35
# A bias that varies more than this about its fit would reshape the posterior unseen.
MOST_MISFIT = 0.1
# A rule whose last two rungs differ by more than this has not begun to converge.
MOST_DOUBT = 1.0


@dataclass(frozen=True)
class NestedOutcome(Outcome):
    """An outcome for the hyperparameters, in which the inner bias is accounted for."""

    marginals: Marginals | None = None
    alternatives: Any = None  # (GROUPS, points): log weights, each without a group of readings
    whole: Outcome | None = None  # the outcome for the full model, if that was fitted instead


def corrected(outcome: Outcome, readings: Readings, goal: Goal, budget: float) -> NestedOutcome:
    """Read the bias at draws of the posterior, until the goal is met or the budget is spent."""
    target, gauge, sample = readings.target, readings.gauge, outcome.sample
    target.enter("correcting")
    weights, joint = normalised(sample.log_weight), gauge.inner.joint
    fewest, ledger = max(READINGS, READINGS_PER_DIMENSION * target.dim), target.ledger
    count = max(CHEAP_READINGS, fewest) if joint.batch > 1 else fewest
    if gauge.is_sampled and joint.layout.size <= FEW_LATENTS:
        count *= FEW_LATENTS_FACTOR
    most = min(MOST_READINGS, MOST_MOMENTS / joint.layout.size)
    aim = NOISE_SHARE * goal.tolerance * math.sqrt(count), budget / count
    while True:
        before = gauge.work
        for row in resample(weights, count := GROUPS * -(-count // GROUPS), readings.rng):
            ledger.is_short_of_time = ledger.clock.seconds_left < 0
            if ledger.is_short_of_time or target.calls_left < 1:
                break
            gauge.aim(*aim)
            readings.add(sample.points[row], probe=len(readings.points) < PROBED)
        if len(readings.points) < fewest:
            raise OutOfCalls
        found, taken = correction(readings, sample), len(readings.points)
        log_weights = sample.log_weight + found.log_factors
        doubt = abs(float(np.mean(readings.doubts)))
        noise = float(np.hypot(jackknife_error(log_sum_exp(log_weights.T)), found.misfit / 2))
        error = float(np.linalg.norm([outcome.error, noise, doubt]))
        affordable = count * (budget - gauge.work) / max(gauge.work - before, 1)
        # The noise falls as the root of the readings, and the rest of the error does not.
        room = goal.tolerance**2 - (error**2 - noise**2)
        wanted = taken * (SPARE * noise**2 / room - 1) if room > 0 else taken * (noise > error / 2)
        is_limit = wanted == 0 or most - taken < GROUPS
        count = math.ceil(min(wanted, taken, affordable, most - taken))
        is_spent = ledger.is_short_of_time or min(affordable, target.calls_left) < GROUPS
        if error <= goal.tolerance or is_limit or is_spent:
            break
    weighted = replace(sample, log_weight=log_weights[0])
    log_integral, _, ess = integral_of(weighted) if target.dim else (log_weights[0, 0], 0, np.inf)
    bias = float(found.shares[0] @ readings.biases)
    checks = _checks(gauge, doubt, found.misfit, 1 - ess / outcome.ess if target.dim else 0.0)
    notes = list(outcome.notes)
    if abs(bias) > error:
        notes += [f"The inner approximation was off by about {-bias:.3g} nats. That is corrected."]
    obstacle = ""
    if error > goal.tolerance and is_limit:
        obstacle = "The inner bias cannot be measured more closely, however many calls are allowed."
        notes += [obstacle]
    elif error <= goal.tolerance and outcome.ess >= goal.ess > ess:
        obstacle = "Correcting the inner bias cost some of the draws. Raise min_ess."
    # A rule's doubt is shared among its blocks, and so is far smaller for each latent.
    misplaced, unsettled = outcome.unseen_mass, 0 if gauge.is_sampled else doubt
    latent_doubt = found.misfit + 2 * (misplaced + unsettled / len(joint.layout.is_filled))
    changes: dict[str, Any] = {
        "method": f"nested Laplace and {outcome.method}",
        "log_integral": float(log_integral),
        "error": error,
        "sample": weighted,
        "ess": ess,
        "checks": {**outcome.checks, **checks},
        "notes": tuple(notes),
        "obstacle": obstacle,
        "unseen_mass": float(np.hypot(misplaced, unsettled / 2)),
        "marginals": Marginals.of(readings, found.shares, latent_doubt),
        "alternatives": log_weights[1:],
    }
    return NestedOutcome(**(vars(outcome) | changes))


def _checks(gauge: Gauge, doubt: float, misfit: float, lost: float) -> dict[str, Check]:
    remedy = (
        "The latents are too far from normal given the hyperparameters. Reparametrise them, or "
        "leave the worst of them to fit."
    )
    inner = (
        Check(
            gauge.rejected, MOST_REJECTED, "share of moves that the latents' chains refused", remedy
        )
        if gauge.is_sampled
        else Check(doubt, MOST_DOUBT, "change in the log likelihood with more nodes", remedy)
    )
    meaning = "share of the effective draws lost to correcting the bias"
    return {
        "inner_integral": inner,
        "bias_fit": Check(misfit, MOST_MISFIT, "variance of the bias about its fit", remedy),
        "inner_bias": Check(lost, 1 - LEAST_OVERLAP, meaning, remedy),
    }
