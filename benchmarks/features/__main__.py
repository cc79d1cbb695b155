"""Print the tables of docs/benchmarks/features.md."""

import argparse

from . import calls, cold, results, rows, scalars

TABLES = {"calls": calls, "results": results, "scalars": scalars, "rows": rows, "cold": cold}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rows", nargs="+", type=int, default=rows.COUNTS, help="rows of data")
    options = parser.parse_args()
    for name in options.tables:
        rows.main(options.rows) if name == "rows" else TABLES[name].main()
