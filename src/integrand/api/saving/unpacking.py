"""A result from plain data, of the same kind as the one that was saved."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from integrand.api.named.grids import SparseResult
from integrand.api.named.weighting import ImportanceResult
from integrand.api.priors.storing import restore_priors
from integrand.api.result import Result, quietly
from integrand.api.saving.loaded import LoadedLaplaceResult, LoadedNestedResult, LoadedResult
from integrand.api.saving.packing import FIGURES
from integrand.engine.nested.marginals import Marginals
from integrand.engine.nested.outcome import NestedOutcome
from integrand.methods.quadrature import SignedPoints
from integrand.model.context import Context
from integrand.model.stored import StoredModel, StoredParameter, entries_of
from integrand.numerics.weights import normalised
from integrand.records import Check, Estimate, Mode, ModeShare, Outcome, Sample

# The entry that only a method's own kind of result has, and that kind.
FRONTS = {
    "normals": LoadedLaplaceResult,
    "log_weights": ImportanceResult,
    "signed": SparseResult,
    "latents": LoadedNestedResult,
}


@quietly
def unpacked(content: dict[str, Any]) -> Result:
    result, mass = _posterior(content), content["prior_mass"]
    restore_priors(result.model, content.get("priors"))
    result.reference = content["reference"] and unpacked(content["reference"])
    result._prior_mass = mass if isinstance(mass, str) else tuple(mass)
    result.modes = [ModeShare(m["point"], _estimate(m["share"])) for m in content["modes"]]
    if "normals" in content:
        result._normals = [
            Mode(**mode | {name: tuple(mode[name]) for name in ("order", "on_boundary")})
            for mode in content["normals"]
        ]
    if "log_weights" in content:
        result.log_weights = content["log_weights"]
    if "signed" in content:
        result._signed = SignedPoints(*content["signed"])
    if "latents" in content:
        _attach_latents(result, content["latents"])
    return result


def _posterior(content: dict[str, Any]) -> Any:
    fronts = [front for entry, front in FRONTS.items() if entry in content]
    kind = type("LoadedResult", (LoadedResult, *fronts), {}) if fronts else LoadedResult
    result = kind(_model(content), _outcome(content), content["calls"], content["seed"])
    result._integral, result._versions = content["integral"], content.get("versions", {})
    return result


def _attach_latents(result: Any, content: dict[str, Any]) -> None:
    """Give the result, and its model, the parts that `NestedResult` reads."""
    joint = result._saved_joint = content["joint"] and _posterior(content["joint"])
    latents = {k: StoredParameter(tuple(shape), None) for k, shape in content["shapes"].items()}
    size = sum(parameter.support.size for parameter in latents.values())
    model = result.model
    model.latent, model.origin = list(latents), model if joint is None else joint.model
    model.integral = SimpleNamespace(latents=latents, size=size)
    if "marginals" in content:
        marginals = content["marginals"] and Marginals(**content["marginals"])
        result._outcome = NestedOutcome(
            **vars(result._outcome), marginals=marginals, alternatives=content["alternatives"]
        )


def _model(content: dict[str, Any]) -> StoredModel:
    points, derived = content["points"], content["derived"]
    context = Context(
        observed=content["observed"],
        holds_all_data=content["holds_all_data"],
        derived={name: value.shape[1:] for name, value in derived.items()},
        dims={name: tuple(dims) for name, dims in content["dims"].items()},
        coords=content["coords"],
    )
    parameters = {k: StoredParameter(v.shape[1:], content["circles"][k]) for k, v in points.items()}
    table = points, normalised(content["log_weight"]), derived
    return StoredModel(parameters, content["fixed"], context, table)


def _outcome(content: dict[str, Any]) -> Outcome:
    log_weight = content["log_weight"]
    points = entries_of(content["points"], len(log_weight))
    return Outcome(
        sample=Sample(points, np.full(len(points), np.nan), log_weight, content["replicate"]),
        checks=_checks(content["checks"]),
        notes=tuple(content["notes"]),
        path=content.get("path"),
        estimates={name: _estimate(estimate) for name, estimate in content["estimates"].items()},
        **{name: content[name] for name in FIGURES},
    )


def _checks(checks: dict[str, Any]) -> dict[str, Check]:
    return {name: Check(**check) for name, check in checks.items()}


def _estimate(estimate: dict[str, Any]) -> Estimate:
    return replace(Estimate(**estimate), diagnostics=_checks(estimate["diagnostics"]))
