"""Whole processes, imports included, beside one that only imports what any such program needs."""

from __future__ import annotations

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from .timing import cell, print_table

REPEATS = 2
MODEL = """
import numpy as np
from scipy import stats

import integrand as ig

seen = np.linspace(0.5, 9, 30)
model = ig.Model(
    lambda mu, sd: -(((seen - mu) / sd) ** 2).sum() / 2 - len(seen) * np.log(sd),
    {"mu": stats.t(4, 0, 10), "sd": stats.lognorm(1)},
)
"""
FIT = "from model import *; result = ig.fit(model, rng=0); "
COMMAND = ["-m", "integrand"]
# What is run, and the imports of its floor.
PROGRAMS = {
    "`integrand --help`": ([*COMMAND, "--help"], "argparse"),
    "`integrand fit --out`": (
        [*COMMAND, "fit", "model.py", "--out", "one", "--force", "--seed", "0"],
        "scipy.stats",
    ),
    "`integrand show`": ([*COMMAND, "show", "one"], "scipy.stats"),
    "`integrand compare`": ([*COMMAND, "compare", "one", "./one"], "scipy.stats, pandas"),
    "`fit`, `expect`, `draws`": (
        ["-c", FIT + "result.expect('sd'); result.draws(9)"],
        "scipy.stats",
    ),
    "`fit`, `summary`": (["-c", FIT + "result.summary()"], "scipy.stats, pandas"),
    "`fit`, `plot`": (
        ["-c", FIT + "result.plot()[0].figure.savefig('plot')"],
        "scipy.stats, matplotlib.pyplot",
    ),
    "`fit`, `to_arviz`": (["-c", FIT + "result.to_arviz()"], "arviz"),
}


def seconds_of(arguments: list[str], folder: str) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once() -> float:
        before = spent()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        return spent() - before

    return min(once() for _ in range(REPEATS))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text(MODEL)
        imports = {names for _, names in PROGRAMS.values()}
        floors = {names: seconds_of(["-c", f"import {names}"], folder) for names in imports}
        rows = [
            [name, f"`{names}`", cell(seconds_of(arguments, folder), floors[names])]
            for name, (arguments, names) in PROGRAMS.items()
        ]
    print_table(["Program", "The floor imports", "Milliseconds (ratio)"], rows)
