"""How well `fit` uses workers.

python -m benchmarks.parallel                       # everything
python -m benchmarks.parallel rounds overhead       # figures that need no quiet machine
python -m benchmarks.parallel sleeping computing    # times by the clock, in under four minutes
"""

import argparse
import os

from .efficiency import computing, sleeping
from .overhead import overhead
from .rounds import rounds

parts = {part.__name__: part for part in (rounds, overhead, sleeping, computing)}
parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("parts", nargs="*", help=f"any of {list(parts)}")
for name in parser.parse_args().parts or parts:
    print(f"\n{name}: {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n", flush=True)
    parts[name]()
