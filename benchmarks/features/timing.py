"""Time a feature and its peer in the same run."""

from __future__ import annotations

import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

# A job is repeated until it has taken this long, and its least time counts.
ENOUGH_SECONDS = 0.1


class Job(NamedTuple):
    name: str
    peer_name: str
    ours: Callable[[], Any]
    peer: Callable[[], Any]


def seconds_of(work: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < ENOUGH_SECONDS:
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def megabytes_of(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def cell(ours: float, peer: float) -> str:
    """Our milliseconds, and the ratio to the peer's."""
    return f"{float(f'{1e3 * ours:.2g}'):,g} ({float(f'{ours / peer:.2g}'):,g})"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)
