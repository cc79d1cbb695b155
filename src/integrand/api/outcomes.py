"""Give an outcome the front that suits its model."""

from __future__ import annotations

from integrand.api.result import Result
from integrand.model.model import Model
from integrand.records import Outcome


def result_for(
    model: Model, outcome: Outcome, calls: int, seed: int, reference: Result | None = None
) -> Result:
    return Result(model, outcome, calls, seed, reference)
