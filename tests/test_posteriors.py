"""Moments, intervals and evidences against closed forms, for every kind of prior and support."""

import numpy as np
import pytest
from priors import MULTIVARIATE, SCALE, UNIVARIATE
from scipy import special, stats

import integrand as ig

# About 400 figures are tested. A calibrated error is exceeded 4.5-fold once in 30,000 times.
ERRORS = 4.5
LEVELS = {"2.5%": 0.025, "50%": 0.5, "97.5%": 0.975}


def z_scores(row, exact):
    """A summary's row against a frozen distribution, in its own errors."""
    wanted = {"mean": exact.mean(), "sd": exact.std()} | {
        k: exact.ppf(q) for k, q in LEVELS.items()
    }
    assert max(row["mean_error"], row["sd_error"]) < 0.1 * exact.std()
    return np.array([(row[name] - value) / row[f"{name}_error"] for name, value in wanted.items()])


def assert_matches(result, marginals, log_integral):
    summary = result.summary()
    for label, exact in marginals.items():
        assert np.abs(z_scores(summary.loc[label], exact)).max() < ERRORS
    assert abs(result.log_integral.value - log_integral) < ERRORS * result.log_integral.error


@pytest.mark.parametrize("kind", UNIVARIATE)
def test_no_data_leaves_a_univariate_prior(kind):
    prior = UNIVARIATE[kind]
    summary = ig.fit(ig.Model(lambda: 0, {"x": prior}), rng=1).summary()
    sd = prior.std() if hasattr(prior, "std") else prior.standard_deviation()
    quantile = prior.ppf if hasattr(prior, "ppf") else prior.icdf
    wanted = {"mean": prior.mean(), "sd": sd} | {k: quantile(q) for k, q in LEVELS.items()}
    for name, value in wanted.items():
        assert np.all(np.abs(summary[name] - np.ravel(value)) < ERRORS * summary[f"{name}_error"])
        assert np.all(summary[f"{name}_error"] < 0.3 * np.ravel(sd))


MARGINALS = {
    "multivariate_normal": {"x[0]": stats.norm(1, 2**0.5), "x[1]": stats.norm(-2)},
    "multivariate_t": {"x[0]": stats.t(9, 1, 2**0.5), "x[1]": stats.t(9, -2)},
    "dirichlet": {"x[0]": stats.beta(0.7, 7), "x[2]": stats.beta(5, 2.7)},
    "wishart": {"x[0,0]": stats.chi2(5, scale=2), "x[1,1]": stats.chi2(5)},
    "inverse_wishart": {"x[1,1]": stats.invgamma(6.5, scale=0.5)},
}


@pytest.mark.parametrize("kind", MULTIVARIATE)
def test_no_data_leaves_a_multivariate_prior(kind):
    model = ig.Model(lambda: 0, {"x": MULTIVARIATE[kind]})
    assert_matches(ig.fit(model, rng=2, min_ess=6000), MARGINALS[kind], 0.0)


BARE = {
    "real": (
        ig.real(),
        lambda x: -((x - 5e4) ** 2) / 2e4,
        {"x": stats.norm(5e4, 100)},
        np.log(2e4 * np.pi) / 2,
    ),
    "positive": (ig.positive(), lambda x: 3 * np.log(x) - x, {"x": stats.gamma(4)}, np.log(6)),
    "interval": (
        ig.interval(2, 4),
        lambda x: np.log(x - 2),
        {"x": stats.beta(2, 1, 2, 2)},
        np.log(2),
    ),
    "simplex": (
        ig.simplex(3),
        lambda x: np.log(x[0]),
        {"x[0]": stats.beta(2, 2), "x[2]": stats.beta(1, 3)},
        -np.log(6),
    ),
    # The 3 by 3 correlation matrices have a volume of pi^2 / 2.
    "correlation": (
        ig.correlation(3),
        lambda x: 0,
        {"x[2,1]": stats.beta(1.5, 1.5, -1, 2)},
        np.log(np.pi**2 / 2),
    ),
    "covariance": (
        ig.covariance(2),
        lambda x: np.log(np.abs(np.linalg.det(x))) - np.trace(x) / 2,
        {"x[1,1]": stats.chi2(5)},
        5 * np.log(2) + special.multigammaln(2.5, 2),
    ),
    # The larger of two standard normals is skew-normal.
    "ordered": (ig.ordered(2), lambda x: -x @ x / 2, {"x[1]": stats.skewnorm(1)}, np.log(np.pi)),
}


@pytest.mark.parametrize("kind", BARE)
def test_a_density_on_each_bare_support(kind):
    support, log_density, marginals, log_integral = BARE[kind]
    assert_matches(ig.fit(ig.Model(log_density, {"x": support}), rng=3), marginals, log_integral)


@pytest.mark.parametrize("centre", [0.02, 3.0])
def test_an_angle_is_summarised_around_its_mass(centre):
    model = ig.Model(
        lambda x: 30 * np.cos(x - centre), {"x": ig.periodic(0, 2 * np.pi)}, vectorized=True
    )
    result = ig.fit(model, rng=4)
    row, exact = result.summary().loc["x"], stats.vonmises_line(30, centre)
    assert np.abs(z_scores(row, exact)).max() < ERRORS
    assert (
        abs(result.log_evidence.value - np.log(special.i0(30))) < ERRORS * result.log_evidence.error
    )


def test_conjugate_updates_of_multivariate_priors():
    counts, scatter = np.array([7, 0, 12]), np.array([[9.0, 2], [2, 4]])

    def log_likelihood(shares, precision):
        return (
            counts @ np.log(shares)
            + 3 * np.linalg.slogdet(precision)[1]
            - np.sum(scatter * precision) / 2
        )

    result = ig.fit(
        ig.Model(
            log_likelihood,
            {"shares": stats.dirichlet([1, 1, 1]), "precision": stats.wishart(5, SCALE)},
        ),
        rng=5,
    )
    scale = np.linalg.inv(np.linalg.inv(SCALE) + scatter)

    def log_constant(df, scale):
        return df / 2 * np.linalg.slogdet(2 * scale)[1] + special.multigammaln(df / 2, 2)

    truth = np.log(2) + special.gammaln(counts + 1).sum() - special.gammaln(22)
    truth += log_constant(11, scale) - log_constant(5, SCALE)
    marginals = {
        "shares[1]": stats.beta(1, 21),
        "precision[0,0]": stats.chi2(11, scale=scale[0, 0]),
    }
    assert_matches(result, marginals, truth)


def test_data_can_pull_the_posterior_past_the_end_of_the_quantile_function():
    """The prior's survival function is exp(-2000) at the posterior."""
    model = ig.Model(lambda x: stats.norm.logpdf(x, 2001, 1), {"x": stats.expon()}, vectorized=True)
    assert_matches(ig.fit(model, rng=6), {"x": stats.norm(2000)}, -2000.5)


def test_errors_cover_at_their_stated_rate():
    model = ig.Model(lambda x: 21 * np.log(x) - 5 * x, {"x": stats.gamma(2)}, vectorized=True)
    exact, truth, hits = stats.gamma(23, scale=1 / 6), special.gammaln(23) - 23 * np.log(6), []
    for seed in range(200):
        result = ig.fit(model, rng=seed)
        z = z_scores(result.summary().loc["x"], exact)
        hits.append(
            np.abs([*z, (result.log_evidence.value - truth) / result.log_evidence.error]) < 1
        )
    # Binomial(200, 0.69) within 3.3 sd: bars 25% too narrow or 35% too wide fail.
    assert np.all((np.sum(hits, 0) >= 116) & (np.sum(hits, 0) <= 160))
