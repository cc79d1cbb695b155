"""NumPyro and PyMC models, against a linear Gaussian model's dense likelihood."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig

SIZE = 150
Y = np.cumsum(np.random.default_rng(0).normal(size=SIZE)) / 4
STEPS = np.minimum.outer(*2 * [np.arange(1, SIZE + 1)])


def exact(sigma):
    return stats.multivariate_normal.logpdf(Y, cov=sigma**2 * STEPS + 0.04 * np.eye(SIZE))


def with_numpyro():
    import numpyro
    from numpyro import distributions as dist
    from numpyro.contrib.control_flow import scan

    def model():
        sigma = numpyro.sample("sigma", dist.HalfNormal(1))

        def step(last, _):
            state = numpyro.sample("u", dist.Normal(last, sigma))
            return state, state

        states = scan(step, 0.0, None, length=SIZE)[1]
        numpyro.deterministic("end", states[-1])
        numpyro.sample("y", dist.Normal(states, 0.2), obs=Y)

    return ig.from_numpyro(model)


def with_pymc():
    import pymc as pm

    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", 1)
        states = pm.GaussianRandomWalk(
            "u", 0, sigma, init_dist=pm.Normal.dist(0, sigma), shape=SIZE
        )
        pm.Deterministic("end", states[-1])
        pm.Normal("y", states, 0.2, observed=Y)
    return ig.from_pymc(model)


@pytest.mark.parametrize("build", [with_numpyro, pytest.param(with_pymc, marks=pytest.mark.slow)])
def test_a_random_walk_is_sparse_and_exact(build):
    model = ig.marginalize(build(), "u")
    assert len(model.integral.inner.joint.layout.rows) == 2 * SIZE - 1
    assert model.log_likelihood(sigma=0.3) == pytest.approx(exact(0.3))
    result, sigmas = ig.fit(model, rng=0), np.linspace(0.08, 0.4, 33)
    heights = [exact(sigma) for sigma in sigmas] + stats.halfnorm.logpdf(sigmas)
    evidence = result.log_evidence
    assert abs(evidence.value - special.logsumexp(heights, b=0.01)) < 4 * evidence.error
    posterior = result.to_arviz(8).posterior
    assert np.array_equal(posterior["end"], posterior["u"][..., -1])
    assert result.predict(n=2, rng=0)["y"].shape == (2, SIZE)
