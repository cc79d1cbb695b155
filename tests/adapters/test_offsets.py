"""Effects that the data pin down, however they were non-centred, against exact evidences."""

import numpy as np
import pytest
from prior_checks import assert_evidence, assert_gradient
from scipy import special, stats

import integrand as ig
from integrand.adapters.imported import SourceDensity

pm = pytest.importorskip("pymc")
pt = pytest.importorskip("pytensor.tensor")

Y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 8)
NOISE = 0.02
LOG_SCALES, CORRELATIONS = np.linspace(-3, 3, 241), np.linspace(-0.95, 0.95, 241)
# Left as they are written, these models take many times more calls, or are refused.
CALLS = 30_000


def exact_evidence():
    """The sum and the difference of each pair are independent normals."""
    variance, shares = np.exp(2 * LOG_SCALES)[:, None], 1 + np.outer([1, -1], CORRELATIONS)
    terms = stats.norm.logpdf(LOG_SCALES)[:, None] + sum(
        stats.norm.logpdf(x[:, None, None], 0, np.sqrt(variance * share + NOISE**2)).sum(0)
        for x, share in zip(np.array([[1, 1], [1, -1]]) @ Y.T / np.sqrt(2), shares, strict=True)
    )
    return np.log(np.trapezoid(np.trapezoid(np.exp(terms), CORRELATIONS), LOG_SCALES) / 1.9)


def factor(xp, log_scale, correlation):
    rows = [xp.stack([1.0, 0.0]), xp.stack([correlation, xp.sqrt(1 - correlation**2)])]
    return xp.exp(log_scale) * xp.stack(rows)


def in_pymc(effects_of):
    with pm.Model() as model:
        lower = factor(pt, pm.Normal("log_scale"), pm.Uniform("correlation", -0.95, 0.95))
        pm.Normal("y", effects_of(lower), NOISE, observed=Y)
    return ig.from_pymc(model)


def by_a_factor():
    return in_pymc(lambda lower: pt.dot(lower, pm.Normal("offsets", shape=(2, 8))).T)


def by_the_library():
    return in_pymc(lambda lower: pm.MvNormal("effects", np.zeros(2), chol=lower, shape=(8, 2)))


def in_numpyro():
    numpyro, jnp = pytest.importorskip("numpyro"), pytest.importorskip("jax.numpy")
    dist = numpyro.distributions

    def model():
        offsets = numpyro.sample("offsets", dist.Normal(np.zeros((8, 2))))
        log_scale = numpyro.sample("log_scale", dist.Normal())
        lower = factor(jnp, log_scale, numpyro.sample("correlation", dist.Uniform(-0.95, 0.95)))
        numpyro.sample("y", dist.Normal(offsets @ lower.T, NOISE), obs=Y)

    return ig.from_numpyro(model)


def assert_fits(model, exact):
    result = ig.fit(model, max_calls=CALLS, rng=0)
    assert_evidence(result, exact)
    space = model.space()
    z = np.random.default_rng(1).standard_normal((1, space.dim)) / 2
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(space.invert(space.values(z)), z, atol=1e-6)
        assert_gradient(model, z[0])


@pytest.mark.parametrize("build", [by_a_factor, by_the_library, in_numpyro])
def test_correlated_effects(build):
    assert_fits(build(), exact_evidence())


@pytest.mark.slow
def test_effects_whose_likelihood_is_not_concave():
    y = Y[:6, 0]
    with pm.Model() as model:
        effects = pm.Normal("offsets", shape=6) / pt.sqrt(pm.LogNormal("precision", 0, 2))
        pm.StudentT("y", 30, effects, sigma=NOISE, observed=y)
    errors = stats.t.ppf((np.arange(2000) + 0.5) / 2000, 30) * NOISE
    scales = np.exp(LOG_SCALES)[:, None, None]
    given = np.log(stats.norm.pdf(y[:, None] - errors, 0, scales).mean(2)).sum(1)
    terms = given + stats.norm.logpdf(LOG_SCALES) + np.log(LOG_SCALES[1] - LOG_SCALES[0])
    assert_fits(ig.from_pymc(model), special.logsumexp(terms))


def test_the_calls_that_choose_the_coordinates_are_counted(monkeypatch):
    counts = []
    for method in ["__call__", "with_gradient"]:
        original = getattr(SourceDensity, method)

        def counted(self, values, count, original=original):
            counts.append(count)
            return original(self, values, count)

        monkeypatch.setattr(SourceDensity, method, counted)
    model = by_a_factor()
    first = ig.fit(model, tolerance=0.1, min_ess=100, rng=0)
    assert first.calls == sum(counts)
    assert ig.fit(model, tolerance=0.1, min_ess=100, rng=0).calls == first.calls
