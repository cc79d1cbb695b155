"""Compare with the peers and with the floor, and sweep over the problems with known answers."""

import argparse
import sys

from benchmarks.methods import peers, scaling, sweep

parser = argparse.ArgumentParser(prog="python -m benchmarks.methods", description=__doc__)
parser.add_argument("part", nargs="?", choices=["peers", "scaling", "sweep", "all"], default="all")
parser.add_argument("--only", nargs="+", default=[], choices=sweep.PROBLEMS, metavar="PROBLEM")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--max-calls", type=int, default=200_000, help="for each method")
parser.add_argument("--verbose", action="store_true", help="print each problem's table")
options = parser.parse_args()

if options.part in ("peers", "all"):
    peers.beside_numpyro()
    peers.beside_bridgesampling()
if options.part in ("scaling", "all"):
    scaling.main()
if options.part in ("sweep", "all"):
    sys.exit(not sweep.main(options.only, options.seed, options.max_calls, options.verbose))
