"""All that is done with a result, at several sizes, in a process that has its imports."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import arviz
import corner
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats

import integrand as ig

from ..problems.common import normal
from .models import Regression
from .timing import Job, cell, megabytes_of, print_table, seconds_of

# The parameters, and the effective draws that the fit is asked for.
SIZES = {
    "1": (1, 2000),
    "10": (10, 2000),
    "100": (100, 2000),
    "1000": (1000, 2000),
    "million": (10, 900_000),
}
NEW_ROWS, DRAWS, SCALES = 100, 10_000, [0.5, 1.0, 2.0, 4.0]


def figures(problem: Regression, result: ig.Result) -> Iterator[Job]:
    beta, weights, rng = result.points["beta"], result.weights, np.random.default_rng(0)
    x, y = problem.data(NEW_ROWS if len(beta) < 1e5 else 10, rng)

    def h(beta):
        return np.exp(beta[..., 0])

    def log_density(beta):
        return normal(np, y, beta @ x.T, problem.NOISE)

    yield Job(
        "`expect`",
        "the function, and a dot",
        lambda: result.expect(h, vectorized=True),
        lambda: weights @ h(beta),
    )
    yield Job(
        "`expect`, one point",
        "the function in a loop",
        lambda: result.expect(h),
        lambda: weights @ [h(beta=point) for point in beta],
    )
    if len(beta) < 1e5:  # Halving the error of a million points would pass the budget.
        tolerance, before = result.expect(h, vectorized=True).error / 2, result.calls
        result.expect(h, vectorized=True, tolerance=tolerance)
        extra = result.calls - before, beta.shape[1]
        yield Job(
            "`expect`, to half the error",
            "the model at as many normal draws",
            lambda: result.expect(h, vectorized=True, tolerance=tolerance),
            lambda: problem.log_likelihood(rng.standard_normal(extra)),
        )
    yield Job(
        "`quantile`",
        "`np.quantile`, weighted",
        lambda: result.quantile("beta", [0.1, 0.9]),
        lambda: np.quantile(beta, [0.1, 0.9], axis=0, weights=weights, method="inverted_cdf"),
    )
    yield Job(
        "`log_predictive`",
        "the function, and `logsumexp`",
        lambda: result.log_predictive(log_density, vectorized=True),
        lambda: special.logsumexp(log_density(beta), 0, weights[:, None]),
    )
    yield Job(
        "`draws`",
        "`rng.choice`",
        lambda: result.draws(DRAWS, rng=0),
        lambda: beta[rng.choice(len(beta), DRAWS, p=weights)],
    )


def tables(problem: Regression, result: ig.Result) -> Iterator[Job]:
    beta, pair = result.points["beta"], {"one": result, "other": result}
    chains, exported = beta.reshape(4, -1, beta.shape[1]), result.to_arviz()
    facts, comparison = json.loads(result.report("json")), ig.compare(pair).to_dict()
    yield Job(
        "`summary`",
        "`arviz.summary`, with no errors",
        result.summary,
        lambda: arviz.summary({"beta": chains}, kind="stats"),
    )
    yield Job(
        "`print`",
        "the same, of 24 entries",
        lambda: str(result),
        lambda: str(arviz.summary({"beta": chains[..., :24]}, kind="stats")),
    )
    yield Job(
        "`compare`", "`pd.DataFrame`", lambda: ig.compare(pair), lambda: pd.DataFrame(comparison)
    )
    yield Job("`report`", "`json.dumps`", result.report, lambda: json.dumps(facts, indent=2))
    yield Job(
        "`to_arviz`",
        "`arviz.convert_to_dataset`",
        result.to_arviz,
        lambda: arviz.convert_to_dataset({"beta": exported.posterior["beta"].to_numpy().copy()}),
    )


def files(problem: Regression, result: ig.Result) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "result"), Path(folder, "arrays.npz")

        def savez():
            np.savez(theirs, **result.points, weights=result.weights)

        result.save(ours), savez()
        yield Job("`save`", "`np.savez`", lambda: result.save(ours), savez)
        yield Job("`load`", "`np.load`", lambda: ig.load(ours), lambda: dict(np.load(theirs)))


def priors(problem: Regression, result: ig.Result) -> Iterator[Job]:
    beta = result.points["beta"]
    near = problem.priors(2 - 0.1 / beta.shape[1])
    yield Job(
        "`with_priors`, reweighted",
        "both priors' `logpdf`",
        lambda: result.with_priors(near, tolerance=0.1, min_ess=100),
        lambda: (near["beta"].logpdf(beta) - stats.norm.logpdf(beta, 0, 2)).sum(1),
    )
    if beta.size < 1e5:
        yield Job(
            "`sensitivity`",
            "a `fit` at each scale",
            lambda: ig.sensitivity(result, problem.priors, SCALES, rng=0),
            lambda: [ig.fit(result.model.with_priors(problem.priors(s)), rng=0) for s in SCALES],
        )


def drawn(plot):
    def work():
        plot()
        plt.gcf().canvas.draw()
        plt.close("all")

    return work


def plots(problem: Regression, result: ig.Result) -> Iterator[Job]:
    beta, weights = result.points["beta"], result.weights
    few = min(beta.shape[1], 4)
    names, table = [f"beta[{k}]" for k in range(few)], ig.compare([result, result])

    def histograms(columns):
        side = int(np.ceil(np.sqrt(columns.shape[1])))
        figure = plt.figure(layout="constrained", figsize=(2.7 * side, 2 * side))
        for k, column in enumerate(columns.T):
            figure.add_subplot(side, side, k + 1).hist(column, 50, weights=weights, histtype="step")

    def line():
        plt.figure(layout="constrained").add_subplot().errorbar([0, 1], [0, 1], 0.1)

    jobs = [
        ("marginals", "`hist` in a grid", result.plot, lambda: histograms(beta[:, :64])),
        (
            "corner",
            "`corner.corner`",
            lambda: result.plot("corner", names=names),
            lambda: corner.corner(
                beta[:, :few], weights=weights, plot_datapoints=False, quiet=True
            ),
        ),
        (
            "weights",
            "two `hist`",
            lambda: result.plot("weights"),
            lambda: histograms(np.column_stack([weights, weights])),
        ),
        ("comparison", "`errorbar`", lambda: ig.plot_comparison(table), line),
    ]
    if beta.shape[1] == 1:
        rule, normals = ig.quadrature(result.model, rng=0), ig.laplace(result.model, rng=0)
        path, scales = ig.thermodynamic(result.model, rng=0), [1.9, 2.0]
        jobs += [
            ("approximation", "`errorbar`", lambda: normals.plot("approximation"), line),
            ("nodes", "`errorbar`", lambda: rule.plot("nodes"), line),
            ("path", "`errorbar`", lambda: path.plot("path"), line),
            (
                "sensitivity",
                "`errorbar`",
                ig.sensitivity(result, problem.priors, scales).plot,
                line,
            ),
        ]
    for kind, peer_name, ours, peer in jobs:
        yield Job(f"Plot: {kind}", peer_name, drawn(ours), drawn(peer))


GROUPS = {group.__name__: group for group in (figures, tables, files, priors, plots)}


def main(sizes=SIZES, groups=GROUPS, only: str = "") -> None:
    plt.switch_backend("agg")
    header, rows = ["Feature", "Peer or floor"], {}
    for size in sizes:
        problem = Regression(SIZES[size][0])
        result = ig.fit(problem.model(), min_ess=SIZES[size][1], tolerance=0.05, rng=0)
        header.append(f"{SIZES[size][0]:,} by {len(result.weights):,}")
        header += ["MB"] * (size == "million")
        for job in (job for name in groups for job in GROUPS[name](problem, result)):
            if re.search(only, job.name):
                row = rows.setdefault((job.name, job.peer_name), {})
                row[header[-1 - (size == "million")]] = cell(*map(seconds_of, job[2:]))
                if size == "million" and "one point" not in job.name:
                    row["MB"] = f"{megabytes_of(job.ours):,.0f}"
    print_table(header, [[*k, *(row.get(c, "") for c in header[2:])] for k, row in rows.items()])
