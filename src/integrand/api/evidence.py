"""The constant that turns a model's integral into its evidence. No likelihood is called."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy import special

from integrand.engine.estimate import REPLICATES
from integrand.engine.goal import SMALLEST_ESS, Goal
from integrand.engine.pipeline import integrate
from integrand.engine.prior_mass import PRIOR_CALLS, log_prior_mass
from integrand.errors import ImproperPriorError, ModelError, UnreliableError
from integrand.model.conditions import Condition, all_hold
from integrand.model.context import Normalisation
from integrand.model.joint import JointSpace
from integrand.model.model import Model
from integrand.model.own_priors import own_priors
from integrand.model.parameter import Parameter
from integrand.model.variants import Restricted
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.sobol import SobolReplicates
from integrand.records import Array, Outcome
from integrand.run.target import Target

# Small enough to add little to the default error of an evidence.
PRIOR_GOAL = Goal(0.003, SMALLEST_ESS)
ERRORS_ALLOWED = 5.0
# These find a prior that is undefined over more than about 0.1% of its parents' mass.
PROBES = 2048
# With this many Sobol points in each replicate, a count is sharp enough for most hypotheses.
COUNTED_EACH = 1024
# With fewer points inside a hypothesis, the log of their count is too skewed for a standard error.
FEWEST_HITS = 100


def prior_mass(model: Model, typical: Array, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the constant by which the prior must be divided, and its error.

    `typical` is a point of the posterior. It raises `ImproperPriorError` if there is no constant.
    """
    if isinstance(model, Restricted):
        whole, priors = prior_mass(model.origin, typical, rng), own_priors(model.origin)
        if takes_only(model.conditions, priors):
            return log_product(whole, log_chance(model.conditions, priors, rng))
    if model.normalisation is not None:
        return log_normaliser(model, model.normalisation, rng)
    return log_prior_mass(Target(model), typical, rng)


def log_product(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """The sum of two independent logs, each with its error."""
    return first[0] + second[0], math.hypot(first[1], second[1])


def takes_only(conditions: Sequence[Condition], names: Collection[str]) -> bool:
    return all(name in names for condition in conditions for name in condition.names)


def log_chance(
    conditions: Sequence[Condition], priors: Mapping[str, Parameter], rng: np.random.Generator
) -> tuple[float, float]:
    """The log probability that the conditions hold under independent priors, and its error.

    Sobol points are counted. For a rare event the engine does better, if the count bears it out.
    """
    taken = {name: priors[name] for condition in conditions for name in condition.names}
    model = Restricted(Model(lambda: 0.0, taken), conditions)
    space, count = model.space(), REPLICATES * COUNTED_EACH
    scores = special.ndtri(SobolReplicates(space.dim, REPLICATES, rng).take(COUNTED_EACH))
    hits = all_hold(conditions, space.values(scores), count) / count
    chance = float(hits.sum())
    error = math.hypot(error_of_sum(hits, np.arange(count) % REPLICATES), 1 / count)
    if error > PRIOR_GOAL.tolerance * chance:
        with contextlib.suppress(ImproperPriorError):
            sharper = integral_of_prior(model, list(taken), rng)
            if abs(np.exp(sharper.log_integral) - chance) < ERRORS_ALLOWED * error:
                return sharper.log_integral, sharper.error
    if chance * count < FEWEST_HITS:
        raise ImproperPriorError(
            f"The hypothesis holds at {chance * count:.0f} of {count:,} points of the prior, too "
            "few to normalise it. Build it into the parameters, as with integrand.ordered or a "
            "truncated prior."
        )
    return math.log(chance), error / chance


def integral_of_prior(prior: Model, names: list[str], rng: np.random.Generator) -> Outcome:
    """The checked integral of a model that has no data. `names` are blamed if there is none."""
    target = Target(prior, PRIOR_CALLS)
    try:
        outcome = integrate(target, PRIOR_GOAL, rng, np.empty((0, target.dim)))
    except (ModelError, UnreliableError) as failure:
        message = f"The prior of {names} could not be normalised. {failure}"
        raise ImproperPriorError(message) from None
    if outcome.failures:
        raise ImproperPriorError(
            f"The prior of {names} could not be normalised, since its integral failed the checks."
        )
    return outcome


def log_normaliser(
    model: Model, known: Normalisation, rng: np.random.Generator
) -> tuple[float, float]:
    """`prior_mass` for a model from another library. It is measured only if in doubt."""
    if known.refusal:
        raise ImproperPriorError(known.refusal)
    suspects = known.constrained or known.doubtful or _leaks(model, rng)
    if not suspects:
        return 0.0, 0.0
    names = list(suspects)
    outcome = integral_of_prior(model.without_data(), names, rng)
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
