"""What a result offers, on a gamma prior with Poisson counts, where everything is known."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from integrand.records import round_to_error

COUNTS = np.array([5, 6, 2, 5, 3])
POSTERIOR, PREDICTIVE = stats.gamma(23, scale=1 / 6), stats.nbinom(23, 6 / 7)
CONSTANT = special.gammaln(COUNTS + 1).sum()
EVIDENCE = special.gammaln(23) - 23 * np.log(6) - CONSTANT
MODEL = ig.Model(lambda rate: 21 * np.log(rate) - 5 * rate - CONSTANT, {"rate": stats.gamma(2)})


@pytest.fixture(scope="module")
def result():
    return ig.fit(MODEL, rng=0)


def assert_covers(estimate, truth, largest_error=np.inf):
    assert np.all(np.abs(estimate.value - truth) <= 4.5 * estimate.error)
    assert np.all((estimate.error > 0) & (estimate.error <= largest_error))


def test_an_estimate_says_what_it_is(result):
    evidence = result.log_evidence
    assert_covers(evidence, EVIDENCE, 0.01)
    assert evidence == result.log_integral
    assert (evidence.integral, evidence.method) == ("log evidence", result.method)
    assert all(check.passed for check in evidence.diagnostics.values())
    assert "numerical error" in str(evidence) and str(evidence) in str(result)
    with pytest.raises(AttributeError):
        evidence.value = 0


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (-11.37841, 0.0042, ("-11.378", "0.004")),
        (-11.37841, 0.0018, ("-11.3784", "0.0018")),
        (123456.0, 420.0, ("123500", "400")),
        (-0.0004, 0.05, ("0.00", "0.05")),
        (6.742e-7, 5.1e-9, ("6.74e-07", "5.1e-09")),
        (2.5, np.inf, ("2.5", "inf")),
    ],
)
def test_figures_are_rounded_to_their_errors(value, error, text):
    assert round_to_error(value, error) == text


def test_expectations_are_elementwise(result):
    truth = [
        [POSTERIOR.mean(), POSTERIOR.moment(2)],
        [POSTERIOR.sf(4), special.digamma(23) - np.log(6)],
    ]
    estimate = result.expect(lambda rate: [[rate, rate**2], [rate > 4, np.log(rate)]])
    assert_covers(estimate, np.array(truth), 0.1)
    assert result.expect(lambda rate: rate, vectorized=True).value == pytest.approx(
        estimate.value[0, 0]
    )


def test_quantiles_and_predictive_densities(result):
    assert_covers(result.quantile("rate", [0.05, 0.5]), POSTERIOR.ppf([0.05, 0.5]), 0.03)
    assert_covers(result.quantile(lambda rate: 1 / rate, 0.9), 1 / POSTERIOR.ppf(0.1), 0.01)
    assert result.quantile("rate", 1e-6).error == np.inf
    new = np.array([0, 4, 9])
    assert_covers(
        result.log_predictive(
            lambda rate: stats.poisson.logpmf(new, rate[:, None]), vectorized=True
        ),
        PREDICTIVE.logpmf(new),
        0.02,
    )


@pytest.mark.parametrize("chance", [1e-3, 1e-6, 1e-12])
def test_a_rare_event_gets_an_honest_error_and_then_a_sharp_one(chance):
    result, edge = ig.fit(MODEL, rng=1), POSTERIOR.isf(chance)
    assert_covers(result.expect(lambda rate: rate > edge), chance, 0.001)
    assert_covers(
        result.expect(lambda rate: rate > edge, tolerance=chance / 20), chance, chance / 20
    )


def test_a_mean_that_lies_in_the_tail_is_not_trusted_until_it_is_sought():
    result, truth = ig.fit(MODEL, rng=2), (1 - 4.5 / 6) ** -23
    assert_covers(result.expect(lambda rate: np.exp(4.5 * rate)), truth)
    assert_covers(
        result.expect(lambda rate: np.exp(4.5 * rate), tolerance=truth / 50), truth, truth / 50
    )
    far = result.log_predictive(
        lambda rate: stats.poisson.logpmf(60, rate), tolerance=0.02, vectorized=True
    )
    assert_covers(far, PREDICTIVE.logpmf(60), 0.02)


def test_a_function_that_is_undefined_on_the_posterior_is_named(result):
    with pytest.raises(ig.ModelError, match="NaN or infinite at rate="):
        result.expect(lambda rate: np.log(rate - 3))


def test_draws_follow_the_posterior_and_not_the_prior(result):
    draws = result.draws(1000, rng=0)["rate"]
    assert stats.kstest(draws, POSTERIOR.cdf).pvalue > 0.001
    assert stats.kstest(draws, stats.gamma(23, scale=1 / 6.3).cdf).pvalue < 0.001
    assert result.weights @ result.points["rate"] == pytest.approx(result.expect("rate").value)


def test_predictions_follow_the_predictive_distribution(result):
    counts = result.predict(lambda rate, rng: rng.poisson(rate, size=2), 2000, rng=0)
    assert counts.shape == (2000, 2)
    assert abs(counts[:, 0].mean() - PREDICTIVE.mean()) < 4 * PREDICTIVE.std() / 2000**0.5


def test_comparison_with_a_null_model(result):
    null = ig.fit(MODEL.fix(rate=3))
    exact = stats.poisson.logpmf(COUNTS, 3).sum()
    assert (null.log_evidence.value, null.log_evidence.error) == (pytest.approx(exact), 0)
    assert null.expect(lambda rate: rate).value == 3 and "log evidence" in str(null)
    assert null.summary().empty
    row = ig.compare({"free": result, "three": null}, prior={"three": 0.2, "free": 0.8}).loc["free"]
    assert abs(row.log_bayes_factor - (EVIDENCE - exact)) < 4.5 * row.log_bayes_factor_error
    assert (
        abs(row.probability - special.expit(EVIDENCE - exact + np.log(4)))
        < 4.5 * row.probability_error
    )
    assert row.probability_error == pytest.approx(
        row.probability * (1 - row.probability) * result.log_evidence.error
    )


def test_fixing_a_bare_parameter_conditions_the_prior():
    def log_prior(a, b):
        return stats.norm.logpdf(a) + stats.norm.logpdf(b, a)

    model = ig.Model(
        lambda b: stats.norm.logpdf(3, b),
        {"a": ig.real(), "b": ig.real()},
        log_prior=log_prior,
        vectorized=True,
    )
    assert_covers(ig.fit(model.fix(a=1), rng=0).log_evidence, stats.norm.logpdf(3, 1, 2**0.5), 0.01)
    assert model.fix(a=1).log_likelihood(b=2) == stats.norm.logpdf(1)


def test_a_seed_repeats_a_run():
    first = ig.fit(MODEL)
    assert ig.fit(MODEL, rng=first.seed).log_evidence == first.log_evidence
    assert ig.fit(MODEL).log_evidence != first.log_evidence
    one, two = (ig.fit(MODEL, rng=np.random.default_rng(5)) for _ in range(2))
    assert str(one) == str(two)


def test_a_long_run_shows_its_progress_on_a_terminal():
    script = (
        "import time, integrand as ig; from scipy import stats; "
        "ig.fit(ig.Model(lambda x: time.sleep(6e-4) or -x * x, {'x': stats.norm()}), rng=0)"
    )
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    subprocess.run(
        [sys.executable, "-c", script],
        stderr=terminal,
        check=True,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
    )
    assert b"sampling" in os.read(screen, 10_000)


def test_every_public_name_loads():
    assert all(getattr(ig, name).__doc__ for name in ig.__all__)
    assert not hasattr(ig, "measured")
