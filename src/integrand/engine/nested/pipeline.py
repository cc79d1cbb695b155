"""Integrate over the hyperparameters, and correct the bias of the inner approximation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from integrand.engine.goal import Goal
from integrand.engine.nested.outcome import NestedOutcome, corrected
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
from integrand.engine.search import unseen_share
from integrand.errors import ModelError
from integrand.latent.gauge import gauge_for
from integrand.latent.marginal import MarginalModel
from integrand.records import Array, Outcome
from integrand.run.target import Target

# Climbs from the prior, for large models and for those that are batched.
STARTS, CHEAP_STARTS = 4, 16
# The chains may handle this many numbers for each call of the budget: about a minute by default.
WORK_PER_CALL = 1000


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
    return corrected(outcome, readings, goal, budget)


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
    return outcome and replace(outcome, smallest_basin=unseen_share(n_starts + 1))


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
