"""Rubin's (1981) eight schools, written for each library."""

import numpy as np
from scipy import stats

from benchmarks.problems.classic import SCHOOL_EFFECT as EFFECT
from benchmarks.problems.classic import SCHOOL_ERROR as ERROR

LOG_EVIDENCE = -31.3113
NAMES = list("ABCDEFGH")


def log_evidence_given(tau):
    return stats.multivariate_normal(cov=25 + np.diag(ERROR**2 + tau**2)).logpdf(EFFECT)


def in_pymc(centred):
    import pymc as pm

    with pm.Model(coords={"school": NAMES}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            offset = pm.Normal("offset", dims="school")
            theta = pm.Deterministic("theta", mu + tau * offset, dims="school")
        pm.Normal("y", theta, ERROR, observed=EFFECT, dims="school")
    return model


def in_numpyro(centred):
    import numpyro
    import numpyro.distributions as dist

    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", 8):
        if centred:
            theta = numpyro.sample("theta", dist.Normal(mu, tau))
        else:
            offset = numpyro.sample("offset", dist.Normal())
            theta = numpyro.deterministic("theta", mu + tau * offset)
        numpyro.sample("y", dist.Normal(theta, ERROR), obs=EFFECT)
