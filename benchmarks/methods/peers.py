"""`laplace` and `variational` beside NumPyro's, and `bridge` beside R's bridgesampling."""

from __future__ import annotations

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import integrand as ig
from benchmarks.methods import cold
from benchmarks.problems.classic import PIMA

CHAINS, DRAWS = 4, 5000
REPEATS = 10


def output_of(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def beside_numpyro() -> None:
    if importlib.util.find_spec("numpyro") is None:
        print("NumPyro is not installed, so that comparison is skipped.")
        return
    for method in ("laplace", "variational"):
        ours, theirs = (
            json.loads(output_of(sys.executable, "-m", cold.__name__, library, method))
            for library in ("integrand", "numpyro")
        )
        whole = (theirs["imports"] + theirs["fit"]) / (ours["imports"] + ours["fit"])
        for name, run in ((f"{method}, check included", ours), ("NumPyro", theirs)):
            print(
                name, "{value:.4f} in {fit:.2f} s, after imports of {imports:.2f} s".format(**run)
            )
        print(f"{theirs['fit'] / ours['fit']:.1f} times as fast, or {whole:.1f} with the imports")


def metropolis(design: np.ndarray, seed: int) -> np.ndarray:
    """Chains of independence proposals from a slightly widened Laplace approximation."""
    (mode,), rng = ig.find_modes(cold.pima_model(design), rng=0), np.random.default_rng(seed)
    white = rng.standard_normal((CHAINS, DRAWS, 5))
    points = mode.point["beta"] + 1.15 * white @ np.linalg.cholesky(mode.covariance).T
    log_weight = cold.log_posterior(design, points) + (white**2).sum(2) / 2
    for step in range(1, DRAWS):
        stays = log_weight[:, step] + rng.standard_exponential(CHAINS) < log_weight[:, step - 1]
        points[stays, step], log_weight[stays, step] = (
            points[stays, step - 1],
            log_weight[stays, step - 1],
        )
    return points


def beside_bridgesampling() -> None:
    probe = ["Rscript", "-e", "library(bridgesampling)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        print("Rscript with bridgesampling is not on the path, so that comparison is skipped.")
        return
    design, runs = cold.signed_design(), defaultdict(list)
    for seed in range(REPEATS):
        draws = metropolis(design, seed)
        runs["bridgesampling"].append(with_bridgesampling(design, draws))
        for vectorized in (True, False):
            started = time.process_time()
            result = ig.bridge(cold.pima_model(design, vectorized), {"beta": draws}, rng=seed)
            spent = time.process_time() - started
            runs[f"bridge, {vectorized=}, check included"].append(
                [spent, result.log_evidence.value]
            )
    theirs = np.median(np.array(runs["bridgesampling"])[:, 0])
    for name, rows in runs.items():
        seconds, values = np.array(rows).T
        print(
            f"{name}: root mean square miss {np.sqrt(np.mean((values - PIMA) ** 2)):.4f} in "
            f"{np.median(seconds):.2f} s, {theirs / np.median(seconds):.1f} times as fast"
        )


def with_bridgesampling(design: np.ndarray, draws: np.ndarray) -> list[float]:
    """The seconds and the log evidence."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "design"), Path(folder, "draws")
        np.savetxt(files[0], design)
        np.savetxt(files[1], draws.reshape(-1, 5))
        printed = output_of("Rscript", Path(__file__).with_name("bridge.R"), *files, CHAINS)
    return [float(number) for number in printed.split()[:2]]
