"""Run default `fit` on fresh problems with exact answers, and judge its error bars.

    python -m benchmarks.calibration --first 13000 --count 300

Use seeds that the method was not developed on. The exit status is 1 if any run is wrong, if more
than 3% are refused, or if the share within two errors is outside 93% to 98%.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

import numpy as np

import integrand as ig

from .harness import build_model, is_right
from .problems.generated import generate

# The exact answers are themselves good to about this.
REFERENCE_ERROR = 0.0005


def run_one(seed: int) -> dict:
    family, problem = generate(seed)
    model, started = build_model(problem), time.process_time()
    row = {"seed": seed, "family": family, "dim": model.space().dim}
    try:
        with warnings.catch_warnings(action="ignore", category=ig.AccuracyWarning):
            result = ig.fit(model, rng=seed, progress=False)
        evidence = result.log_evidence
    except ig.IntegrandError as refusal:
        return row | {"refused": str(refusal), "cpu_s": time.process_time() - started}
    row |= {"miss": evidence.value - problem.log_evidence, "error": evidence.error}
    row |= {"calls": result.calls, "cpu_s": time.process_time() - started, "method": result.method}
    estimates = {name: result.expect(name) for name in problem.means}
    means = [np.ravel((e.value - problem.means[name]) / e.error) for name, e in estimates.items()]
    return row | {
        "mean_z": np.concatenate([[], *means]).tolist(),
        "share_z": share_z(problem, result),
    }


def share_z(problem, result: ig.Result) -> list[float]:
    """How many errors the reported shares are off, for modes with 0.1% or more."""
    if not problem.shares:
        return []
    found, variance = np.zeros((2, len(problem.shares)))
    if problem.wraps:
        # A result lists the whole mode, so the mass of its second piece is asked for.
        piece = result.expect(partial(problem.mode_of, np), vectorized=True)
        found[:], variance[:] = (1 - piece.value, piece.value), piece.error**2
    for mode in [] if problem.wraps else result.modes:
        index = int(problem.mode_of(np, **{k: np.asarray(v) for k, v in mode.point.items()}))
        found[index] += mode.share.value
        variance[index] += mode.share.error**2
    z = (found - problem.shares) / np.sqrt(variance + 1e-4**2)
    return z[np.array(problem.shares) > 1e-3].tolist()


def coverage(groups: list[list[float]]) -> str:
    """The share within two errors, with each problem counted once however many figures it has."""
    groups = [np.abs(group) for group in groups if len(group)]
    within, far = np.mean([np.mean(z <= 2) for z in groups]), sum(z.max() > 5 for z in groups)
    return (
        f"{within:.1%} within two errors on {len(groups)} problems; {far} with a figure beyond five"
    )


def report(rows: list[dict]) -> bool:
    answered = [row for row in rows if "miss" in row]
    z = np.array([row["miss"] / np.hypot(row["error"], REFERENCE_ERROR) for row in answered])
    wrong = [row["seed"] for row in answered if not is_right(row["miss"], row["error"])]
    refused = [row["seed"] for row in rows if "refused" in row]
    within = np.mean(np.abs(z) <= 2)
    print(f"{len(rows)} problems: wrong {wrong}, refused {refused}")
    print(
        f"evidence: {within:.1%} within two errors, mean z {z.mean():.2f}, "
        f"largest miss {max(abs(r['miss']) for r in answered):.3f}"
    )
    print(f"posterior means: {coverage([row['mean_z'] for row in answered])}")
    print(f"mode shares: {coverage([row['share_z'] for row in answered])}")
    for key in ("error", "calls", "cpu_s"):
        levels = np.quantile([row[key] for row in answered], [0.5, 0.9, 1])
        print(f"{key}: median {levels[0]:.3g}, 90% {levels[1]:.3g}, largest {levels[2]:.3g}")
    print(f"by the sturdy route: {sum('bridge' in row['method'] for row in answered)}")
    return not wrong and len(refused) <= 0.03 * len(rows) and 0.93 <= within <= 0.98


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=13000)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rows", type=Path, help="write each run to this file, as JSON lines")
    options, rows = parser.parse_args(), []
    with ProcessPoolExecutor(options.jobs) as pool:
        seeds = range(options.first, options.first + options.count)
        for run in as_completed([pool.submit(run_one, seed) for seed in seeds]):
            rows.append(run.result())
            if options.rows:
                options.rows.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
