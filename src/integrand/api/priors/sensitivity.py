"""The evidence, or a Bayes factor, along a family of priors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.api.compare import compare
from integrand.api.priors.changing import goal_of, refitted, under_priors, with_priors
from integrand.api.result import Result
from integrand.errors import IntegrandError, OptionError
from integrand.model.model import Model
from integrand.views import tables
from integrand.views.plots.sensitivity import plot_sensitivity

if TYPE_CHECKING:
    import pandas as pd

# One fit serves the scales up to this many times narrower. Its search is that much coarser on them.
REACH = 4.0


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity:
    """What `sensitivity` returns.

    Attributes
    ----------
    table
        A row for each scale: the log evidence, any Bayes factor, and the new likelihood calls.
    results
        The `Result` at each scale.
    """

    table: pd.DataFrame
    results: dict[float, Result]

    def plot(self, ax: Any = None) -> Any:
        """The Bayes factor, or else the log evidence, against the scale. It returns the axes."""
        return plot_sensitivity(self.table, ax)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def sensitivity(
    result: Result,
    priors: Callable[[float], Mapping[str, Any] | Model],
    scales: Any,
    *,
    against: Result | None = None,
    shared: str | Collection[str] = (),
    **options: Any,
) -> Sensitivity:
    """How an evidence, a Bayes factor and the posterior change along a family of priors.

    Each scale is reweighted from an earlier fit where `Result.with_priors` allows it. Otherwise it
    is fitted, with a new search that also starts from every mode found so far.

    Parameters
    ----------
    result
        A fit of the model under any prior.
    priors
        Maps a scale to new priors, as in `lambda s: {"delta": stats.cauchy(0, s)}`. It may return
        a whole `Model`, which is then fitted.
    scales
        The numbers to try.
    against
        The other model of the Bayes factor. Any of the parameters that it has changes there too.
    shared
        As for `compare`.
    options
        As for `Result.with_priors`.
    """
    if not (isinstance(result, Result) and callable(priors)):
        raise OptionError(
            "sensitivity takes a result, and a function from a scale to priors, such as "
            'lambda s: {"delta": stats.cauchy(0, s)}.'
        )
    grid = np.asarray(scales)
    if grid.dtype.kind not in "iuf" or grid.size == 0 or not np.isfinite(grid).all():
        raise OptionError(f"scales must be one or more finite numbers, not {scales!r}.")
    goal_of(options)
    if options.get("checkpoint") is not None:
        raise OptionError("A checkpoint holds one fit. Give each scale's to result.with_priors.")
    # Whatever cannot be compared is refused before any fit is paid for.
    compare({"result": result} | ({} if against is None else {"against": against}), shared=shared)

    own, other = [result], [] if against is None else [against]
    results, rows, calls = {}, [], []
    for scale in _in_order(np.unique(grid).astype(float).tolist()):
        try:
            change = priors(scale)
            pair = {"result": _at(change, own, options)}
            if against is not None:
                names = against.model.parameters if isinstance(change, Mapping) else ()
                common = {name: change[name] for name in names if name in change}  # type: ignore[index, operator]
                pair["against"] = _at(common, other, options) if common else against
            table = compare(pair, shared=shared).loc[list(pair)]
        except IntegrandError as failure:
            failure.add_note(f"Raised at the scale {scale:g}.")
            raise
        results[scale] = pair["result"]
        rows.append(table[["log_evidence", "log_evidence_error"]].to_numpy())
        calls.append(sum(each.calls for each in pair.values() if each is not against))
    table = _table(list(results), np.array(rows), calls)
    return Sensitivity(table, {scale: results[scale] for scale in sorted(results)})


def _in_order(rising: list[float]) -> list[float]:
    """Narrow ones first, whose modes guide later searches. Within reach, the widest first."""
    groups: list[list[float]] = []
    for scale in rising:
        if groups and scale <= REACH * groups[-1][0]:
            groups[-1].append(scale)
        else:
            groups.append([scale])
    return [scale for group in groups for scale in reversed(group)]


def _at(change: Mapping[str, Any] | Model, fits: list[Result], options: dict[str, Any]) -> Result:
    """The result under one prior. A new fit joins `fits`, whose latest knows the most modes."""
    if isinstance(change, Model):
        fits.append(refitted(change, fits, "the whole model was given", options))
        return fits[-1]
    for source in reversed(fits[1:]):
        found = under_priors(source, change, goal_of(options))
        if isinstance(found, Result) and found.smallest_basin <= REACH * source.smallest_basin:
            return found
    if (result := with_priors(fits[0], change, options, fits[1:])).calls:
        fits.append(result)
    return result


def _table(scales: list[float], figures: Any, calls: list[int]) -> pd.DataFrame:
    """`figures` holds a value and an error, for each scale and for one model or two."""
    order = np.argsort(scales)
    value, error = figures[order].T
    columns = {"log_evidence": (value[0], error[0])}
    if len(value) == 2:
        log_factor, spread = value[0] - value[1], np.hypot(*error)
        with np.errstate(over="ignore"):
            columns["log_bayes_factor"] = log_factor, spread
            columns["bayes_factor"] = np.exp(log_factor), np.exp(log_factor) * spread
    table = tables.with_errors(sorted(scales), columns)
    table["calls"], table.index.name = np.take(calls, order), "scale"
    return table
