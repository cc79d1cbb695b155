"""Seeded properties of the maps from standard coordinates to values."""

import numpy as np
import pytest
from priors import EVERY_KIND
from scipy import stats

import integrand as ig
from integrand.model.univariate import Normal


@pytest.fixture(params=EVERY_KIND)
def space(request):
    with np.errstate(all="ignore"):
        yield ig.Model(lambda: 0.0, {"x": EVERY_KIND[request.param]}).space()


def points(space, count=20):
    return np.random.default_rng(0).normal(size=(count, space.dim))


def test_the_inverse_undoes_the_map(space):
    z = points(space)
    np.testing.assert_allclose(space.invert(space.values(z)), z, atol=1e-6)


def test_the_weight_is_the_prior_times_the_jacobian(space):
    parameter, steps = space.parameters["x"], 1e-5 * np.eye(space.dim)

    def free_entries(z):
        return space.values(z)["x"].reshape(len(z), -1)[:, parameter.support.free]

    for z in points(space, 5):
        jacobian = (free_entries(z + steps) - free_entries(z - steps)) / 2e-5
        values, log_weight = space.transform(z[None])
        expected = parameter.log_prior(values["x"]).sum() + np.linalg.slogdet(jacobian)[1]
        assert log_weight[0] == pytest.approx(expected, abs=1e-4)


def test_gradients_are_pulled_back(space):
    z, steps = points(space, 1), 1e-4 * np.eye(space.dim)
    slope = np.random.default_rng(1).normal(size=space.values(z)["x"].shape)

    def total(z):
        values, log_weight = space.transform(z)
        return (values["x"] * slope).reshape(len(z), -1).sum(1) + log_weight

    expected = (total(z + steps) - total(z - steps)) / 2e-4
    np.testing.assert_allclose(space.pull_back(z, {"x": slope})[0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("prior", [stats.expon(), stats.invgamma(3), stats.t(3), stats.beta(2, 3)])
@pytest.mark.parametrize("z", [-9.0, 6.5])
def test_the_map_continues_past_the_quantile_function(prior, z):
    space = ig.Model(lambda: 0.0, {"x": prior}).space()
    with np.errstate(all="ignore"):
        values, log_weight = space.transform(z + np.array([[-1e-4], [0], [1e-4]]))
        assert space.invert(values)[1, 0] == pytest.approx(z)
    low, x, high = values["x"]
    assert log_weight[1] == pytest.approx(prior.logpdf(x) + np.log((high - low) / 2e-4), abs=1e-5)


TABULATED = {
    "many decades": stats.loguniform(1e-10, 1e10),
    "steep at zero": stats.gamma(0.1),
    "steep at both ends": stats.beta(0.3, 0.3),
    "heavy": stats.t(0.5),
    "a kink": stats.laplace_asymmetric(2),
    "a gap": stats.rv_histogram(([1, 0, 3], [0, 1, 2, 3]), density=True)(),
    "a thin spike": stats.rv_histogram(([1, 1e-6, 1], [0, 1, 1 + 1e-9, 3]), density=False)(),
    "far from zero": stats.truncnorm(-1, 1, 2_450_000, 0.1),
    "bounded above": stats.weibull_max(0.3),
    "unlike entries": stats.invgamma([0.5, 3, 400]),
    "like entries": stats.lognorm(np.full((2, 2), 3), scale=1e-8),
}


@pytest.mark.parametrize("name", TABULATED)
def test_a_table_gives_scipys_quantiles(name):
    prior = TABULATED[name]
    shape = np.shape(prior.median())
    z = np.linspace(-6, 6, 1999).reshape(-1, *[1] * len(shape)) + np.zeros(shape)

    def quantile(z):
        return np.where(z > 3, prior.isf(stats.norm.sf(z)), prior.ppf(stats.norm.cdf(z)))

    x = ig.Model(lambda: 0.0, {"x": prior}).space().values(z.reshape(len(z), -1))["x"]
    # A piece is checked to 1e-9 at two points, and may miss by a few times that between them.
    rounding = 2e-15 * np.abs(x)
    assert np.all((quantile(z - 1e-8) - rounding <= x) & (x <= quantile(z + 1e-8) + rounding))


def test_parameters_that_share_a_map_keep_their_own_values_and_gradients():
    priors = EVERY_KIND | {name: TABULATED[name] for name in ("a kink", "like entries")}
    whole = ig.Model(lambda: 0.0, priors).space()
    z = np.random.default_rng(0).normal(size=(12, whole.dim)) * np.repeat([1, 5], 6)[:, None]
    with np.errstate(all="ignore"):
        (values, log_weight), total = whole.transform(z), 0
        slopes = {name: np.cos(np.arange(x.size)).reshape(x.shape) for name, x in values.items()}
        gradient = whole.pull_back(z, slopes)
        assert list(values) == list(priors)
        for name, parameter, columns in whole.blocks():
            alone = ig.Model(lambda: 0.0, {name: parameter}).space()
            own, own_weight = alone.transform(z[:, columns])
            np.testing.assert_allclose(values[name], own[name], rtol=1e-12, strict=True)
            expected = alone.pull_back(z[:, columns], slopes)
            np.testing.assert_allclose(gradient[:, columns], expected, rtol=1e-6, atol=1e-6)
            total += own_weight
    assert np.isfinite(log_weight).sum() > 6
    np.testing.assert_allclose(log_weight, total, rtol=1e-12)


def test_a_beta_prior_is_right_where_scipys_quantile_fails():
    prior, z = stats.beta(0.5, b=[2, 3], scale=4), np.tile(np.linspace(-6, -5, 21)[:, None], 2)
    x = ig.Model(lambda: 0.0, {"x": prior}).space().values(z)["x"]
    np.testing.assert_allclose(prior.cdf(x), stats.norm.cdf(z), rtol=1e-8)


@pytest.mark.parametrize("name", ["covariance", "correlation", "wishart", "inverse_wishart"])
def test_a_matrix_that_rounds_to_singular_raises_nothing(name):
    prior = ig.Model(lambda: 0.0, {"x": EVERY_KIND[name]}).parameters["x"]
    u = 20 * np.random.default_rng(0).normal(size=(500, prior.support.size))
    u[0] /= 20
    with np.errstate(all="ignore"):
        x = prior.support.constrain(u)[0]
        back, log_prior = prior.support.unconstrain(x), prior.log_prior(x)
    np.testing.assert_allclose(back[0], u[0])
    assert np.isnan(back).any() and not np.isnan(log_prior).any()


def test_a_covariance_may_mix_units():
    support, sd = ig.covariance(3), np.array([1, 1e-12, 1e6])
    x = (np.eye(3) + 1) * np.outer(sd, sd)
    np.testing.assert_allclose(support.constrain(support.unconstrain(x[None]))[0][0], x)


@pytest.mark.parametrize("name", ["wishart", "inverse_wishart"])
def test_a_wishart_density_is_scipys(name):
    frozen = EVERY_KIND[name]
    x, prior = frozen.rvs(5, random_state=0), ig.Model(lambda: 0.0, {"x": frozen}).parameters["x"]
    np.testing.assert_allclose(prior.log_prior(x)[:, 0], [frozen.logpdf(each) for each in x])


def test_a_subclass_with_its_own_map_is_not_joined_to_its_parents_kind():
    class Flat(Normal):
        def transform(self, z):
            return super().transform(z)[0], np.zeros(z.shape)

    space = ig.Model(lambda: 0.0, {"a": Flat(0.0, 1.0), "b": stats.norm()}).space()
    assert space.transform(np.array([[3.0, 1.0]]))[1] == pytest.approx(stats.norm.logpdf(1))
