"""Seeded properties of the maps from standard coordinates to values."""

import numpy as np
import pytest
from priors import EVERY_KIND
from scipy import stats

import integrand as ig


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
