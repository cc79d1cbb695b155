"""The bridge from a user's draws, on posteriors that can be drawn from exactly."""

import numpy as np
import pytest
from scipy import signal, special, stats

import integrand as ig
from integrand.numerics.autocorrelation import effective_draws

SHAPES = np.array([2.0, 3.0, 6.0])


def gammas(rate=1.0):
    """Independent gamma densities, whose integral is one."""
    return ig.Model(
        lambda x: (
            ((SHAPES - 1) * np.log(rate * x) - rate * x - special.gammaln(SHAPES)).sum(-1)
            + 3 * np.log(rate)
        ),
        {"x": ig.positive(3)},
        vectorized=True,
    )


def chains(seed, memory=0.0, shape=(4, 1000, 3)):
    """Stationary standard normal chains, with this correlation between neighbours."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - memory**2)
    return signal.lfilter([1], [1, -memory], noise, axis=1)


def gamma_draws(seed, memory=0.0):
    return {"x": special.gammaincinv(SHAPES, special.ndtr(chains(seed, memory)))}


def two_modes():
    def log_density(x):
        return np.logaddexp(stats.norm.logpdf(x, -6), stats.norm.logpdf(x, 6)) - np.log(2)

    return ig.Model(log_density, {"x": ig.real()}, vectorized=True)


def test_bridge_finds_the_integral_and_keeps_the_draws():
    draws = gamma_draws(0)
    result = ig.bridge(gammas(), draws, rng=0)
    assert abs(result.log_integral.value) < 4 * result.log_integral.error < 0.06
    assert result.expect("x").value == pytest.approx(draws["x"].mean((0, 1)))


@pytest.mark.parametrize("memory", [0.0, 0.8])
def test_own_error_covers_at_its_stated_rate(memory):
    model, scores = gammas(), []
    for seed in range(60):
        result = ig.bridge(model, gamma_draws(seed, memory), check=False, rng=seed)
        own = result.estimates["unchecked"]
        scores.append(own.value / own.error)
        assert all(check.passed for check in result.diagnostics.values())
    # The root mean square of 60 standard normals is within 0.3 of one, but for one time in 1,000.
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_effective_draws_of_an_autoregression():
    found = effective_draws(chains(0, 0.8, (8, 10_000, 2)))
    assert found == pytest.approx(80_000 * 0.2 / 1.8, rel=0.12)


@pytest.mark.parametrize(
    ("model", "draws", "failure"),
    [
        (gammas(1.25), gamma_draws(1), "same_posterior"),
        (gammas(100), gamma_draws(1), "same_posterior"),
        (gammas(), gamma_draws(1, 0.999), "r_hat"),
        (gammas(), {"x": np.ones((4, 100, 3))}, "r_hat"),
        (two_modes(), {"x": chains(2)[..., 0] + [[-6], [6], [6], [6]]}, "r_hat"),
    ],
)
def test_bad_draws_give_no_confident_number(model, draws, failure):
    result = ig.bridge(model, draws, rng=0)
    assert not result.diagnostics[failure].passed
    assert result.log_integral.error == np.inf


def test_error_owns_up_to_a_mode_that_all_chains_missed():
    result = ig.bridge(two_modes(), {"x": 6 + chains(3)[..., 0]}, rng=0)
    assert result.log_integral.value == pytest.approx(-np.log(2), abs=0.02)
    assert result.log_integral.error == pytest.approx(np.log(2), abs=0.04)
    assert "missed 5" in repr(result) or "missed 49%" in repr(result)


@pytest.mark.parametrize("module", ["arviz", "arviz_base"])
def test_arviz_data_of_both_generations(module):
    arviz, draws = pytest.importorskip(module), gamma_draws(0)
    is_old = hasattr(arviz, "InferenceData") and arviz.__version__ < "1"
    data = arviz.from_dict(posterior=draws) if is_old else arviz.from_dict({"posterior": draws})
    direct, through = (ig.bridge(gammas(), d, check=False, rng=0) for d in (draws, data))
    assert through.log_integral.value == direct.log_integral.value


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"y": np.ones((4, 100, 3))}, r"no \['x'\]"),
        ({"x": np.ones((4, 100, 2))}, r"not \(chain, draw, 3\)"),
        ({"x": np.ones((100, 4, 3))}, "at least 8"),
        ({"x": chains(0)}, "outside the supports"),
        ({"x": np.full((4, 100, 3), np.nan)}, "NaN"),
        ("draws", "draws"),
    ],
)
def test_unusable_draws_are_refused(draws, message):
    with pytest.raises(ig.IntegrandError, match=message):
        ig.bridge(gammas(), draws)
