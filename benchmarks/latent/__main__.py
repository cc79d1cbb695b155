"""Run each program in a process of its own, and print the CPU times side by side.

python -m benchmarks.latent [maximum] [posterior] [scaling]
"""

from __future__ import annotations

import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.latent.problems import LAPLACE, PROBLEMS, QUADRATURE

R_PEERS = {
    "grouped_20k": ("glmmTMB", "lme4"),
    "crossed": ("glmmTMB", "lme4"),
    "ar1_50k": ("TMB",),
    "lattice": ("TMB",),
}
DEFAULT_ESS = 2000  # what fit promises, however many it has
SCALING_JOBS = {"maximum_likelihood": "scaling", "fit": "fit_scaling"}
SCALING_LABELS = {"cold": "cold s", "cpu": "warm s", "gigabytes": "GB", "error": "error"}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def last_line(command: list[Any], **environment: str) -> dict[str, Any]:
    variables = os.environ | ONE_THREAD | environment
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def job(name: str, argument: str) -> dict[str, Any]:
    """An empty cache makes Numba compile afresh."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "benchmarks.latent.jobs", name, argument]
        return last_line(command, NUMBA_CACHE_DIR=cache)


def peers_of(name: str) -> dict[str, dict[str, Any]]:
    peers = {}
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            PROBLEMS[name]().write_csv(data := Path(folder, "data.csv"))
            script = Path(__file__).with_name("peers.R")
            peers = {
                peer: last_line(["Rscript", script, peer, name, data]) for peer in R_PEERS[name]
            }
    else:
        print("  R is not installed, so glmmTMB, lme4 and TMB are left out.")
    if not importlib.util.find_spec("gpboost"):
        print("  GPBoost is not installed, and is left out.")
    elif name != "lattice":  # It has no such prior.
        peers["GPBoost"] = job("gpboost", name)
    return peers


def maximum() -> None:
    print("Maximum likelihood: CPU seconds, and each peer's time over integrand's")
    for name, reference in LAPLACE.items():
        own = job("maximum", name)
        miss = own["log_likelihood"] - reference
        print(f"{name}: cold {own['cold']:.2f}, warm {own['cpu']:.2f}, off by {miss:.1e}")
        for peer, row in (peers_of(name) if name in R_PEERS else {}).items():
            line = f"  {peer}: warm {row['cpu']:.2f} ({row['cpu'] / own['cpu']:.1f}x)"
            if "setup" in row:
                cold = row["setup"] + row["cpu"]
                line += f", cold {cold:.2f} ({cold / own['cold']:.1f}x)"
            print(f"{line}, off by {row['log_likelihood'] - reference:.1e}")
    for name, reference in QUADRATURE.items():
        own = job("quadrature", name)
        miss = own["log_likelihood"] - reference
        print(f"{name} with 25 nodes: cold {own['cpu']:.2f}, off from lme4 by {miss:.1e}")


def posterior() -> None:
    print("Full posterior: the time of a NUTS chain is scaled by its effective draws")
    for name in R_PEERS:
        row = job("posterior", name)
        print(
            f"{name}: {row['cpu']:.1f} s for {row['ess']:,.0f} effective draws "
            f"({row['latent_ess']:,.0f} of the median latent), log evidence {row['evidence']}\n"
            f"  NUTS: {row['nuts_cpu']:.0f} s for {row['nuts_ess']:.0f} of {row['nuts_draws']}. "
            f"The means differ by at most {row['gap']:.1f} of its errors."
        )
        for wanted in (row["ess"], DEFAULT_ESS):
            scaled = row["nuts_cpu"] * wanted / row["nuts_ess"]
            print(f"  For {wanted:,.0f}: {scaled:,.0f} s ({scaled / row['cpu']:.0f}x)")


def scaling() -> None:
    print("Time and memory as the latents grow")
    for kind, (method, name) in itertools.product(("ar1", "grouped"), SCALING_JOBS.items()):
        small, large, huge = (job(name, f"{kind}_{10**power}") for power in (4, 5, 6))
        growth = ", ".join(
            f"{label} {small[key]:.3g} to {large[key]:.3g} ({large[key] / small[key]:.1f}x)"
            for key, label in SCALING_LABELS.items()
            if key in small
        )
        print(f"{method}, {kind}, 10,000 to 100,000: {growth}")
        print(f"{method}, {kind}, 1,000,000: {huge['cold']:.1f} s, {huge['gigabytes']:.2f} GB")


PARTS = {part.__name__: part for part in (maximum, posterior, scaling)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"{sorted(unknown)} are not among the parts {list(PARTS)}.")
    if hasattr(os, "sched_setaffinity"):  # JAX would otherwise spend CPU time on idle threads.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
