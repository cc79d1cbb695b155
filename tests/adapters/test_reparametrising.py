"""Hierarchies with weak and strong data, against evidences from one-dimensional quadrature."""

import numpy as np
import pytest
from prior_checks import assert_evidence, assert_gradient
from scipy import special, stats

import integrand as ig

pm = pytest.importorskip("pymc")

GRID = np.linspace(-12, 9, 1500)  # of the log of the hyperparameter
EFFECTS = np.random.default_rng(0).normal(size=20)
# Each run below takes several times fewer, and a funnel that was left in takes many more.
CALLS = 40_000


def assert_fits(model, prior, given):
    hyper = np.exp(GRID)
    terms = prior.logpdf(hyper) + GRID + [given(value) for value in hyper]
    imported = ig.from_pymc(model)
    result = ig.fit(imported, max_calls=CALLS, rng=0)
    assert_evidence(result, special.logsumexp(terms) + np.log(GRID[1] - GRID[0]))
    space = imported.space()
    z = np.random.default_rng(1).standard_normal((1, space.dim)) / 2
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(space.invert(space.values(z)), z, atol=1e-6)
        assert_gradient(imported, z[0])


@pytest.mark.parametrize("centred", [True, False])
def test_groups_with_data_of_every_strength(centred):
    noise = np.geomspace(0.01, 10, 20)
    with pm.Model() as model:
        offset = None if centred else pm.Normal("offset", shape=20)
        scale = pm.HalfNormal("scale", 2)
        effect = pm.Normal("effect", 0, scale, shape=20) if centred else offset * scale
        pm.Normal("y", effect, noise, observed=EFFECTS)
    assert_fits(
        model,
        stats.halfnorm(0, 2),
        lambda s: stats.norm.logpdf(EFFECTS, 0, np.hypot(s, noise)).sum(),
    )


@pytest.mark.parametrize("noise", [pytest.param(0.02, marks=pytest.mark.slow), 5.0])
def test_random_walk(noise):
    y, steps = EFFECTS[:12].cumsum(), np.arange(12)
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", 2)
        walk = pm.GaussianRandomWalk("walk", sigma=scale, init_dist=pm.Normal.dist(), shape=12)
        pm.Normal("y", walk, noise, observed=y)

    def given(s):
        covariance = 1 + s**2 * np.minimum.outer(steps, steps) + noise**2 * np.eye(12)
        return (
            -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        )

    assert_fits(model, stats.halfnorm(0, 2), given)


@pytest.mark.slow
def test_beta_binomial_with_mass_that_rounds_to_one():
    hits = np.array([10, 10, 10])
    with pm.Model() as model:
        weight = pm.LogNormal("weight", 0, 1)
        pm.Binomial("hits", 10, pm.Beta("chance", weight, weight / 4, shape=3), observed=hits)
    terms = stats.lognorm.logpdf(np.exp(GRID), 1) + GRID
    terms += stats.betabinom.logpmf(hits[:, None], 10, np.exp(GRID), np.exp(GRID) / 4).sum(0)
    exact = special.logsumexp(terms) + np.log(GRID[1] - GRID[0])
    assert_evidence(ig.fit(ig.from_pymc(model), rng=0), exact)


@pytest.mark.parametrize("inverse", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_gamma_poisson(inverse):
    counts = np.array([3, 9, 4, 14, 6])
    with pm.Model() as model:
        shape = pm.LogNormal("shape", 2, 1)
        family = pm.InverseGamma if inverse else pm.Gamma
        x = family("x", shape, shape / 7, shape=5)
        pm.Poisson("counts", 1 / x if inverse else x, observed=counts)
    assert_fits(
        model,
        stats.lognorm(1, 0, np.exp(2)),
        lambda a: stats.nbinom.logpmf(counts, a, a / (a + 7)).sum(),
    )
