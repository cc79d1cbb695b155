"""Importance sampling from each kind of proposal, its smoothing and its resampling."""

import numpy as np
import pytest
from scipy import stats

import integrand as ig
from benchmarks.harness import build_model
from benchmarks.problems import classic
from integrand.numerics.smoothing import pareto_smoothed
from integrand.numerics.weights import normalised

PROBLEM = classic.gamma_poisson()
MODEL = build_model(PROBLEM)
POSTERIOR = stats.gamma(23, scale=1 / 6)
OTHER_PRIOR = ig.Model(MODEL.likelihood, {"rate": stats.uniform(0, 20)})


class Triangle:
    """A proposal that is not SciPy's."""

    def rvs(self, size, random_state):
        return 12 * np.sqrt(random_state.random(size))

    def logpdf(self, x):
        return np.log(x / 72)


PROPOSALS = {
    "prior": lambda: "prior",
    "partly outside the support": lambda: stats.t(3, 3, 3),
    "newer SciPy": lambda: stats.Normal(mu=4, sigma=1.5),
    "by name": lambda: {"rate": stats.lognorm(0.5, scale=4)},
    "not SciPy": Triangle,
    "fit": lambda: ig.fit(MODEL, rng=0),
    "fit under another prior": lambda: ig.fit(OTHER_PRIOR, rng=0),
    "natural laplace": lambda: ig.laplace(MODEL, df=4, scale="natural", check=False, rng=0),
    "variational": lambda: ig.variational(MODEL, check=False, rng=0),
    "points alone": lambda: ig.quadrature(MODEL, rule="adaptive", check=False, rng=0),
}


@pytest.mark.parametrize("kind", PROPOSALS)
def test_each_kind_of_proposal_gives_the_evidence(kind):
    result = ig.importance(MODEL, PROPOSALS[kind](), check=False, rng=1)
    own = result.estimates["raw"]
    assert abs(result.log_integral.value - PROBLEM.log_evidence) < 4 * own.error < 0.15
    assert abs(result.expect("rate").value - 23 / 6) < 4 * POSTERIOR.std() / np.sqrt(result.ess)


def test_posterior_as_proposal_has_constant_raw_weights():
    result = ig.importance(MODEL, POSTERIOR, n_draws=500, check=False, rng=0)
    assert result.log_weights == pytest.approx(np.full(500, PROBLEM.log_evidence))


def test_proposal_for_tied_entries_and_for_several_parameters():
    model = ig.Model(
        lambda p, x: 3 * np.log(p[0]), {"p": stats.dirichlet([1, 1, 1]), "x": stats.norm([0, 1])}
    )
    result = ig.importance(
        model, {"p": stats.dirichlet([4, 1, 1])}, n_draws=200, check=False, rng=0
    )
    assert result.log_weights == pytest.approx(np.full(200, np.log(0.1)))


def test_plain_and_self_normalised_means():
    proposal = stats.norm(4, 1)
    result = ig.importance(MODEL, proposal, n_draws=300, rng=0)
    rate = result.points["rate"]
    ratios = POSTERIOR.pdf(rate) / proposal.pdf(rate)
    plain = result.expect("rate", log_integral=PROBLEM.log_evidence)
    assert plain.value == pytest.approx(np.mean(ratios * rate))
    assert plain.error == pytest.approx(abs(plain.value - 23 / 6), abs=0.02)
    assert result.expect("rate").value == pytest.approx(np.average(rate, weights=ratios))


def test_prior_monte_carlo_owns_up_to_distant_data():
    problem = classic.far_normal()
    for seed in range(5):
        found = ig.importance(build_model(problem), "prior", rng=seed).log_evidence
        assert found.error == pytest.approx(abs(found.value - problem.log_evidence), abs=0.02)


def test_proposal_that_cuts_off_half_of_the_mass_is_owned_up_to():
    found = ig.importance(MODEL, stats.uniform(0, POSTERIOR.median()), rng=0).log_evidence
    assert found.error == pytest.approx(np.log(2), abs=0.06)


@pytest.mark.parametrize("spread", [0.3, 1.0, 3.0])
def test_pareto_smoothing_agrees_with_arviz(spread):
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    # Versions round the tail's length differently, and at this size it is whole.
    log_weights = spread * np.random.default_rng(0).standard_normal(3600)
    # This version of ArviZ takes log likelihoods, which are minus the log weights.
    theirs = array_stats.psislw(-log_weights)[0]
    assert normalised(pareto_smoothed(log_weights)) == pytest.approx(np.exp(theirs), rel=1e-6)
    assert not np.allclose(normalised(log_weights), np.exp(theirs), rtol=1e-3, atol=0)


def test_smoothing_changes_the_weights_and_keeps_the_raw_ones():
    raw, smooth = (
        ig.importance(MODEL, stats.norm(3, 0.6), smooth=smooth, check=False, rng=0)
        for smooth in (False, True)
    )
    assert np.array_equal(raw.log_weights, smooth.log_weights)
    assert smooth.weights == pytest.approx(normalised(pareto_smoothed(raw.log_weights)))
    assert smooth.log_integral.value != raw.log_integral.value


@pytest.mark.parametrize("replace", [True, False])
def test_resampled_draws_follow_the_posterior(replace):
    result = ig.importance(MODEL, "prior", n_draws=100_000, check=False, rng=0)
    draws = result.draws(500, rng=0, replace=replace)["rate"]
    assert stats.kstest(draws, POSTERIOR.cdf).pvalue > 0.001
    assert stats.kstest(result.points["rate"][:500], POSTERIOR.cdf).pvalue < 1e-9


def test_resampling_without_replacement_draws_one_after_another():
    result = ig.importance(MODEL, stats.norm(3, 1), n_draws=3, check=False, rng=3)
    w, rng, tries = result.weights, np.random.default_rng(0), 3000
    pairs = np.array([result.draws(2, rng, replace=False)["rate"] for _ in range(tries)])
    assert np.all(pairs[:, 0] != pairs[:, 1])
    second = w * (np.sum(w / (1 - w)) - w / (1 - w))
    counts = (pairs[:, 1, None] == result.points["rate"]).sum(0)
    assert stats.chisquare(counts, tries * second).pvalue > 0.001
    assert stats.chisquare(counts, tries * w).pvalue < 1e-9
    with pytest.raises(ig.IntegrandError, match="Only 3"):
        result.draws(4, replace=False)


@pytest.mark.parametrize(
    ("model", "proposal", "message"),
    [
        (MODEL, "posterior", "'prior'"),
        (MODEL, stats.norm, "frozen"),
        (MODEL, stats.poisson(3), "continuous"),
        (MODEL, stats.multivariate_normal([0, 0]), "2 entries"),
        (MODEL, {"speed": stats.norm()}, "speed"),
        (MODEL, stats.uniform(-2, 1), "zero at all"),
        (ig.Model(lambda x: -(x**2), {"x": ig.real()}), "prior", "no declared prior"),
    ],
)
def test_unusable_proposal_is_refused(model, proposal, message):
    with pytest.raises(ig.IntegrandError, match=message):
        ig.importance(model, proposal, rng=0)
