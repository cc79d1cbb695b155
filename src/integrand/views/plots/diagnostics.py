"""How a method reached its integral: its weights, or its path."""

from __future__ import annotations

from typing import Any

import numpy as np

from integrand.records import Array, Outcome
from integrand.views.plots import canvas
from integrand.views.text import with_error

BINS = 50
# Weights below this share of the mean count for nothing, and go in the first bin.
LEAST_SHOWN = 1e-4
RUNNING_POINTS = 400
# A path whose first step is below this has rungs at many scales.
CROWDED = 0.02


def weights(outcome: Outcome, shares: Array, ax: Any) -> Array:
    """A histogram of the weights, and the estimate as the draws came in."""
    left, right = axes = canvas.panels(ax, 2, (4.0, 2.9))
    count = len(shares)
    sizes = np.log10(np.maximum(count * shares, LEAST_SHOWN))
    left.hist(sizes, BINS, range=(sizes.min() - 0.05, sizes.max() + 0.05), log=True)
    left.minorticks_off()  # They would take longer to lay out than all the rest.
    left.set(xlabel="log10 of a weight over the mean weight", ylabel="draws")
    figures = [f"{outcome.ess:,.0f} effective of {count:,}"]
    if "pareto_k" in outcome.checks:
        figures.append(f"Pareto k {outcome.checks['pareto_k'].figure:.2f}")
    figures.append(f"largest {100 * shares.max():.2g}%")
    left.set_title(", ".join(figures), **canvas.SMALL_TEXT)

    taken = np.unique(np.linspace(count / 20, count, RUNNING_POINTS).astype(int).clip(1))
    with np.errstate(divide="ignore"):
        running = np.log(np.cumsum(shares)[taken - 1] * count / taken)
    right.plot(taken, outcome.log_integral + running)
    if np.isfinite(outcome.error) and not outcome.failures:
        band = outcome.log_integral + np.array([-2, 2]) * outcome.error
        right.axhspan(*band, color="0.5", alpha=0.2, lw=0)
        right.set_title("shaded: two errors about the result", **canvas.SMALL_TEXT)
    right.set(xlabel="draws so far", ylabel="log integral")
    right.locator_params(axis="x", nbins=5)
    right.ticklabel_format(axis="y", useOffset=False)
    return axes


def path(outcome: Outcome, ax: Any) -> Any:
    """The integrand of thermodynamic integration, with two errors at each rung."""
    assert outcome.path is not None
    ax, (power, height, error) = canvas.one_axes(ax), outcome.path.T
    ax.errorbar(power, height, 2 * error, marker="o", markersize=3, lw=1)
    ax.set(xlabel="power", ylabel="mean log of target over source")
    if power[1] < CROWDED:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(power[1])), linscale=0.5)
        ax.set_xlim(0, 1.2)
    if abs(height[0]) > 100 * max(abs(height[-1]), 1):
        ax.set_yscale("symlog")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
    area = with_error(outcome.log_integral, outcome.error)
    ax.set_title(f"integral over the power: {area}", **canvas.SMALL_TEXT)
    return ax
