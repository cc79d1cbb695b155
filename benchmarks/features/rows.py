"""Many rows of data: the CPU time over that in the user's function, and the process's memory."""

from __future__ import annotations

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import integrand as ig

from ..problems.common import normal
from .calls import Stopwatch
from .models import Regression
from .timing import cell, print_table


def cells(count: int) -> list[str]:
    problem, watch = Regression(2), Stopwatch()
    x, y = problem.data(count, np.random.default_rng(0))

    def log_density(beta):
        return normal(np, y, beta @ x.T, problem.NOISE)

    def measured(work) -> list[str]:
        watch.seconds, started = 0.0, time.process_time()
        work()
        kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return [cell(time.process_time() - started, watch.seconds), f"{kilobytes / 1e3:,.0f}"]

    total = watch.around(lambda beta: log_density(beta).sum(-1))
    model = ig.Model(total, problem.priors(), vectorized=True)
    earlier = ig.fit(problem.model(), min_ess=500, rng=0)
    return [
        f"{count:,}",
        *measured(lambda: ig.fit(model, min_ess=500, rng=0)),
        *measured(lambda: earlier.log_predictive(watch.around(log_density), vectorized=True)),
    ]


def main(counts) -> None:
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        rows = list(pool.map(cells, counts))
    print_table(["Rows", "`fit`", "MB", "`log_predictive` of each row", "MB"], rows)
