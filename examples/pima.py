"""Does age help to predict diabetes, once four other measurements are known?

The data are 532 records of the NIDDK's Pima diabetes study (Smith et al. 1988), and the two
logistic regressions are those of Friel and Wyse (2012, Statistica Neerlandica 66, 288).
"""

from pathlib import Path

import numpy as np
from scipy import stats

import integrand as ig

DATA = Path(__file__).parents[1] / "benchmarks" / "problems" / "data" / "pima_indian.dat"
COLUMNS = {"pregnancies": 1, "glucose": 2, "body_mass": 5, "pedigree": 6, "age": 7}

table = np.loadtxt(DATA)
sign = 2 * table[:, 0] - 1
design = np.vstack([np.ones(len(table)), table[:, list(COLUMNS.values())].T])


def log_likelihood(**coefficients):
    logit = np.column_stack(list(coefficients.values())) @ design
    return -np.log1p(np.exp(-sign * logit)).sum(axis=-1)


priors = {name: stats.norm(0, 10) for name in ["intercept", *COLUMNS]}
with_age = ig.Model(log_likelihood, priors, vectorized=True)
results = {
    "without age": ig.fit(with_age.fix(age=0), rng=0),
    "with age": ig.fit(with_age, rng=1),
}
for name, result in results.items():
    print(f"== {name} ==\n{result}\n")

against = ig.compare(results).loc["with age"]
factor = 1 / against.bayes_factor
error = factor * against.log_bayes_factor_error
print(f"Bayes factor for leaving age out: {factor:.2f} (numerical error {error:.2f})")
