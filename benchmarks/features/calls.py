"""The library's own microseconds for each call in `fit`: `python -m benchmarks.features.calls`.

That is the CPU time of `fit`, less the CPU time in the model's functions, over the calls.
"""

from __future__ import annotations

import argparse
import functools
import time

import numpy as np

import integrand as ig

from ..harness import PROBLEMS, build_model, geometric_mean
from .models import RECIPES

MOST_PARAMETERS = 30
INTERFACES = {"scalar": "One point", "vectorized": "Vectorised"}


class Stopwatch:
    """The CPU time inside the functions that it wraps."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, function):
        @functools.wraps(function)
        def timed(**values):
            started = time.process_time()
            found = function(**values)
            self.seconds += time.process_time() - started
            return found

        return timed


def timed_model(name: str, interface: str, watch: Stopwatch) -> ig.Model:
    if name in RECIPES:
        log_likelihood, priors, log_prior = RECIPES[name]()
        vectorized = interface == "vectorized"
        model = ig.Model(log_likelihood, priors, log_prior=log_prior, vectorized=vectorized)
    else:
        model = build_model(PROBLEMS[name](), interface)
    for density in filter(None, [model.likelihood, model.prior]):
        density.function.function = watch.around(density.function.function)
    return model


def own_work(model: ig.Model, watch: Stopwatch, seed: int) -> tuple[int, float]:
    """The calls of one fit, and the library's own seconds."""
    started = time.process_time()
    try:
        result = ig.fit(model, rng=seed)
    except ig.UnreliableError as refusal:
        result = refusal.result
    return result.calls, time.process_time() - started - watch.seconds


def main(names=(), interfaces=tuple(INTERFACES), seed: int = 0) -> None:
    ig.fit(timed_model("lifetimes", "vectorized", Stopwatch()), rng=seed)  # for the imports
    print("| Model | Parameters | Calls | " + " | ".join(map(INTERFACES.get, interfaces)) + " |")
    print("| --- " * (3 + len(interfaces)) + "|")
    rows = []
    for name in names or [*RECIPES, *PROBLEMS]:
        watches = [Stopwatch() for _ in interfaces]
        models = [timed_model(name, *pair) for pair in zip(interfaces, watches, strict=True)]
        if (dim := models[0].space().dim) > MOST_PARAMETERS:
            continue
        rows.append([own_work(*pair, seed) for pair in zip(models, watches, strict=True)])
        each = " | ".join(f"{1e6 * seconds / calls:.0f}" for calls, seconds in rows[-1])
        print(f"| {name} | {dim} | {rows[-1][0][0]:,} | {each} |", flush=True)
    calls, seconds = np.transpose(rows)
    for label, figures in [
        ("Geometric mean of the models", map(geometric_mean, 1e6 * seconds / calls)),
        ("Mean of all calls", 1e6 * seconds.sum(1) / calls.sum(1)),
    ]:
        print(f"| {label} | | | " + " | ".join(f"{each:.0f}" for each in figures) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="models to run, of " + ", ".join([*RECIPES, *PROBLEMS])
    )
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
