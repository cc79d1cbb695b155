"""One measurement in a fresh process: `python -m benchmarks.latent.jobs JOB ARGUMENT`."""

from __future__ import annotations

import json
import resource
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import integrand as ig
from benchmarks.latent import problems
from benchmarks.latent.problems import PROBLEMS

WARM_REPEATS = 3
NUTS_WARM_UP, NUTS_DRAWS = 30, 120
NUTS_SECONDS = 40


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def maximum(name: str) -> dict[str, Any]:
    """The cold time counts from the start of the process. A warm run keeps only compiled code."""
    problem, simulating = timed(PROBLEMS[name])
    model = problem.marginal(nodes=1)
    found = ig.maximum_likelihood(model, rng=0)
    cold, warm = time.process_time() - simulating, []
    for _ in range(WARM_REPEATS):
        model.forget()
        warm.append(timed(lambda: ig.maximum_likelihood(model, rng=0))[1])
    return {"log_likelihood": found.log_density, "cold": cold, "cpu": float(np.median(warm))}


def quadrature(name: str) -> dict[str, Any]:
    found, cpu = timed(lambda: ig.maximum_likelihood(PROBLEMS[name]().marginal(nodes=25), rng=0))
    return {"log_likelihood": found.log_density, "cpu": cpu}


def gpboost(name: str) -> dict[str, Any]:
    import gpboost

    data, options = PROBLEMS[name]().data, {"likelihood": "bernoulli_logit"}
    if "time" in data:
        # An exponential covariance on the integers is AR(1), for which one neighbour is exact.
        options = {"likelihood": "poisson", "cov_function": "exponential", "gp_approx": "vecchia"}
        options |= {"gp_coords": 1.0 * data["time"], "num_neighbors": 1, "vecchia_ordering": "none"}
    else:
        options["group_data"] = np.column_stack([v for k, v in data.items() if k not in "xy"])
    design = np.column_stack([np.ones_like(data["x"]), data["x"]])

    def fit() -> float:
        model = gpboost.GPModel(
            **options, matrix_inversion_method="cholesky", num_parallel_threads=1
        )
        model.fit(y=1.0 * data["y"], X=design)
        return -model.get_current_neg_log_likelihood()

    runs = [timed(fit)]
    while sum(cpu for _, cpu in runs) < 2 and len(runs) < WARM_REPEATS:
        runs.append(timed(fit))
    return {"log_likelihood": runs[0][0], "cpu": float(np.median([cpu for _, cpu in runs]))}


def fitted(problem: Any) -> tuple[Any, Any, Any]:
    """A result, and the tables of the hyperparameters and of every latent."""
    with warnings.catch_warnings(action="ignore", category=ig.AccuracyWarning):
        result = ig.fit(problem.marginal(), rng=0)
    return result, result.summary(), result.latent_summary()


def posterior(name: str) -> dict[str, Any]:
    """A cold `fit` with its tables, and then NUTS."""
    problem = PROBLEMS[name]()
    (result, table, latents), cpu = timed(lambda: fitted(problem))
    chain, chain_cpu = nuts(problem, result, latents["sd"].to_numpy(), name.startswith("grouped"))
    from numpyro.diagnostics import effective_sample_size

    # An effective size is that of the independent draws which would give the same error.
    sizes = effective_sample_size(chain[None]).clip(1, None)
    squares = effective_sample_size((chain - chain.mean(0))[None] ** 2).clip(1, None)
    by_mean, by_sd = ((table["sd"] / table[f"{k}_error"]) ** 2 for k in ("mean", "sd"))
    return {
        "cpu": cpu,
        "evidence": str(result.log_integral),
        "ess": min(by_mean.min(), by_sd.min() / 2),
        "latent_ess": ((latents["sd"] / latents["mean_error"]) ** 2).median(),
        "nuts_cpu": chain_cpu,
        "nuts_draws": len(chain),
        "nuts_ess": min(sizes.min(), squares.min()),
        "gap": (abs(chain.mean(0) - table["mean"]) / table["sd"] * sizes**0.5).max(),
    }


def nuts(problem: Any, result: Any, latent_sds: Any, is_standard: bool) -> tuple[Any, float]:
    """A short chain of the hyperparameters, and its time without compilation or warm-up.

    NUTS is given a posterior draw to start from and the posterior's variances as its metric. With
    `is_standard` the effects are non-centred, which suits it where the data say little of each.
    """
    import jax
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer.hmc import hmc

    from integrand.model.functions import names_taken

    numpyro.enable_x64()
    laws = {"intercept": dist.Normal(0, 2), "slope": dist.Normal(0, 2), "rho": dist.Uniform(-1, 1)}
    laws = {key: laws.get(key, dist.HalfNormal(2)) for key in problem.priors}
    maps = {key: dist.biject_to(law.support) for key, law in laws.items()}
    edges = np.cumsum([len(laws), *map(np.prod, problem.latents.values())])

    def potential(x: Any) -> Any:
        point, total = {key: maps[key](x[k]) for k, key in enumerate(laws)}, 0.0
        for k, (key, law) in enumerate(laws.items()):
            total += law.log_prob(point[key]) + maps[key].log_abs_det_jacobian(x[k], point[key])
        for k, (key, shape) in enumerate(problem.latents.items()):
            point[key] = x[edges[k] : edges[k + 1]].reshape(shape)
        if is_standard:
            point["u"] *= point["sigma"]
            total += point["u"].size * jax.numpy.log(point["sigma"])
        for part in (problem.log_likelihood, problem.log_prior):
            total += part(**{key: point[key] for key in names_taken(part, point, "A term")})
        return -total

    draw = {key: value[0] for key, value in result.draws(1, rng=0).items()}
    unit = draw["sigma"] if is_standard else 1.0
    start = [maps[key].inv(draw[key]) for key in laws]
    start = np.hstack([*start, *(draw[key].ravel() / unit for key in problem.latents)])
    variances = [np.cov(maps[key].inv(result.points[key]), aweights=result.weights) for key in laws]
    first, step = hmc(potential)
    metric = np.hstack([*variances, (latent_sds / unit) ** 2])
    state = first(
        start, NUTS_WARM_UP, step_size=0.1, inverse_mass_matrix=metric, adapt_mass_matrix=False
    )
    step, chain = jax.jit(step), []
    for _ in range(NUTS_WARM_UP):
        state = jax.block_until_ready(step(state))
    began = time.process_time()
    while len(chain) < NUTS_DRAWS or time.process_time() < began + NUTS_SECONDS:
        state = step(state)
        chain.append(np.asarray(state.z)[: len(laws)])
    cpu = time.process_time() - began
    return np.column_stack(
        [maps[k](c) for k, c in zip(laws, np.transpose(chain), strict=True)]
    ), cpu


def scaling(case: str) -> dict[str, Any]:
    """`case` is a kind and a size, as in `ar1_100000`. Memory is the whole process's."""
    kind, size = case.split("_")
    problem = getattr(problems, kind)(int(size), seed=0)

    def first() -> ig.Model:
        ig.maximum_likelihood(model := problem.marginal(nodes=1), rng=0)
        return model

    model, cold = timed(first)
    model.forget()
    warm = timed(lambda: ig.maximum_likelihood(model, rng=0))[1] if int(size) < 10**6 else None
    return {"cold": cold, "cpu": warm, "gigabytes": peak_gigabytes()}


def fit_scaling(case: str) -> dict[str, Any]:
    """As `scaling`, for a cold `fit` and the table of every latent."""
    kind, size = case.split("_")
    problem = getattr(problems, kind)(int(size), seed=0)
    (result, _, _), cold = timed(lambda: fitted(problem))
    return {"cold": cold, "error": result.log_integral.error, "gigabytes": peak_gigabytes()}


JOBS = {
    job.__name__: job for job in (maximum, quadrature, gpboost, posterior, scaling, fit_scaling)
}

if __name__ == "__main__":
    print("\n" + json.dumps(JOBS[sys.argv[1]](sys.argv[2])))
