"""Fitted flows are invertible maps with the right Jacobian, and can match a bent density."""

import numpy as np
import pytest

from integrand.numerics.clusters import fit_normal
from integrand.numerics.flows import FlowFitter
from integrand.numerics.weights import effective_size, log_mean_exp, normalised


def log_funnel(x):
    """A normalised density in which the first coordinate bends the second and scales the third."""
    white = np.array([x[:, 0], (x[:, 1] - x[:, 0] ** 2) / 0.3, x[:, 2] * np.exp(-x[:, 0])])
    return -0.5 * (white**2).sum(0) - x[:, 0] - np.log(0.3) - 1.5 * np.log(2 * np.pi)


@pytest.mark.parametrize("seed", range(3))
def test_matching_recovers_a_bent_funnel_from_points_that_are_too_narrow(seed):
    rng = np.random.default_rng(seed)
    driver, second, third = rng.normal(size=(3, 600)) * [[0.7], [1], [1]]
    points = np.column_stack([driver, driver**2 + 0.3 * second, np.exp(driver) * third])
    weights = np.ones(len(points))
    with np.errstate(all="ignore"):
        fitter = FlowFitter(fit_normal(points, weights, np.ones(3)), points, weights, np.zeros(3))
        flow = fitter.by_matching(log_funnel(points), np.arange(len(points)))
        draws = flow.draw(4096, rng)
        log_weight = np.fmax(log_funnel(draws) - flow.log_density(draws), -np.inf)
    ess = effective_size(normalised(log_weight))
    assert ess > 0.7 * len(draws)
    assert abs(log_mean_exp(log_weight)) < 4 * np.sqrt(1 / ess - 1 / len(draws))
