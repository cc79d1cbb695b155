"""The rounds of each problem, and the speed-ups that they allow if nothing else counts."""

from __future__ import annotations

import math

import integrand as ig

from ..harness import build_model
from ..problems import classic
from .trace import traced

FEW, MANY = 16, 1000


def rounds() -> None:
    print("| Problem | Kind | Calls | Rounds | Speed-up on 16 workers | On 1,000 |")
    print("| --- " * 6 + "|")
    for name, make in classic.PROBLEMS.items():
        problem = make()
        try:
            sizes = [each.batch.count for each in traced(build_model(problem)).rounds]
        except ig.UnreliableError:
            print(f"| `{name}` | {problem.kind} | refused | | | |")
            continue
        few, many = (sum(sizes) / sum(math.ceil(n / w) for n in sizes) for w in (FEW, MANY))
        figures = f"{sum(sizes):,} | {len(sizes):,} | {few:.1f} | {many:.0f}"
        print(f"| `{name}` | {problem.kind} | {figures} |", flush=True)
