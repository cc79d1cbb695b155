"""Run each trial in a new process, and keep its rows."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from ..problems import classic

SMALL = ["gamma_poisson", "far_normal", "radiata", "pima"]
WITH_UNIT_CUBE = [name for name in classic.PROBLEMS if name != "schools_centred"]
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def measure(
    samplers: Iterable[str], problems: Iterable[str], path: Path | None, **options: float
) -> list[dict]:
    """The rows of these samplers on these problems. Those that the file lacks are added to it."""
    kept, rows = read_rows(path) if path else [], []
    flags = [f"--{name}={value}" for name, value in options.items()]
    for problem, sampler in product(problems, samplers):
        found = [row for row in kept if (row["sampler"], row["problem"]) == (sampler, problem)]
        if not found:
            print(f"{sampler} on {problem}", file=sys.stderr)
            command = [sys.executable, "-m", "benchmarks.speed.trial", sampler, problem, *flags]
            printed = subprocess.check_output(command, env=os.environ | ONE_THREAD, text=True)
            # UltraNest logs to the same stream.
            lines = [line for line in printed.splitlines(keepends=True) if line.startswith("{")]
            found = [json.loads(line) for line in lines]
            if path:
                with path.open("a") as file:
                    file.writelines(lines)
        rows += found
    return rows
