"""Compared models, with error bars."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.records import round_to_error
from integrand.views.plots import canvas

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["log_bayes_factor", "log_bayes_factor_error", "probability", "probability_error"]
LINE_INCHES = 0.19
# Beyond this many nats, the far models would squeeze the close ones into one point.
LINEAR_RANGE = 50


def bayes_factors(table: pd.DataFrame, ax: Any) -> Any:
    """Each model's log Bayes factor with two errors, and its probability."""
    names = [canvas.wrapped(name) for name in table.index]
    lines = 1.6 + max(name.count("\n") for name in names)
    ax = canvas.one_axes(ax, (6.4, 1.1 + LINE_INCHES * lines * len(names)))
    factor, error, *probability = table[COLUMNS].to_numpy(float).T
    rows = np.arange(len(names))
    ax.axvline(0, color="0.6", lw=0.8)
    ax.errorbar(factor, rows, xerr=2 * error, fmt="o", markersize=4, capsize=4)
    ax.set_yticks(rows, names, **canvas.LITERAL)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel("log Bayes factor against the best model, ± 2 errors")
    ax.grid(axis="y", color="0.92")
    if factor.min() < -LINEAR_RANGE:
        ax.set_xscale("symlog")
        ax.set_xlim(1.5 * (factor - 2 * error).min(), max(0.3, 1.5 * (factor + 2 * error).max()))
    side = ax.secondary_yaxis("right")
    side.set_yticks(rows, list(map(_probability, *probability)), **canvas.LITERAL)
    side.set_ylabel("probability")
    return ax


def _probability(value: float, error: float) -> str:
    """As many digits as its error allows, and at most three decimals."""
    if value < 0.001:
        return "< 0.001"
    return "> 0.999" if value > 0.999 else round_to_error(value, max(error, 0.003))[0]
