"""Time `fit` beside its peers, at an error of 0.01, and print the gains.

    python -m benchmarks.speed                  # the four small regular problems, against nautilus
    python -m benchmarks.speed --all --peers nautilus dynesty ultranest pocomc smc

`benchmarks.speed.page` makes the tables of the manual.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from .gains import median_row
from .measure import SMALL, WITH_UNIT_CUBE, measure
from .peers import PEERS
from .tables import survey_table

IMPORT_TIMER = (
    "import time, scipy.stats; t = time.process_time(); import integrand; "
    "print(time.process_time() - t)"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--all", action="store_true", help="every classic problem with a unit cube")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["nautilus"])
    parser.add_argument("--cap", type=int, default=200, help="CPU seconds for each peer's run")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=Path, help="JSON lines that keep the peers' runs for reuse")
    options = parser.parse_args()
    names = WITH_UNIT_CUBE if options.all else SMALL

    peers = measure(options.peers, names, options.rows, cap=options.cap)
    ours = measure(["fit"], names, None, seeds=options.seeds)
    [jax] = measure(["fit_jax"], ["logistic_100"], None)
    print(survey_table([median_row(ours, name) for name in names], peers))
    print(
        f"logistic_100 through JAX, compilation included: {jax['cpu_s']:.2f} CPU s, "
        f"{jax['calls']} calls"
    )
    # An installed package has its bytecode, so the first of these runs may write it.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", IMPORT_TIMER]
    imports = [subprocess.check_output(command, env=environment) for _ in range(3)]
    print(f"import integrand, after scipy.stats: {min(map(float, imports)):.3f} s")


if __name__ == "__main__":
    main()
