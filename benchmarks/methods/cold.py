"""One fit of the Pima model in a fresh process: python -m benchmarks.methods.cold LIBRARY METHOD.

It prints the CPU seconds spent on imports and on the fit, and the method's value of the evidence.
"""

from __future__ import annotations

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np

PRIOR_SD = 10.0
# The shortest run of a decaying Adam, among powers of two, whose bound is within 0.01 of the best.
NUMPYRO_STEPS = 2048


def signed_design() -> np.ndarray:
    """The Pima covariates, each row times the sign of its outcome."""
    table = np.loadtxt(Path(__file__).parents[1] / "problems" / "data" / "pima_indian.dat")
    return np.column_stack([np.ones(len(table)), table[:, [1, 2, 5, 6]]]) * (2 * table[:, :1] - 1)


def log_likelihood(design: np.ndarray, beta: np.ndarray) -> np.ndarray:
    margins = beta @ design.T
    return (np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins)))).sum(-1)


def log_posterior(design: np.ndarray, beta: np.ndarray) -> np.ndarray:
    log_prior = -((beta / PRIOR_SD) ** 2 + np.log(2 * np.pi * PRIOR_SD**2)).sum(-1) / 2
    return log_likelihood(design, beta) + log_prior


def pima_model(design: np.ndarray, vectorized: bool = True):
    from scipy import stats

    import integrand as ig

    priors = {"beta": stats.norm(np.zeros(5), PRIOR_SD)}
    return ig.Model(lambda beta: log_likelihood(design, beta), priors, vectorized=vectorized)


def with_integrand(method: str, design: np.ndarray):
    import integrand as ig

    value = getattr(ig, method)(pima_model(design), rng=0).log_evidence.value
    return lambda: value


def with_numpyro(method: str, design: np.ndarray):
    import jax
    import numpyro
    from numpyro import distributions, optim
    from numpyro.infer import SVI, Trace_ELBO, autoguide

    numpyro.enable_x64()

    def model():
        beta = numpyro.sample("beta", distributions.Normal(0, PRIOR_SD).expand([5]).to_event(1))
        numpyro.sample("y", distributions.Bernoulli(logits=design @ beta), obs=np.ones(len(design)))

    if method == "laplace":
        guide, optimiser, steps = autoguide.AutoLaplaceApproximation(model), optim.Minimize(), 1
    else:
        guide, steps = autoguide.AutoMultivariateNormal(model), NUMPYRO_STEPS
        optimiser = optim.Adam(lambda step: 0.05 * 0.002 ** (step / steps))
    svi = SVI(model, guide, optimiser, Trace_ELBO())
    normal = guide.get_posterior(svi.run(jax.random.key(0), steps, progress_bar=False).params)
    mean, lower = np.asarray(normal.loc), np.asarray(normal.scale_tril)

    def value() -> float:
        """NumPyro gives no evidence, so it is worked out here, off the clock."""
        log_volume = np.log(np.diag(lower)).sum() + 2.5 * np.log(2 * np.pi)
        if method == "laplace":
            return float(log_posterior(design, mean) + log_volume)
        white = np.random.default_rng(0).standard_normal((20_000, 5))
        heights = log_posterior(design, mean + white @ lower.T) + (white**2).sum(1) / 2
        return float(heights.mean() + log_volume)

    return value


if __name__ == "__main__":
    library, method = sys.argv[1:]
    importlib.import_module(library)
    imported = time.process_time()
    value = {"integrand": with_integrand, "numpyro": with_numpyro}[library](method, signed_design())
    fitted = time.process_time()
    print(json.dumps({"imports": imported, "fit": fitted - imported, "value": value()}))
