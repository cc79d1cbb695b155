"""Choose a plot, and give it what it needs of a result."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from integrand.api.options import require_choice
from integrand.api.plotting import clouds
from integrand.api.plotting.clouds import Entry
from integrand.api.result import Result
from integrand.errors import OptionError
from integrand.views.plots import canvas, diagnostics, models, posterior

if TYPE_CHECKING:
    import pandas as pd

KINDS = ("marginals", "corner", "approximation", "nodes", "weights", "path")
# How many entries a kind shows by default, and how many it can show.
LIMITS = {"marginals": (64, 144), "approximation": (64, 144), "corner": (8, 16), "nodes": (2, 2)}
FEW_DRAWS = 100
# A file keeps a method as its phrase, so these kinds find theirs by a pattern.
METHODS = {
    "nodes": ("quadrature", r"(adapted .*|logistic-midpoint) rule|adaptive cubature"),
    "weights": ("importance sampling", r".*importance sampling"),
    "path": ("thermodynamic integration", r"thermodynamic"),
}


def plot_comparison(table: pd.DataFrame, *, ax: Any = None) -> Any:
    """Draw a table from `compare`: log Bayes factors with two errors, and probabilities.

    It returns the matplotlib axes, which are `ax` if that is given.
    """
    if not set(models.COLUMNS) <= set(getattr(table, "columns", ())) or not len(table):
        raise OptionError("plot_comparison takes the table of compare, or some of its rows.")
    return models.bayes_factors(table, ax)


def plotted(result: Result, kind: str, names: str | Sequence[str] | None, ax: Any) -> Any:
    """The axes of `Result.plot`."""
    require_choice(KINDS, kind=kind)
    if kind in METHODS and not _suits(kind, result):
        raise OptionError(
            f"The plot {kind!r} is for {METHODS[kind][0]}, and this result is from {result.method}."
        )
    outcome = result._outcome
    if math.isnan(outcome.log_integral):
        raise OptionError("There is nothing to plot, since the run ended before it had a sample.")
    remarks = ["UNRELIABLE: a check failed"] * bool(outcome.failures)
    if kind in LIMITS:
        asked = [names] if isinstance(names, str) else [] if names is None else [*map(str, names)]
        source = clouds.knowing(result, asked)
        entries = _chosen(source, kind, asked, remarks)
        axes = _posterior(source, kind, entries, ax, remarks)
    elif names is not None:
        raise OptionError(f"The plot {kind!r} shows no parameters, so leave names out.")
    elif kind == "weights":
        axes = diagnostics.weights(outcome, result.weights, ax)
    elif outcome.path is None:
        raise OptionError("This saved result does not hold its path. Run thermodynamic again.")
    else:
        axes = diagnostics.path(outcome, ax)
    colour = "red" if outcome.failures else "0.4"
    canvas.caption(axes, "\n".join(remarks), colour, is_own_figure=ax is None)
    return axes


def _suits(kind: str, result: Result) -> bool:
    return re.match(METHODS[kind][1], result.method) is not None


def _chosen(result: Result, kind: str, asked: Sequence[str], remarks: list[str]) -> list[Entry]:
    """The entries to show. It adds a remark if some are left out."""
    entries, (usual, most) = clouds.entries_named(result, asked), LIMITS[kind]
    if asked and len(entries) > most:
        raise OptionError(
            f"The plot {kind!r} holds up to {most} entries, and names gives {len(entries):,}. "
            f"Name single ones, such as {entries[0].label!r}."
        )
    if asked or len(entries) <= usual:
        return entries
    remarks.append(f"the first {usual} of {len(entries):,} entries; choose with names=")
    return entries[:usual]


def _posterior(
    result: Result, kind: str, entries: Sequence[Entry], ax: Any, remarks: list[str]
) -> Any:
    labels, sets = [entry.label for entry in entries], [clouds.weighted(result, "approximation")]
    is_rule = _suits("nodes", result)
    if is_rule and kind == "approximation":
        raise OptionError("A quadrature rule has no density of its own. Plot its 'nodes'.")
    if kind == "approximation" and result._outcome.approximation is None and not result.reference:
        raise OptionError(
            "The plot 'approximation' is for a named method, such as laplace, with its checked "
            "reference. For fit, plot 'marginals'."
        )
    if is_rule or kind != "marginals":
        is_blind = is_rule and result.reference is None
        sets += clouds.truth(result, may_call=is_blind or kind in ("approximation", "nodes"))
    if kind == "nodes":
        rule, under = clouds.as_clouds([clouds.nodes(result), sets[-1]], entries)
        return posterior.nodes(rule, under, labels, ax)
    if is_rule:
        remarks.append(
            f"the {sets[-1].name}, since nodes give no density"
            if len(sets) > 1
            else "only a rough picture, since nodes give no density"
        )
        sets = sets[-1:]
    elif result.ess < FEW_DRAWS:
        remarks.append(f"only a rough picture, from {result.ess:.0f} effective draws")
    own, *truth = drawn = clouds.as_clouds(sets, entries)
    if kind == "corner":
        return posterior.corner(drawn, labels, ax)
    if kind == "marginals":
        axes = posterior.marginals(own, labels, ax)
    elif truth:
        axes = posterior.approximation(own, truth[0], labels, ax)
    else:
        raise OptionError(
            "The plot 'approximation' needs a checked reference to draw under it. Run the method "
            "without check=False."
        )
    return axes[0] if len(axes) == 1 else axes
