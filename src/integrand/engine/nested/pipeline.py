"""Integrate over the hyperparameters, and correct the bias of the inner approximation."""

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
from integrand.engine.nested.summit import (
    LARGEST_SHIFT,
    lone_summit,
    polished,
    recentred,
    shift_of,
    tilted,
)
from integrand.engine.nested.surrogate import Surrogate, by_surrogate
from integrand.engine.pipeline import integrate
from integrand.errors import ModelError
from integrand.latent.gauge import Gauge, gauge_for
from integrand.latent.marginal import MarginalModel
from integrand.numerics.weights import log_sum_exp, normalised, resample
from integrand.records import Array, Check, Outcome
from integrand.run.target import OutOfCalls, Target

# Climbs from the prior and readings of the bias, for large models and for those that are batched.
STARTS, CHEAP_STARTS = 4, 16
READINGS, CHEAP_READINGS = 32, 96
READINGS_PER_DIMENSION = 6
# This many of the readings also look for a second mode.
PROBED = 6
# The chains may handle this many numbers for each call of the budget: about a minute by default.
WORK_PER_CALL = 1000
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


def integrate_nested(
    target: Target, goal: Goal, rng: np.random.Generator, hints: Array, n_starts: int | None
) -> NestedOutcome:
    """The whole of `fit` for a `MarginalModel`. The outcome may hold failed checks."""
    model = target.model
    assert isinstance(model, MarginalModel)
    model.forget()
    if not model.integral.is_traced:
        return _by_full_model(target, model, goal, rng, hints, n_starts)
    budget = WORK_PER_CALL * target.calls_left
    readings = Readings(target, gauge_for(model.integral.inner, model.nodes), rng)
    # The weights that correct the bias cost some of the effective draws.
    outer_goal = Goal(goal.tolerance, 3 * goal.ess)
    try:
        outcome = _by_surrogate(target, model, readings, outer_goal, hints, n_starts)
        if outcome is None:
            outcome = integrate(
                target, Goal(goal.tolerance / 2, 1.5 * goal.ess), rng, hints, n_starts
            )
    except ModelError as failure:
        if model.integral.failures and failure not in model.integral.failures:
            raise ModelError(f"{model.integral.failures[-1]} {failure}") from None
        raise
    if outcome.failures:
        return NestedOutcome(**vars(outcome))
    return _corrected(outcome, readings, goal, budget)


def _by_surrogate(
    target: Target,
    model: MarginalModel,
    readings: Readings,
    goal: Goal,
    hints: Array,
    n_starts: int | None,
) -> Outcome | None:
    """A first posterior, if it has one smooth summit. Only a steep bias is already in it."""
    rng, rough = readings.rng, Target(model.plain())
    rough.ledger, is_cheap = target.ledger, readings.gauge.inner.joint.batch > 1
    n_starts = n_starts or (CHEAP_STARTS if is_cheap else STARTS)
    if target.dim == 0 or (summit := lone_summit(rough, n_starts, hints, rng)) is None:
        return None
    target.enter("interpolating")
    summit, read = polished(target, summit), readings.true_density
    is_biased = readings.gauge.is_sampled or model.nodes is not None
    shift = shift_of(read, summit) if is_biased else np.zeros(target.dim)
    if not np.linalg.norm(shift) > LARGEST_SHIFT:
        outcome = by_surrogate(target.with_gradient, Surrogate(summit, is_noisy=False), goal, rng)
    else:
        plane = None if is_cheap else tilted(target, read, summit, shift)
        evaluate, summit = plane or (read, recentred(read, summit))
        copy = Surrogate(summit, is_noisy=readings.gauge.is_sampled and plane is None)
        outcome = by_surrogate(evaluate, copy, goal, rng)
        readings.sampled = None if outcome is None else copy
    return outcome and replace(outcome, smallest_basin=1 - 0.05 ** (1 / (n_starts + 1)))


def _corrected(outcome: Outcome, readings: Readings, goal: Goal, budget: float) -> NestedOutcome:
    """Read the bias at draws of the posterior, until the goal is met or the budget is spent."""
    target, gauge, sample = readings.target, readings.gauge, outcome.sample
    target.enter("correcting")
    weights, joint = normalised(sample.log_weight), gauge.inner.joint
    fewest, ledger = max(READINGS, READINGS_PER_DIMENSION * target.dim), target.ledger
    count = max(CHEAP_READINGS, fewest) if joint.batch > 1 else fewest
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
    corrected = replace(sample, log_weight=log_weights[0])
    log_integral, _, ess = integral_of(corrected) if target.dim else (log_weights[0, 0], 0, np.inf)
    bias = float(found.shares[0] @ readings.biases)
    checks = _checks(gauge, doubt, found.misfit, 1 - ess / outcome.ess if target.dim else 0.0)
    notes = list(outcome.notes)
    if abs(bias) > error:
        notes += [f"The inner approximation was off by about {-bias:.3g} nats. That is corrected."]
    if error > goal.tolerance and is_limit:
        notes += ["The inner bias cannot be measured more closely, however many calls are allowed."]
    # A rule's doubt is shared among its blocks, and so is far smaller for each latent.
    misplaced, unsettled = outcome.unseen_mass, 0 if gauge.is_sampled else doubt
    latent_doubt = found.misfit + 2 * (misplaced + unsettled / len(joint.layout.is_filled))
    changes: dict[str, Any] = {
        "method": f"nested Laplace and {outcome.method}",
        "log_integral": float(log_integral),
        "error": error,
        "sample": corrected,
        "ess": ess,
        "checks": {**outcome.checks, **checks},
        "notes": tuple(notes),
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


def _by_full_model(
    target: Target,
    model: MarginalModel,
    goal: Goal,
    rng: np.random.Generator,
    hints: Array,
    n_starts: int | None,
) -> NestedOutcome:
    """Without derivatives, a few more dimensions cost less than an inner search at each point."""
    full = Target(model.full)
    full.ledger = target.ledger
    is_hyper = np.concatenate(
        [
            np.full(p.support.size, name in model.parameters)
            for name, p in full.space.parameters.items()
        ]
    )
    starts = np.zeros((len(hints), full.dim))
    starts[:, is_hyper] = hints
    whole = integrate(full, goal, rng, starts, n_starts)
    changes: dict[str, Any] = {
        "method": f"{whole.method} of the full model",
        "sample": replace(whole.sample, points=whole.sample.points[:, is_hyper]),
        "mode_points": whole.mode_points.reshape(-1, full.dim)[:, is_hyper],
        "proposal": None,
    }
    return NestedOutcome(**(vars(whole) | changes), whole=whole)
