"""Choose the route and the front that suit a model."""

from __future__ import annotations

import numpy as np

from integrand.api.result import Result
from integrand.engine.goal import Goal
from integrand.engine.pipeline import integrate
from integrand.model.model import Model
from integrand.records import Array, Outcome
from integrand.run.target import Target


def integrated(
    target: Target, goal: Goal, rng: np.random.Generator, hints: Array, n_starts: int | None = None
) -> Outcome:
    """The outcome of `fit`, which may hold failed checks."""
    return integrate(target, goal, rng, hints, n_starts)


def result_for(
    model: Model, outcome: Outcome, calls: int, seed: int, reference: Result | None = None
) -> Result:
    return Result(model, outcome, calls, seed, reference)
