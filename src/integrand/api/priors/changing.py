"""A result under other priors or under a hypothesis: reweighted if that is safe, else refitted."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from integrand.api.evidence import log_chance, log_product, takes_only
from integrand.api.fit import fit
from integrand.api.nested_result import NestedResult
from integrand.api.options import require_positive
from integrand.api.priors.reweighting import REFITTED, Ratio, ReweightedResult, ratio_of, reweighted
from integrand.api.result import Result, quietly
from integrand.api.saving.loaded import LoadedResult
from integrand.engine.goal import SMALLEST_ESS, Goal
from integrand.errors import OptionError
from integrand.model.conditions import Condition
from integrand.model.model import Model
from integrand.model.stored import StoredModel, needs_model
from integrand.model.variants import checked_priors
from integrand.numerics.weights import normalised
from integrand.records import Outcome
from integrand.run.target import Target

# Reweighting loses precision, so by default it may keep twice the error that `fit` aims for.
DEFAULTS = {"tolerance": 0.02, "min_ess": SMALLEST_ESS}
# A refit climbs from this many of the known modes, the heaviest first.
MOST_HINTS = 64
WIDER_SEARCH = "The share that the search could miss is of the prior without the hypothesis."
NO_PRIOR = (
    "the file holds only independent SciPy priors that nothing else in the prior is tied to, "
    "and of this model those are {}"
)


def with_priors(
    result: Result,
    priors: Mapping[str, Any],
    options: Mapping[str, Any],
    others: Sequence[Result] = (),
) -> Result:
    """A refit also starts from the modes of `others`."""
    found = under_priors(result, priors, goal_of(options))
    if isinstance(found, Result):
        return found
    _require_model(result, found)
    return refitted(result.model.with_priors(priors), [result, *others], found, options)


def restrict(
    result: Result, condition: Callable[..., Any], vectorized: bool, options: Mapping[str, Any]
) -> Result:
    found = _under_condition(result, condition, vectorized, goal_of(options))
    if isinstance(found, Result):
        return found
    _require_model(result, found)
    model = result.model.restrict(condition, vectorized=vectorized)
    return refitted(model, [result], found, options)


def goal_of(options: Mapping[str, Any]) -> Goal:
    """What a reweighting must reach. The options are checked now, since a refit may never come."""
    if unknown := [name for name in options if name not in inspect.signature(fit).parameters]:
        raise OptionError(f"{unknown} are not options of fit.")
    wanted = {name: options.get(name, default) for name, default in DEFAULTS.items()}
    require_positive(**wanted)
    return Goal(**wanted)


@quietly
def under_priors(result: Result, priors: Mapping[str, Any], goal: Goal) -> Result | str:
    """The result reweighted to other priors, or the reason why it cannot be."""
    new = checked_priors(priors, result.model)
    if isinstance(source := _checked_source(result), str):
        return source
    if isinstance(stored := source.model, StoredModel):
        if not set(new) <= set(stored.priors):
            return NO_PRIOR.format(list(stored.priors))
        old = stored.priors
    else:
        model, old = source.model.with_priors(new), source.model.declared().parameters
    if isinstance(ratio := ratio_of(new, old, source.points), str):
        return ratio
    if isinstance(outcome := reweighted(source._outcome, ratio, goal), str):
        return outcome
    if not isinstance(stored, StoredModel):
        return ReweightedResult(model, source, outcome, is_moved=True)
    loaded, stored = _loaded(source, stored, outcome)
    stored.priors = stored.priors | new
    return loaded


@quietly
def _under_condition(
    result: Result, function: Callable[..., Any], vectorized: bool, goal: Goal
) -> Result | str:
    if isinstance(source := _checked_source(result), str):
        return source
    condition = Condition(function, source.model, vectorized)
    if isinstance(stored := source.model, StoredModel):
        if not (condition.names and takes_only([condition], stored.priors)):
            return NO_PRIOR.format(list(stored.priors))
    else:
        model = source.model.restrict(function, vectorized=vectorized)
    rows, holds = np.flatnonzero(source.weights), np.zeros(len(source.weights))
    holds[rows] = condition({name: x[rows] for name, x in source.points.items()}, len(rows))
    if isinstance(outcome := reweighted(source._outcome, Ratio(np.log(holds), 0.0), goal), str):
        return outcome
    outcome = replace(outcome, notes=tuple(dict.fromkeys([*outcome.notes, WIDER_SEARCH])))
    if not isinstance(stored, StoredModel):
        return ReweightedResult(model, source, outcome, is_moved=False)
    loaded, stored = _loaded(source, stored, outcome)
    chance = log_chance([condition], stored.priors, source._rng())
    stored.priors = {k: prior for k, prior in stored.priors.items() if k not in condition.names}
    if stored.improper is not None:
        total = log_product(stored.improper.log_chance, chance)
        stored.improper = replace(stored.improper, log_chance=total)
    if not isinstance(loaded._prior_mass, str):
        loaded._prior_mass = log_product(loaded._prior_mass, chance)
    loaded._integral = "log integral"
    return loaded


def refitted(
    model: Model, known: Sequence[Result], reason: str, options: Mapping[str, Any]
) -> Result:
    """A whole fit, with its own search, that also climbs from the modes of the known results."""
    start = options.get("start") or []
    start = [start] if isinstance(start, Mapping) else list(start)
    hints, probes = _hints(model, known)
    seed = np.random.default_rng([known[0].seed, len(known), 3])
    result = fit(model, **{"rng": seed, **options, "start": start + hints})
    result.calls += probes
    note = f"{REFITTED}{reason}."
    result._outcome = replace(result._outcome, notes=(*result._outcome.notes, note))
    return result


@quietly
def _hints(model: Model, known: Sequence[Result]) -> tuple[list[dict[str, Any]], int]:
    """The known modes at which the model has a density, and the calls that it took to tell."""
    target, hints = Target(model), []
    modes = [mode for result in known for mode in result.modes]
    for mode in sorted(modes, key=lambda mode: -mode.share.value)[:MOST_HINTS]:
        point = {name: value for name, value in mode.point.items() if name in model.parameters}
        try:
            place = target.space.locate(point, np.zeros(target.dim))
        except OptionError:  # The new prior excludes it.
            continue
        if point and np.isfinite(target(place[None])[0]):
            hints.append(point)
    return hints, target.calls


def _checked_source(result: Result) -> Result | str:
    """The result whose points have passed the checks, or why there is none to reweight."""
    source = result.reference or result
    if isinstance(result, NestedResult):
        return "the latents' posterior would not follow the weights"
    if not (source._is_trusted and np.isfinite(source.ess)):
        return "the result is not a checked sample"
    if source is result and not {"audit", "chain_mixing"} & set(result.diagnostics):
        return "only the points of fit are checked for missed mass"
    return source


def _require_model(result: Result, reason: str) -> None:
    if isinstance(result.model, StoredModel):
        raise OptionError(
            f"Reweighting is unsafe here: {reason}. {needs_model('A new fit')} Pass "
            "model.with_priors(...) or model.restrict(...) to fit."
        )


def _loaded(
    source: Result, stored: StoredModel, outcome: Outcome
) -> tuple[LoadedResult, StoredModel]:
    stored = stored.with_weights(normalised(outcome.sample.log_weight))
    loaded = LoadedResult(stored, outcome, 0, source.seed)
    loaded._integral, loaded._prior_mass = source.log_integral.integral, source._prior_mass
    loaded._versions = source._versions
    return loaded, stored
