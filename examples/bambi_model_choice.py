"""Which terms belong in a Bambi formula? The data come from the second."""

import bambi as bmb
import numpy as np
import pandas as pd

import integrand as ig

rng = np.random.default_rng(0)
data = pd.DataFrame({"dose": rng.normal(size=200), "age": rng.normal(size=200)})
data["count"] = rng.poisson(np.exp(1 + 0.3 * data["dose"]))

# A Bayes factor depends on the prior of the term that it tests, so state that prior.
priors = {"common": bmb.Prior("Normal", mu=0, sigma=0.5)}
results = {
    formula: ig.fit(ig.from_pymc(bmb.Model(formula, data, "poisson", priors)), rng=0)
    for formula in ["count ~ 1", "count ~ dose", "count ~ dose + age"]
}
print(ig.compare(results))
print(results["count ~ dose"])
