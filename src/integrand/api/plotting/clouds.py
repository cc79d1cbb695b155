"""The weighted points that plots of a posterior are made from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from integrand.api.named.grids import SparseResult
from integrand.api.nested_result import NestedResult
from integrand.api.result import Result, quietly
from integrand.api.running import running
from integrand.errors import OptionError
from integrand.model.entries import entry_names
from integrand.model.stored import StoredModel
from integrand.numerics.weights import normalised
from integrand.records import Array, Values
from integrand.views.plots.cloud import Cloud

# The calls that trace the density of a lone parameter: across its mass, and beyond on each side.
INNER_CALLS, OUTER_CALLS = 192, 48


class Entry(NamedTuple):
    label: str
    name: str  # of its parameter
    place: int  # in the flattened array


class Points(NamedTuple):
    """Weighted values of all parameters of a result's model."""

    name: str
    owner: Result
    values: Values
    weights: Array
    ess: float


def knowing(result: Result, names: Sequence[str]) -> Result:
    """The result itself or, if latents are named, its joint draws."""
    if isinstance(result, NestedResult) and any(
        result._names_latents(name) or result._names_latents(_stem(name)) for name in names
    ):
        return result._joint
    return result


def entries_named(result: Result, names: Sequence[str]) -> list[Entry]:
    """The entries of these names, or else of all parameters, less constants and mirror images."""
    known, found = [*result.model.parameters, *result.context.derived], []
    points = weighted(result, "")
    for asked in names or result.model.parameters:
        if (name := asked if asked in known else _stem(asked)) not in known:
            raise OptionError(f"{asked!r} is not among the parameters {known}.")
        value = _value(points, name)
        labels = entry_names(name, value.shape[1:])
        if asked != name and _unspaced(asked) not in (bare := [*map(_unspaced, labels)]):
            raise OptionError(f"There is no {asked!r}, since {name!r} has shape {value.shape[1:]}.")
        places = range(len(labels)) if asked == name else [bare.index(_unspaced(asked))]
        varies = np.ptp(value, axis=0).ravel() > 0
        if asked == name and value.ndim == 3 and _is_symmetric(value):
            varies &= np.tri(value.shape[1], dtype=bool).ravel()
        found += [Entry(labels[place], name, place) for place in places if varies[place]]
    if not found:
        raise OptionError(
            "There is nothing to plot, since no entry varies over the result's points."
        )
    return found


def weighted(result: Result, name: str) -> Points:
    rows = result.weights > 0
    values = {key: value[rows] for key, value in result.points.items()}
    return Points(name, result, values, result.weights[rows], result.ess)


def nodes(result: Result) -> Points:
    """A rule's nodes, with the shares of their terms, which may be negative."""
    if not isinstance(result, SparseResult):
        return weighted(result, "nodes")
    points, weights = result._signed
    return Points("nodes", result, result.model.space().values(points), weights, result.ess)


def truth(result: Result, *, may_call: bool) -> list[Points]:
    """The best that is known of a named method's posterior, if anything is."""
    reference = result.reference if result.reference and result.reference._is_trusted else None
    has_exact_calls = not isinstance(result, NestedResult) and not isinstance(
        result.model, StoredModel
    )
    if may_call and has_exact_calls and result._space.dim == 1:
        return [_traced(result, [result, reference or result])]
    return [] if reference is None else [weighted(reference, "checked posterior")]


@quietly
def as_clouds(sets: Sequence[Points], entries: Sequence[Entry]) -> list[Cloud]:
    """These entries of each set. A periodic one lies on the same turn of its circle in all."""
    weights = np.concatenate([abs(points.weights) for points in sets])
    parameters, joined = sets[0].owner.model.parameters, {}
    for name in {entry.name for entry in entries}:
        value = np.concatenate([_value(points, name) for points in sets])
        if name in parameters:
            value = parameters[name].unwrapped(value, weights / weights.sum())
        joined[name] = value.reshape(len(value), -1)
    table = np.column_stack([joined[entry.name][:, entry.place] for entry in entries])
    parts = np.split(table, np.cumsum([len(points.weights) for points in sets])[:-1])
    usable = [np.isfinite(part).all(1) for part in parts]
    return [
        Cloud(points.name, part[rows], points.weights[rows], points.ess)
        for points, part, rows in zip(sets, parts, usable, strict=True)
    ]


def _traced(result: Result, guides: Sequence[Result]) -> Points:
    """The density of a lone parameter, on a grid that is fine wherever a guide has mass."""
    levels = np.linspace(0, 1, INNER_CALLS // 2).tolist()
    spread = [Cloud("", g._outcome.sample.points, g.weights, g.ess) for g in guides]
    inner = spread[-1].quantiles(0, levels)
    seen = np.concatenate([cloud.quantiles(0, [1e-4, 1 - 1e-4]) for cloud in spread])
    low, high = seen.min(), seen.max()
    beyond = (high - low) * np.geomspace(0.01, 2, OUTER_CALLS)
    edges = np.unique(
        [*(low - beyond), *inner, *np.linspace(low, high, INNER_CALLS), *(high + beyond)]
    )
    middles = ((edges[1:] + edges[:-1]) / 2)[:, None]
    with running(result.model, result.seed, True, None) as run:
        weights = normalised(run.target(middles) + np.log(np.diff(edges)))
    result.calls += len(middles)
    values = result._space.values(middles[weights > 0])
    return Points("true density", result, values, weights[weights > 0], np.inf)


def _value(points: Points, name: str) -> Array:
    if name in points.values:
        return points.values[name]
    return points.owner.model.derived(points.values, len(points.weights), [name])[name]


def _is_symmetric(matrices: Array) -> bool:
    return matrices.shape == matrices.mT.shape and np.allclose(matrices, matrices.mT, atol=0)


def _stem(label: str) -> str:
    return re.sub(r"\[[-\d, ]*\]$", "", label)


def _unspaced(label: str) -> str:
    return label.replace(" ", "")
