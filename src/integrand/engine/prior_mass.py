"""Measure whether a `log_prior` integrates to one. None of this calls the likelihood."""

from __future__ import annotations

import numpy as np

from integrand.engine.goal import SMALLEST_ESS, Goal
from integrand.engine.pipeline import integrate
from integrand.errors import ImproperPriorError, ModelError, UnreliableError
from integrand.model.entries import join_entries
from integrand.records import Array, Outcome
from integrand.run.target import Target

PRIOR_CALLS = 1_000_000
# A first measurement that is three errors from one is repeated more sharply, and judged at five.
TRIES = ((Goal(0.005, SMALLEST_ESS), 3.0), (Goal(0.003, SMALLEST_ESS), 5.0))
# A vague prior's quantiles can be so extreme that a conditional density is lost to rounding.
LARGEST_RATIO = 1e4


def log_prior_mass(target: Target, typical: Array, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the constant by which the prior must be divided, and its error.

    It is zero unless `fix` has conditioned the prior. Any other prior that does not integrate to
    one raises `ImproperPriorError`. `typical` is a point of the posterior.
    """
    model, bare = target.model, target.model.bare_names
    if model.prior is None:
        if bare:
            raise ImproperPriorError(no_prior(bare))
        return 0.0, 0.0
    # A prior that is normalised given the other parameters is normalised, and is far easier to
    # integrate that way: the whole of a hierarchy is a funnel.
    if bare and not model.prior_is_conditioned and len(bare) < len(model.parameters):
        conditionals = (target.prior_given(point) for point in _conditions(target, typical))
        if all(_is_one(_measured(prior, rng)) for prior in conditionals):
            return 0.0, 0.0
    whole = _measured(target.prior_given(None), rng)
    if isinstance(whole, str):
        raise ImproperPriorError(f"The prior could not be shown to integrate to one. {whole}")
    if model.prior_is_conditioned:
        return whole.log_integral, whole.error
    if not _is_one(whole):
        raise ImproperPriorError(
            f"The prior integrates to {np.exp(whole.log_integral):.4g} and not to one, so the "
            f"evidence would be off by {whole.log_integral:.3f}. Restore the constant that "
            "log_prior lacks, such as log 2 for half of a normal, or log K! for an ordered vector."
        )
    return 0.0, 0.0


def no_prior(bare: list[str]) -> str:
    return (
        f"{bare} have no prior, so the model has no evidence. Declare priors or pass log_prior. "
        "The integral of the density as written is result.log_integral."
    )


def _conditions(target: Target, typical: Array) -> list[Array]:
    """A point of the posterior, and one from each side of the declared priors."""
    points = [typical]
    for side in (-1.0, 1.0):
        point = np.full(target.dim, side)
        values = target.space.values(np.array([point, typical]))
        for name, _, columns in target.space.blocks():
            moved, usual = np.abs(join_entries({name: values[name]})).max(1)
            if not 1 / LARGEST_RATIO < moved / usual < LARGEST_RATIO:
                point[columns] = typical[columns]
        points.append(point)
    return points


def _measured(prior: Target, rng: np.random.Generator) -> Outcome | str:
    """The prior's integral, or the reason why there is none."""
    for goal, errors_allowed in TRIES:
        prior.ledger.max_calls = prior.calls + PRIOR_CALLS
        try:
            outcome = integrate(prior, goal, rng, np.empty((0, prior.dim)))
        except (ModelError, UnreliableError) as failure:
            return str(failure)
        if outcome.failures:
            return "Its integral failed the checks. Declare SciPy priors where you can."
        if _is_one(outcome, errors_allowed) or abs(outcome.log_integral) > 20 * outcome.error:
            break
    return outcome


def _is_one(outcome: Outcome | str, errors_allowed: float = TRIES[-1][1]) -> bool:
    return (
        not isinstance(outcome, str)
        and abs(outcome.log_integral) <= errors_allowed * outcome.error + 1e-4
    )
