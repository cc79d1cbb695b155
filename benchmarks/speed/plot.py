"""The calls, CPU time, miss and effective sample size of each run, in one picture."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .gains import is_answer, is_capped
from .tables import NAMES

PANELS = {
    "calls": "Likelihood calls",
    "cpu_s": "CPU seconds",
    "miss": "Miss in the log evidence",
    "ess": "Effective sample size",
}
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = dict(
    zip(NAMES, ["black", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00"], strict=True)
)
MARKERS = dict(zip(NAMES, "*osD^v", strict=True))
# Each sampler has its own line within a problem's band, so that no marker hides another.
OFFSETS = {sampler: 0.13 * (place - 2.5) for place, sampler in enumerate(NAMES)}


def _style(sampler: str) -> dict:
    size = 10 if sampler == "fit" else 5.5
    return {"color": COLOURS[sampler], "marker": MARKERS[sampler], "ms": size, "ls": ""}


def save_plot(fits: list[dict], peers: list[dict], path: Path) -> None:
    problems = [row["problem"] for row in fits]
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplots(1, len(PANELS), sharey=True)
    for ax, (key, title) in zip(axes, PANELS.items(), strict=True):
        for row in (row for row in fits + peers if key in row):
            style = _style(row["sampler"])
            if not is_answer(row):
                style |= {"mfc": "none"} if is_capped(row) else {"marker": "x", "mew": 2}
            height = problems.index(row["problem"]) + OFFSETS[row["sampler"]]
            ax.plot(abs(row[key]), height, **style)
        for band in range(0, len(problems), 2):
            ax.axhspan(band - 0.5, band + 0.5, color="0.94", zorder=0)
        ax.set(xscale="log", xlabel=title)
        ax.grid(axis="x", color="0.85")
        ax.tick_params(axis="y", length=0)
    labels = [f"{row['problem']} ({row['parameters']:.0f})" for row in fits]
    axes[0].set_yticks(range(len(problems)), labels)
    axes[0].set(ylim=(len(problems) - 0.5, -0.5), ylabel="Problem (parameters)")
    handles = [Line2D([], [], label=name, **_style(sampler)) for sampler, name in NAMES.items()]
    handles.append(Line2D([], [], label="capped", color="0.4", marker="o", mfc="none", ls=""))
    handles.append(Line2D([], [], label="wrong", color="0.4", marker="x", mew=2, ls=""))
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False)
    figure.savefig(path, dpi=100)
