import subprocess
import sys

import numpy as np
import pytest
import schools
from prior_checks import assert_evidence, assert_gradient
from scipy import integrate, special, stats

import integrand as ig
from integrand.adapters.hierarchy import Hierarchy
from integrand.adapters.independent import Independent
from integrand.model.space import Space

pm = pytest.importorskip("pymc")
pt = pytest.importorskip("pytensor.tensor")

Y = np.array([0.3, 1.9, 1.1, 0.8])


def fit(model, **options):
    return ig.fit(ig.from_pymc(model, **options), rng=0)


def mean_model(y=Y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    return model


def mean_evidence(y=Y):
    return stats.multivariate_normal(cov=1 + np.eye(len(y))).logpdf(y)


@pytest.fixture(scope="module")
def centred():
    return fit(schools.in_pymc(centred=True))


@pytest.fixture(scope="module")
def noncentred():
    return fit(schools.in_pymc(centred=False))


def test_eight_schools_agree_in_both_forms(centred, noncentred):
    assert_evidence(centred, schools.LOG_EVIDENCE)
    assert_evidence(noncentred, schools.LOG_EVIDENCE)
    one, other = centred.expect("theta"), noncentred.expect(lambda theta: theta)
    assert np.all(np.abs(one.value - other.value) < 5 * np.hypot(one.error, other.error))
    assert "theta[7]" in noncentred.summary().index


def test_arviz_takes_the_export(noncentred, tmp_path):
    az = pytest.importorskip("arviz")
    data = noncentred.to_arviz()
    theta = data.posterior["theta"]
    assert list(theta.coords["school"].values) == schools.NAMES
    assert theta.sizes["chain"] * theta.sizes["draw"] <= noncentred.ess
    assert data.attrs["log_evidence"] == noncentred.log_evidence.value
    assert data.attrs["check_audit"].startswith("passed")
    np.testing.assert_array_equal(data.observed_data["y"], schools.EFFECT)
    pointwise = stats.norm.logpdf(schools.EFFECT, theta, schools.ERROR)
    np.testing.assert_allclose(data.log_likelihood["y"], pointwise)
    assert "theta[A]" in az.summary(data).index
    loo = az.loo(data)
    # Leaving out a school is a ratio of two evidences.
    assert abs((loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) - exact_loo()) < 0.15
    pytest.importorskip("matplotlib").use("Agg")
    assert az.plot_forest(data, var_names=["theta"]) is not None
    with pytest.raises(ig.IntegrandError, match="min_ess"):
        noncentred.to_arviz(10**6)


def exact_loo():
    tau = np.exp(np.linspace(-12, 7, 200))

    def log_evidence(keep):
        y, error = schools.EFFECT[keep], schools.ERROR[keep]
        given = [
            stats.multivariate_normal.logpdf(y, cov=25 + np.diag(error**2 + t**2)) for t in tau
        ]
        return special.logsumexp(given + stats.halfcauchy.logpdf(tau, 0, 5) + np.log(tau))

    index = np.arange(8)
    return sum(log_evidence(index) - log_evidence(index != k) for k in index)


def test_predict_uses_the_models_simulator():
    result = fit(mean_model())
    new = result.predict(n=2000, rng=1)["y"]
    assert new.shape == (2000, 4)
    exact = stats.norm(Y.sum() / 5, np.sqrt(1.2))
    assert stats.kstest(new[:, 0], exact.cdf).pvalue > 1e-4
    assert stats.kstest(new[:, 0], stats.norm(0, np.sqrt(2)).cdf).pvalue < 1e-4
    np.testing.assert_array_equal(*(result.predict(n=3, rng=2)["y"] for _ in range(2)))


@pytest.mark.parametrize("tau", [0.0, 4.0])
def test_fixing_a_scale(centred, tau):
    assert_evidence(ig.fit(centred.model.fix(tau=tau), rng=0), schools.log_evidence_given(tau))


def test_fixing_a_child_conditions_its_parent():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("child", mu, 1)
        pm.Normal("y", mu, 1, observed=2.0)
    result = ig.fit(ig.from_pymc(model).fix(child=3.0), rng=0)
    assert_evidence(result, stats.norm.logpdf(2, 1.5, np.sqrt(1.5)))
    nothing_left = ig.from_pymc(mean_model()).fix(mu=1.0)
    assert_evidence(ig.fit(nothing_left), stats.norm.logpdf(Y, 1).sum())


def test_a_start_and_a_log_likelihood_are_in_the_declared_parameters(centred):
    point = {"mu": 3.0, "tau": 2.0, "theta": np.arange(8.0)}
    space = centred.model.space()
    found = space.values(space.locate(point, np.zeros(10))[None])
    np.testing.assert_allclose(found["theta"][0], point["theta"], atol=1e-9)
    exact = stats.norm.logpdf(schools.EFFECT, point["theta"], schools.ERROR).sum()
    assert centred.model.log_likelihood(**point) == pytest.approx(exact)


def test_laplace_is_exact_for_a_normal_hierarchy(centred):
    result = ig.laplace(centred.model.fix(tau=4.0), rng=0)
    assert result.log_evidence.value == pytest.approx(schools.log_evidence_given(4.0), abs=1e-4)


def test_a_log_normal_prior_stands_apart_in_the_declared_form():
    with pm.Model() as model:
        pm.LogNormal("x", [1, -1], 0.5)
    prior, x = ig.from_pymc(model).declared().parameters["x"], np.array([[2.0, 0.3]])
    exact = stats.norm.logpdf(np.log(x), [1, -1], 0.5) - np.log(x)
    np.testing.assert_allclose(prior.log_prior(x), exact)


def test_a_potential_needs_its_role():
    with mean_model() as model:
        pm.Potential("tilt", -(model["mu"] ** 2) / 2)
    with pytest.raises(ig.ImproperPriorError, match=r"'tilt'.*potentials="):
        _ = fit(model).log_evidence
    narrow = stats.multivariate_normal(cov=0.5 + np.eye(4)).logpdf(Y)
    assert_evidence(fit(model, potentials="prior"), narrow)
    assert_evidence(fit(model, potentials={"tilt": "likelihood"}), narrow - np.log(2) / 2)
    for wrong in ["data", {"other": "prior"}]:
        with pytest.raises(ig.IntegrandError, match="potentials"):
            ig.from_pymc(model, potentials=wrong)


def test_an_ordered_prior_with_unequal_means_is_renormalised():
    with pm.Model() as model:
        x = pm.Normal(
            "x", [1.0, 0.0], transform=pm.distributions.transforms.ordered, initval=[0, 1]
        )
        pm.Normal("y", x[1] - x[0], 1, observed=0.5)
    gap = stats.truncnorm(1 / np.sqrt(2), np.inf, -1, np.sqrt(2))
    exact = integrate.quad(lambda d: gap.pdf(d) * stats.norm.pdf(0.5, d), 0, 20)[0]
    assert_evidence(fit(model), np.log(exact))


def test_priors_that_lose_mass_are_refused():
    with pm.Model() as negative_scale:
        pm.Normal("y", pm.Normal("x", 0, pm.Normal("scale", 1, 1)), 1, observed=Y)
    with pm.Model() as no_constant:
        pm.Normal("y", pm.CustomDist("x", logp=lambda x: -(x**2) / 2), 1, observed=Y)
    for model in [negative_scale, no_constant]:
        with pytest.raises(ig.ImproperPriorError, match=r"\['x'\] integrates to"):
            _ = fit(model).log_evidence


def test_a_bound_may_be_a_parameter():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("x", 0, pm.Exponential("top", 1)), 1, observed=1.0)
    exact = integrate.quad(lambda x: special.exp1(x) * stats.norm.pdf(1, x), 0, 20)[0]
    assert_evidence(fit(model), np.log(exact))


def test_compare_refuses_other_data():
    whole = fit(mean_model())
    for other, cause in [(Y[1:], "dropped row"), (np.log(Y), "transformed response")]:
        with pytest.raises(ig.IntegrandError, match=cause):
            ig.compare({"whole": whole, "other": fit(mean_model(other))})
    table = ig.compare([whole, fit(mean_model(Y[::-1]))])
    np.testing.assert_allclose(table["probability"], 0.5, atol=0.01)


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
def test_missing_data_are_imputed():
    assert_evidence(fit(mean_model(np.append(Y, np.nan))), mean_evidence())


def test_later_changes_to_the_data_have_no_effect():
    with pm.Model() as model:
        y = pm.Data("data", Y)
        pm.Normal("y", pm.Normal("mu"), 1, observed=y, shape=y.shape)
        imported = ig.from_pymc(model)
        pm.set_data({"data": np.zeros(7)})
    result = ig.fit(imported, rng=0)
    assert_evidence(result, mean_evidence())
    assert result.predict(n=2)["y"].shape == (2, 4)


def test_a_discrete_variable_is_summed_out():
    pytest.importorskip("pymc_extras")
    with pm.Model() as model:
        shift = pm.Deterministic("shift", pm.Bernoulli("on", 0.3) * 2.0)
        pm.Normal("y", pm.Normal("mu") + shift, 1, observed=Y)
    exact = np.logaddexp(np.log(0.7) + mean_evidence(), np.log(0.3) + mean_evidence(Y - 2))
    assert_evidence(fit(model), exact)
    assert "shift" in model.named_vars
    with pm.Model() as endless:
        pm.Normal("y", pm.Poisson("count", 3), 1, observed=Y)
    with pytest.raises(ig.ModelError, match=r"'count'.*Mixture"):
        ig.from_pymc(endless)


def test_models_with_no_fixed_density_are_refused():
    with pm.Model() as minibatch:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(Y, batch_size=2), total_size=4)
    with pytest.raises(ig.ModelError, match="'y' is random"):
        ig.from_pymc(minibatch)
    with pytest.raises(ig.ModelError, match=r"pymc\.Model"):
        ig.from_pymc(mean_model)


def test_code_with_no_gradient_still_fits():
    from pytensor.compile.ops import FromFunctionOp

    outside = FromFunctionOp(lambda x: np.asarray(1.0 * x), [pt.dscalar], [pt.dscalar], None)
    with pm.Model() as model:
        pm.Normal("y", outside(pm.Normal("mu")), 1, observed=Y)
    assert_evidence(fit(model), mean_evidence())


def gaussian_process(size):
    x = np.linspace(0, 5, size)[:, None]
    kernel = pm.HalfNormal("height") * pm.gp.cov.Matern52(1, pm.Gamma("length", 3, 2))
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, np.sin(x[:, 0]), pm.HalfNormal("s"))


def volatility():
    shares = pm.Dirichlet("shares", np.ones(3))
    pm.GARCH11("y", pm.HalfNormal("omega"), shares[0], shares[1], 1.0, observed=np.tile(Y, 3))


def categories():
    slopes = pm.Normal("slopes", shape=(2, 3))
    pm.Categorical("y", logit_p=np.column_stack([Y, Y**2]) @ slopes, observed=[0, 2, 1, 2])
    cuts = pm.Normal("first") + pt.arange(2) * pm.HalfNormal("gap")
    pm.OrderedLogistic("rank", Y * slopes[0, 0], cuts, observed=[0, 2, 1, 2])


def groups():
    lower, _, _ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    effects = pm.MvNormal("effects", np.zeros(2), chol=lower, shape=(3, 2))
    index = [0, 2, 2, 1]
    rate = pt.exp(effects[index, 0] + effects[index, 1] * Y)
    pm.NegativeBinomial("y", mu=rate, alpha=pm.Gamma("alpha", 3, 1), observed=[1, 0, 4, 2])


def survival():
    time = pm.Weibull.dist(pm.Gamma("shape", 9, 6), pm.LogNormal("scale"))
    pm.Censored("y", time, lower=None, upper=1.5, observed=np.minimum(Y, 1.5))


@pytest.mark.parametrize(
    "write",
    [
        lambda: gaussian_process(6),
        pytest.param(lambda: gaussian_process(50), marks=pytest.mark.slow),
        volatility,
        categories,
        groups,
        survival,
    ],
)
def test_batches_match_pymcs_own_evaluation(write):
    with pm.Model() as model:
        write()
    imported = ig.from_pymc(model)
    z = np.random.default_rng(0).standard_normal((3, imported.space().dim)) / 2
    with np.errstate(all="ignore"):
        values = imported.space().values(z)
        assert_gradient(imported, z[0])
    untransformed = pm.model.transform.conditioning.remove_value_transforms(model)
    theirs = untransformed.compile_logp(untransformed.observed_RVs, mode="FAST_COMPILE")
    expected = [theirs({name: value[row] for name, value in values.items()}) for row in range(3)]
    np.testing.assert_allclose(imported.likelihood(values, 3), expected, rtol=1e-7)


def test_the_jax_form_keeps_parameter_checks_and_jaxs_settings():
    jax = pytest.importorskip("jax")
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Normal("p"), observed=[1, 1])
    before = jax.config.jax_enable_x64
    function = ig.from_pymc(model).declared().likelihood.as_jax()
    assert jax.config.jax_enable_x64 == before
    with jax.enable_x64(True):
        assert float(function({"p": 0.3})) == pytest.approx(2 * np.log(0.3), rel=1e-12)
        assert function({"p": 1.5}) == -np.inf


def test_a_model_survives_pickling(centred):
    cloudpickle = pytest.importorskip("cloudpickle")
    again = ig.fit(cloudpickle.loads(cloudpickle.dumps(centred.model)), rng=0)
    assert again.log_evidence.value == pytest.approx(centred.log_evidence.value, abs=1e-6)


@pytest.mark.slow
def test_pymc_needs_no_jax_and_a_missing_extra_says_how_to_install_it():
    script = """
import sys
sys.modules["jax"] = sys.modules["numpyro"] = None
import integrand as ig
assert "pymc" not in sys.modules
import pymc as pm
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu"), observed=1.0)
print(round(ig.fit(ig.from_pymc(model), rng=0).log_evidence.value, 1))
try:
    ig.from_numpyro(print)
except ImportError as missing:
    print(missing)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert output.startswith("-1.5")
    assert "pip install" in output


SLOPES = np.array([1.0, 0.9, -1.0])


def log_chances(b):
    return special.log_expit(b * SLOPES), special.log_expit(-b * SLOPES)


@pytest.mark.parametrize(
    ("write", "exact"),
    [
        (
            lambda x: pm.Bernoulli("y", logit_p=x, observed=[0, 1, 1]),
            lambda b: np.where([0, 1, 1], *log_chances(b)).sum(),
        ),
        (
            lambda x: pm.NegativeBinomial("y", mu=pt.exp(x), alpha=1.0, observed=[0, 1, 1]),
            lambda b: [0, 1, 1] @ log_chances(b)[0] + log_chances(b)[1].sum(),
        ),
    ],
    ids=["bernoulli", "negative_binomial"],
)
def test_very_unlikely_observations_keep_their_precision(write, exact):
    with pm.Model() as model:
        write(pm.Normal("b") * SLOPES)
    likelihood, places = ig.from_pymc(model).likelihood, np.array([0.5, 30.0, 45.0])
    values, gradients = likelihood.with_gradient({"b": places}, 3)
    slopes = [(exact(b + 1e-4) - exact(b - 1e-4)) / 2e-4 for b in places]
    np.testing.assert_allclose(likelihood({"b": places}, 3), [*map(exact, places)], rtol=1e-10)
    np.testing.assert_allclose(values, [*map(exact, places)], rtol=1e-10)
    np.testing.assert_allclose(gradients["b"], slopes, rtol=1e-6)


@pytest.mark.parametrize(("rows", "width"), [(50, 2), (5000, 2), (5000, 30)])
def test_each_point_of_a_batch_passes_or_fails_its_own_checks(rows, width):
    rng = np.random.default_rng(0)
    x, y, beta = rng.normal(size=(rows, width)), rng.normal(size=rows), rng.normal(size=(3, width))
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", shape=width), pm.Normal("scale"), observed=y)
    likelihood = ig.from_pymc(model).likelihood
    exact = stats.norm.logpdf(y, beta @ x.T, 2).sum(1)
    for scale in np.array([[2.0, 2, 2], [2, -2, 2], [-2, -2, -2]]):
        found = likelihood({"beta": beta, "scale": scale}, 3)
        np.testing.assert_allclose(found, np.where(scale > 0, exact, -np.inf), rtol=1e-12)


def test_independent_priors_have_the_chart_that_the_library_would_compile():
    with pm.Model() as model:
        pm.LogNormal("a", [0.5, -1], 0.3, shape=(3, 2)), pm.Uniform("b", -1, 3)
        pm.Dirichlet("c", [1, 2, 3.0]), pm.StudentT("d", 4, mu=2, sigma=3), pm.Gamma("e", 2, 4)
    own, rng = ig.from_pymc(model).chart, np.random.default_rng(0)
    compiled, space = Hierarchy(own.source, {}), Space(own.base)
    assert isinstance(own, Independent)
    base = space.values(rng.normal(size=(4, space.dim)))
    values, log_factor = compiled.forward(base, 4)
    slopes = {name: rng.normal(size=value.shape) for name, value in values.items()}
    for found, expected in [
        (own.forward(base, 4)[0], values),
        (own.inverse(values, 4), base),
        (own.pull_back(base, slopes, 4), compiled.pull_back(base, slopes, 4)),
    ]:
        for name in values:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-10)
    np.testing.assert_array_equal(own.forward(base, 4)[1], log_factor)
