"""A result from plain data, of the same kind as the one that was saved."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from integrand.api.named.grids import SparseResult
from integrand.api.named.laplacian import LaplaceResult
from integrand.api.named.weighting import ImportanceResult
from integrand.api.quantities import Quantity
from integrand.api.result import Result, quietly
from integrand.api.saving.packing import FIGURES
from integrand.engine.expectation import Figures
from integrand.methods.quadrature import SignedPoints
from integrand.model.context import Context
from integrand.model.stored import StoredModel, StoredParameter, entries_of, needs_model
from integrand.numerics.weights import normalised
from integrand.records import Check, Estimate, Mode, ModeShare, Outcome, Sample


class LoadedResult(Result):
    """A result without its model."""

    _integral: str

    @property
    def log_integral(self) -> Estimate:
        return replace(super().log_integral, integral=self._integral)

    def _refined(self, quantity: Quantity, first: Figures, tolerance: float) -> NoReturn:
        raise needs_model(f"The error is {first.error.max():.2g}. Reaching {tolerance:.2g}")


class LoadedLaplaceResult(LaplaceResult):
    _normals: list[Mode]

    @property
    def normals(self) -> list[Mode]:
        return self._normals

    def _ratio(self, *_: Any) -> NoReturn:
        raise needs_model("The Tierney-Kadane ratio")


# The entry that only a method's own kind of result has, and that kind.
FRONTS = {"normals": LoadedLaplaceResult, "log_weights": ImportanceResult, "signed": SparseResult}


@quietly
def unpacked(content: dict[str, Any]) -> Result:
    fronts = [front for entry, front in FRONTS.items() if entry in content]
    kind = type("LoadedResult", (*fronts, LoadedResult), {}) if fronts else LoadedResult
    reference = content["reference"] and unpacked(content["reference"])
    result: Any = kind(_model(content), _outcome(content), content["calls"], content["seed"], reference)
    result._integral, mass = content["integral"], content["prior_mass"]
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
    return result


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
        estimates={name: _estimate(estimate) for name, estimate in content["estimates"].items()},
        **{name: content[name] for name in FIGURES},
    )


def _checks(checks: dict[str, Any]) -> dict[str, Check]:
    return {name: Check(**check) for name, check in checks.items()}


def _estimate(estimate: dict[str, Any]) -> Estimate:
    return Estimate(**estimate | {"diagnostics": _checks(estimate["diagnostics"])})
