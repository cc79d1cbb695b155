"""What the best peer would spend on a goal, over what `fit` spends on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..harness import is_right
from .trial import EQUAL_ESS

# The error at which samplers are compared. It is the default of `fit`.
EQUAL_ERROR = 0.01


@dataclass(frozen=True)
class Gain:
    """Bounds on the ratio. They differ if a capped peer could have turned out the best."""

    least: float
    most: float  # infinite if no peer was right
    peer: str | None  # the best of those that were right


def is_capped(row: dict) -> bool:
    return "miss" not in row


def is_answer(row: dict) -> bool:
    return not is_capped(row) and is_right(row["miss"], row["error"])


def to_equal_error(row: dict) -> float:
    """The factor on a run's cost. It is not below one, since `fit` often passes the goal too."""
    return max(1.0, (row["error"] / EQUAL_ERROR) ** 2)


def to_equal_ess(row: dict) -> float:
    """The factor on a run's cost, which may be below one."""
    return EQUAL_ESS / row["ess"]


def on_problem(rows: list[dict], problem: str) -> list[dict]:
    return [row for row in rows if row["problem"] == problem]


def median_row(rows: list[dict], problem: str) -> dict:
    """One sampler's medians over its seeds. That of the misses is of their sizes."""
    seeds = on_problem(rows, problem)
    figures = "calls", "cpu_s", "miss", "error", "ess"
    return seeds[0] | {key: float(np.median([abs(row[key]) for row in seeds])) for key in figures}


def scaled(row: dict, cost: str, factor: float) -> float:
    """A longer run would compile its model only once."""
    fixed = row.get("setup_s", 0) if cost == "cpu_s" else 0
    return fixed + factor * (row[cost] - fixed)


def gain(ours: dict, peers: list[dict], cost: str, factor: Callable[[dict], float]) -> Gain:
    """A wrong run does not count. A capped run counts in the lower bound, as if it met the goal."""
    rows = on_problem(peers, ours["problem"])
    right = [(scaled(row, cost, factor(row)), row["sampler"]) for row in rows if is_answer(row)]
    best, peer = min(right, default=(np.inf, None))
    capped = [row[cost] for row in rows if is_capped(row) and cost in row]
    return Gain(min([best, *capped]) / ours[cost], best / ours[cost], peer)
