"""Bayes factors between models that share an improper prior, whose constant then cancels.

Berger, Pericchi and Varshavsky (1998, Sankhya A 60, 307) give the grounds for a shared location or
scale.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from integrand.api.evidence import ERRORS_ALLOWED, integral_of_prior, log_chance, takes_only
from integrand.api.result import Result, quietly
from integrand.engine.limits import MAX_DIMENSION
from integrand.errors import ImproperPriorError, OptionError
from integrand.latent.marginal import MarginalModel
from integrand.model.context import ImproperPrior
from integrand.model.model import Model
from integrand.model.own_priors import own_priors
from integrand.model.points import describe, point_of
from integrand.model.stored import StoredModel
from integrand.model.variants import Restricted, Variant
from integrand.records import Array, Estimate

# The unconstrained values at which the models' priors must agree. Each entry is offset a little, so
# that no two are equal.
PROBES, OFFSET = np.array([-1.3, 0.2, 1.1]), 0.1
ROUNDING = 1e-6


def shared_evidences(
    results: Mapping[Any, Result], shared: str | Collection[str]
) -> list[Estimate]:
    """Each log evidence, up to one constant, once the priors of `shared` are seen to agree."""
    names = sorted({shared} if isinstance(shared, str) else set(shared))
    priors, evidences = {}, []
    for name, result in results.items():
        try:
            priors[name] = improper_prior(result.model, names, result._rng())
        except ImproperPriorError as refusal:
            raise ImproperPriorError(f"{name!r} cannot be compared. {refusal}") from None
        whole, (chance, error) = result.log_integral, priors[name].log_chance
        error = float(np.hypot(whole.error, error))
        evidences.append(replace(whole, value=whole.value - chance, error=error))
    for (first, one), (second, other) in pairwise(priors.items()):
        if how := _difference(one, other):
            raise ImproperPriorError(
                f"{first!r} and {second!r} do not share the prior of {names}: {how}."
            )
    return evidences


@quietly
def improper_prior(model: Model, names: list[str], rng: np.random.Generator) -> ImproperPrior:
    """The prior of these bare parameters. That of the others must be proper, given them."""
    if isinstance(model, StoredModel):
        if model.improper is None or sorted(model.improper.points) != names:
            raise ImproperPriorError(
                f"Its file does not show that {names} are its only parameters without a declared "
                "prior. Compare the results before they are saved."
            )
        return model.improper
    if isinstance(model, MarginalModel):
        return improper_prior(model.origin, names, rng)
    if isinstance(model, Restricted):
        found, priors = improper_prior(model.origin, names, rng), own_priors(model.origin)
        if not takes_only(model.conditions, priors):
            raise ImproperPriorError(
                "Beside an improper prior, a hypothesis may name only the parameters "
                f"{list(priors)}, whose priors are proper and stand alone."
            )
        return replace(found, log_chance=log_chance(model.conditions, priors, rng))

    bare, known = bare_names(model), model.normalisation
    if strangers := [name for name in names if name not in bare]:
        raise OptionError(
            f"shared names {strangers}, but the parameters of {model!r} that may have an improper "
            f"prior are {bare}. Each model must have all of the shared ones."
        )
    if known is not None and known.refusal and not known.is_only_improper:
        raise ImproperPriorError(known.refusal)
    form, is_stated = model.declared(), known is None and model.prior is not None
    if not is_stated and (unshared := [name for name in bare if name not in names]):
        raise ImproperPriorError(
            f"The prior of {unshared} is improper too, and its constant would not cancel."
        )
    points = {}
    for name in names:
        support = form.parameters[name].support
        points[name] = support.constrain(PROBES[:, None] + OFFSET * np.sin(range(support.size)))[0]
    if form.prior is None or (known is not None and not (known.doubtful or known.constrained)):
        return ImproperPrior(points, np.zeros(len(PROBES)), np.zeros(len(PROBES)))
    # A library's hierarchy depends on its own priors, where a user's `log_prior` was seen not to.
    apart = own_priors(model) if known is None else {}
    middle = point_of(form.space().values(np.zeros((1, form.space().dim))), 0)
    prior = form.without_data().fix(**{name: middle[name] for name in apart})
    given = [prior.fix(**point_of(points, row)) for row in range(len(PROBES))]
    return ImproperPrior(points, *np.transpose([_log_integral(each, rng) for each in given]))


def bare_names(model: Model) -> list[str]:
    """The parameters that have no declared prior, or that a library knows to be improper."""
    if isinstance(model, MarginalModel | Variant):
        form = model.origin if isinstance(model, MarginalModel) else model
        return [name for name in bare_names(model.origin) if name in form.bare_names]
    return model.bare_names


def _log_integral(prior: Model, rng: np.random.Generator) -> tuple[float, float]:
    if not prior.parameters:
        return prior.log_likelihood(), 0.0
    if prior.space().dim > MAX_DIMENSION:
        raise ImproperPriorError("Its log_prior has too many parameters to be shown to be proper.")
    outcome = integral_of_prior(prior, list(prior.parameters), rng)
    return outcome.log_integral, outcome.error


def _difference(one: ImproperPrior, other: ImproperPrior) -> str:
    for name, points in one.points.items():
        if points.shape != other.points[name].shape or not np.allclose(points, other.points[name]):
            return f"the shape or the support of {name!r} differs"
    if not np.isfinite(one.log_density).any():
        return "it is zero wherever it was tried, so put its bounds in the support"
    allowed: Array = ERRORS_ALLOWED * np.hypot(one.error, other.error) + ROUNDING
    for row in np.flatnonzero(~np.isclose(one.log_density, other.log_density, 0, allowed)).tolist():
        return (
            f"at {describe(point_of(dict(one.points), row))}, with the other parameters integrated "
            f"out, its log is {one.log_density[row]:.4g} and {other.log_density[row]:.4g}. Give it "
            "the same form in both, and keep every constant of the other priors"
        )
    return ""
