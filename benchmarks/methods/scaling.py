"""Each named method's bare cost beside its floor, over interfaces, parameters and rows.

The model is a regression of exponential waiting times, with a gamma prior on the base rate.
"""

from __future__ import annotations

import contextlib
import time
from functools import partial

import numpy as np
from scipy import stats

import integrand as ig
from benchmarks.floor import Floor

PRIOR_SD = 0.5
CHAINS, DRAWS = 4, 1000
# The interface, the parameters and the rows.
CASES = [
    ("one-point", 1, 100),
    ("one-point", 1, 1_000_000),
    ("vectorised", 10, 100),
    ("JAX", 10, 100_000),
    ("vectorised", 100, 300),
    ("JAX", 100, 300),
    ("JAX", 1000, 3000),
]
# From this many rows, the methods that take tens of thousands of calls would run for minutes.
MANY_ROWS = 100_000
LAVISH = ("laplace, refined", "quadrature", "importance", "bridge", "thermodynamic", "smc")


class Waits:
    """Simulated data, with their model through one interface and as a `glm`."""

    def __init__(self, interface: str, dim: int, rows: int) -> None:
        rng = np.random.default_rng(0)
        self.x = (rng.normal(size=(rows, dim - 1)) + 0.5 * rng.normal(size=(rows, 1))) / dim**0.5
        self.y = rng.exponential(size=rows) / np.exp(self.x @ rng.normal(0, PRIOR_SD, dim - 1))
        self.floor, self.interface = Floor(), interface
        priors = {"rate": stats.gamma(2)}
        if dim > 1:
            priors["beta"] = stats.norm(np.zeros(dim - 1), PRIOR_SD)
        if interface == "JAX":
            import jax.numpy as jnp

            self.model = ig.from_jax(partial(self.log_likelihood, jnp), priors)
        else:
            function = self.floor.timed(partial(self.log_likelihood, np))
            self.model = ig.Model(function, priors, vectorized=interface == "vectorised")
        self.glm = ig.glm(
            self.floor.timed(lambda eta: eta - self.y * np.exp(eta)),
            {"beta": stats.norm(np.zeros(dim), PRIOR_SD)},
            np.c_[np.ones(rows), self.x],
        )

    def log_likelihood(self, xp, **values):
        eta = xp.log(values["rate"])[..., None]
        if "beta" in values:
            eta = eta + values["beta"] @ self.x.T
        return xp.sum(eta - self.y * xp.exp(eta), -1)

    def timed(self, method, *arguments, **options):
        """What a method returns, its CPU seconds, and those of the floor."""
        is_compiled = self.interface == "JAX"
        with self.floor.of_likelihood(self.model) if is_compiled else contextlib.nullcontext():
            self.floor.seconds, started = 0.0, time.process_time()
            try:
                found = method(*arguments, rng=0, progress=False, **options)
            except ig.IntegrandError as refusal:
                found = refusal
            return found, time.process_time() - started, self.floor.seconds


def cells_for(interface: str, dim: int, rows: int) -> dict[str, str]:
    waits, cells = Waits(interface, dim, rows), {}
    model = waits.model

    def run(name, method, *arguments, **options):
        if rows >= MANY_ROWS and name.startswith(LAVISH):
            cells[name] = ""
            return None
        found, seconds, floor = waits.timed(method, *arguments, **options)
        is_refused = isinstance(found, ig.IntegrandError)
        cells[name] = f"refused, {seconds:.2f}" if is_refused else f"{seconds:.2f} ({floor:.2f})"
        return found

    bare = partial(run, check=False)
    run("maximum_likelihood", ig.maximum_likelihood, model)
    run("find_modes", ig.find_modes, model)
    normal = bare("laplace", ig.laplace, model)
    bare("laplace, refined", ig.laplace, model, refine=True)
    bare("quadrature", ig.quadrature, model)
    bare("quadrature, sparse", ig.quadrature, model, rule="sparse")
    bare("importance", ig.importance, model, normal)
    flat = normal.draws(CHAINS * DRAWS, rng=0)
    draws = {name: value.reshape(CHAINS, DRAWS, *value.shape[1:]) for name, value in flat.items()}
    bare("bridge", ig.bridge, model, draws)
    bare("variational", ig.variational, model)
    bare("expectation_propagation", ig.expectation_propagation, waits.glm)
    bare("thermodynamic", ig.thermodynamic, model)
    bare("smc", ig.smc, model)
    run("laplace, with its check", ig.laplace, model)
    return cells


def main() -> None:
    columns = [cells_for(*case) for case in CASES]
    print("| Method |", *("{}, {:,} by {:,} |".format(*case) for case in CASES))
    print("| --- " * (len(CASES) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", *(f"{cells[name]} |" for cells in columns))
