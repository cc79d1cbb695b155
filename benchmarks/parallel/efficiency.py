"""Real worker processes against the clock, and where the rest of the time goes."""

from __future__ import annotations

import importlib
import math
import time
import zlib

import cloudpickle
import loky
import numpy as np

import benchmarks
import integrand as ig

from ..harness import PROBLEMS
from .trace import Trace, makespan, traced

SLEEP, SLEEPERS = 0.02, 16
# With a likelihood that computes, this much work takes some milliseconds.
STEPS = 100_000


def even(values) -> float:
    return SLEEP


def uneven(values) -> float:
    """From 0.9 to 93 ms, with the same mean. The point fixes the time, so it can be summed."""
    share = zlib.crc32(b"".join(np.asarray(values[k]).tobytes() for k in sorted(values))) / 2**32
    return SLEEP * math.log(100) / 99 * 100**share


def slowed(name: str, delay, imports: str = "numpy") -> ig.Model:
    problem = PROBLEMS[name]()
    function = problem.log_likelihood

    def log_likelihood(**values):
        importlib.import_module(imports)
        delay(values)
        return function(np, **values)

    # Functions then travel as those of a user's script do, without the module that defines them.
    cloudpickle.register_pickle_by_value(benchmarks)
    return ig.Model(log_likelihood, problem.priors)


def sleeper(name: str, duration, imports: str = "numpy") -> ig.Model:
    return slowed(name, lambda values: time.sleep(duration(values)), imports)


def breakdown(trace: Trace, duration, workers: int) -> dict[str, float]:
    """Shares of the run's time, which add up to one, and two more efficiencies."""
    calls = [
        [duration({k: v[row] for k, v in r.batch.values.items()}) for row in range(r.batch.count)]
        for r in trace.rounds
    ]
    useful, ideal = sum(map(sum, calls)) / workers, [makespan(each, workers) for each in calls]
    late = [r.seconds - least for r, least in zip(trace.rounds, ideal, strict=True)]
    # Only the dispatch of each worker's first task keeps the workers waiting.
    overlapped = sum(r.cpu * max(1 - workers / r.batch.count, 0) for r in trace.rounds)
    return {
        "Efficiency": useful / trace.seconds,
        "Start-up": late[0] / trace.seconds,
        "Idle": (sum(ideal) - useful) / trace.seconds,
        "Latency": sum(late[1:]) / trace.seconds,
        "Own work": 1 - sum(r.seconds for r in trace.rounds) / trace.seconds,
        "Without start-up": useful / (trace.seconds - late[0]),
        "From CPU times": useful / (sum(ideal) + trace.cpu - overlapped),
    }


def sleeping() -> None:
    rows = []

    def report(label: str, name: str, duration, workers, imports: str = "numpy") -> None:
        trace = traced(sleeper(name, duration, imports), workers)
        shares = breakdown(trace, duration, SLEEPERS)
        if not rows:
            print("| " + " | ".join(["Run", "Seconds", *shares]) + " |\n" + "| --- " * 9 + "|")
        rows.append([f"`{name}`{label}", f"{trace.seconds:.1f}"])
        print(
            "| " + " | ".join(rows[-1] + [f"{s:.0%}" for s in shares.values()]) + " |", flush=True
        )

    for name in ("radiata", "pima", "regression", "schools"):
        report("", name, even, SLEEPERS)
    report(", importing `scipy.stats`", "pima", even, SLEEPERS, "scipy.stats")
    with loky.ProcessPoolExecutor(SLEEPERS) as pool:
        traced(slowed("radiata", lambda values: time.sleep(SLEEP / 4)), pool)
        for name in ("radiata", "pima"):
            report(", running pool", name, even, pool)
        report(", running pool, uneven", "pima", uneven, pool)


def computing() -> None:
    model = slowed("pima", lambda values: sum(map(math.sin, range(STEPS))))
    alone, shared = traced(model), traced(model, 2)
    assert alone.result.log_evidence == shared.result.log_evidence
    each = sum(r.cpu for r in alone.rounds) / alone.result.calls
    shares = breakdown(shared, lambda values: each, 2)
    # On two cores, the calling process takes its time from the workers.
    idle = sum(r.batch.count % 2 for r in shared.rounds) * each
    own = shared.cpu - sum(r.cpu for r in shared.rounds)
    from_cpu = alone.cpu / ((shared.workers_cpu + shared.cpu + own + idle) / 2)
    print(
        f"pima at {1e3 * each:.1f} ms a call: {alone.seconds:.1f} s alone ({alone.cpu:.1f} CPU s), "
        f"{shared.seconds:.1f} s on 2 workers ({shared.workers_cpu:.1f} + {shared.cpu:.1f} CPU s)."
        f"\nSpeed-up {alone.seconds / shared.seconds:.2f}, without start-up "
        f"{alone.seconds / shared.seconds / (1 - shares['Start-up']):.2f}, from CPU times "
        f"{from_cpu:.2f}."
    )
