"""Do these data need heavy tails? Two PyMC models, compared by their evidences and by LOO."""

import arviz as az
import numpy as np
import pymc as pm

import integrand as ig

rng = np.random.default_rng(0)
x = np.linspace(0, 1, 60)
y = 1 + 2 * x + 0.4 * rng.standard_t(2, 60)


def regression(robust):
    with pm.Model() as model:
        line = pm.Normal("intercept", 0, 5) + pm.Normal("slope", 0, 5) * x
        sigma = pm.HalfNormal("sigma", 2)
        if robust:
            pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=line, sigma=sigma, observed=y)
        else:
            pm.Normal("y", line, sigma, observed=y)
    return ig.from_pymc(model)


results = {"normal": ig.fit(regression(False), rng=0), "t": ig.fit(regression(True), rng=0)}
print(results["t"])
print(ig.compare(results))
print(az.loo(results["t"].to_arviz()))
