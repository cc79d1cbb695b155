"""Choose the route and the front that suit a model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.api.nested_result import NestedResult
from integrand.api.result import Result
from integrand.api.running import MAX_CALLS
from integrand.engine.goal import Goal
from integrand.engine.nested.outcome import NestedOutcome
from integrand.engine.nested.pipeline import integrate_nested
from integrand.engine.pipeline import integrate
from integrand.latent.marginal import MarginalModel
from integrand.model.model import Model
from integrand.records import Array, Outcome
from integrand.run.target import Target

REFERENCE_GOAL = Goal(0.01, 2000)


def integrated(
    target: Target, goal: Goal, rng: np.random.Generator, hints: Array, n_starts: int | None = None
) -> Outcome:
    """The outcome of `fit`, which may hold failed checks."""
    if isinstance(target.model, MarginalModel):
        return integrate_nested(target, goal, rng, hints, n_starts)
    return integrate(target, goal, rng, hints, n_starts)


def result_for(
    model: Model, outcome: Outcome, calls: int, seed: int, reference: Result | None = None
) -> Result:
    if not isinstance(model, MarginalModel):
        return Result(model, outcome, calls, seed, reference)
    if reference is None and np.isfinite(outcome.error) and not isinstance(outcome, NestedOutcome):
        # The outcome knows nothing of the inner bias, so it is measured against one that does.
        target, rng = Target(model, MAX_CALLS), np.random.default_rng([seed, 2])
        checked = integrated(target, REFERENCE_GOAL, rng, np.empty((0, target.dim)))
        reference, calls = NestedResult(model, checked, target.calls, seed), calls + target.calls
        distance = np.hypot(
            outcome.log_integral - checked.log_integral, reference.log_integral.error
        )
        outcome = replace(outcome, error=max(outcome.error, float(distance)))
    return NestedResult(model, outcome, calls, seed, reference)
