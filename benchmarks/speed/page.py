"""Write the tables and the plot of docs/benchmarks/fit.md from the files in rows/.

    python -m benchmarks.speed.page                          # from the rows as they are
    python -m benchmarks.speed.page --afresh fit             # measure `fit` again first
    python -m benchmarks.speed.page --afresh five_peers fit  # and the five peers before it

Any row that a file lacks is measured, so the first command also finishes an interrupted run.
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from . import tables
from .gains import median_row, to_equal_error, to_equal_ess
from .measure import SMALL, WITH_UNIT_CUBE, measure
from .peers import PEERS
from .plot import save_plot

DOCS = Path(__file__).parents[2] / "docs"
PAGE, PLOT = DOCS / "benchmarks" / "fit.md", DOCS / "images" / "peers.png"
# What lies between a pair of these comments on the page is written here.
PART = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
FILES = {
    name: Path(__file__).parent / "rows" / f"{name}.jsonl"
    for name in ("three_peers", "five_peers", "fit")
}
# Small and large, easy and hard, with those on which `fit` gains least.
CHOSEN = [
    "gamma_poisson",
    "radiata",
    "oxygen_demand",
    "label_switching",
    "eggbox",
    "shells",
    "schools",
    "log_gamma",
    "logistic_100",
]
SEEDS = 5
THREE_PEERS = ["nautilus", "dynesty", "pocomc"]


def medians(rows: list[dict], way: str, problems: list[str]) -> list[dict]:
    return [median_row([row for row in rows if row["sampler"] == way], name) for name in problems]


def filled(page: str, three: list[dict], five: list[dict], ours: list[dict]) -> str:
    chosen, larger = medians(ours, "fit", CHOSEN), medians(ours, "fit_equal_ess", CHOSEN)
    nautilus = [row for row in three if row["sampler"] == "nautilus"]
    small = tables.survey_summary(medians(ours, "fit", SMALL), nautilus)
    [jax] = medians(ours, "fit_jax", ["logistic_100"])
    parts = {
        "runs": tables.runs_table(chosen, five),
        "equal_error": tables.gains_table(chosen, five, to_equal_error, with_costs=False),
        "equal_ess": tables.gains_table(larger, five, to_equal_ess, with_costs=True),
        "losses": tables.losses_table(chosen, larger, five),
        "survey": tables.survey_table(medians(ours, "fit", WITH_UNIT_CUBE), three, tuple(CHOSEN)),
        "small": f"On the first four, against nautilus alone, `fit` takes {small}.",
        "jax": f"With gradients, through `from_jax`, `logistic_100` takes "
        f"{tables.figure(jax['calls'])} calls and {tables.figure(jax['cpu_s'])} CPU seconds, "
        "compilation\nincluded.",
    }
    return PART.sub(lambda part: f"{part[1]}\n{parts[part[2]]}\n\n{part[3]}", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--afresh", nargs="+", choices=FILES, default=[], help="rows to discard")
    for name in parser.parse_args().afresh:
        FILES[name].unlink(missing_ok=True)

    three = measure(THREE_PEERS, WITH_UNIT_CUBE, FILES["three_peers"], cap=200)
    five = measure(PEERS, CHOSEN, FILES["five_peers"], cap=150)
    ours = measure(["fit"], WITH_UNIT_CUBE, FILES["fit"], seeds=SEEDS)
    ours += measure(["fit_equal_ess"], CHOSEN, FILES["fit"], seeds=SEEDS)
    # One seed, since the later ones would find the compiler warm.
    ours += measure(["fit_jax"], ["logistic_100"], FILES["fit"])

    PAGE.write_text(filled(PAGE.read_text("utf-8"), three, five, ours), "utf-8")
    save_plot(medians(ours, "fit", CHOSEN), five, PLOT)


if __name__ == "__main__":
    main()
