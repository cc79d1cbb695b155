"""What the library adds to the calls of a likelihood that costs nothing, without workers."""

from __future__ import annotations

import time
import timeit
from functools import partial

import numpy as np
from scipy import stats

import integrand as ig
from integrand.run.target import Target

PRIORS = {"a": stats.norm(0, 3), "b": stats.norm(np.zeros(4)), "c": stats.uniform(0, 2)}


def microseconds(function, *arguments) -> float:
    times = timeit.repeat(
        partial(function, *arguments), timer=time.thread_time, number=4, repeat=50
    )
    return 1e6 * min(times) / 4


def overhead() -> None:
    print("| Function | Points | Microseconds | Priors' maps | Calling it | Bookkeeping |")
    print("| --- " * 6 + "|")
    for label, vectorized in [("one-point", False), ("vectorised", True)]:
        model = ig.Model(lambda a, b, c: a, PRIORS, vectorized=vectorized)
        for count in (8, 2048):
            target = Target(model)
            z = np.random.default_rng(0).normal(size=(count, target.dim))
            total, maps = microseconds(target, z), microseconds(target.space.transform, z)
            calls = microseconds(model.likelihood, target.space.values(z), count)
            figures = (count, total, maps, calls, total - maps - calls)
            print(f"| {label} | " + " | ".join(f"{each:,.0f}" for each in figures) + " |")
