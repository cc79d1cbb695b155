"""One of every kind of prior and support, for the tests that must cover them all."""

import numpy as np
from scipy import stats

import integrand as ig

SCALE = np.array([[2.0, 0.6], [0.6, 1.0]])

UNIVARIATE = {
    "normal": stats.norm(3, 2),
    "vector": stats.norm([0, 1e6], [1e-3, 5]),
    "matrix": stats.gamma([[1.5, 2], [3, 9]]),
    "uniform": stats.uniform(-1, 4),
    "half_normal": stats.halfnorm(0, 2),
    "beta": stats.beta(0.5, 3),
    "student": stats.t(9, 1, 2),
    "bounded_above": stats.weibull_max(2),
    "truncated": stats.truncnorm(-1, 2),
    "new_normal": stats.Normal(mu=1, sigma=3),
    "new_uniform": stats.Uniform(a=2, b=5),
    "new_gamma": 2 * stats.make_distribution(stats.gamma)(a=3),
    "new_mixture": stats.Mixture([stats.Normal(mu=-1), stats.Normal(mu=2)], weights=[0.3, 0.7]),
}
MULTIVARIATE = {
    "multivariate_normal": stats.multivariate_normal([1, -2], SCALE),
    "multivariate_t": stats.multivariate_t([1, -2], SCALE, df=9),
    "dirichlet": stats.dirichlet([0.7, 2, 5]),
    "wishart": stats.wishart(5, SCALE),
    "inverse_wishart": stats.invwishart(14, SCALE),
}
SUPPORTS = {
    "real": ig.real(2),
    "positive": ig.positive((2, 2)),
    "interval": ig.interval([-1, 0], [3, np.inf]),
    "ordered": ig.ordered(4),
    "simplex": ig.simplex(4),
    "correlation": ig.correlation(4),
    "covariance": ig.covariance(3),
}
EVERY_KIND = UNIVARIATE | MULTIVARIATE | SUPPORTS | {"periodic": ig.periodic(-1, 2, 3)}
