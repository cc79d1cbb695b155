"""Means and quantiles of a weighted sample, against plain formulas."""

import numpy as np
import pytest

from integrand.engine import quantiles as sorting
from integrand.engine.expectation import Basis, means
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import effective_size, weighted_quantile

COUNT = 70_000
LEVELS = np.array([1e-5, 0.025, 0.5, 0.975])


@pytest.fixture(scope="module", params=[0.0, 0.02])
def sample(request):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.standard_t(3, COUNT), rng.poisson(2, COUNT), rng.random(COUNT)])
    weights = rng.lognormal(size=COUNT) * (rng.random(COUNT) > 0.01)
    weights /= weights.sum()
    return values, Basis(weights, np.arange(COUNT) % 64, effective_size(weights), request.param)


def error_of_mean(values, basis):
    deviations = values - basis.weights @ values
    return error_of_sum(basis.weights[:, None] * deviations, basis.replicate)


@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200])
def test_the_error_of_a_mean_holds_in_any_unit(sample, unit):
    values, basis = sample[0][:, [0, 2]], sample[1]._replace(unseen_mass=0)
    found = means(values * unit, basis)
    np.testing.assert_allclose(found.value / unit, basis.weights @ values, rtol=1e-10)
    np.testing.assert_allclose(found.error / unit, error_of_mean(values, basis), rtol=1e-8)


@pytest.mark.parametrize("levels", [LEVELS, LEVELS[1:]])
@pytest.mark.parametrize("bracket", [sorting.BRACKET, 0.1])
def test_sorting_only_near_a_quantile_changes_nothing(sample, levels, bracket, monkeypatch):
    monkeypatch.setattr(sorting, "BRACKET", bracket)
    values, basis = sample
    found = sorting.quantiles(values, levels, basis)
    for column, value, error in zip(values.T, found.value.T, found.error.T, strict=True):
        np.testing.assert_allclose(value, weighted_quantile(column, basis.weights, levels), 1e-7)
        spread = np.hypot(error_of_mean(1.0 * (column[:, None] <= value), basis), basis.unseen_mass)
        low, high = weighted_quantile(column, basis.weights, levels + np.outer([-2, 2], spread))
        np.testing.assert_allclose(error[-3:], (high - low)[-3:] / 4, rtol=1e-6)
