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
NUTS_WARM_UP, NUTS_DRAWS = 150, 200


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


def posterior(name: str) -> dict[str, Any]:
    """A cold `fit`, with the tables of the hyperparameters and of every latent."""
    problem = PROBLEMS[name]()

    def tables() -> tuple[Any, Any, Any]:
        result = ig.fit(problem.marginal(), rng=0)
        return result.log_evidence, result.summary(), result.latent_summary()

    with warnings.catch_warnings(action="ignore", category=ig.AccuracyWarning):
        (evidence, table, latents), cpu = timed(tables)
    return {
        "cpu": cpu,
        "evidence": str(evidence),
        "means": table["mean"].to_dict(),
        "sds": table["sd"].to_dict(),
        "ess": float(((table["sd"] / table["mean_error"]) ** 2).min()),
        "latent_ess": float(((latents["sd"] / latents["mean_error"]) ** 2).median()),
    }


def nuts(name: str) -> dict[str, Any]:
    """A short chain. Effects that the data say little about are non-centred, which suits NUTS."""
    import jax
    import numpyro
    from numpyro import diagnostics, infer
    from numpyro import distributions as dist

    from integrand.model.functions import names_taken

    numpyro.enable_x64()
    problem = PROBLEMS[name]()
    laws = {"intercept": dist.Normal(0, 2), "slope": dist.Normal(0, 2), "rho": dist.Uniform(-1, 1)}

    def model() -> None:
        point = {k: numpyro.sample(k, laws.get(k, dist.HalfNormal(2))) for k in problem.priors}
        parts = [problem.log_likelihood, problem.log_prior]
        if name.startswith("grouped"):
            standard = numpyro.sample("u", dist.Normal().expand(problem.latents["u"]))
            point["u"], parts = point["sigma"] * standard, parts[:1]
        else:
            for key, shape in problem.latents.items():
                point[key] = numpyro.sample(
                    key, dist.ImproperUniform(dist.constraints.real, (), shape)
                )
        terms = [f(**{k: point[k] for k in names_taken(f, point, "term")}) for f in parts]
        numpyro.factor("rest", sum(terms))

    kernel = infer.NUTS(model, init_strategy=infer.init_to_uniform(radius=0.5))
    chain = infer.MCMC(kernel, num_warmup=NUTS_WARM_UP, num_samples=NUTS_DRAWS, progress_bar=False)

    def warm_up() -> None:
        chain.warmup(jax.random.key(0))
        jax.block_until_ready(chain.post_warmup_state)

    def sample() -> dict[str, Any]:
        chain.run(jax.random.key(1))
        return {key: np.asarray(chain.get_samples()[key]) for key in problem.priors}

    setup, (draws, cpu) = timed(warm_up)[1], timed(sample)
    sizes = {k: float(diagnostics.effective_sample_size(v[None])) for k, v in draws.items()}
    means = {key: float(value.mean()) for key, value in draws.items()}
    return {"setup": setup, "cpu": cpu, "ess": sizes, "means": means}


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


JOBS = {job.__name__: job for job in (maximum, quadrature, gpboost, posterior, nuts, scaling)}

if __name__ == "__main__":
    print("\n" + json.dumps(JOBS[sys.argv[1]](sys.argv[2])))
