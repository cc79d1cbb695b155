"""The named methods that take many parameters, against exact answers."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from benchmarks.problems import wide

WIDE = 301
COUNTS = np.random.default_rng(0).poisson(2000, WIDE).astype(float)


def poisson(counts):
    """Each rate has a Gamma(2 + count, 1.001) posterior."""
    return wide.from_pair(
        lambda rate: (np.sum(counts * np.log(rate) - rate, 1), counts / rate - 1),
        {"rate": stats.gamma(np.full(WIDE, 2), scale=1000)},
    )


@pytest.mark.parametrize(
    ("scale", "power"), [pytest.param("natural", 1, marks=pytest.mark.slow), ("unconstrained", 2)]
)
def test_laplace_gives_stirlings_formula(scale, power):
    result = ig.laplace(poisson(COUNTS), scale=scale, n_starts=4, check=False, rng=0)
    a = COUNTS + power
    stirling = a * np.log(a) - a + np.log(2 * np.pi) / 2 + (1.5 - power) * np.log(a)
    truth = np.sum(stirling - (COUNTS + 2) * np.log(1.001) - 2 * np.log(1000))
    assert result.log_integral.value == pytest.approx(truth, abs=2e-3)
    assert result.normals[0].point["rate"] == pytest.approx(a / 1.001, rel=1e-5)


@pytest.mark.slow
def test_laplace_has_a_measured_error_and_serves_as_a_proposal():
    case = wide.skewed(WIDE, np.random.default_rng(1), shape=300.0)
    result = ig.laplace(case.model, rng=0)
    miss = case.log_integral - result.log_integral.value
    assert miss == pytest.approx(WIDE / (12 * 300), abs=1e-3)  # Stirling's next term
    assert abs(result.log_integral.error - miss) < 4 * result.reference.log_integral.error
    sampled = ig.importance(case.model, result, n_draws=2000, check=result, rng=0).estimates["raw"]
    assert abs(sampled.value - case.log_integral) < 4 * sampled.error < 0.2


@pytest.mark.parametrize("start", [None, {"rate": 100.0}])
def test_maximum_likelihood(start):
    found = ig.maximum_likelihood(poisson(COUNTS), start=start, rng=0)
    assert found.point["rate"] == pytest.approx(COUNTS, rel=1e-5)
    assert found.covariance.diagonal() == pytest.approx(COUNTS, rel=2e-3)


def test_maximum_on_a_bound():
    with pytest.warns(ig.AccuracyWarning, match=r"boundary of rate\[0\],"):
        found = ig.maximum_likelihood(poisson(np.r_[0, COUNTS[1:]]), rng=0)
    assert found.point["rate"] == pytest.approx(np.r_[0, COUNTS[1:]], rel=1e-5, abs=1e-3)


def test_entries_that_the_likelihood_cannot_tell_apart_are_named():
    def both(x):
        y = np.c_[x[:, :1] + x[:, 1:2], x[:, 2:]]
        slopes = 5 - np.exp(y)
        return np.sum(5 * y - np.exp(y), 1), np.c_[slopes[:, 0], slopes]

    with pytest.raises(ig.ModelError, match=r"singular, along x\[0\], x\[1\]\."):
        ig.maximum_likelihood(wide.from_pair(both, {"x": ig.real(WIDE)}), rng=0)


@pytest.mark.slow
def test_laplace_of_a_numpyro_hierarchy():
    numpyro = pytest.importorskip("numpyro")
    normal, y = numpyro.distributions.Normal, np.random.default_rng(0).normal(size=WIDE)

    def hierarchy():
        mean = numpyro.sample("mean", normal(0.0, 2.0))
        effects = numpyro.sample("effects", normal(mean, 0.5).expand([WIDE]))
        numpyro.sample("y", normal(effects, 1.0), obs=y)

    result = ig.laplace(ig.from_numpyro(hierarchy), start={"mean": 1.0}, check=False, rng=0)
    covariance = 4 + 1.25 * np.eye(WIDE)
    truth = stats.multivariate_normal(cov=covariance).logpdf(y)
    assert result.log_evidence.value == pytest.approx(truth, abs=1e-4)
    mean = 4 * np.linalg.solve(covariance, y).sum()
    assert result.normals[0].point["mean"] == pytest.approx(mean, abs=1e-5)
    assert result.expect("mean").value == pytest.approx(mean, abs=1e-4)


def test_two_modes_are_found_with_their_masses():
    case = wide.mixture(WIDE, np.random.default_rng(1), log_share=-2)
    modes = ig.find_modes(case.model, rng=0)
    assert [mode.log_mass for mode in modes] == pytest.approx([0, -2], abs=1e-3)
    assert ig.maximum_likelihood(case.model, n_starts=8, rng=0).log_mass == pytest.approx(
        0, abs=1e-3
    )


@pytest.mark.parametrize(
    ("both", "message"),
    [
        (lambda x: (-np.sum((x**2 - 1) ** 2, 1), 4 * x * (1 - x**2)), "different modes"),
        (lambda x: (-np.abs(x - 1).sum(1), np.sign(1 - x)), "no smooth mode"),
    ],
)
def test_many_modes_or_a_kink_are_refused(both, message):
    with pytest.raises(ig.IntegrandError, match=message):
        ig.find_modes(wide.from_pair(both, {"x": stats.norm(np.zeros(WIDE), 3)}), n_starts=8, rng=0)


def test_expectation_propagation():
    model = ig.glm(special.log_ndtr, {"f": stats.norm(np.ones(WIDE))})
    found = ig.expectation_propagation(model, check=False, rng=0).log_integral.value
    assert found == pytest.approx(WIDE * special.log_ndtr(0.5**0.5), abs=1e-5)
