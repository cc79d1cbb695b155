"""A result as plain data. A change that an older reader would misread needs a new `VERSION`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from integrand.api.named.grids import SparseResult
from integrand.api.named.laplacian import LaplaceResult
from integrand.api.named.weighting import ImportanceResult
from integrand.api.nested_result import NestedResult
from integrand.api.priors.storing import packed_priors
from integrand.api.result import Result, quietly
from integrand.engine.nested.outcome import NestedOutcome
from integrand.errors import OptionError
from integrand.model.parameter import Parameter
from integrand.model.stored import StoredParameter, entries_of
from integrand.model.supports import Box
from integrand.records import Check, Estimate

# A deterministic quantity is left out if it has more entries than this over all points: 128 MB.
MOST_DERIVED = 2**24
FIGURES = ("method", "log_integral", "error", "ess", "smallest_basin", "unseen_mass")


@quietly
def packed(result: Result) -> dict[str, Any]:
    content = _posterior(result) | {
        "prior_mass": result._prior_mass,
        "priors": packed_priors(result),
        "modes": [{"point": m.point, "share": _estimate(m.share)} for m in result.modes],
        "reference": None if result.reference is None else packed(result.reference),
    }
    if isinstance(result, LaplaceResult):
        content["normals"] = [vars(mode) for mode in result.normals]
    if isinstance(result, ImportanceResult):
        content["log_weights"] = result.log_weights
    if isinstance(result, SparseResult):
        points, weights = result._signed
        content["signed"] = entries_of(result.model.space().values(points), len(points)), weights
    if isinstance(result, NestedResult):
        content["latents"] = _latents(result)
    return content


def _latents(result: NestedResult) -> dict[str, Any]:
    """Their marginals, and joint draws, which only the model can make."""
    own, integral = result._outcome, result.model.integral
    try:
        joint = _posterior(result._joint)
    except OptionError:  # This kind of result has no draws of the latents.
        joint = None
    content: dict[str, Any] = {
        "shapes": {k: p.support.shape for k, p in integral.latents.items()},
        "joint": joint,
    }
    if isinstance(own, NestedOutcome):
        content["alternatives"] = own.alternatives
        content["marginals"] = own.marginals and vars(own.marginals)
    return content


def _posterior(result: Result) -> dict[str, Any]:
    """The weighted points as declared, and all that goes into the errors of their figures."""
    model, outcome, context = result.model, result._outcome, result.context
    points, count = {name: result.points[name] for name in model.parameters}, len(result.weights)
    kept = [k for k in result._listed if count * math.prod(context.derived[k]) <= MOST_DERIVED]
    dropped = [name for name in result._listed if name not in kept]
    return {
        "integral": result.log_integral.integral,
        "calls": result.calls,
        "seed": result.seed,
        "versions": result._versions,
        "path": outcome.path,
        **{name: getattr(outcome, name) for name in FIGURES},
        "notes": [*outcome.notes, *(f"{name} was too large to be saved." for name in dropped)],
        "checks": _checks(outcome.checks),
        "estimates": {name: _estimate(estimate) for name, estimate in outcome.estimates.items()},
        "points": points,
        "circles": {name: _circle(parameter) for name, parameter in model.parameters.items()},
        "derived": model.derived(points, count, kept),
        "fixed": {name: np.asarray(value) for name, value in model.fixed.items()},
        "log_weight": outcome.sample.log_weight,
        "replicate": outcome.sample.replicate,
        "observed": {name: np.asarray(value) for name, value in context.observed.items()},
        "holds_all_data": context.holds_all_data,
        "dims": context.dims,
        "coords": context.coords,
    }


def _circle(parameter: Parameter) -> Any:
    if getattr(parameter, "is_periodic", False) and isinstance(parameter.support, Box):
        return parameter.support.low, parameter.support.high
    return parameter.circle if isinstance(parameter, StoredParameter) else None


def _checks(checks: Mapping[str, Check]) -> dict[str, Any]:
    return {name: vars(check) for name, check in checks.items()}


def _estimate(estimate: Estimate) -> dict[str, Any]:
    return vars(estimate) | {"diagnostics": _checks(estimate.diagnostics)}
