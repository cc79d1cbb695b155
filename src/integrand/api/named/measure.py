"""Measure a named method's error against a checked reference."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from integrand.api.options import require_count, require_positive
from integrand.api.outcomes import integrated, result_for
from integrand.api.result import Result
from integrand.api.running import Run
from integrand.engine.goal import Goal
from integrand.errors import AccuracyWarning, OptionError, UnreliableError
from integrand.model.model import Model
from integrand.records import Array, Estimate, Outcome

Reference: TypeAlias = bool | Result
Front = TypeVar("Front", bound=Result)

# The first reference is rough. It is sharpened only if it blurs the distance that it finds.
FIRST_GOAL = Goal(0.03, 2000)
SHARPEST = 0.008
RESOLUTION = 4.0


def require_usable(model: Model, check: Reference, **counts: int | None) -> None:
    """Refuse, before any work, what no named method can use. A count may be None."""
    require_count(**{name: count for name, count in counts.items() if count is not None})
    if not isinstance(check, bool | np.bool_ | Result):
        raise OptionError(f"check must be True, False or a result of fit, not {check!r}.")
    if isinstance(check, Result) and check.model is not model:
        raise OptionError("The result given as check belongs to another model.")
    if isinstance(model, Model) and not model.parameters:
        raise OptionError(
            "The model has no parameters, so there is nothing to approximate. Use fit."
        )


def distance_from(value: Any, truth: Estimate | None) -> Any:
    """The error of a value, as its distance from a reference combined with that one's error."""
    error = np.full(np.shape(value), np.inf)
    if truth is not None:
        error = np.fmin(np.hypot(value - truth.value, truth.error), error)
    return error if np.ndim(error) else float(error)


def against(
    result: Result,
    value: Array,
    h: Callable[..., Any] | str,
    vectorized: bool,
    tolerance: float | None = None,
    way: str = "",
) -> Estimate:
    """A method's own value of the mean of `h`, with the error that its reference shows."""
    if tolerance is not None:
        require_positive(tolerance=tolerance)
    truth = None if result.reference is None else result.reference.expect(h, vectorized=vectorized)
    error = distance_from(value, truth)
    if tolerance is not None and np.any(error > tolerance):
        message = f"This method's error is {np.max(error):.2g}. Use fit to reach {tolerance:.2g}."
        warnings.warn(message, AccuracyWarning, stacklevel=4)
    return Estimate(
        value if np.ndim(value) else float(value),
        error,
        "posterior mean" if truth is None else truth.integral,
        f"{result.method} ({way})" if way else result.method,
        result.diagnostics,
    )


def checked(
    run: Run, own: Outcome, check: Reference, hints: Array | None = None, floor: float = 0.0
) -> tuple[Outcome, Result | None]:
    """A method's outcome with its measured error, of at least `floor`, and the reference."""
    estimates = dict(own.estimates)
    if np.isfinite(own.error):
        estimates["unchecked"] = Estimate(own.log_integral, own.error, "log integral", own.method)
    own = replace(own, estimates=estimates)
    if own.failures:
        return _unmeasured(own, next(iter(own.failures.values())).remedy), None
    if isinstance(check, Result):
        reference = check.reference or check
    elif not check:
        return _unmeasured(own, "The error is unknown, since check=False."), None
    else:
        try:
            reference = _reference(
                run, own.log_integral, run.hints(None) if hints is None else hints
            )
        except UnreliableError as failure:
            return _unmeasured(own, f"The error is unknown, since fit failed. {failure}"), None

    truth = reference.log_integral
    checks = {**own.checks, **{f"reference_{k}": c for k, c in reference.diagnostics.items()}}
    own = replace(own, checks=checks, smallest_basin=reference.smallest_basin)
    if not np.isfinite(truth.error):
        return _unmeasured(own, "The error is unknown, since the reference failed."), reference
    error = max(floor, distance_from(own.log_integral, truth))
    note = f"The error is the distance to the reference's log integral of {truth}."
    return replace(own, error=error, notes=(*own.notes, note)), reference


def measured(run: Run, own: Outcome, check: Reference, hints: Array | None = None) -> Result:
    """The result for `checked`."""
    outcome, reference = checked(run, own, check, hints)
    return result_for(run.target.model, outcome, run.target.calls, run.seed, reference)


def measured_as(
    front: type[Front], run: Run, own: Outcome, check: Reference, hints: Array | None = None
) -> Front:
    """The same as a method's own kind of result, which keeps what the model's kind offers."""
    plain = measured(run, own, check, hints)
    kind: Any = front if type(plain) is Result else type(front.__name__, (front, type(plain)), {})
    return kind(plain.model, plain._outcome, plain.calls, plain.seed, plain.reference)


def _unmeasured(own: Outcome, why: str) -> Outcome:
    return replace(own, error=np.inf, notes=(*own.notes, why))


def _reference(run: Run, value: float, hints: Array) -> Result:
    target, before = run.target, run.target.calls
    # The method's undefined points may be in other coordinates. The reference finds its own.
    target.ledger.undefined.clear()
    target.ledger.undefined_count = 0
    outcome = integrated(target, FIRST_GOAL, run.rng, hints)
    wanted = max(SHARPEST, abs(value - outcome.log_integral) / RESOLUTION)
    if not outcome.failures and outcome.error > 1.25 * wanted:
        sharper = integrated(target, replace(FIRST_GOAL, tolerance=wanted), run.rng, hints)
        if not sharper.failures and sharper.error < outcome.error:
            outcome = sharper
    return result_for(target.model, outcome, target.calls - before, run.seed)
