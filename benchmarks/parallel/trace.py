"""Record the rounds of a run. A round is a batch that must wait for the one before."""

from __future__ import annotations

import heapq
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from unittest.mock import patch

import integrand as ig
from integrand.run.batch import Batch
from integrand.run.ledger import Ledger


@dataclass(frozen=True)
class Round:
    batch: Batch
    seconds: float
    cpu: float  # of the calling process


@dataclass(frozen=True)
class Trace:
    result: ig.Result
    rounds: list[Round]
    seconds: float
    cpu: float
    workers_cpu: float  # of processes that ended with the run


def traced(model: ig.Model, workers=None) -> Trace:
    rounds, call = [], Ledger.call

    def recorded(ledger, density, points, batch):
        started, cpu = time.perf_counter(), time.process_time()
        table = call(ledger, density, points, batch)
        if density is model.likelihood:
            rounds.append(Round(batch, time.perf_counter() - started, time.process_time() - cpu))
        return table

    fit = ig.fit  # It loads on first use, which is no part of a run.
    with patch.object(Ledger, "call", recorded):
        started, cpu, children = time.perf_counter(), time.process_time(), _children_cpu()
        result = fit(model, rng=0, progress=False, workers=workers)
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    return Trace(result, rounds, seconds, cpu, _children_cpu() - children)


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def makespan(durations: Iterable[float], workers: int) -> float:
    """How long a round lasts if each call goes at once to the first worker that is free."""
    ends = [0.0] * workers
    for duration in durations:
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)
