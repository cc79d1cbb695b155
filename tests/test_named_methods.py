"""What all named methods promise, and the methods that temper."""

import warnings
from functools import partial

import numpy as np
import pytest
from scipy import stats

import integrand as ig
from benchmarks.harness import PROBLEMS, build_model
from benchmarks.methods import sweep
from benchmarks.problems import classic


@pytest.mark.parametrize(
    "name", ["gamma_poisson", "radiata", "mixed_scales", "oxygen_demand", "top_hat", "edge_modes"]
)
def test_no_method_is_silently_wrong_or_needlessly_vague(name):
    problem = PROBLEMS[name]()
    verdicts = sweep.verdicts(problem, sweep.table_for(problem, seed=0, max_calls=60_000))
    assert not {"WRONG", "VAGUE"} & set(verdicts.values())
    assert list(verdicts.values()).count("ok") >= (14 if problem.kind == "regular" else 5)


def test_the_sweep_can_fail():
    problem = classic.gamma_poisson()
    table = ig.compare_methods(build_model(problem), methods=["laplace"], rng=0)
    table.loc["laplace", "value"] += 0.2
    table.loc["laplace, natural", "error"] = 0.2
    verdicts = sweep.verdicts(problem, table)
    assert (verdicts["laplace"], verdicts["laplace, natural"]) == ("WRONG", "VAGUE")


def test_table_of_an_expectation():
    model = build_model(classic.gamma_poisson())
    table = ig.compare_methods(model, "rate", methods=["laplace", "expectation_propagation"], rng=0)
    assert list(table.columns) == ["value", "error", "calls", "seconds", "note"]
    assert table.loc["laplace, natural", "value"] == pytest.approx(22 / 6, abs=1e-4)
    assert table.loc["laplace, tierney-kadane", "value"] == pytest.approx(23 / 6, abs=1e-3)
    assert "glm" in table.loc["expectation_propagation", "note"]
    done = table.dropna()
    assert np.all(np.abs(done["value"] - 23 / 6) < 4 * done["error"])
    with pytest.raises(ig.IntegrandError, match="simpson"):
        ig.compare_methods(model, methods=["simpson"])


@pytest.mark.parametrize("reference", ["prior", "fitted"])
@pytest.mark.parametrize("name", ["far_normal", "sentinel", "overflowing_exp"])
def test_thermodynamic_and_stepping_stones_are_within_their_own_errors(name, reference):
    problem = PROBLEMS[name]()
    result = ig.thermodynamic(
        build_model(problem), reference=reference, n_particles=32, check=False, rng=0
    )
    for own in result.estimates.values():
        assert abs(own.value - problem.log_evidence) < 4 * own.error < 1
    assert set(result.estimates) == {"stepping_stone", "unchecked"}


@pytest.mark.parametrize("method", [ig.smc, ig.thermodynamic])
def test_own_error_of_tempering_covers_at_its_stated_rate(method):
    model = ig.Model(lambda x: -8 * (x - 1) ** 4, {"x": stats.norm()}, vectorized=True)
    truth = np.log(stats.norm.expect(lambda x: np.exp(-8 * (x - 1) ** 4)))
    owns = [
        method(model, n_particles=32, check=False, rng=seed).estimates["unchecked"]
        for seed in range(30)
    ]
    # The root mean square of 30 standard normals is within 0.45 of one, but one time in 1,000.
    assert 0.55 < np.sqrt(np.mean([((own.value - truth) / own.error) ** 2 for own in owns])) < 1.45


def test_ladder_that_the_budget_cannot_pay_for_is_refused():
    with pytest.raises(ig.UnreliableError, match=r"rungs needs [\d,]+ calls"):
        ig.smc(build_model(classic.far_normal()), n_particles=10**6, rng=0)


def test_error_is_unknown_when_the_reference_runs_out_of_calls():
    result = ig.laplace(build_model(classic.gamma_poisson()), max_calls=1200, rng=0)
    assert result.log_integral.value == pytest.approx(-11.382, abs=1e-3)
    assert result.log_integral.error == np.inf
    assert "reference failed" in repr(result)


@pytest.mark.parametrize("method", [ig.laplace, ig.quadrature, ig.variational, ig.thermodynamic])
def test_nan_within_the_mass_is_a_mistake(method):
    model = ig.Model(
        lambda x: np.where(x < 1.5, -(x**2), np.nan), {"x": stats.norm()}, vectorized=True
    )
    with pytest.raises(ig.IntegrandError, match="NaN"):
        method(model, rng=0)


def test_methods_keep_to_the_bounds_of_a_prior_transform():
    def log_likelihood(x):
        assert np.all((x >= 0) & (x <= 5))
        return -((x - [-1, 2.5]) ** 2).sum(-1) * 2

    model = ig.from_prior_transform(log_likelihood, lambda u: 5 * u, ["a", "b"], vectorized=True)
    with pytest.warns(ig.AccuracyWarning, match="boundary of a"):
        found = ig.maximum_likelihood(model, rng=0)
    assert found.point == pytest.approx({"a": 0, "b": 2.5}, abs=1e-4)
    assert found.standard_errors["b"] == pytest.approx(0.5, rel=1e-3)

    truth = np.log(np.pi / 2 * stats.norm.cdf(-2) / 25)
    bound = ig.variational(model, check=False, rng=0)
    assert truth - 0.1 < bound.log_integral.value < truth
    sampled = ig.importance(model, bound, check=False, rng=0).estimates["raw"]
    assert abs(sampled.value - truth) < 4 * sampled.error < 0.05


def test_laplace_of_a_numpyro_hierarchy_is_made_as_the_model_was_written():
    numpyro = pytest.importorskip("numpyro")
    normal, y = numpyro.distributions.Normal, np.array([1.0, -0.5, 2.0])

    def hierarchy():
        mean = numpyro.sample("mean", normal(0.0, 2.0))
        effects = numpyro.sample("effects", normal(mean, 0.5).expand([3]))
        numpyro.sample("y", normal(effects, 1.0), obs=y)

    model = ig.from_numpyro(hierarchy)
    truth = stats.multivariate_normal(cov=4 + 1.25 * np.eye(3)).logpdf(y)
    for method in (ig.laplace, ig.quadrature):
        found = method(model, check=False, rng=0).log_evidence.value
        assert found == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize(
    "method", [ig.maximum_likelihood, ig.find_modes, partial(ig.bic, n_obs=10)]
)
def test_quadrature_over_latents_that_does_not_settle_is_reported(method):
    def marginal(log_density):
        parameters = {"u": ig.real(), "s": ig.real()}
        return ig.marginalize(ig.Model(lambda u, s: log_density(u) - s**2, parameters), "u")

    with pytest.warns(ig.AccuracyWarning, match="not settled at s=.*109 nodes") as caught:
        method(marginal(lambda u: -0.75 * np.log1p(u**2)), n_starts=2, rng=0)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        method(marginal(lambda u: -2 * np.logaddexp(u, -u)), n_starts=2, rng=0)
