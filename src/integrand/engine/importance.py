"""The fast route: learn a proposal, audit it, repair it, and importance-sample."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.adapt import Learner
from integrand.engine.audit import Findings, audit, ceiling_for
from integrand.engine.estimate import Sampler, beyond_largest, integral_of, weight_checks
from integrand.engine.goal import OVERSHOOT, Goal
from integrand.engine.recall import Sightings
from integrand.records import Outcome

METHOD = "adaptive importance sampling"
MOST_REPAIRS = 6
# Below this efficiency, the weights' variance is too poorly known to give an error.
HOPELESS = 0.02
# Each spell of learning may use this share of the calls that are left, and no more than this many.
# Among ripples, what is not learned soon is better left to the chains.
LEARNING_SHARE = 0.4
LEARNING_CALLS, RIPPLED_CALLS = 400_000, 100_000
# A posterior that is hard to learn has more places to hide mass. The audit gets this share of the
# route's calls, and as much again after each failure.
AUDIT_SHARE = 0.1
# The far slices that a proposal misses may hold this share of the tolerance. Only the nearest are
# measured, so the error takes in this multiple of them.
MISSED_SHARE, SLICE_MARGIN = 0.2, 1.5
# A sample that would have to be this many times its plan shows that the proposal needs mending.
OVERRUN = 2.5
# Mass that is missed in many small places cannot be patched, but a larger sample meets it. The plan
# grows this many times when a patch has not sufficed.
ESCALATION = 3.0
# Where the likelihood ripples, missed mass lies in more places than an audit visits. If one finds
# this share of the tolerance beside a proposal this poor, or after a patch, no patch will do.
RIPPLED_SHARE, RIPPLED_EFFICIENCY = 0.5, 0.15


def importance_route(learner: Learner, sightings: Sightings, goal: Goal) -> Outcome | None:
    """An outcome that has passed every check, or None if repairs do not lead to one."""
    target, first_call = learner.target, learner.target.calls
    unseen: list[float] = []
    fewest_draws, most_calls = 0.0, RIPPLED_CALLS if learner.survey.rippling else LEARNING_CALLS
    for _ in range(MOST_REPAIRS + 1):
        learner.learn(goal, min(most_calls, LEARNING_SHARE * target.calls_left))
        is_poor = learner.survey.rippling and learner.efficiency < RIPPLED_EFFICIENCY
        if is_poor and target.calls - first_call > RIPPLED_CALLS / 2:
            break
        if learner.efficiency < HOPELESS:
            if learner.best_efficiency < 2 * HOPELESS:
                break
            learner.refit()  # A sudden drop means that the last batch found new mass.
            continue

        planned = min(max(goal.draws_needed(learner.efficiency), fewest_draws), target.calls_left)
        pool, ceiling = learner.pool.weighted(), ceiling_for(planned)
        overlooked = sightings.overlooked(learner.proposal, pool, ceiling)
        if learner.add_peaks(sightings.new_peaks(*overlooked)):
            continue

        beyond = learner.reach_further(ceiling / 4, MISSED_SHARE * goal.tolerance)
        suspects = sightings.with_starved(overlooked, pool)
        calls = min(
            AUDIT_SHARE * (1 + len(unseen)) * (target.calls - first_call + planned),
            target.calls_left / 8,
        )
        findings = audit(target, learner.proposal, pool, suspects, ceiling, calls, learner.rng)
        if not findings.check.passed:
            learner.patch(findings.points, findings.log_density)
            sightings.add(findings.points[-1:], findings.log_density[-1:])
            unseen.append(findings.unseen_mass)
            is_diffuse = learner.survey.rippling and unseen[-1] > RIPPLED_SHARE * goal.tolerance
            if is_diffuse and (len(unseen) > 1 or is_poor):
                break
            if len(unseen) > 1:
                fewest_draws = min(ESCALATION * planned, target.calls_left / 2)
            if len(unseen) > 2 and unseen[-1] > unseen[-3] / 2:
                break  # Patches are not closing the gap.
            continue

        findings = replace(findings, unseen_mass=max(findings.unseen_mass, SLICE_MARGIN * beyond))
        sampler = Sampler(learner.target, learner.proposal, learner.rng)
        outcome = sampled(sampler, learner.efficiency, goal, planned, findings)
        is_short = goal.shortfall(outcome.error, outcome.ess) > 1
        if not outcome.failures and (not is_short or target.calls_left < planned):
            return outcome
        learner.absorb(outcome.sample)
    return None


def sampled(
    sampler: Sampler, efficiency: float, goal: Goal, planned: float, findings: Findings
) -> Outcome:
    """A fresh sample, extended until it meets the goal, unless it shows the proposal to be poor."""
    sampler.target.enter("sampling")
    # Sobol points usually beat the plan, which assumes independent draws.
    size = max(OVERSHOOT * goal.ess / efficiency, 0.6 * planned)
    while True:
        before, sample = len(sampler.sample.points), sampler.grow_to(size)
        log_integral, error, ess = integral_of(sample)
        checks = weight_checks(sample) | {"audit": findings.check}
        unseen = max(findings.unseen_mass, beyond_largest(checks))
        error = float(np.hypot(error, unseen))
        outcome = Outcome(METHOD, log_integral, error, sample, ess, checks, unseen_mass=unseen)
        shortfall, drawn = goal.shortfall(error, ess), len(sample.points)
        size = OVERSHOOT * shortfall * drawn
        sampler.target.report(error, size - drawn)
        if shortfall <= 1 or outcome.failures or size > OVERRUN * planned or drawn == before:
            return outcome
        size = min(size, 2 * drawn)
