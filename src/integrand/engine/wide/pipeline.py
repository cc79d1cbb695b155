"""The order of the stages of `fit` in many dimensions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.audit import ceiling_for
from integrand.engine.estimate import Sampler
from integrand.engine.goal import Goal
from integrand.engine.importance import sampled
from integrand.engine.limits import MAX_DIMENSION
from integrand.engine.wide.audit import audit, fallen_in
from integrand.engine.wide.frame import TAIL_SHARE
from integrand.engine.wide.ladder import MOST_ENTRIES, ladder_route
from integrand.engine.wide.normal import Fitted
from integrand.engine.wide.search import explore
from integrand.errors import ModelError
from integrand.records import Array, Outcome
from integrand.run.target import Target

# Beyond this variance of the log weights, chains are cheaper than weights, and the audit fails.
MOST_VARIANCE = 1.0
METHOD = "importance sampling with a normal fitted to gradients"


def integrate_wide(
    target: Target, goal: Goal, rng: np.random.Generator, hints: Array, n_starts: int | None
) -> Outcome:
    """Fit a normal and audit it. Importance-sample if that will do, and otherwise run chains."""
    if not target.has_gradient:
        raise ModelError(
            f"It has {target.dim:,} free parameters, and without a gradient the limit is "
            f"{MAX_DIMENSION}. Declare SciPy priors, or write the model for integrand.from_jax."
        )
    # Data that were simulated with the same seed would otherwise be the very draws of the normal.
    rng = np.random.default_rng(rng.integers(2**63, size=4))
    survey = explore(target, n_starts, hints, rng)
    frame = survey.best.frame
    u = fallen_in(frame, survey.suspects, rng)
    outcome = _weighted(survey.best, u, goal, rng) or ladder_route(survey, u, goal, rng)
    return replace(
        outcome,
        checks={"search": survey.check, **outcome.checks},
        mode_points=survey.summit[None],
        mode_index=np.zeros(len(outcome.sample.points), int),
        smallest_basin=survey.smallest_basin,
        proposal=frame.proposal,
    )


def _weighted(fitted: Fitted, u: Array, goal: Goal, rng: np.random.Generator) -> Outcome | None:
    """An outcome of importance sampling that has passed every check, if there is one."""
    target, efficiency = fitted.frame.target, (1 - TAIL_SHARE) * np.exp(-fitted.variance)
    planned = min(goal.draws_needed(efficiency), target.calls_left)
    if fitted.variance > MOST_VARIANCE or planned * target.dim > MOST_ENTRIES:
        return None
    findings = audit(fitted, u, ceiling_for(planned), rng)
    if findings is None or not findings.check.passed:
        return None
    sampler = Sampler(target, fitted.frame.proposal, rng)
    outcome = sampled(sampler, efficiency, goal, planned, findings)
    is_short = goal.shortfall(outcome.error, outcome.ess) > 1 and target.calls_left > planned
    return None if outcome.failures or is_short else replace(outcome, method=METHOD)
