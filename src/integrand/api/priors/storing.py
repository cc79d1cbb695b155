"""What a file keeps of the priors, so that a loaded result can be reweighted and compared."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from integrand.api.nested_result import NestedResult
from integrand.api.priors.shared import bare_names, improper_prior
from integrand.api.result import Result
from integrand.errors import ImproperPriorError
from integrand.model.context import ImproperPrior
from integrand.model.declare import as_plain, from_plain
from integrand.model.model import Model
from integrand.model.own_priors import own_priors
from integrand.model.stored import StoredModel


def packed_priors(result: Result) -> dict[str, Any] | None:
    if isinstance(result, NestedResult):  # Each value of its prior would cost an inner integral.
        return None
    plain = {name: as_plain(prior) for name, prior in own_priors(result.model).items()}
    improper = _improper(result)
    return {
        "own": {name: prior for name, prior in plain.items() if prior is not None},
        "improper": improper and vars(improper),
    }


def restore_priors(model: Model, content: Mapping[str, Any] | None) -> None:
    """Give a loaded model what `packed_priors` wrote. A file may have nothing of the kind."""
    assert isinstance(model, StoredModel)
    if content is not None:
        model.prior_makers = {k: from_plain(k, plain) for k, plain in content["own"].items()}
        model.improper = content["improper"] and ImproperPrior(**content["improper"])


def _improper(result: Result) -> ImproperPrior | None:
    if isinstance(result.model, StoredModel):
        return result.model.improper
    if not (isinstance(result._prior_mass, str) and (names := sorted(bare_names(result.model)))):
        return None
    try:
        return improper_prior(result.model, names, result._rng())
    except ImproperPriorError:
        return None
