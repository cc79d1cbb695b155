"""`fit` with hundreds and thousands of parameters: `python -m benchmarks.wide`.

Each timed run has a fresh process, and its CPU time includes compiling. The floor is the part of it
that is spent in the model's own likelihood and gradient.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import special, stats

import integrand as ig

from .floor import Floor
from .problems import wide, wide_rows

TOLERANCE = 0.05
# The likelihood, the interface, the parameters and the rows.
TIMED = [
    ("logistic", "JAX", 1000, 5000),
    ("logistic", "JAX", 1000, 20_000),
    ("logistic", "JAX", 1000, 100_000),
    ("robust", "NumPyro", 1000, 5000),
    ("Poisson", "PyMC", 1000, 5000),
    ("lifetimes", "JAX", 1000, 30_000),
    ("ridge", "JAX", 1000, 5000),
    ("logistic", "NumPy", 301, 6000),
    ("rates", "NumPy", 3000, 3000),
]
WITH_ANSWERS = {"lifetimes": wide_rows.lifetimes, "ridge": wide_rows.ridge}
SMALL = 301
CALIBRATED = {
    "Regression with unknown noise": partial(wide.regression, rows_each=30),
    "Rotated skewed product": wide.skewed,
    "Poisson rates": wide.counts,
    "Centred hierarchy": wide.hierarchy,
}


def data_for(family: str, dim: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, dim - (family == "robust")))
    signal = x @ rng.normal(size=x.shape[1]) / np.sqrt(dim)
    if family == "robust":
        return x, signal + 0.5 * rng.standard_t(4, rows)
    if family == "Poisson":
        return x, rng.poisson(np.exp(1 + signal / 2)).astype(float)
    return x, rng.binomial(1, special.expit(signal)).astype(float)


def by_hand(x: np.ndarray, y: np.ndarray) -> ig.Model:
    def log_likelihood(beta):
        logits = beta @ x.T
        return logits @ y - np.logaddexp(0, logits).sum(1)

    def gradient(beta):
        return (y - special.expit(beta @ x.T)) @ x

    priors = {"beta": stats.norm(np.zeros(x.shape[1]), 1)}
    return ig.Model(log_likelihood, priors, gradient=gradient, vectorized=True)


def in_jax(x: np.ndarray, y: np.ndarray) -> ig.Model:
    import jax.numpy as jnp

    def log_likelihood(beta):
        logits = jnp.dot(x, beta)
        return jnp.sum(y * logits - jnp.logaddexp(0.0, logits))

    return ig.from_jax(log_likelihood, {"beta": stats.norm(np.zeros(x.shape[1]), 1)})


def in_numpyro(x: np.ndarray, y: np.ndarray) -> ig.Model:
    import numpyro
    from numpyro import distributions

    def robust(x, y):
        beta = numpyro.sample("beta", distributions.Normal().expand(x.shape[1:]))
        sigma = numpyro.sample("sigma", distributions.HalfNormal())
        numpyro.sample("y", distributions.StudentT(4, x @ beta, sigma), obs=y)

    return ig.from_numpyro(robust, (x, y))


def in_pymc(x: np.ndarray, y: np.ndarray) -> ig.Model:
    import pymc as pm

    with pm.Model() as model:
        beta = pm.Normal("beta", shape=x.shape[1])
        pm.Poisson("y", pm.math.exp(1 + x @ beta), observed=y)
    return ig.from_pymc(model)


BUILDERS = {"NumPy": by_hand, "JAX": in_jax, "NumPyro": in_numpyro, "PyMC": in_pymc}


def timed_row(family: str, interface: str, dim: int, rows: int) -> str:
    rng, truth = np.random.default_rng(0), None
    if family == "rates":
        model, truth, _ = wide.counts(dim, rng, rate=2000.0)
    elif family in WITH_ANSWERS:
        model, truth, _ = WITH_ANSWERS[family](dim, rows, rng)
    else:
        model = BUILDERS[interface](*data_for(family, dim, rows))
    floor, started = Floor(), time.process_time()
    with floor.of_likelihood(model):
        result = ig.fit(model, tolerance=TOLERANCE, rng=0, progress=False)
    seconds = time.process_time() - started
    miss = "" if truth is None else f"{result.log_integral.value - truth:.3f}"
    cells = [
        f"{family} | {interface} | {dim:,} | {rows:,} | {result.method.split()[0]}",
        f"{seconds:.1f} | {floor.seconds:.1f} | {result.calls:,}",
        f"{result.log_integral.error:.3f} | {miss} | {result.ess:,.0f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def calibration_row(name: str, seeds: int) -> str:
    misses, errors, calls = [], [], []
    for seed in range(seeds):
        case = CALIBRATED[name](SMALL, np.random.default_rng(seed))
        try:
            result = ig.fit(case.model, tolerance=TOLERANCE, min_ess=500, rng=seed, progress=False)
        except ig.UnreliableError:
            continue
        misses.append(result.log_integral.value - case.log_integral)
        errors.append(result.log_integral.error)
        calls.append(result.calls)
    scores = np.divide(misses, errors)
    cells = [
        f"{len(scores)} of {seeds}",
        f"{np.sum(np.abs(scores) < 2)}",
        f"{scores.mean():.2f}, {np.sqrt(np.mean(scores**2)):.2f}",
        f"{np.abs(misses).max():.3f}",
        f"{np.median(calls):,.0f}",
    ]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timed", type=int, nargs="*", default=range(len(TIMED)), metavar="ROW")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for row in options.timed:
            print(fresh.submit(timed_row, *TIMED[row]).result(), flush=True)
    for name in CALIBRATED if options.seeds else ():
        print(calibration_row(name, options.seeds), flush=True)


if __name__ == "__main__":
    main()
