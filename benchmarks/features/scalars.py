"""Models whose parameters each have a name and a prior of their own."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import stats

import integrand as ig

from .timing import Job, cell, print_table, seconds_of

COUNTS = (10, 100, 1000)


def jobs(count: int) -> Iterator[Job]:
    def priors():
        return {f"x{k}": stats.gamma(400 + k) if k % 2 else stats.norm(k, 2) for k in range(count)}

    def log_likelihood(**values):
        return -(values["x0"] ** 2) / 2

    def gradient(**values):
        return np.pad(-values["x0"][:, None], [(0, 0), (0, count - 1)])

    def model():
        return ig.Model(log_likelihood, declared, gradient=gradient, vectorized=True)

    declared = priors()
    result = ig.fit(model(), tolerance=0.05, min_ess=500, rng=0)
    points = result.points
    yield Job("`Model`", "freezing the priors", model, priors)
    yield Job(
        "`expect`, one point",
        "the function in a loop",
        lambda: result.expect(lambda x0, x1: x0 * x1),
        lambda: list(map(lambda x0, x1: x0 * x1, points["x0"], points["x1"])),
    )
    yield Job(
        "`summary`",
        "`np.quantile` of each, weighted",
        result.summary,
        lambda: [
            np.quantile(x, [0.1, 0.5, 0.9], weights=result.weights, method="inverted_cdf")
            for x in points.values()
        ],
    )
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "result"), Path(folder, "arrays.npz")
        yield Job(
            "`save`", "`np.savez`", lambda: result.save(ours), lambda: np.savez(theirs, **points)
        )
        yield Job("`load`", "`np.load`", lambda: ig.load(ours), lambda: dict(np.load(theirs)))


def main(counts=COUNTS) -> None:
    rows = {}
    for count in counts:
        for job in jobs(count):
            rows.setdefault(job[:2], []).append(cell(*map(seconds_of, job[2:])))
    header = ["Feature", "Peer or floor", *(f"{count:,} names" for count in counts)]
    print_table(header, [[*names, *cells] for names, cells in rows.items()])
