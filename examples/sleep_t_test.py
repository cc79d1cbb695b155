"""Does the second drug give more sleep than the first? The default Bayesian t-test.

The data are the extra hours of sleep of ten patients under each of two drugs (Cushny and Peebles
1905, Journal of Physiology 32, 501; Student 1908, Biometrika 6, 1), from R's `sleep`. The priors
are those of Rouder et al. (2009, Psychonomic Bulletin & Review 16, 225).
"""

import numpy as np
from scipy import stats

import integrand as ig

first = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
second = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])


def log_likelihood(effect, sigma):
    return stats.norm.logpdf(second - first, (effect * sigma)[:, None], sigma[:, None]).sum(-1)


model = ig.Model(
    log_likelihood,
    {"effect": stats.cauchy(0, np.sqrt(0.5)), "sigma": ig.positive()},
    log_prior=lambda sigma: -np.log(sigma),  # Improper, but the same under every hypothesis.
    vectorized=True,
)
either, null = ig.fit(model, rng=0), ig.fit(model.fix(effect=0), rng=1)
more = either.restrict(lambda effect: effect > 0)
table = ig.compare({"more sleep": more, "more or less": either, "the same": null}, shared="sigma")
print(table, end="\n\n")

curve = ig.sensitivity(
    either,
    lambda scale: {"effect": stats.cauchy(0, scale)},
    np.geomspace(0.01, 100, 17),
    against=null,
    shared="sigma",
)
print(curve)
curve.plot().figure.savefig("sleep_t_test.png")
