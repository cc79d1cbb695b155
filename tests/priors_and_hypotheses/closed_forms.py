"""Models whose evidence is known under any prior that the tests give them."""

import numpy as np
from scipy import integrate, stats

import integrand as ig

# Five errors, so that the few hundred figures here all pass but once in several thousand seeds.
ERRORS = 5
# The extra hours of sleep of Student (1908), as differences between the two drugs.
SLEEP = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])


def assert_near(value, error, truth, largest=0.03):
    assert np.all(np.abs(value - truth) <= ERRORS * error + 1e-9), (value, error, truth)
    assert np.all(error < largest)


def assert_evidence(result, truth):
    assert_near(result.log_evidence.value, result.log_evidence.error, truth)


def normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def measured(seen, sd, prior):
    """One normal measurement of each entry of `mu`."""

    def log_likelihood(mu):
        return normal(seen, mu, sd).reshape(len(mu), -1).sum(1)

    return ig.Model(log_likelihood, {"mu": prior}, vectorized=True)


def t_test(data, scale):
    """A Cauchy prior on the effect size, and Jeffreys's prior on the spread."""
    return ig.Model(
        lambda delta, sigma: normal(data, (delta * sigma)[:, None], sigma[:, None]).sum(1),
        {"delta": stats.cauchy(0, scale), "sigma": ig.positive()},
        log_prior=lambda sigma: -np.log(sigma),
        vectorized=True,
    )


def t_test_log_factor(data, scale):
    """The integral over g of Rouder et al. (2009, Psychonomic Bulletin & Review 16, 225)."""
    n, t = len(data), stats.ttest_1samp(data, 0).statistic

    def term(log_g):
        spread = 1 + n * np.exp(log_g) * scale**2
        ratio = (1 + t**2 / (spread * (n - 1))) / (1 + t**2 / (n - 1))
        return (spread**-0.5 * ratio ** (-n / 2) * np.exp(-(log_g + np.exp(-log_g)) / 2)) / np.sqrt(
            2 * np.pi
        )

    return np.log(integrate.quad(term, -8, 50, limit=200)[0])


def one_sided_log_factor(data, scale, sign):
    """The noncentral t density of the statistic, averaged over half of the Cauchy prior."""
    n, t = len(data), sign * stats.ttest_1samp(data, 0).statistic

    def term(delta):
        return stats.nct.pdf(t, n - 1, delta * np.sqrt(n)) * stats.halfcauchy.pdf(delta, 0, scale)

    reach = 6 if t > 0 else 1.5  # The rest is negligible, and SciPy's density fails there.
    return np.log(integrate.quad(term, 0, reach)[0] / stats.t.pdf(t, n - 1))
