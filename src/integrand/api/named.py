"""Methods by name. Each gives its own value, with an error measured against `fit`."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from integrand.api.outcomes import result_for
from integrand.api.result import Result
from integrand.api.running import Run, Seed, Start, require_count, running
from integrand.engine.goal import Goal
from integrand.engine.pipeline import integrate
from integrand.errors import OptionError
from integrand.methods import modes as modes_method
from integrand.methods import smc as smc_method
from integrand.model.model import Model
from integrand.records import Mode, Outcome

REFERENCE_GOAL = Goal(0.01, 2000)


def measured(run: Run, own: Outcome, check: bool) -> Result:
    """A method's outcome, with an error that covers its distance from a checked reference."""
    target, reference = run.target, None
    error, why = np.inf, "The error is unknown, since check=False."
    if check:
        before = target.calls
        outcome = integrate(target, REFERENCE_GOAL, run.rng, run.hints(None))
        reference = result_for(target.model, outcome, target.calls - before, run.seed)
        checks = {**own.checks, **{f"reference_{k}": c for k, c in outcome.checks.items()}}
        own = replace(own, checks=checks, smallest_basin=outcome.smallest_basin)
        error = np.hypot(own.log_integral - outcome.log_integral, reference.log_integral.error)
        error = max(own.error, float(np.nan_to_num(error, nan=np.inf, posinf=np.inf)))
        why = "The error is unknown, since the reference failed its checks."
    notes = own.notes if np.isfinite(error) else (*own.notes, why)
    return result_for(
        target.model, replace(own, error=error, notes=notes), target.calls, run.seed, reference
    )


def smc(
    model: Model,
    *,
    n_particles: int = 256,
    check: bool = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
) -> Result:
    """Tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006, JRSS B 68, 411).

    Independent replicates of `n_particles` each give its error. They can all lose the same mode,
    so with `check` the error is at least the distance to the result of `fit`. The other arguments
    are those of `fit`.
    """
    require_count(n_particles=n_particles)
    with running(model, rng, progress, max_calls) as run:
        if run.target.dim == 0:
            raise OptionError("The model has no parameters to sample. Use fit.")
        outcome = smc_method.smc(run.target, n_particles, run.rng)
        note = f"The replicates alone give an error of {outcome.error:.2g}."
        return measured(run, replace(outcome, notes=(*outcome.notes, note)), check)


def find_modes(
    model: Model,
    *,
    scale: Literal["unconstrained", "natural"] = "unconstrained",
    start: Start = None,
    n_starts: int | None = None,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
) -> list[Mode]:
    """The modes of the posterior density, the heaviest first.

    On the `"unconstrained"` scale the density is that of logs, logits and the like, with their
    Jacobian. On the `"natural"` scale it is that of the parameters as declared. The other
    arguments are those of `fit`. It raises `ModelError` if the highest point is no smooth mode.
    """
    if scale not in ("unconstrained", "natural"):
        raise OptionError(f"scale must be 'unconstrained' or 'natural', not {scale!r}.")
    if n_starts is not None:
        require_count(n_starts=n_starts)
    with running(model, rng, progress, max_calls) as run:
        return modes_method.find_modes(run.target, scale, n_starts, run.hints(start), run.rng)
