"""Modes of posteriors and likelihoods, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig

COUNTS = np.array([5, 6, 2, 5, 3])
X = np.column_stack([np.ones(30), np.linspace(-1, 3, 30)])
Y = X @ [1.0, -2.0] + np.random.default_rng(0).normal(0, 0.7, 30)
EFFECT = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERROR = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def poisson(rate):
    return stats.poisson.logpmf(COUNTS, rate).sum()


def regression(beta, sigma):
    return -0.5 * np.sum((Y - X @ beta) ** 2) / sigma**2 - 30 * np.log(sigma * np.sqrt(2 * np.pi))


def regression_gradient(beta, sigma):
    residual = Y - X @ beta
    return {"beta": X.T @ residual / sigma**2, "sigma": residual @ residual / sigma**3 - 30 / sigma}


def schools(mu, tau):
    return stats.norm.logpdf(EFFECT, mu, np.hypot(ERROR, tau)).sum()


@pytest.mark.parametrize(
    ("scale", "mode", "variance"), [("natural", 22 / 6, 22 / 36), ("unconstrained", 23 / 6, 1 / 23)]
)
def test_mode_of_a_gamma_posterior_on_each_scale(scale, mode, variance):
    (found,) = ig.find_modes(ig.Model(poisson, {"rate": stats.gamma(2)}), scale=scale, rng=0)
    assert found.point["rate"] == pytest.approx(mode, rel=1e-6)
    assert found.covariance[0, 0] == pytest.approx(variance, rel=1e-4)
    assert (found.scale, found.order) == (scale, ("rate",))


def test_modes_come_heaviest_first_and_not_tallest_first():
    def log_density(x):
        return special.logsumexp(stats.norm.logpdf(x, [-4, 5], [0.1, 1]), b=[0.3, 0.7])

    modes = ig.find_modes(ig.Model(log_density, {"x": ig.real()}), rng=0)
    assert [mode.point["x"] for mode in modes] == pytest.approx([5, -4], abs=1e-5)
    assert np.exp([mode.log_mass for mode in modes]) == pytest.approx([0.7, 0.3], rel=1e-4)


def test_mode_of_a_dirichlet_posterior_on_the_natural_scale():
    counts = np.array([4.0, 9, 2])
    model = ig.Model(lambda p: counts @ np.log(p), {"p": stats.dirichlet([2, 2, 2])})
    (found,) = ig.find_modes(model, scale="natural", rng=0)
    p = (counts + 1) / 18
    assert found.point["p"] == pytest.approx(p, abs=1e-6)
    assert found.covariance == pytest.approx((np.diag(p) - np.outer(p, p))[:2, :2] / 18, rel=1e-3)


def test_mode_on_a_boundary_names_the_parameter_and_the_way_out():
    model = ig.Model(schools, {"mu": stats.norm(0, 20), "tau": stats.halfcauchy(0, 5)})
    with pytest.raises(ig.ModelError, match=r"along tau\..*boundary_avoiding"):
        ig.find_modes(model, scale="natural", rng=0)


@pytest.mark.parametrize(
    "log_density", [lambda a, b: -(a**2) - b**4, lambda a, b: -(a**2) - 3 * abs(b - 0.3)]
)
def test_singular_or_kinked_mode_names_the_parameter(log_density):
    with pytest.raises(ig.ModelError, match=r"along b\."):
        ig.find_modes(ig.Model(log_density, {"a": ig.real(), "b": ig.real()}), rng=0)


@pytest.mark.parametrize("gradient", [None, regression_gradient])
@pytest.mark.parametrize(
    "parameters",
    [
        {"beta": ig.real(2), "sigma": ig.positive()},
        {"beta": stats.norm([5, 5], 0.1), "sigma": stats.gamma(2)},
    ],
)
def test_maximum_likelihood_is_least_squares_whatever_the_prior(parameters, gradient):
    found = ig.maximum_likelihood(ig.Model(regression, parameters, gradient=gradient), rng=0)
    beta, squares = np.linalg.lstsq(X, Y)[:2]
    variance = squares[0] / 30
    assert found.point["beta"] == pytest.approx(beta, abs=1e-5)
    assert found.point["sigma"] == pytest.approx(np.sqrt(variance), rel=1e-5)
    assert found.covariance[:2, :2] == pytest.approx(variance * np.linalg.inv(X.T @ X), rel=3e-3)
    assert found.standard_errors["sigma"] == pytest.approx(np.sqrt(variance / 60), rel=3e-3)


@pytest.mark.parametrize(("options", "budget"), [({}, 180), ({"start": {"sigma": 1}}, 100)])
def test_maximum_likelihood_is_frugal(options, budget):
    parameters = {"beta": ig.real(2), "sigma": ig.positive()}
    model = ig.Model(regression, parameters, gradient=regression_gradient)
    found = ig.maximum_likelihood(model, rng=0, max_calls=budget, **options)
    assert found.point["beta"] == pytest.approx(np.linalg.lstsq(X, Y)[0], abs=1e-5)


def test_maximum_likelihood_searches_on_when_climbs_disagree():
    times = np.sort(np.random.default_rng(1).uniform(0, 30, 40))
    readings = np.sin(2.3 * times)
    model = ig.Model(
        lambda w: -2 * np.sum((readings - np.sin(w * times)) ** 2), {"w": stats.uniform(0, 6)}
    )
    for seed in range(5):
        assert ig.maximum_likelihood(model, rng=seed).point["w"] == pytest.approx(2.3, abs=1e-5)


def test_maximum_on_a_boundary_has_no_standard_error_there():
    model = ig.Model(schools, {"mu": ig.real(), "tau": ig.positive()})
    with pytest.warns(ig.AccuracyWarning, match="boundary of tau"):
        found = ig.maximum_likelihood(model, rng=0)
    precision = np.sum(ERROR**-2)
    assert found.point["mu"] == pytest.approx(EFFECT @ ERROR**-2 / precision, rel=1e-5)
    assert found.point["tau"] < 1e-4
    assert found.on_boundary == ("tau",)
    assert found.standard_errors["mu"] == pytest.approx(precision**-0.5, rel=1e-3)
    assert np.isnan(found.standard_errors["tau"])


@pytest.mark.parametrize(
    ("log_likelihood", "b", "named"),
    [
        (lambda a, b: -((a + b) ** 2), ig.real(), "a, b"),
        (lambda a, b: -(a**2) + special.log_expit(b), ig.real(), "b"),  # separated data
        (lambda a, b: -(a**2) - np.log(b), ig.positive(), "b"),  # a scale that collapses
        (lambda a, b: -(a**2), stats.uniform(), "b"),
    ],
)
def test_likelihood_without_a_maximum_is_refused(log_likelihood, b, named):
    with pytest.raises(ig.ModelError, match=rf"along {named}\."):
        ig.maximum_likelihood(ig.Model(log_likelihood, {"a": ig.real(), "b": b}), rng=0)


def test_bic_ignores_priors_and_counts_free_parameters():
    model = ig.Model(poisson, {"rate": ig.positive()}, log_prior=lambda rate: -rate)
    assert ig.bic(model, 5, rng=0) == pytest.approx(np.log(5) - 2 * poisson(COUNTS.mean()))
    assert ig.bic(model.fix(rate=3), 5) == pytest.approx(-2 * poisson(3))
    with pytest.raises(ig.IntegrandError, match="n_obs"):
        ig.bic(model, 0)


@pytest.mark.parametrize("find", [ig.maximum_likelihood, ig.find_modes])
def test_a_costly_model_gets_one_climb_and_one_hessian(find):
    parameters = {"beta": ig.real(2), "sigma": ig.positive()}
    model = ig.Model(regression, parameters, gradient=regression_gradient)
    careful = find(model, rng=0)
    model.likelihood.is_costly = True
    quick, careful = np.ravel([find(model, max_calls=35), careful])
    assert quick.point["beta"] == pytest.approx(careful.point["beta"], abs=1e-4)
    assert quick.log_density == pytest.approx(careful.log_density, abs=1e-6)
    assert quick.standard_errors == pytest.approx(careful.standard_errors, rel=2e-3)


def test_a_costly_model_still_shows_a_boundary():
    def gradient(mu, tau):
        variance = ERROR**2 + tau**2
        pulls = (EFFECT - mu) / variance
        return [pulls.sum(), tau * np.sum(pulls**2 - 1 / variance)]

    model = ig.Model(schools, {"mu": ig.real(), "tau": ig.positive()}, gradient=gradient)
    model.likelihood.is_costly = True
    with pytest.warns(ig.AccuracyWarning, match="boundary of tau"):
        ig.maximum_likelihood(model)


@pytest.mark.parametrize("peak", [0.0, 0.1, 6.2])
def test_maximum_likelihood_goes_round_a_circle(peak):
    model = ig.Model(lambda angle: 25 * np.cos(angle - peak), {"angle": ig.periodic(0, 2 * np.pi)})
    found = ig.maximum_likelihood(model, start={"angle": 3.5}, rng=0)
    assert abs(np.exp(1j * found.point["angle"]) - np.exp(1j * peak)) < 1e-5
    assert found.standard_errors["angle"] == pytest.approx(0.2, rel=1e-3)


@pytest.mark.parametrize("method", [ig.maximum_likelihood, ig.laplace])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_peak_on_an_undeclared_edge_is_no_mode(method, size):
    model = ig.Model(lambda mu: -5 * np.sum((mu - 1) ** 2), {"mu": stats.norm(np.zeros(size))})
    for seed in range(3):
        with pytest.raises(ig.ModelError, match="no smooth mode"):
            method(model.restrict(lambda mu: mu[0] < 0), rng=seed)
