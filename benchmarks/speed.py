"""Time `fit` beside nested samplers, at an error of 0.01.

    python -m benchmarks.speed                  # the four small regular problems, against nautilus
    python -m benchmarks.speed --all --peers nautilus dynesty pocomc

A peer that stops short of 0.01 has its cost scaled up by the square of the ratio. A peer that hits
the cap counts as the cap, which makes the gain a lower bound.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import integrand as ig

from .harness import PROBLEMS, build_model, geometric_mean, is_right
from .problems import classic

SMALL = ["gamma_poisson", "far_normal", "radiata", "pima"]
TOLERANCE = 0.01
IMPORT_TIMER = (
    "import time, scipy.stats; t = time.process_time(); import integrand; "
    "print(time.process_time() - t)"
)


def run_peer(peer: str, name: str, cap: int) -> dict:
    finished = subprocess.run(
        [sys.executable, "-m", "benchmarks.peers", peer, name],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (cap, cap)),
    )
    if finished.returncode > 0:
        sys.exit(finished.stderr)
    if finished.returncode < 0:
        return {"peer": peer, "problem": name, "unfinished_after_cpu_s": cap}
    return json.loads(finished.stdout.splitlines()[-1])


def best_costs(rows: list[dict]) -> tuple[float, float, bool]:
    """The fewest calls and the least CPU of any right answer, and whether that CPU is a cap."""
    calls, cpu = [np.nan], []
    for row in rows:
        if "calls" not in row:
            cpu.append((row["unfinished_after_cpu_s"], True))
        elif is_right(row["miss"], row["error"]):
            factor = max(1.0, (row["error"] / TOLERANCE) ** 2)
            cpu.append((row["cpu_s"] * factor, False))
            calls += [row["calls"] * factor] if row["error"] <= 0.05 else []
    return float(np.fmin.reduce(calls)), *min(cpu)


def run_fit(name: str, interface: str, seeds: int) -> tuple[float, float, float]:
    """The median calls, CPU seconds and error, with the model's construction counted."""
    problem, runs = PROBLEMS[name](), []
    for seed in range(seeds):
        started = time.process_time()
        result = ig.fit(build_model(problem, interface), rng=seed, progress=False)
        evidence = result.log_evidence
        runs.append((result.calls, time.process_time() - started, evidence.error))
        if not is_right(evidence.value - problem.log_evidence, evidence.error):
            sys.exit(f"{name}, seed {seed}: {evidence} is wrong")
    return tuple(np.median(runs, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--all", action="store_true", help="every classic problem with a unit cube")
    parser.add_argument("--peers", nargs="+", default=["nautilus"])
    parser.add_argument("--cap", type=int, default=200, help="CPU seconds for each peer's run")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=Path, help="JSON lines that keep the peers' runs for reuse")
    options = parser.parse_args()
    names = [n for n in classic.PROBLEMS if n != "schools_centred"] if options.all else SMALL
    kept = options.rows.read_text().splitlines() if options.rows and options.rows.exists() else []
    known = {(row["peer"], row["problem"]): row for row in map(json.loads, kept)}

    print(
        f"{'problem':16}{'calls':>9}{'cpu s':>8}{'error':>7}"
        f"{'peer calls':>12}{'peer cpu':>10}{'fewer calls':>13}{'less cpu':>10}"
    )
    call_gains, cpu_gains = [], []
    for name in names:
        for key in [(peer, name) for peer in options.peers if (peer, name) not in known]:
            known[key] = run_peer(*key, options.cap)
            if options.rows:
                options.rows.write_text("".join(json.dumps(row) + "\n" for row in known.values()))
        peer_calls, peer_cpu, is_cap = best_costs([known[peer, name] for peer in options.peers])
        calls, cpu, error = run_fit(name, "vectorized", options.seeds)
        call_gains += [peer_calls / calls] if np.isfinite(peer_calls) else []
        cpu_gains.append(peer_cpu / cpu)
        gain = f"{'>' * is_cap}{peer_cpu / cpu:.0f}"
        print(
            f"{name:16}{calls:9.0f}{cpu:8.3f}{error:7.3f}"
            f"{peer_calls:12.0f}{peer_cpu:10.0f}{peer_calls / calls:13.1f}{gain:>10}",
            flush=True,
        )
    print(
        f"geometric mean: {geometric_mean(call_gains):.1f} times fewer calls, "
        f"{geometric_mean(cpu_gains):.0f} times less CPU"
    )

    import jax  # noqa: F401 (its import is the user's own cost, and its compilation is ours)

    calls, cpu, error = run_fit("logistic_100", "jax", 1)
    print(f"logistic_100 through JAX, compilation included: {cpu:.2f} CPU s, {calls:.0f} calls")
    # An installed package has its bytecode, so the first of these runs may write it.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", IMPORT_TIMER]
    imports = [subprocess.check_output(command, env=environment) for _ in range(3)]
    print(f"import integrand, after scipy.stats: {min(map(float, imports)):.3f} s")


if __name__ == "__main__":
    main()
