import numpy as np
import pytest
import schools
from prior_checks import assert_evidence
from scipy import special, stats

import integrand as ig

numpyro = pytest.importorskip("numpyro")
jax = pytest.importorskip("jax")
dist, handlers = numpyro.distributions, numpyro.handlers

Y = np.array([0.3, 1.9, 1.1, 0.8])


def fit(model, *args, **options):
    return ig.fit(ig.from_numpyro(model, args, **options), rng=0)


def mean_model(y=Y, mask=True):
    mu = numpyro.sample("mu", dist.Normal())
    with handlers.mask(mask=mask):
        numpyro.sample("y", dist.Normal(mu), obs=y)
    return mu


def mean_evidence(y=Y):
    return stats.multivariate_normal(cov=1 + np.eye(len(y))).logpdf(y)


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(centred):
    before = jax.config.jax_enable_x64
    result = fit(schools.in_numpyro, centred)
    assert_evidence(result, schools.LOG_EVIDENCE)
    assert result.draws(5)["theta"].shape == (5, 8)
    assert jax.config.jax_enable_x64 == before


@pytest.mark.slow
def test_a_beta_hierarchy_is_noncentred_with_the_right_density():
    hits, grid = np.array([3, 9, 4, 14, 6]), np.linspace(-6, 10, 800)

    def model():
        weight = numpyro.sample("weight", dist.LogNormal(2, 1))
        chance = numpyro.sample("chance", dist.Beta(weight, 2 * weight).expand([5]))
        numpyro.sample("hits", dist.Binomial(20, chance), obs=hits)

    given = stats.betabinom.logpmf(hits[:, None], 20, np.exp(grid), 2 * np.exp(grid)).sum(0)
    exact = special.logsumexp(stats.norm.logpdf(grid, 2) + given) + np.log(grid[1] - grid[0])
    assert_evidence(fit(model), exact)


def test_export_prediction_and_pickling():
    pytest.importorskip("arviz")
    cloudpickle = pytest.importorskip("cloudpickle")
    result = fit(mean_model)
    data = result.to_arviz()
    pointwise = stats.norm.logpdf(Y, data.posterior["mu"].values[..., None])
    np.testing.assert_allclose(data.log_likelihood["y"], pointwise)
    new = result.predict(n=2000, rng=1)["y"]
    assert stats.kstest(new[:, 0], stats.norm(Y.sum() / 5, np.sqrt(1.2)).cdf).pvalue > 1e-4
    assert stats.kstest(new[:, 0] - new[:, 1], stats.norm(0, np.sqrt(2)).cdf).pvalue > 1e-4
    copy = cloudpickle.loads(cloudpickle.dumps(result.model))
    assert copy.log_likelihood(mu=0.1) == pytest.approx(stats.norm.logpdf(Y, 0.1).sum(), rel=1e-12)


def test_the_declared_form_is_centred():
    model = ig.from_numpyro(schools.in_numpyro, (True,)).declared(bare=["theta"])
    assert model.bare_names == ["theta"]
    with jax.enable_x64(True):
        found = float(model.prior.as_jax()({"mu": 1.0, "tau": 2.0, "theta": np.arange(8.0)}))
    assert found == pytest.approx(stats.norm.logpdf(np.arange(8), 1, 2).sum(), rel=1e-12)


def test_masked_data_do_not_count():
    masked = fit(mean_model, np.append(Y, 7.0), np.arange(5) < 4)
    assert_evidence(masked, mean_evidence())
    np.testing.assert_array_equal(masked.context.observed["y"], np.append(Y, np.nan))


@pytest.mark.slow
def test_missing_data_are_imputed():
    def model():
        mu = numpyro.sample("mu", dist.Normal())
        with numpyro.plate("rows", 5):
            numpyro.sample("y", dist.Normal(mu), obs=np.append(Y, 0), obs_mask=np.arange(5) < 4)

    assert_evidence(fit(model), mean_evidence())


def test_a_factor_needs_its_role():
    def model():
        numpyro.factor("tilt", -(mean_model() ** 2) / 2)

    with pytest.raises(ig.ImproperPriorError, match=r"'tilt'.*factors="):
        _ = fit(model).log_evidence
    narrow = stats.multivariate_normal(cov=0.5 + np.eye(4)).logpdf(Y)
    assert_evidence(fit(model, factors="prior"), narrow)


def test_terms_that_are_not_densities_of_data_are_flagged():
    def transformed_response():
        mu = numpyro.sample("mu", dist.LogNormal())
        numpyro.sample("y", dist.Normal(), obs=Y / mu)

    for model in [handlers.scale(mean_model, 0.5), transformed_response]:
        assert "'y'" in ig.from_numpyro(model).normalisation.refusal


@pytest.mark.slow
def test_a_reparametrised_angle_covers_one_period():
    def model():
        with handlers.reparam(config={"angle": numpyro.infer.reparam.CircularReparam()}):
            angle = numpyro.sample("angle", dist.VonMises(3.0, 2.0))
        numpyro.sample("y", dist.VonMises(angle, 1.0), obs=2.0)

    resultant = abs(2 * np.exp(3j) + np.exp(2j))
    exact = special.i0(resultant) / (2 * np.pi * special.i0(2) * special.i0(1))
    assert_evidence(fit(model), np.log(exact))


@pytest.mark.slow
def test_latent_variables_inside_scan():
    from numpyro.contrib.control_flow import scan

    def model():
        def step(previous, y):
            x = numpyro.sample("x", dist.Normal(previous, 1.0))
            numpyro.sample("y", dist.Normal(x, 1.0), obs=y)
            return x, None

        scan(step, numpyro.sample("first", dist.Normal()), Y)

    covariance = 2 + np.minimum.outer(np.arange(4), np.arange(4)) + np.eye(4)
    assert_evidence(fit(model), stats.multivariate_normal(cov=covariance).logpdf(Y))


@pytest.mark.slow
def test_discrete_variables_are_summed_out():
    pytest.importorskip("funsor")

    def model():
        mu = numpyro.sample("mu", dist.Normal())
        numpyro.deterministic("twice", 2 * mu)
        with numpyro.plate("rows", 4):
            shift = numpyro.deterministic("shift", 2.0 * numpyro.sample("on", dist.Bernoulli(0.3)))
            numpyro.sample("y", dist.Normal(mu + shift), obs=Y)

    cases = np.array(list(np.ndindex(2, 2, 2, 2)))
    terms = [mean_evidence(Y - 2 * on) + stats.bernoulli.logpmf(on, 0.3).sum() for on in cases]
    result = fit(model)
    assert_evidence(result, special.logsumexp(terms))
    assert set(result.draws(2)) == {"mu", "twice"}


def subsampled():
    with numpyro.plate("rows", 4, subsample_size=2):
        numpyro.sample("y", dist.Normal(), obs=numpyro.subsample(jax.numpy.asarray(Y), 0))


@pytest.mark.parametrize(
    ("model", "args", "cause"),
    [
        (mean_model, (Y.astype(np.float32),), "float32"),
        (subsampled, (), "'rows' subsamples"),
        (lambda: numpyro.sample("count", dist.Poisson(3.0)), (), "'count' is a discrete"),
        (lambda: 1 if mean_model() > 0 else 0, (), "branches"),
        (mean_model, Y, "tuple"),
    ],
)
def test_mistakes_are_named(model, args, cause):
    with pytest.raises(ig.ModelError, match=cause):
        ig.from_numpyro(model, args)


def test_later_changes_to_the_arguments_have_no_effect():
    y = Y.copy()
    models = [ig.from_numpyro(mean_model, (y,)), ig.from_numpyro(mean_model, kwargs={"y": y})]
    y += 5
    for model in models:
        assert model.log_likelihood(mu=1) == pytest.approx(stats.norm.logpdf(Y, 1).sum())
