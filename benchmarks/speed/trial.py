"""Run one sampler on one problem in this process, and print a JSON row for each seed.

    python -m benchmarks.speed.trial nautilus radiata

`calls` counts points, not batches. `setup_s` is the part of a peer's `cpu_s` before its first call.
A peer that hits the cap prints its calls and CPU seconds so far, with no `miss`, `error` or `ess`.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import signal
import sys
import time

import numpy as np

import integrand as ig

from ..harness import PROBLEMS, build_model, is_right
from .peers import IMPORTS, PEERS

# The size at which samplers are compared. It is the largest that any of them aims at by default.
EQUAL_ESS = 10_000
# The interface and the options of each way in which `fit` is run.
FITS = {
    "fit": ("vectorized", {}),
    "fit_equal_ess": ("vectorized", {"min_ess": EQUAL_ESS}),
    "fit_jax": ("jax", {}),
}


class Trial:
    """The calls and the CPU time of one run, from its creation."""

    def __init__(self, sampler: str, problem: str, seed: int):
        self.row = {"sampler": sampler, "problem": problem, "seed": seed, "calls": 0}
        self.started = time.process_time()

    def count(self, points: int) -> None:
        if not self.row["calls"]:
            self.row["setup_s"] = round(time.process_time() - self.started, 3)
        self.row["calls"] += points

    def report(self, **found: float) -> None:
        found = {"cpu_s": time.process_time() - self.started, **found}
        rounded = {key: float(f"{value:.5g}") for key, value in found.items()}
        print(json.dumps(self.row | rounded), flush=True)


def run_peer(peer: str, name: str, seed: int, cap: float) -> None:
    def stop(*_):
        trial.report()
        os._exit(0)  # A peer could catch an exception and carry on.

    problem = PROBLEMS[name]()
    for module in IMPORTS[peer]:
        importlib.import_module(module)
    trial = Trial(peer, name, seed)
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, cap)
    with np.errstate(all="ignore"):
        value, error, ess = PEERS[peer](problem, trial.count, seed)
    signal.setitimer(signal.ITIMER_PROF, 0)
    trial.report(miss=value - problem.log_evidence, error=error, ess=ess)


def run_fit(way: str, name: str, seed: int) -> None:
    problem, (interface, options) = PROBLEMS[name](), FITS[way]
    if interface == "jax":
        importlib.import_module("jax")
    parameters = sum(np.size(prior.median()) for prior in problem.priors.values())
    trial = Trial(way, name, seed)
    result = ig.fit(build_model(problem, interface), rng=seed, progress=False, **options)
    miss, error = result.log_evidence.value - problem.log_evidence, result.log_evidence.error
    trial.row["calls"] = int(result.calls)
    trial.report(miss=miss, error=error, ess=result.ess, parameters=parameters)
    # A median would hide it.
    if not is_right(miss, error):
        sys.exit(f"{name}, seed {seed}: {result.log_evidence} is wrong")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sampler", choices=[*PEERS, *FITS])
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cap", type=float, default=200, help="CPU seconds for a peer's run")
    given = parser.parse_args()
    for seed in range(given.seeds):
        if given.sampler in FITS:
            run_fit(given.sampler, given.problem, seed)
        else:
            run_peer(given.sampler, given.problem, seed, given.cap)
