"""How well `fit` uses workers.

    python -m benchmarks.parallel                # all three parts
    python -m benchmarks.parallel rounds         # or: sleeping, computing

Efficiency is the time that the calls would take one after another, over the workers times the time
by the clock. Each speed-up of `rounds` assumes that calls take equal times and nothing else counts.
"""

from __future__ import annotations

import argparse
import math
import time
from dataclasses import replace

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

import integrand as ig

from .harness import PROBLEMS, build_model
from .problems import classic
from .problems.common import Problem

SLEEP, SLEEPERS, MANY = 0.02, 16, 1000
# With a likelihood that computes, this much work takes some milliseconds.
STEPS = 100_000


def slowed(problem: Problem, delay) -> ig.Model:
    def log_likelihood(xp, **values):
        delay()
        return problem.log_likelihood(xp, **values)

    return build_model(replace(problem, log_likelihood=log_likelihood), "scalar")


def timed(model: ig.Model, workers) -> tuple[float, ig.Result]:
    started = time.perf_counter()
    result = ig.fit(model, rng=0, progress=False, workers=workers)
    return time.perf_counter() - started, result


def batch_sizes(problem: Problem) -> list[int]:
    """The batches of one run. Those of over 1,024 points count as several."""
    sizes = []

    def log_likelihood(xp, **values):
        sizes.append(len(next(iter(values.values()))))
        return problem.log_likelihood(xp, **values)

    ig.fit(build_model(replace(problem, log_likelihood=log_likelihood)), rng=0, progress=False)
    return sizes


def rounds() -> None:
    print(f"{'problem':18}{'kind':9}{'calls':>9}{'rounds':>8}{'on 16':>8}{'on 1,000':>10}")
    for name, make in classic.PROBLEMS.items():
        problem = make()
        try:
            sizes = batch_sizes(problem)
        except ig.UnreliableError:
            print(f"{name:18}refused")
            continue
        few, many = (sum(sizes) / sum(math.ceil(n / w) for n in sizes) for w in (SLEEPERS, MANY))
        line = f"{name:18}{problem.kind:9}{sum(sizes):9}{len(sizes):8}{few:8.1f}{many:10.0f}"
        print(line, flush=True)


def sleeping() -> None:
    """Calls that sleep 20 ms, or from 0.9 to 90 ms with the same mean."""
    uneven = SLEEP * math.log(100) / 99
    delays = {
        "even": lambda: time.sleep(SLEEP),
        "uneven": lambda: time.sleep(uneven * 100 ** np.random.default_rng().random()),
    }
    cases = [(name, "even") for name in ("radiata", "pima", "regression", "schools")]
    print(f"{'problem':12}{'times':8}{'calls':>7}{'workers=16':>12}{'running pool':>14}")
    with ProcessPoolExecutor(SLEEPERS) as pool:
        timed(slowed(PROBLEMS["radiata"](), lambda: time.sleep(SLEEP / 4)), pool)
        for name, kind in [*cases, ("regression", "uneven")]:
            model, line = slowed(PROBLEMS[name](), delays[kind]), ""
            for workers in (SLEEPERS, pool):
                seconds, result = timed(model, workers)
                line += f"{result.calls * SLEEP / (SLEEPERS * seconds):13.0%}"
            print(f"{name:12}{kind:8}{result.calls:7}{line}", flush=True)


def computing() -> None:
    model = slowed(PROBLEMS["pima"](), lambda: sum(map(math.sin, range(STEPS))))
    (alone, first), (shared, second) = timed(model, None), timed(model, 2)
    assert first.log_evidence == second.log_evidence
    print(
        f"pima at {1e3 * alone / first.calls:.1f} ms a call: {alone:.1f} s alone, and "
        f"{shared:.1f} s with workers=2, which is {alone / shared:.2f} times faster"
    )


def main() -> None:
    parts = {part.__name__: part for part in (rounds, sleeping, computing)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {list(parts)}")
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
