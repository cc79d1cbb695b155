"""Bayes factors and model probabilities."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from integrand.api.priors.shared import shared_evidences
from integrand.api.result import Result
from integrand.errors import ImproperPriorError, OptionError, UnreliableError
from integrand.records import Array, Estimate
from integrand.views import tables

if TYPE_CHECKING:
    import pandas as pd

# Values that differ by less than this share are the same, perhaps after rounding to float32.
SAME_VALUE = 2e-7


def compare(
    results: Mapping[Any, Result] | Sequence[Result],
    *,
    prior: Mapping[Any, float] | Sequence[float] | None = None,
    shared: str | Collection[str] = (),
) -> pd.DataFrame:
    """A table of models, from the highest evidence down, with an error beside each figure.

    Bayes factors are those of each model against the first. `prior` gives the models' prior
    probabilities or odds, by name or in order; they are equal by default. The errors take the runs
    to be independent. Models from other libraries are refused if their observed data differ.

    `shared` names parameters whose improper prior is the same in every model, so that its constant
    cancels. The log evidences are then known only up to that constant.
    """
    named = by_name(results)
    evidences = [_evidence(name, result, bool(shared)) for name, result in named.items()]
    if shared:
        evidences = shared_evidences(named, shared)
    _require_same_data(named)
    value, error = np.array([(evidence.value, evidence.error) for evidence in evidences]).T
    with np.errstate(divide="ignore"):
        probability = special.softmax(value + np.log(_prior_odds(prior, list(named))))
    sensitivity = np.diag(probability) - np.outer(probability, probability)
    order = np.argsort(-value, kind="stable")
    log_factor, factor_error = value - value[order[0]], np.hypot(error, error[order[0]])
    factor_error[order[0]] = 0
    columns = {
        "log_evidence": (value, error),
        "log_bayes_factor": (log_factor, factor_error),
        "bayes_factor": (np.exp(log_factor), np.exp(log_factor) * factor_error),
        "probability": (probability, np.sqrt(sensitivity**2 @ error**2)),
    }
    from integrand.views.frames import Comparison  # It imports pandas.

    return Comparison(tables.with_errors(list(named), columns).iloc[order])


def by_name(results: Mapping[Any, Result] | Sequence[Result]) -> dict[Any, Result]:
    """The results, of which those in a list are named by their places."""
    if not isinstance(results, Iterable):
        raise OptionError("Give the results in a list, or in a mapping from their names.")
    named = dict(results) if isinstance(results, Mapping) else dict(enumerate(results))
    if not named:
        raise OptionError("compare needs at least one result.")
    return named


def _evidence(name: Any, result: Result, is_shared: bool) -> Estimate:
    if not isinstance(result, Result):
        raise OptionError(f"{name!r} is {result!r}, and not the result of a method such as fit.")
    try:
        evidence = result.log_integral if is_shared else result.log_evidence
    except ImproperPriorError as refusal:
        advice = "If the models have one improper prior in common, name it in shared=."
        raise ImproperPriorError(f"{name!r} cannot be compared. {refusal} {advice}") from None
    if not np.isfinite(evidence.error):
        raise UnreliableError(f"The evidence of {name!r} has no known error. Use fit.", result)
    return evidence


def _require_same_data(results: Mapping[Any, Result]) -> None:
    """The same values must be observed, under any names and in any order."""
    data = {}
    for name, result in results.items():
        if result.context.holds_all_data:
            values = np.concatenate([[], *map(np.ravel, result.context.observed.values())])
            data[name] = np.sort(values[~np.isnan(values)])
    for (first, one), (second, other) in pairwise(data.items()):
        if len(one) != len(other):
            how = f"{len(one):,} values against {len(other):,}, as after a dropped row"
        elif not np.allclose(one, other, rtol=SAME_VALUE, atol=0):
            how = "the values differ, as after a transformed response"
        else:
            continue
        raise OptionError(
            f"{first!r} and {second!r} observe different data: {how}. Their evidences are not "
            "comparable. Fit both to the same rows, and put any transformation in the likelihood, "
            "such as a log-normal for a logged response."
        )


def _prior_odds(prior: Mapping[Any, float] | Sequence[float] | None, names: list[Any]) -> Array:
    if prior is None:
        return np.ones(len(names))
    if isinstance(prior, Mapping):
        if set(prior) != set(names):
            raise OptionError(f"prior names {list(prior)}, but the models are {names}.")
        prior = [prior[name] for name in names]
    odds = np.asarray(prior, dtype=float)
    if odds.shape != (len(names),) or not (np.all(odds >= 0) and 0 < odds.sum() < np.inf):
        raise OptionError(
            f"prior needs one probability for each of {len(names)} models, not {prior}."
        )
    return odds
