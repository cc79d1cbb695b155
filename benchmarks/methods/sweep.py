"""Every named method on every problem with a known answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

import integrand as ig
from benchmarks.harness import PROBLEMS, build_model, is_right
from benchmarks.problems.common import Problem

# A regular problem of at most this many dimensions is small, and there errors must also be tight.
SMALL = 5
ALLOWANCE = 0.03


def table_for(problem: Problem, seed: int, max_calls: int | None) -> pd.DataFrame:
    """All methods, with a bridge from the resampled draws of another run of `fit`."""
    model, draws = build_model(problem), None
    options = {"progress": False, "max_calls": max_calls}
    try:
        flat = ig.fit(model, rng=[seed, 1], **options).draws(2000, rng=seed)
        draws = {name: value.reshape(4, -1, *value.shape[1:]) for name, value in flat.items()}
    except ig.UnreliableError:
        pass
    return ig.compare_methods(model, draws=draws, rng=seed, **options)


def verdicts(problem: Problem, table: pd.DataFrame) -> dict[str, str]:
    must_be_tight = problem.kind == "regular" and build_model(problem).space().dim <= SMALL

    def verdict(value: float, error: float) -> str:
        miss = abs(value - problem.log_evidence)
        if np.isnan(value):
            return "refused"
        if not is_right(miss, error):
            return "WRONG"
        if must_be_tight and error > 3 * miss + ALLOWANCE:
            return "VAGUE"
        return "ok" if np.isfinite(error) else "unknown"

    return {name: verdict(row.value, row.error) for name, row in table.iterrows()}


def main(names: Sequence[str], seed: int, max_calls: int | None, verbose: bool) -> bool:
    """Print a line for each problem, and return whether every method kept its promise."""
    totals: Counter[str] = Counter()
    for name in names or PROBLEMS:
        problem = PROBLEMS[name]()
        table = table_for(problem, seed, max_calls)
        found = verdicts(problem, table)
        del found["fit"]
        totals.update(found.values())
        faults = [f"{verdict}: {method}" for method, verdict in found.items() if verdict.isupper()]
        print(f"{name:20} {dict(Counter(found.values()))} {' '.join(faults)}", flush=True)
        if verbose:
            table = table.assign(value=table["value"] - problem.log_evidence)
            print(
                table.rename(columns={"value": "miss"}).to_string(
                    max_colwidth=70, float_format="{:.3g}".format
                )
            )
    print(f"{'all':20} {dict(totals)}")
    return not (totals["WRONG"] or totals["VAGUE"])
