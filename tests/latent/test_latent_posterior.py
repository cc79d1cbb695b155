"""`fit` on marginalised models, against filters, grids and `fit` on the full model."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, special, stats

import integrand as ig
from benchmarks.latent.problems import ar1, bernoulli, poisson
from integrand.engine.nested.correction import GROUPS
from integrand.engine.nested.marginals import Marginals
from integrand.latent.gauge import ChainGauge

# A figure that is right lies beyond this many errors one time in 16,000.
LIMIT = 4.0
COLUMNS = ["mean", "sd", "2.5%", "50%", "97.5%"]


def assert_covers(estimate, truth, largest_error):
    assert np.all(np.abs(estimate.value - truth) < LIMIT * estimate.error)
    assert np.all(estimate.error < largest_error)


def on_grid(log_density, grid):
    """The log integral, and the weight of each point."""
    total = special.logsumexp(log_density)
    return total + np.log(grid[1] - grid[0]), np.exp(log_density - total)


def filtered(chance, size, sigmas, rho):
    """The log likelihood of a hidden AR(1) series at each scale, by a forward filter on a grid."""
    z = np.linspace(-6, 6, 121)
    moves = stats.norm.pdf(z, rho * z[:, None], np.sqrt(1 - rho**2)) * (z[1] - z[0])
    state, total = stats.norm.pdf(z) * (z[1] - z[0]), np.zeros(len(sigmas))
    for step in range(size):
        state = state * chance(step, np.outer(sigmas, z))
        total += np.log(mass := state.sum(1))
        state = state / mass[:, None] @ moves
    return total


def test_state_space_model_matches_the_kalman_filter():
    rng, size, rho = np.random.default_rng(1), 10_000, 0.9
    y = signal.lfilter([0.4], [1, -rho], rng.normal(size=size)) + 0.5 * rng.normal(size=size)
    priors = {"sigma": stats.lognorm(1), "noise": stats.lognorm(1)}
    model = ig.from_jax(
        lambda u, noise: ig.iid_logpdf(y - u, noise),
        priors | {"u": ig.real(size)},
        log_prior=lambda u, sigma: ig.ar1_logpdf(u, sigma, rho),
    )
    result = ig.fit(ig.marginalize(model, "u"), rng=0)

    sigmas, noises = np.linspace(0.82, 1.02, 31), np.linspace(0.46, 0.54, 31)
    sigma, noise = np.meshgrid(sigmas, noises)
    total, mean, variance = (
        priors["sigma"].logpdf(sigma) + priors["noise"].logpdf(noise),
        0,
        sigma**2,
    )
    for observed in y:
        spread = variance + noise**2
        total -= 0.5 * ((observed - mean) ** 2 / spread + np.log(2 * np.pi * spread))
        last = mean + variance / spread * (observed - mean)
        mean, variance = rho * last, rho**2 * variance * noise**2 / spread + sigma**2 * (1 - rho**2)
    evidence, weights = on_grid(total, sigmas)
    assert_covers(result.log_evidence, evidence + np.log(noises[1] - noises[0]), 0.01)
    assert_covers(result.expect("sigma"), (weights * sigma).sum(), 1e-3)
    state = result.expect("u")
    assert abs(state.value[-1] - (weights * last).sum()) < LIMIT * state.error[-1] < 0.01


@pytest.fixture(scope="module")
def pairs():
    """Pairs of binary outcomes. The truth is on a grid of the scale and of the standard effect."""
    rng, size = np.random.default_rng(2), 400
    y = 1.0 * (rng.random((size, 2)) < special.expit(2.5 * rng.normal(size=(size, 1))))
    model = ig.from_jax(
        lambda u: bernoulli(y, u[:, None]),
        {"sigma": stats.expon(scale=2), "u": ig.real(size)},
        log_prior=lambda u, sigma: ig.iid_logpdf(u, sigma),
    )
    sigmas, z, successes = np.linspace(0.5, 7, 400), np.linspace(-8, 8, 801), y.sum(1).astype(int)
    u = sigmas[:, None] * z
    joint = (
        np.exp(np.multiply.outer([0, 1, 2], u) - 2 * np.logaddexp(0, u)) * stats.norm.pdf(z) * 0.02
    )
    log_density = np.bincount(successes) @ np.log(joint.sum(2)) + stats.expon.logpdf(
        sigmas, scale=2
    )
    evidence, weights = on_grid(log_density, sigmas)
    masses = weights[:, None] * joint / joint.sum(2, keepdims=True)
    return model, evidence, weights @ sigmas, u.ravel(), masses.reshape(3, -1), successes


@pytest.mark.parametrize("nodes", [None, 1])
def test_binary_pairs_are_right_although_laplace_is_not(pairs, nodes):
    model, evidence, sigma, u, masses, successes = pairs
    result = ig.fit(ig.marginalize(model, "u", nodes=nodes), tolerance=0.02, rng=0)
    assert_covers(result.log_evidence, evidence, 0.02)
    assert_covers(result.expect("sigma"), sigma, 0.01)
    assert_covers(result.expect("u"), (masses @ u)[successes], 0.03)
    order = np.argsort(u)
    ends = np.array([np.interp([0.025, 0.975], m[order].cumsum(), u[order]) for m in masses])
    assert_covers(result.quantile("u", [0.025, 0.975]), ends[successes].T, 0.25)
    if nodes == 1:
        plain = ig.laplace(result.model, rng=0).log_evidence
        assert 5 < evidence - plain.value < 1.1 * plain.error


def test_joint_draws_and_functions_of_latents(pairs):
    model, _, _, u, masses, successes = pairs
    result = ig.fit(ig.marginalize(model, "u"), rng=0)
    draws = result.draws(100, rng=0)
    assert draws["u"].shape == (100, 400)
    # The effects of one draw share its scale, so each draw counts once.
    means = draws["u"][:, successes == 2].mean(1)
    assert abs(stats.ttest_1samp(means, masses[2] @ u).statistic) < LIMIT
    assert np.corrcoef(means, draws["sigma"])[0, 1] > 0.6
    assert result.predict(lambda u, rng: rng.random(400) < special.expit(u), 3).shape == (3, 400)
    positive = (masses @ np.heaviside(u, 0.5))[successes].mean()
    assert_covers(result.expect(lambda u: np.mean(u > 0)), positive, 0.002)


@pytest.mark.parametrize("family", [poisson, pytest.param(bernoulli, marks=pytest.mark.slow)])
def test_small_series_match_fit_on_the_full_model(family):
    y = np.array([0, 0, 1, 4, 2, 0]) if family is poisson else np.array([1, 1, 1, 0, 0, 1])
    model = ig.from_jax(
        lambda level, u: family(y, level + u),
        {"level": stats.norm(), "sigma": stats.lognorm(0.4, scale=1.5), "u": ig.real(6)},
        log_prior=lambda u, sigma: ig.ar1_logpdf(u, sigma, 0.6),
    )
    nested, full = ig.fit(ig.marginalize(model, "u"), rng=0), ig.fit(model, rng=0)
    own, other = nested.log_evidence, full.log_integral
    assert abs(own.value - other.value) < LIMIT * np.hypot(own.error, other.error)
    own, other = pd.concat([nested.summary(), nested.latent_summary()]), full.summary()
    for column in COLUMNS:
        error = own[f"{column}_error"]
        assert np.all(
            abs(own[column] - other[column]) < LIMIT * np.hypot(error, other[f"{column}_error"])
        )
        assert np.all(error < 0.15 * other["sd"])


@pytest.mark.slow
def test_the_bias_of_a_long_binary_series_is_corrected():
    rng, size, rho = np.random.default_rng(3), 2000, 0.8
    y = rng.random(size) < special.expit(signal.lfilter([1.2], [1, -rho], rng.normal(size=size)))
    model = ig.from_jax(
        lambda u: bernoulli(y, u),
        {"sigma": stats.expon(scale=2), "u": ig.real(size)},
        log_prior=lambda u, sigma: ig.ar1_logpdf(u, sigma, rho),
    )
    marginal = ig.marginalize(model, "u")
    result = ig.fit(marginal, tolerance=0.1, rng=0)

    sigmas = np.linspace(1.2, 3.2, 41)
    total = filtered(lambda t, u: special.expit(u if y[t] else -u), size, sigmas, rho)
    total += stats.expon.logpdf(sigmas, scale=2)
    evidence, weights = on_grid(total, sigmas)
    assert_covers(result.log_evidence, evidence, 0.1)
    assert_covers(result.expect("sigma"), weights @ sigmas, 0.01)
    assert weights @ sigmas - ig.maximum_likelihood(marginal).point["sigma"] > 0.2


def test_a_few_readings_pin_down_the_bias_of_a_long_series():
    problem, rng = ar1(5000, seed=0), np.random.default_rng(0)
    y, level = problem.data["y"], 1 + 0.3 * problem.data["x"]
    inner = problem.marginal().integral.inner
    solution, gauge = inner.solve(np.array([1, 0.3, 0.7, 0.9])), ChainGauge(inner)
    biases = np.array([gauge.read(solution, rng).bias for _ in range(24)])

    def chance(t, u):
        return np.exp(y[t] * (level[t] + u) - np.exp(level[t] + u) - special.gammaln(y[t] + 1))

    truth = filtered(chance, len(y), [0.7], 0.9)[0] - solution.laplace
    assert truth > 2
    assert abs(biases.mean() - truth) < LIMIT * stats.sem(biases)
    assert biases.std() < 0.05  # It is 0.12 without the fields of single latents and of pairs.


def test_one_reading_with_a_negative_variance_leaves_the_quantiles_usable():
    variances = stats.lognorm.ppf((np.arange(96) + 0.5) / 96, 1)
    moments = np.array([0 * variances, variances, 0 * variances, 3 * variances**2]).T[:, :, None]
    moments[48, 1] = -0.1
    shares = np.full((1 + GROUPS, 96), 1 / 96)
    marginals = Marginals(np.zeros(1), np.ones(1), tuple(moments), shares, 0.0, True)
    with np.errstate(invalid="ignore"):
        value, error = (a[2, 0] for a in marginals.figures(slice(None), np.array([0.9])))
    truth = optimize.brentq(lambda x: stats.norm.cdf(x / variances**0.5).mean() - 0.9, 0, 9)
    assert abs(value - truth) < error < 0.1


def test_the_limits_on_calls_and_time_hold(pairs):
    model = ig.marginalize(pairs[0], "u")
    calls = ig.fit(model, rng=0).calls
    assert ig.fit(model, rng=0, max_calls=calls).calls == calls
    with pytest.raises(ig.UnreliableError, match="max_calls"):
        ig.fit(model, rng=0, max_calls=calls - 80)
    with pytest.raises(ig.UnreliableError, match="max_seconds"):
        ig.fit(model, rng=0, max_seconds=1e-3)


@pytest.mark.slow
def test_a_budget_that_cannot_meet_the_tolerance_warns():
    model = ar1(3000, seed=0).marginal().fix(intercept=1, slope=0.3, rho=0.9)
    with pytest.warns(ig.AccuracyWarning, match="max_calls"):
        result = ig.fit(model, tolerance=5e-4, max_calls=20_000, rng=0)
    assert 5e-4 < result.log_evidence.error < 0.01


@pytest.mark.slow
def test_two_modes_of_the_hyperparameters_are_both_counted():
    y = np.array([2.5, 3.5, 3.0])
    parameters = {"root": stats.norm(0.3, 1), "u": stats.norm(np.zeros(3), 1)}
    model = ig.from_jax(lambda root, u: ig.iid_logpdf(y - root**2 - u, 0.5), parameters)
    result = ig.fit(ig.marginalize(model, "u", nodes=1), rng=0)
    roots = np.linspace(-4, 4, 801)
    log_density = stats.norm.logpdf(y, roots[:, None] ** 2, np.sqrt(1.25)).sum(1)
    evidence, weights = on_grid(log_density + parameters["root"].logpdf(roots), roots)
    assert_covers(result.log_evidence, evidence, 0.01)
    assert_covers(result.expect(lambda root: root < 0), weights @ (roots < 0), 0.02)


def test_a_numpy_model_has_exact_latents():
    y, parameters = np.array([0.5, 2.0]), {"level": stats.norm(), "u": stats.norm(np.zeros(2), 1)}
    model = ig.Model(lambda level, u: ig.iid_logpdf(y - level - u, 1.0), parameters)
    result, covariance = ig.fit(ig.marginalize(model, "u"), rng=0), 1 + 2 * np.eye(2)
    assert_covers(result.log_evidence, stats.multivariate_normal.logpdf(y, cov=covariance), 0.01)
    assert_covers(result.expect("u"), np.linalg.solve(covariance, y), 0.02)
    assert [*result.summary().index, *result.latent_summary().index] == ["level", "u[0]", "u[1]"]
    assert result.draws(5)["u"].shape == (5, 2)


@pytest.mark.parametrize(
    ("log_prior", "message"),
    [(None, "no prior"), (lambda u: -jnp.sum(u**2) / 2, "Restore the constant")],
)
def test_there_is_no_evidence_without_a_normalised_prior(log_prior, message):
    model = ig.from_jax(lambda u: ig.iid_logpdf(u - 1, 1.0), {"u": ig.real(3)}, log_prior=log_prior)
    result = ig.fit(ig.marginalize(model, "u"), rng=0)
    with pytest.raises(ig.ImproperPriorError, match=message):
        _ = result.log_evidence


def test_an_error_that_more_calls_cannot_lower_is_not_blamed_on_them():
    def log_likelihood(level, u):
        return -1.5 * jnp.log1p((u - level) ** 2).sum()

    full = ig.from_jax(log_likelihood, {"level": stats.norm(), "u": ig.real(2)})
    with pytest.warns(ig.AccuracyWarning, match="however many calls"):
        ig.fit(ig.marginalize(full, "u"), tolerance=0.002, rng=0)
