"""A bioassay in NumPyro: the evidence for a dose effect, the median lethal dose, and new data.

The data are from Racine et al. (1986), as given by Gelman et al., Bayesian Data Analysis.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

import integrand as ig


def bioassay(log_dose, deaths):
    level = numpyro.sample("level", dist.Normal(0, 2))
    slope = numpyro.sample("slope", dist.HalfNormal(10))
    with numpyro.plate("dose", len(log_dose)):
        numpyro.sample("deaths", dist.Binomial(5, logits=level + slope * log_dose), obs=deaths)


model = ig.from_numpyro(bioassay, (np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])))
result = ig.fit(model, rng=0)
print(ig.compare({"effect": result, "none": ig.fit(model.fix(slope=0), rng=0)}))
print("log LD50:", result.quantile(lambda level, slope: -level / slope, [0.05, 0.5, 0.95]))
print("deaths in a new trial:", result.predict(rng=0)["deaths"].mean(0))
