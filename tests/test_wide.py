"""`fit` with gradients and many parameters, against exact answers."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import integrand as ig
from benchmarks.harness import is_right
from benchmarks.problems import wide
from integrand.engine.goal import Goal
from integrand.engine.wide.pipeline import integrate_wide
from integrand.run.target import Target

WIDE = 301  # the fewest parameters that take this route
CHEAP = 60


def fit(case, **options):
    return ig.fit(case.model, **{"tolerance": 0.05, "min_ess": 500, "rng": 0} | options)


@np.errstate(all="ignore")
def outcome_of(case, seed=0):
    """The route itself, which works in fewer dimensions too."""
    target, rng = Target(case.model, 500_000), np.random.default_rng(seed)
    return integrate_wide(target, Goal(0.05, 500), rng, np.empty((0, target.dim)), None)


def made(family, dim=CHEAP, seed=1, **options):
    return family(dim, np.random.default_rng(seed), **options)


@pytest.fixture(scope="module", params=[(300.0, "importance"), (10.0, "Hamiltonian")])
def fitted(request):
    """A result of each route."""
    shape, route = request.param
    case = made(wide.skewed, WIDE, shape=shape)
    result = fit(case)
    assert route in result.method
    return case, result


def test_integral_and_means_are_right(fitted):
    case, result = fitted
    assert result.log_integral.error <= 0.05
    assert abs(result.log_integral.value - case.log_integral) < 4 * result.log_integral.error
    mean = result.expect("x")
    # The root mean square of 301 standard normals is 1 +- 0.04. Correlations widen that.
    assert 0.7 < np.sqrt(np.mean(((mean.value - case.mean) / mean.error) ** 2)) < 1.3


def test_a_mean_is_refined_to_a_tolerance(fitted):
    case, result = fitted
    tolerance = result.expect(lambda x: x[0]).error / 3
    mean = result.expect(lambda x: x[0], tolerance=tolerance)
    assert mean.error <= tolerance
    assert abs(mean.value - case.mean[0]) < 4 * mean.error


def test_the_result_works_as_any_other(fitted, tmp_path):
    _, result = fitted
    assert result.draws(5, rng=0)["x"].shape == (5, WIDE)
    assert len(result.summary()) == WIDE
    assert "fitted to the posterior's gradients" in result.report()
    assert len(result.modes) == 1
    result.save(tmp_path / "wide")
    assert ig.load(tmp_path / "wide").log_integral == result.log_integral


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (wide.regression, {}),
        (wide.counts, {}),
        (wide.kinked, {}),
        (wide.hierarchy, {}),
        (wide.hierarchy, {"spread": 1, "log_normal": True}),
        (wide.skewed, {"shape": 0.7}),
        (wide.heavy, {"entries": 1}),
        (wide.mixture, {"apart": 2.5}),
        (wide.mixture, {"log_share": -40}),
    ],
)
def test_regular_shapes_are_answered(family, options):
    case = made(family, **options)
    outcome = outcome_of(case)
    assert not outcome.failures
    assert abs(outcome.log_integral - case.log_integral) < 4 * outcome.error <= 0.2


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (wide.mixture, {"log_share": -2}),
        (wide.mixture, {"apart": 0, "width": 3}),
        (wide.mixture, {"apart": 0, "width": 0.4, "log_share": -2}),
        (wide.heavy, {"df": 2}),
        pytest.param(wide.hierarchy, {"spread": 0}, marks=pytest.mark.slow),
        (wide.hierarchy, {"spread": 0.5, "groups": 8}),
    ],
)
def test_hard_shapes_are_right_or_refused(family, options):
    case = made(family, **options)
    outcome = outcome_of(case)
    assert outcome.failures or is_right(outcome.log_integral - case.log_integral, outcome.error)


@pytest.mark.parametrize(
    ("family", "options", "cause"),
    [
        (wide.mixture, {}, "2 modes"),
        pytest.param(
            wide.hierarchy, {"spread": 0}, "funnel.*tau.*marginalize", marks=pytest.mark.slow
        ),
    ],
)
def test_a_refusal_names_its_cause(family, options, cause):
    with pytest.raises(ig.UnreliableError, match=cause) as refusal:
        fit(made(family, WIDE, **options))
    assert refusal.value.result.log_integral.error == np.inf


@pytest.mark.slow
@pytest.mark.parametrize("shape", [50.0, 1.0])
def test_errors_are_calibrated(shape):
    case, seeds = made(wide.skewed, shape=shape), 40
    outcomes = [outcome_of(case, seed) for seed in range(seeds)]
    scores = [(o.log_integral - case.log_integral) / o.error for o in outcomes if not o.failures]
    assert len(scores) >= seeds - 2
    low, high = stats.chi2(len(scores)).interval(0.999)
    assert low < np.sum(np.square(scores)) < high


def test_draws_differ_from_data_that_were_simulated_with_the_same_seed():
    data, seen = np.random.default_rng(0).normal(size=(100, CHEAP)), []

    def both(x):
        seen.append(x[:, 0])
        return -np.sum(x**2, 1), -2 * x

    outcome_of(wide.Case(wide.from_pair(both, {"x": stats.norm(np.zeros(CHEAP), 1)}), 0), seed=0)
    assert not np.isin(data[:, 0], np.concatenate(seen)).any()


def test_a_multivariate_normal_prior():
    rng = np.random.default_rng(2)
    covariance = 0.8 ** np.abs(np.subtract.outer(np.arange(WIDE), np.arange(WIDE)))
    marginal = stats.multivariate_normal(cov=covariance + np.eye(WIDE))
    y = marginal.rvs(random_state=rng)
    model = wide.from_pair(
        lambda x: (stats.norm.logpdf(x - y).sum(1), y - x),
        {"x": stats.multivariate_normal(cov=covariance)},
    )
    evidence = fit(wide.Case(model, np.nan)).log_evidence
    assert abs(evidence.value - marginal.logpdf(y)) < 4 * evidence.error < 0.04


def test_a_checkpoint_carries_on_a_run_that_ran_out_of_calls(tmp_path):
    case, path = made(wide.skewed, WIDE, shape=300.0), tmp_path / "calls"
    with pytest.raises(ig.UnreliableError, match="max_calls"):
        fit(case, max_calls=1500, checkpoint=path)
    assert fit(case, checkpoint=path).log_integral == fit(case).log_integral


@pytest.mark.parametrize(
    ("method", "size", "gradient", "message"),
    [
        (ig.fit, 3001, lambda x: 1 / 0, "limit is 3,000"),
        (ig.fit, 301, None, "limit is 300 without a gradient"),
        (ig.laplace, 3001, lambda x: 1 / 0, "limit is 3,000"),
        (ig.laplace, 301, None, "limit is 300 without a gradient"),
        (partial(ig.laplace, refine=True), 301, lambda x: 1 / 0, "limit is 300 for this method"),
        (ig.smc, 301, lambda x: 1 / 0, "limit is 300 for this method"),
    ],
)
def test_a_model_past_a_limit_is_refused_before_any_call(method, size, gradient, message):
    with pytest.raises(ig.ModelError, match=message):
        method(ig.Model(lambda x: 1 / 0, {"x": ig.real(size)}, gradient=gradient))
