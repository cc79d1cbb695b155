"""The libraries' own samplers, on one core. Times are CPU seconds, a compiler's included."""

import arviz as az
import jax
import numpy as np
import nutpie
import pymc as pm
from numpyro.infer import MCMC, NUTS

from benchmarks.adapters.processes import timed

ESS = 2000
ERROR = 0.01
WARMUP, DRAWS = 500, 4000
PARTICLES, SMC_CHAINS = 1000, 4
LONG_RUN = 10_000


def for_enough_draws(compiling, sampling, draws):
    """Cold and warm times, with the draws after warm-up scaled to the ESS of the worst entry."""
    entries = np.hstack([np.asarray(x).reshape(DRAWS, -1) for x in draws])
    ess = min(float(az.ess(column[None])) for column in entries.T)
    warm = sampling * (WARMUP + DRAWS * ESS / ess) / (WARMUP + DRAWS)
    return compiling + warm, warm


def with_nutpie(model):
    compiled, compiling = timed(lambda: nutpie.compile_pymc_model(model))
    options = {"draws": DRAWS, "tune": WARMUP, "chains": 1, "seed": 0, "progress_bar": False}
    # The first run of a process may pay for things that a warm one does not.
    (data, first), (_, second) = (
        timed(lambda: nutpie.sample(compiled, **options)) for _ in range(2)
    )
    sampling = min(first, second)
    return for_enough_draws(compiling, sampling, [data.posterior[x.name] for x in model.free_RVs])


def with_numpyro(model):
    from pymc.sampling.jax import get_jaxified_logp

    def prepare():
        point = model.initial_point()
        start = [point[value.name] for value in model.value_vars]
        kernel = NUTS(potential_fn=get_jaxified_logp(model, negative_logp=False))

        def run(key):
            mcmc = MCMC(kernel, num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
            mcmc.run(key, init_params=start)
            return mcmc.get_samples()

        return jax.jit(run).lower(jax.random.PRNGKey(0)).compile()

    run, compiling = timed(prepare)
    draws, sampling = timed(lambda: jax.device_get(run(jax.random.PRNGKey(0))))
    return for_enough_draws(compiling, sampling, draws)


def with_smc(model):
    """Cold and warm times for as many chains as bring their mean's scatter to `ERROR`, and it."""

    def log_evidences(chains, seed):
        options = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
        data = pm.sample_smc(PARTICLES, model=model, chains=chains, random_seed=seed, **options)
        # A chain's entries are NaN until its last stage.
        stages = np.concatenate(
            [np.ravel(x) for x in data.sample_stats.log_marginal_likelihood.values.flat]
        )
        return stages[np.isfinite(stages.astype(float))].astype(float)

    first, cold = timed(lambda: log_evidences(1, 0))
    rest, warm = timed(lambda: log_evidences(SMC_CHAINS - 1, 1))
    values, each = np.append(first, rest), warm / (SMC_CHAINS - 1)
    chains = np.ceil(values.var(ddof=1) / ERROR**2)
    return cold + (chains - 1) * each, chains * each, values.mean()


def long_nuts_run(model):
    """NumPyro's NUTS, called as the users of each library call it."""
    if callable(model):
        kernel = NUTS(model, target_accept_prob=0.9)
        mcmc = MCMC(kernel, num_warmup=1000, num_samples=LONG_RUN, progress_bar=False)
        with jax.enable_x64(True):
            mcmc.run(jax.random.PRNGKey(0))
        return mcmc
    options = {"chains": 1, "random_seed": 0, "target_accept": 0.9, "progressbar": False}
    if isinstance(model, pm.Model):
        return pm.sample(LONG_RUN, model=model, nuts_sampler="numpyro", **options)
    return model.fit(LONG_RUN, inference_method="numpyro", **options)
