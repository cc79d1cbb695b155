"""Print the tables of docs/benchmarks/features.md."""

import argparse
import importlib

# The rows come first, since a new process begins with its parent's record of memory.
TABLES = ["rows", "calls", "results", "scalars", "cold"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 10_000, 100_000])
    options = parser.parse_args()
    for name in options.tables:
        table = importlib.import_module(f"{__package__}.{name}")
        table.main(*[options.rows] * (name == "rows"))
