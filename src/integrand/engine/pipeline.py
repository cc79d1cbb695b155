"""The order of the stages of `fit`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.adapt import Learner
from integrand.engine.bridge import bridge_route
from integrand.engine.explore import explore
from integrand.engine.folding.folded import Folded
from integrand.engine.goal import Goal
from integrand.engine.importance import METHOD, importance_route
from integrand.engine.limits import MAX_DIMENSION
from integrand.engine.recall import Sightings
from integrand.engine.search import as_mixture
from integrand.engine.wide.pipeline import integrate_wide
from integrand.errors import ModelError
from integrand.numerics import clusters
from integrand.numerics.weights import normalised, resample
from integrand.records import Array, Check, Outcome, Sample
from integrand.run.sanity import check_model, check_undefined
from integrand.run.target import OutOfCalls, Target


def integrate(
    target: Target, goal: Goal, rng: np.random.Generator, hints: Array, n_starts: int | None = None
) -> Outcome:
    """The whole of `fit`. The outcome may hold failed checks."""
    if target.dim == 0:
        return _without_parameters(target)
    learner = None
    try:
        if target.dim > MAX_DIMENSION:
            outcome = integrate_wide(target, goal, rng, hints, n_starts)
        else:
            survey = explore(target, n_starts, hints, rng, folds=True)
            learner, sightings = Learner(survey, rng), Sightings(survey, rng)
            outcome = importance_route(learner, sightings, goal) or bridge_route(
                learner, sightings, goal
            )
    except OutOfCalls:
        return _unfolded(_unfinished(target, learner), learner)
    if learner is not None:
        outcome = _unfolded(_described(outcome, learner), learner)
    # The check of undefined points is owed even when the budget is spent.
    budget, target.ledger.max_calls = target.ledger.max_calls, np.inf
    notes = check_undefined(target, outcome.sample, rng)
    target.ledger.max_calls = max(budget, target.calls)
    return replace(outcome, notes=outcome.notes + notes)


def _unfolded(outcome: Outcome, learner: Learner | None) -> Outcome:
    if learner is not None and isinstance(learner.target, Folded):
        return learner.target.unfolded(outcome)
    return outcome


def _described(outcome: Outcome, learner: Learner) -> Outcome:
    """The outcome, with its modes and with what the run could have missed."""
    sample, peaks = outcome.sample, learner.survey.search.relevant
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
    remedy = target.ledger.shortage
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
