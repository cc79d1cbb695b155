"""The default method."""

from __future__ import annotations

import warnings
from dataclasses import replace

from integrand.api.options import require_count, require_positive
from integrand.api.outcomes import integrated, result_for
from integrand.api.result import Result
from integrand.api.resuming import Place, notes_on, opened, resume, seed_for
from integrand.api.running import Seed, Start, running
from integrand.engine.goal import Goal
from integrand.errors import AccuracyWarning, UnreliableError
from integrand.model.model import Model
from integrand.records import Outcome
from integrand.run.executors import Workers
from integrand.run.ledger import Ledger


def fit(
    model: Model,
    *,
    tolerance: float = 0.01,
    min_ess: float = 2000,
    start: Start = None,
    n_starts: int | None = None,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
    checkpoint: Place | None = None,
) -> Result:
    """The posterior and the evidence of a model, with errors that have been checked.

    It explores by climbing and tempering, learns a proposal, audits it with Markov chains, and
    importance-samples with scrambled Sobol points. If the weights stay poor, it runs long chains
    and bridges to them.

    Parameters
    ----------
    model
        The model.
    tolerance
        The standard error wanted of the log evidence.
    min_ess
        The effective sample size wanted.
    start
        A point, or a list of them, near which to look for modes. It adds to the search. A point
        maps names to values, and may leave some out.
    n_starts
        How many points of the prior the search starts from. More of them find smaller basins.
    rng
        A seed or a generator. Without one, the result records the seed that was drawn.
    progress
        Whether a long run shows a bar on a terminal or in a notebook.
    max_calls
        The most points at which to evaluate the likelihood.
    max_seconds
        A limit on the time by the clock, which ends a run as `max_calls` does.
    workers
        How many processes share the calls, or -1 for all cores. A `concurrent.futures` executor or
        a Dask client is used as it is, and left running.
    checkpoint
        A file that keeps each finished call. The same call of `fit` then carries on where the last
        one stopped. The tolerance, `min_ess`, the limits and the workers may change in between.

    Raises
    ------
    UnreliableError
        If a check fails. Its `result` is what was found, with infinite errors.
    ModelError
        If the model has a mistake.

    Warns
    -----
    AccuracyWarning
        If the checks pass, but the tolerance is not met, as when the calls or the time run out.
    """
    require_positive(tolerance=tolerance, min_ess=min_ess)
    if n_starts is not None:
        require_count(n_starts=n_starts)
    with (
        opened(checkpoint, model) as kept,
        running(
            model, seed_for(rng, kept), progress, max_calls, max_seconds, workers, takes_wide=True
        ) as run,
    ):
        hints, ledger = run.hints(start), run.target.ledger
        if kept is not None:
            resume(run, kept, hints, n_starts)
        outcome = integrated(run.target, Goal(tolerance, min_ess), run.rng, hints, n_starts)
    outcome = replace(outcome, notes=outcome.notes + notes_on(kept))
    result = result_for(model, outcome, run.target.calls, run.seed)
    for name, check in outcome.failures.items():
        raise UnreliableError(
            f"The check {name!r} failed: {check.meaning} is {check.figure:.2g}, and the limit is "
            f"{check.threshold:.2g}. {check.remedy}",
            result,
        )
    if outcome.error > tolerance or outcome.ess < min_ess:
        warnings.warn(
            _shortfall(outcome, Goal(tolerance, min_ess), ledger), AccuracyWarning, stacklevel=2
        )
    return result


def _shortfall(outcome: Outcome, goal: Goal, ledger: Ledger) -> str:
    figures = (
        f"at an error of {outcome.error:.2g} and {outcome.ess:,.0f} effective draws, where "
        f"{goal.tolerance:g} and {goal.ess:,.0f} were wanted"
    )
    if outcome.obstacle:
        return f"The run ended {figures}. {outcome.obstacle}"
    spent, limit = ("time", "max_seconds") if ledger.is_short_of_time else ("calls", "max_calls")
    return f"The {spent} ran out {figures}. Raise {limit} for more."
