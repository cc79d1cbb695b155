"""A Bayes factor against a prior's scale."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.adapters.extras import require
from integrand.views.plots.canvas import one_axes

if TYPE_CHECKING:
    import pandas as pd

ERRORS_SHOWN = 2
# Scales that span less than this factor are easier to read on a linear axis.
LOG_AXIS_SPAN = 20
# Beyond this many powers of ten, ticks go on whole powers alone.
FEW_DECADES = 2.5


def plot_sensitivity(table: pd.DataFrame, ax: Any) -> Any:
    """The Bayes factor of each row or, if there is none, the log evidence."""
    ax, scales = one_axes(ax), table.index.to_numpy()
    has_factor = "log_bayes_factor" in table
    column, unit = ("log_bayes_factor", np.log(10)) if has_factor else ("log_evidence", 1)
    value, error = table[column].to_numpy() / unit, table[f"{column}_error"].to_numpy() / unit
    ax.errorbar(scales, value, ERRORS_SHOWN * error, marker="o", markersize=4, capsize=2)
    if scales[0] > 0 and scales[-1] > LOG_AXIS_SPAN * scales[0]:
        ax.set_xscale("log")
    ax.set_xlabel("scale of the prior")
    name = "Bayes factor" if has_factor else "log evidence"
    ax.set_ylabel(f"{name} (bars: {ERRORS_SHOWN} numerical errors)")
    if has_factor:
        ax.axhline(0, color="0.5", linewidth=0.8, linestyle="--")
        _label_as_factors(ax)
    return ax


def _label_as_factors(ax: Any) -> None:
    """The axis holds logs to base ten, since the factors themselves may overflow."""
    ticker, (low, high) = require("matplotlib.ticker"), ax.get_ylim()
    if high - low > FEW_DECADES:
        ax.yaxis.set_major_locator(ticker.MaxNLocator(7, integer=True))
    else:
        factors = ticker.LogLocator(subs=(1, 2, 5)) if high - low > 1 else ticker.AutoLocator()
        ticks = factors.tick_values(10**low, 10**high)
        ax.yaxis.set_major_locator(ticker.FixedLocator(np.log10(ticks[ticks > 0])))
    ax.yaxis.set_major_formatter(
        lambda power, _: f"{10**power:.4g}" if abs(power) < 4 else f"$10^{{{power:.0f}}}$"
    )
