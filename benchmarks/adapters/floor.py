"""python -m benchmarks.adapters.floor [family-parameters-rows ...] [jax] [numpyro] [pymc] [cold]

CPU seconds of `fit` through each adapter, beside the floor: the same likelihood under plain
`jax.jit`, at as many points. Each run has a new process, with the libraries already imported.
"""

import os
import resource
import sys
import time
from collections import Counter
from functools import partial

import jax
import numpy as np

import integrand as ig
from benchmarks.adapters.processes import in_new_process, timed
from benchmarks.adapters.sizes import Case

CASES = [
    "choices-1-100",
    "lengths-10-100",
    "counts-10-10000",
    "choices-100-1000",
    "groups-100-10000",
    "groups-1000-10000",
    "lengths-3-1000000",
]
INTERFACES = ["jax", "numpyro", "pymc"]
FLOOR_BATCHES = (1, 32)
FLOOR_SECONDS = 0.05
WIDE, WIDE_TOLERANCE = 300, 0.05


def floor(case):
    """Seconds for one compilation, and for a value and a gradient at the best batch size."""
    jax.config.update("jax_enable_x64", True)
    case.data, costs, compiling = jax.device_put(case.data), {}, []
    if case.family == "counts":
        case.data = case.data[0], np.asarray(case.data[1])

    def value(point):
        return case.log_likelihood(point[: case.width], point[-1])

    for name, function in {"__call__": value, "with_gradient": jax.value_and_grad(value)}.items():
        for size in FLOOR_BATCHES:
            points = jax.device_put(np.full((size, case.parameters), 0.5))
            run = partial(jax.jit(jax.vmap(function)), points)
            compiling.append(timed(lambda run=run: jax.block_until_ready(run()))[1])
            start, count = time.process_time(), 0
            while (spent := time.process_time() - start) < FLOOR_SECONDS or count == 0:
                jax.block_until_ready(run())
                count += size
            costs[name] = min(costs.get(name, np.inf), spent / count)
    return compiling[len(FLOOR_BATCHES)], costs


def watched(likelihood):
    """Counters of the points and the seconds of each of a likelihood's methods."""
    points, seconds = Counter(), Counter()

    def watch(name, method):
        def call(self, values, count):
            start = time.process_time()
            found = method(self, values, count)
            points[name] += count
            seconds[name] += time.process_time() - start
            return found

        setattr(type(likelihood), name, call)

    for name in ("__call__", "with_gradient", "hessian"):
        watch(name, getattr(type(likelihood), name))
    return points, seconds


def measure(case, interface, runs):
    tolerance = WIDE_TOLERANCE if case.parameters > WIDE else 0.01
    model, building = timed(getattr(case, interface))
    (points, seconds), times = watched(model.likelihood), []
    for _ in range(runs):
        points.clear(), seconds.clear()
        result, spent = timed(lambda: ig.fit(model, tolerance=tolerance, rng=0, progress=False))
        times.append(spent)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return building + times[0], times[-1], seconds.total(), points, peak, result.log_evidence.value


def main(words):
    if hasattr(os, "sched_setaffinity"):  # JAX would otherwise spend CPU time on idle threads.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    heads = "cold", "floor", "warm", "in model", "floor", "calls", "GB"
    print(f"{'':28}{''.join(f'{head:>9}' for head in heads)}  log Z", flush=True)
    for name in [word for word in words if "-" in word] or CASES:
        family, *sizes = name.split("-")
        case = Case(family, *map(int, sizes))
        _ = case.data
        compiling, costs = in_new_process(floor, case)
        for interface in [word for word in words if word in INTERFACES] or INTERFACES:
            found = in_new_process(measure, case, interface, 1 if "cold" in words else 2)
            cold, warm, own, points, peak, evidence = found
            least = sum(points[method] * cost for method, cost in costs.items())
            times = "".join(f"{t:9.3f}" for t in (cold, compiling + least, warm, own, least))
            print(f"{name:20}{interface:8}{times}{points.total():9,}{peak:9.2f}  {evidence:.3f}")
            sys.stdout.flush()


if __name__ == "__main__":
    main(sys.argv[1:])
