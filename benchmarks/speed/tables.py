"""The comparisons, as Markdown."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..harness import geometric_mean
from .gains import Gain, gain, is_answer, is_capped, on_problem, to_equal_error, to_equal_ess

NAMES = {
    "fit": "fit",
    "nautilus": "nautilus",
    "dynesty": "dynesty",
    "ultranest": "UltraNest",
    "pocomc": "pocoMC",
    "smc": "PyMC SMC",
}


def figure(value: float, digits: int = 2) -> str:
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 10 else np.format_float_positional(rounded, trim="-")


def table(heads: list[str], lines: list[list[str]], labels: int = 1) -> str:
    rule = ["---"] * labels + ["--:"] * (len(heads) - labels)
    return "\n".join(f"| {' | '.join(line)} |".replace("  ", " ") for line in [heads, rule, *lines])


def _figures(row: dict) -> list[float]:
    """Those of a finished run, in the order of the columns."""
    found = [row["calls"], row["cpu_s"], abs(row["miss"]), row["error"], row["ess"]]
    return [*found, row["calls"] / row["ess"]]


def _peer_cells(row: dict, ours: dict) -> list[str]:
    if is_capped(row):
        return [f"> {figure(row['calls'])}", f"> {figure(row['cpu_s'])}", "capped", "", "", ""]
    cells = [figure(value) for value in _figures(row)]
    if not is_answer(row):
        return [*cells[:2], f"{cells[2]}, wrong", *cells[3:]]
    is_better = np.less(_figures(row), _figures(ours))
    is_better[4] = row["ess"] > ours["ess"]
    return [f"**{cell}**" if wins else cell for cell, wins in zip(cells, is_better, strict=True)]


def runs_table(fits: list[dict], peers: list[dict]) -> str:
    """Each run as it was measured. Bold marks where a right answer beats that of `fit`."""
    lines = []
    for ours in fits:
        lines.append([f"`{ours['problem']}`", "`fit`", *map(figure, _figures(ours))])
        for row in on_problem(peers, ours["problem"]):
            lines.append(["", NAMES[row["sampler"]], *_peer_cells(row, ours)])
    heads = ["Problem", "Sampler", "Calls", "CPU s", "Miss", "Error", "ESS", "Calls / ESS"]
    return table(heads, lines, labels=2)


def gain_range(found: Gain) -> str:
    if found.peer is None:
        return f"> {figure(found.least)}"
    bounds = dict.fromkeys([figure(found.least), figure(found.most)])
    return f"{' to '.join(bounds)} ({NAMES[found.peer]})"


def _mean(gains: list[Gain]) -> str:
    if not gains:
        return ""
    is_bound = any(found.least < found.most for found in gains)
    return "> " * is_bound + figure(geometric_mean(found.least for found in gains))


def gains_table(
    fits: list[dict], peers: list[dict], factor: Callable[[dict], float], *, with_costs: bool
) -> str:
    costs = {"calls": "Calls", "cpu_s": "CPU s"} if with_costs else {}
    gains = [[gain(ours, peers, cost, factor) for ours in fits] for cost in ("calls", "cpu_s")]
    lines = [
        [f"`{ours['problem']}`", *(figure(ours[cost]) for cost in costs), *map(gain_range, both)]
        for ours, *both in zip(fits, *gains, strict=True)
    ]
    # A peer that is capped early has made few calls, which says nothing of how many it needs.
    settled = [found for found in gains[0] if found.least == found.most]
    lines.append(["Geometric mean", *[""] * len(costs), _mean(settled), _mean(gains[1])])
    return table(["Problem", *costs.values(), "Fewer calls", "Less CPU"], lines)


def losses_table(fits: list[dict], larger: list[dict], peers: list[dict]) -> str:
    """`larger` are the runs of `fit` at equal effective sample size."""

    def beaten(measure: Callable[[dict], float]) -> list[str]:
        return [
            f"`{ours['problem']}` ({NAMES[row['sampler']]})"
            for ours in fits
            for row in on_problem(peers, ours["problem"])
            if is_answer(row) and measure(row) < measure(ours)
        ]

    def behind(rows: list[dict], cost: str, factor: Callable[[dict], float]) -> list[str]:
        gains = {ours["problem"]: gain(ours, peers, cost, factor) for ours in rows}
        return [
            f"`{name}` ({NAMES[found.peer] if found.most < 1 else 'undecided'})"
            for name, found in gains.items()
            if found.least < 1
        ]

    cases = {
        "Fewer calls, at the defaults": beaten(lambda row: row["calls"]),
        "Fewer calls / ESS, at the defaults": beaten(lambda row: row["calls"] / row["ess"]),
        "A smaller error, at the defaults": beaten(lambda row: row["error"]),
        "Less CPU, at the defaults": beaten(lambda row: row["cpu_s"]),
        "Fewer calls, at equal error": behind(fits, "calls", to_equal_error),
        "Less CPU, at equal error": behind(fits, "cpu_s", to_equal_error),
        "Fewer calls, at equal ESS": behind(larger, "calls", to_equal_ess),
        "Less CPU, at equal ESS": behind(larger, "cpu_s", to_equal_ess),
    }
    lines = [[case, ", ".join(found) or "None"] for case, found in cases.items()]
    return table(["A peer has", "Problems"], lines, labels=2)


def survey_table(fits: list[dict], peers: list[dict], shown_above: tuple[str, ...] = ()) -> str:
    """Gains at equal error. Calls are compared only where the best peer finished."""
    lines, call_gains, cpu_gains = [], [], []
    for ours in fits:
        calls, cpu = (gain(ours, peers, cost, to_equal_error) for cost in ("calls", "cpu_s"))
        compared = [calls] if cpu.least == cpu.most else []
        costs = [figure(ours["calls"]), figure(ours["cpu_s"])]
        costs = ["above"] * 2 if ours["problem"] in shown_above else costs
        ratios = [_mean(compared), _mean([cpu])]
        lines.append([f"`{ours['problem']}`", f"{ours['parameters']:.0f}", *costs, *ratios])
        call_gains += compared
        cpu_gains.append(cpu)
    lines.append(["Geometric mean", "", "", "", _mean(call_gains), _mean(cpu_gains)])
    return table(["Problem", "Parameters", "Calls", "CPU s", "Fewer calls", "Less CPU"], lines)


def survey_summary(fits: list[dict], peers: list[dict]) -> str:
    calls, cpu = (
        _mean([gain(ours, peers, cost, to_equal_error) for ours in fits])
        for cost in ("calls", "cpu_s")
    )
    return f"{cpu} times less CPU and {calls} times fewer calls"
