"""Turn the integral of a model from another library into its evidence."""

from __future__ import annotations

import numpy as np

from integrand.engine.goal import SMALLEST_ESS, Goal
from integrand.engine.pipeline import integrate
from integrand.errors import ImproperPriorError, ModelError, UnreliableError
from integrand.model.context import Normalisation
from integrand.model.joint import JointSpace
from integrand.model.model import Model
from integrand.run.target import Target

# Small enough to add little to the default error of an evidence.
PRIOR_GOAL = Goal(0.003, SMALLEST_ESS)
PRIOR_CALLS = 1_000_000
ERRORS_ALLOWED = 5.0
# These find a prior that is undefined over more than about 0.1% of its parents' mass.
PROBES = 2048


def log_normaliser(
    model: Model, known: Normalisation, rng: np.random.Generator
) -> tuple[float, float]:
    """The log of the constant by which the prior must be divided, and its error.

    It is measured only if the library cannot vouch for it. None of this calls the likelihood.
    """
    if known.refusal:
        raise ImproperPriorError(known.refusal)
    suspects = known.constrained or known.doubtful or _leaks(model, rng)
    if not suspects:
        return 0.0, 0.0
    names, prior = list(suspects), Target(model.without_data(), PRIOR_CALLS)
    try:
        outcome = integrate(prior, PRIOR_GOAL, rng, np.empty((0, prior.dim)))
    except (ModelError, UnreliableError) as failure:
        message = f"The prior of {names} could not be normalised. {failure}"
        raise ImproperPriorError(message) from None
    if outcome.failures:
        raise ImproperPriorError(
            f"The prior of {names} could not be normalised, since its integral failed the checks."
        )
    if known.constrained:
        return outcome.log_integral, outcome.error
    if abs(outcome.log_integral) > ERRORS_ALLOWED * outcome.error + 1e-4:
        raise ImproperPriorError(
            f"The prior of {names} integrates to {np.exp(outcome.log_integral):.4g} and not to "
            "one. Restore its constant, and keep its arguments valid wherever their own priors "
            "reach. A prior with a point mass has no density: fit each case, and compare them."
        )
    return 0.0, outcome.error


def _leaks(model: Model, rng: np.random.Generator) -> tuple[str, ...]:
    """The variables with invalid arguments at some draws, as when a scale has a normal prior."""
    space = model.without_data().space()
    if not isinstance(space, JointSpace):
        return ()
    base = space.base.values(rng.standard_normal((PROBES, space.dim)))
    return tuple(space.chart.leaks(base, PROBES))
