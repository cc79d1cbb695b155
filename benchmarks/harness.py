"""Turn a problem into a model, and judge an answer."""

from __future__ import annotations

from functools import partial

import numpy as np

import integrand as ig

from .problems import classic, pitfalls
from .problems.common import Problem

PROBLEMS = classic.PROBLEMS | pitfalls.PROBLEMS
INTERFACES = ("scalar", "vectorized", "jax")


def build_model(problem: Problem, interface: str = "vectorized") -> ig.Model:
    parameters = {k: ig.real(p) if isinstance(p, int) else p for k, p in problem.priors.items()}
    if interface == "jax":
        import jax.numpy as jnp

        log_prior = problem.log_prior and partial(problem.log_prior, jnp)
        return ig.from_jax(partial(problem.log_likelihood, jnp), parameters, log_prior=log_prior)

    def on_arrays(function):
        return lambda **values: function(np, **{k: np.asarray(v) for k, v in values.items()})

    return ig.Model(
        on_arrays(problem.log_likelihood),
        parameters,
        log_prior=problem.log_prior and on_arrays(problem.log_prior),
        vectorized=interface == "vectorized",
    )


def is_right(miss: float, error: float) -> bool:
    """An answer is wrong if it is off by more than five of its errors, and by more than 0.03."""
    return abs(miss) <= max(5 * error, 0.03)


def geometric_mean(values) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))
