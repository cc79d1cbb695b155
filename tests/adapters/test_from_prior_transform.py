import numpy as np
import pytest
import schools
from prior_checks import assert_evidence
from scipy import special, stats

import integrand as ig

Y = np.array([1.0, -0.5])
EVIDENCE = stats.norm.logpdf(Y, 0, np.sqrt(2)).sum()


def log_likelihood(x):
    return -((x - Y) ** 2).sum(-1) / 2 - np.log(2 * np.pi)


def schools_model(centred):
    def transform(u):
        x = special.ndtri(u)
        x[:, 0], x[:, 1] = 5 * x[:, 0], 5 * np.tan(np.pi / 2 * u[:, 1])
        if centred:
            x[:, 2:] = x[:, :1] + x[:, 1:2] * x[:, 2:]
        return x

    def log_likelihood(x):
        theta = x[:, 2:] if centred else x[:, :1] + x[:, 1:2] * x[:, 2:]
        return stats.norm.logpdf(schools.EFFECT, theta, schools.ERROR).sum(1)

    return ig.from_prior_transform(log_likelihood, transform, 10, vectorized=True)


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(centred):
    model = schools_model(centred)
    assert_evidence(ig.fit(model, rng=0), schools.LOG_EVIDENCE)
    z = np.random.default_rng(0).standard_normal((20, 10))
    np.testing.assert_allclose(model.space().invert(model.space().values(z)), z, atol=1e-6)


def test_a_transform_may_work_in_place_and_a_likelihood_may_return_blobs():
    def transform(u):
        u[:] = special.ndtri(u)
        return u

    model = ig.from_prior_transform(lambda x: (log_likelihood(x), "blob"), transform, ["a", "b"])
    result = ig.fit(model, start={"a": 0.4}, rng=0)
    assert_evidence(result, EVIDENCE)
    mean = result.expect("a")
    assert abs(mean.value - 0.5) < 5 * mean.error
    held = stats.norm.logpdf(1, 0, np.sqrt(2)) + stats.norm.logpdf(-0.5, 2)
    assert_evidence(ig.fit(model.fix(b=2), rng=0), held)
    assert ig.laplace(model, rng=0).log_evidence.value == pytest.approx(EVIDENCE, abs=1e-3)


def test_nautilus_prior_with_fixed_and_linked_parameters():
    prior = pytest.importorskip("nautilus").Prior()
    prior.add_parameter("a", stats.norm())
    prior.add_parameter("one", 1.0)
    prior.add_parameter("b", stats.norm())
    prior.add_parameter("same", "b")
    model = ig.from_prior_transform(
        lambda p: log_likelihood(np.array([p["a"] * p["one"], p["same"]])), prior
    )
    assert list(model.parameters) == ["a", "b"]
    assert_evidence(ig.fit(model, rng=0), EVIDENCE)


def test_a_sorting_transform_fits_but_has_no_inverse():
    model = ig.from_prior_transform(log_likelihood, lambda u: np.sort(special.ndtri(u)), 2)
    result = ig.fit(model, rng=0)
    assert_evidence(result, EVIDENCE + np.log(2 * special.ndtr(-0.75)))
    with pytest.raises(ig.IntegrandError, match="inverse"):
        ig.bridge(model, result.draws(1000, rng=0))
    with pytest.raises(ig.IntegrandError, match="ties"):
        model.fix(x0=0)


@pytest.mark.parametrize(
    ("transform", "names", "cause"),
    [
        (special.ndtri, None, "names"),
        (special.ndtri, ["a", "a"], "distinct"),
        (special.ndtri, 0, "names"),
        (lambda u: np.append(u, 1), 2, r"shape \(3,\)"),
        (None, 2, "must be a function"),
    ],
)
def test_mistakes_are_named(transform, names, cause):
    with pytest.raises(ig.ModelError, match=cause):
        ig.from_prior_transform(log_likelihood, transform, names)


def test_bridge_from_emcee():
    emcee = pytest.importorskip("emcee")
    sampler = emcee.EnsembleSampler(
        16, 2, lambda x: log_likelihood(x) - (x**2).sum(-1) / 2, vectorize=True
    )
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(30 + np.random.default_rng(0).normal(size=(16, 2)), 2000)
    model = ig.from_prior_transform(log_likelihood, special.ndtri, 2, vectorized=True)
    assert_evidence(ig.bridge(model, sampler, rng=0), EVIDENCE)
    with pytest.raises(ig.IntegrandError, match="2 coordinates"):
        ig.bridge(schools_model(centred=False), sampler)


def test_a_plain_result_goes_to_arviz_with_the_reason_for_having_no_evidence():
    pytest.importorskip("arviz")
    result = ig.fit(ig.Model(lambda x: -(x**2).sum() / 2, {"x": ig.real(2)}), rng=0)
    data = result.to_arviz(100)
    assert data.posterior["x"].shape == (4, 25, 2)
    assert "no prior" in data.attrs["no_evidence"]
    assert "log_evidence" not in data.attrs
