"""Run the comparisons with the peers, and the sweep over the problems with known answers."""

import argparse
import sys

from benchmarks.methods import peers, sweep

parser = argparse.ArgumentParser(prog="python -m benchmarks.methods", description=__doc__)
parser.add_argument("part", nargs="?", choices=["peers", "sweep", "all"], default="all")
parser.add_argument("--only", nargs="+", default=[], choices=sweep.PROBLEMS, metavar="PROBLEM")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--max-calls", type=int, default=200_000, help="for each method")
parser.add_argument("--verbose", action="store_true", help="print each problem's table")
options = parser.parse_args()

if options.part != "sweep":
    peers.beside_numpyro()
    peers.beside_bridgesampling()
if options.part != "peers":
    sys.exit(not sweep.main(options.only, options.seed, options.max_calls, options.verbose))
