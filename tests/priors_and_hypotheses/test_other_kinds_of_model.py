"""Other priors and hypotheses on models from other libraries, marginalised models and workers."""

import numpy as np
import pytest
from closed_forms import assert_evidence, assert_near, measured, normal
from scipy import integrate, stats

import integrand as ig
from integrand.errors import OptionError

SEEN = np.array([1.1, 0.2, 1.9])


def log_marginal(mean_prior):
    """Each group's effect is normal around the mean, and is measured with unit noise."""

    def term(mu):
        return np.exp(normal(SEEN, mu, 2**0.5).sum()) * mean_prior.pdf(mu)

    low, high = np.clip(mean_prior.support(), -12, 12)
    return np.log(integrate.quad(term, low, high)[0])


def in_numpyro(mean="HalfNormal"):
    numpyro = pytest.importorskip("numpyro")
    dist = numpyro.distributions

    def groups():
        flat = dist.ImproperUniform(dist.constraints.real, (), ())
        mu = numpyro.sample("mu", flat if mean == "Flat" else dist.HalfNormal(3.0))
        theta = numpyro.sample("theta", dist.Normal(mu, 1.0).expand([3]))
        numpyro.deterministic("gap", theta[0] - theta[1])
        numpyro.sample("seen", dist.Normal(theta, 1.0), obs=SEEN)

    return ig.from_numpyro(groups)


def in_pymc(mean="HalfNormal"):
    pm = pytest.importorskip("pymc")
    with pm.Model() as groups:
        mu = pm.Flat("mu") if mean == "Flat" else pm.HalfNormal("mu", 3)
        theta = pm.Normal("theta", mu, 1, shape=3)
        pm.Deterministic("gap", theta[0] - theta[1])
        pm.Normal("seen", theta, 1, observed=SEEN)
    return ig.from_pymc(groups)


LIBRARIES = [in_numpyro, pytest.param(in_pymc, marks=pytest.mark.slow)]


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_imported_hierarchy(library):
    result = ig.fit(library(), rng=0)
    for prior, is_free in [(stats.halfnorm(0, 1), True), (stats.norm(0, 10), False)]:
        other = result.with_priors({"mu": prior})
        assert_evidence(other, log_marginal(prior))
        assert (other.calls == 0) == is_free
        gap = other.expect("gap")
        assert_near(gap.value, gap.error, 0.45)
    large = result.restrict(lambda mu: mu > 1, vectorized=True)
    assert_evidence(large, log_marginal(stats.truncnorm(1 / 3, np.inf, 0, 3)))
    with pytest.raises(OptionError, match="hierarchy"):
        result.with_priors({"theta": stats.norm(np.zeros(3))})


@pytest.mark.slow
@pytest.mark.parametrize("library", [in_numpyro, in_pymc])
def test_a_hypothesis_on_a_deterministic_quantity(library):
    model = library().restrict(lambda gap: gap > 0, vectorized=True)
    result = ig.fit(model, rng=1)
    assert_evidence(result, log_marginal(stats.halfnorm(0, 3)) + np.log(2 * stats.norm.cdf(0.45)))
    assert result.predict(n=8, rng=0)["seen"].shape == (8, 3)


@pytest.mark.slow
@pytest.mark.parametrize("library", [in_numpyro, in_pymc])
def test_a_flat_prior_from_a_library_can_be_shared(library):
    pooled = ig.Model(lambda mu: normal(SEEN, mu, 1).sum(), {"mu": ig.real()})
    results = [ig.fit(library("Flat"), rng=2), ig.fit(pooled, rng=3)]
    table = ig.compare(results, shared="mu").sort_index()
    truth = [
        normal(SEEN, SEEN.mean(), sd).sum() - normal(0, 0, sd / 3**0.5) for sd in (2**0.5, 1.0)
    ]
    assert_near(table.log_evidence, table.log_evidence_error, truth)


@pytest.mark.slow
def test_a_marginalised_model_is_refitted():
    model = ig.marginalize(in_numpyro(), "theta")
    other = ig.fit(model, rng=4).with_priors({"mu": stats.norm(0, 1)})
    assert_evidence(other, log_marginal(stats.norm(0, 1)))
    mean = other.expect("theta")
    assert_near(mean.value, mean.error, (SEEN + SEEN.sum() / 5) / 2)
    with pytest.raises(OptionError, match="truncated prior"):
        model.restrict(lambda mu: mu > 1)


def test_a_prior_transform_takes_a_hypothesis_but_no_other_prior():
    model = ig.from_prior_transform(
        lambda x: normal(0.3, x[:, 0], 0.1), lambda u: u, ["p"], vectorized=True
    )
    result = ig.fit(model, rng=5)
    inside = np.diff(stats.norm.cdf([0.25, 1], 0.3, 0.1))[0]
    assert_evidence(result.restrict(lambda p: p > 0.25, vectorized=True), np.log(inside / 0.75))
    with pytest.raises(OptionError, match="transform"):
        result.with_priors({"p": stats.beta(2, 2)})


@pytest.mark.slow
def test_workers_take_a_restricted_model():
    model = measured(0.3, 1, stats.norm()).restrict(lambda mu: mu > 0, vectorized=True)
    assert ig.fit(model, rng=6, workers=2).log_evidence == ig.fit(model, rng=6).log_evidence
