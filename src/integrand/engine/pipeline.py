"""The order of the stages, and what happens when one finds a fault."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.adapt import Learner
from integrand.engine.audit import Findings, audit, ceiling_for
from integrand.engine.recall import Sightings
from integrand.engine.bridge import bridge_route
from integrand.engine.estimate import Sampler, beyond_largest, integral_of, weight_checks
from integrand.engine.explore import explore
from integrand.engine.goal import Goal
from integrand.engine.search import as_mixture
from integrand.engine.shapes import DEBUG
from integrand.errors import ModelError
from integrand.numerics import clusters
from integrand.numerics.weights import normalised, resample
from integrand.records import Array, Check, Outcome, Sample
from integrand.run.sanity import check_model, check_undefined
from integrand.run.target import OutOfCalls, Target

METHOD = "adaptive importance sampling"
# After this many repairs of the proposal, the sturdy route takes over.
MOST_REPAIRS = 6
# Below this efficiency, the weights' variance is too poorly known to give an error.
HOPELESS = 0.02
# Learning may use this share of the calls that are left, and never more than this many.
LEARNING_SHARE = 0.4
LEARNING_CALLS = 400_000
# A sample is extended a little past its need, so that a second extension is rare.
OVERSHOOT = 1.06
NEW_LUMP_SHARE = 0.2


def integrate(
    target: Target, goal: Goal, rng: np.random.Generator, hints: Array, n_starts: int | None = None
) -> Outcome:
    """The whole of `fit`. The outcome may hold failed checks."""
    if target.dim == 0:
        return _without_parameters(target)
    learner = outcome = None
    try:
        learner = Learner(target, explore(target, n_starts, hints, rng), rng)
        outcome = by_importance(learner, goal)
        if outcome is None:
            outcome = bridge_route(learner, goal)
    except OutOfCalls:
        if outcome is None:
            return _unfinished(target, learner)
    assert learner is not None
    return _described(outcome, learner)


def by_importance(learner: Learner, goal: Goal) -> Outcome | None:
    """Learn, audit and sample, repairing the proposal until all checks pass or hope ends."""
    target, sightings = learner.target, Sightings(learner.target, learner.survey)
    is_patched, missing = False, []
    for _ in range(MOST_REPAIRS + 1):
        learner.learn(
            goal, min(LEARNING_CALLS, LEARNING_SHARE * target.calls_left), insist=is_patched
        )
        is_patched = False
        if learner.efficiency < HOPELESS:
            if learner.best_efficiency < 2 * HOPELESS:
                break
            learner.refit()  # A sudden drop means that the last batch found new mass.
            continue

        planned = min(goal.draws_needed(learner.efficiency), target.calls_left)
        pool, ceiling = learner.pool.weighted(), ceiling_for(planned)
        points, heights = sightings.overlooked(learner.proposal, pool, ceiling)
        if len(found := sightings.new_peaks(points, heights)):
            learner.add_lump(as_mixture(found, 0.3), NEW_LUMP_SHARE)
            is_patched = True
            continue
        starved = sightings.starved(pool)
        suspects = np.vstack([points, starved.points]), np.concatenate([heights, starved.heights])
        findings = audit(target, learner.proposal, pool, suspects, ceiling, learner.rng)
        if DEBUG:
            print(
                "audit",
                findings.check.figure,
                findings.unseen_mass,
                target.calls,
                len(points),
                len(starved),
            )
        if is_patched := not findings.check.passed:
            missing.append(findings.unseen_mass)
            if len(missing) > 2 and missing[-1] > missing[-3] / 2:
                break  # Patches are not closing the gap.
            learner.patch(findings.points, findings.log_density)
            continue

        outcome = _sampled(learner, goal, planned, findings)
        if DEBUG:
            print(
                "sample",
                len(outcome.sample.points),
                outcome.log_integral,
                outcome.error,
                outcome.ess,
                {k: round(c.figure, 4) for k, c in outcome.checks.items()},
            )
        is_short = goal.shortfall(outcome.error, outcome.ess) > 1
        if not outcome.failures and (not is_short or target.calls_left < planned):
            return outcome
        learner.absorb(outcome.sample)
    return None


def _sampled(learner: Learner, goal: Goal, planned: float, findings: Findings) -> Outcome:
    """A fresh sample, extended until it meets the goal, unless it shows the proposal to be poor."""
    target = learner.target
    target.enter("sampling")
    sampler = Sampler(target, learner.proposal, learner.rng)
    # Sobol points usually beat the plan, which assumes independent draws.
    size = max(OVERSHOOT * goal.ess / learner.efficiency, 0.6 * planned)
    while True:
        before, sample = len(sampler.sample.points), sampler.grow_to(size)
        log_integral, error, ess = integral_of(sample)
        checks = weight_checks(sample)
        unseen = max(findings.unseen_mass, beyond_largest(checks))
        error = float(np.hypot(error, unseen))
        shortfall, drawn = goal.shortfall(error, ess), len(sample.points)
        size = OVERSHOOT * shortfall * drawn
        is_poor = size > 2.5 * planned or not all(check.passed for check in checks.values())
        if shortfall <= 1 or is_poor or drawn == before:
            break
        size = min(size, 2 * drawn)
    checks["audit"] = findings.check
    return Outcome(METHOD, log_integral, error, sample, ess, checks, unseen_mass=unseen)


def _described(outcome: Outcome, learner: Learner) -> Outcome:
    """The outcome, with its modes and with what the run could have missed."""
    target, sample, peaks = learner.target, outcome.sample, learner.survey.search.relevant
    target.ledger.max_calls = np.inf  # The last check is owed even when the budget is spent.
    mode_index = np.zeros(len(sample.points), int)
    if len(peaks) > 1 and np.isfinite(outcome.log_integral):
        rows = resample(normalised(sample.log_weight), 2000, learner.rng)
        lumps = clusters.update(as_mixture(peaks), sample.points[rows], np.ones(len(rows)), 2)
        mode_index = lumps.responsibilities(sample.points).argmax(0)
    return replace(
        outcome,
        mode_points=peaks.points,
        mode_index=mode_index,
        smallest_basin=learner.survey.smallest_basin,
        notes=check_undefined(target, sample, learner.rng),
        proposal=learner.proposal,
    )


def _unfinished(target: Target, learner: Learner | None) -> Outcome:
    """What little is known when the calls run out before a sample has been drawn and checked."""
    points, log_density, log_weight = np.zeros((2, target.dim)), np.full(2, np.nan), np.zeros(2)
    log_integral = np.nan
    if learner is not None and learner.rounds:
        pool = learner.pool.weighted()
        points, log_density, log_integral = pool.points, pool.log_density, pool.log_integral
        log_weight = np.log(pool.weights)
    remedy = f"The budget of {target.ledger.max_calls:,.0f} calls is too small. Raise max_calls."
    check = Check(1, 0, "whether the calls ran out before the checks had passed", remedy)
    sample = Sample(points, log_density, log_weight, np.arange(len(points)) % 2)
    return Outcome(METHOD, log_integral, np.inf, sample, 0.0, {"out_of_calls": check})


def _without_parameters(target: Target) -> Outcome:
    points = np.empty((2, 0))
    log_density = target(points)
    if not np.isfinite(log_density[0]):
        raise ModelError("The model has no parameters, and its log likelihood is NaN or -inf.")
    check_model(target, points, log_density)
    sample = Sample(points, log_density, log_density, np.arange(2))
    return Outcome(
        "direct evaluation", float(log_density[0]), 0.0, sample, np.inf, {}, smallest_basin=0.0
    )
