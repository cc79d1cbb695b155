"""Default `fit` on problems whose evidence is known by another route."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from benchmarks.harness import PROBLEMS, build_model

# Some 60 runs: a calibrated error is exceeded 4.5-fold once in 500 such sets.
ERRORS = 4.5


def assert_right(result, truth):
    evidence = result.log_evidence
    assert evidence.error <= 0.01 and result.ess >= 2000
    assert abs(evidence.value - truth) < ERRORS * evidence.error


@pytest.mark.parametrize("name", PROBLEMS)
def test_vectorized(name):
    problem = PROBLEMS[name]()
    assert_right(ig.fit(build_model(problem), rng=100), problem.log_evidence)


@pytest.mark.parametrize("interface", ["scalar", "jax"])
@pytest.mark.parametrize(
    "name", ["gamma_poisson", "radiata", "huge_offset", "cliff", "schools_centred"]
)
def test_other_interfaces(name, interface):
    problem = PROBLEMS[name]()
    assert_right(ig.fit(build_model(problem, interface), rng=101), problem.log_evidence)


@pytest.mark.parametrize(("name", "seed"), [("top_hat", 0), ("cliff", 11)])
def test_a_frame_that_grows_on_a_plateau_does_not_spoil_the_proposal(name, seed):
    problem = PROBLEMS[name]()
    result = ig.fit(build_model(problem), rng=seed, max_calls=40_000)
    assert_right(result, problem.log_evidence)


def test_each_mode_comes_with_its_share():
    modes = ig.fit(build_model(PROBLEMS["four_modes"]()), rng=102).modes
    for mode, share in zip(modes, [0.4, 0.3, 0.2, 0.1], strict=True):
        assert abs(mode.share.value - share) < ERRORS * mode.share.error < 0.03


def spike_model():
    """Half of the mass is in a spike that drains about a thousandth of the prior."""

    def log_likelihood(x):
        each = [stats.norm.logpdf(x, 0, 1), stats.norm.logpdf(x, 7.3, 0.0006)]
        return np.logaddexp(*each) - np.log(2)

    return ig.Model(log_likelihood, {"x": stats.uniform(-10, 20)}, vectorized=True)


def test_a_hint_or_a_wider_search_finds_a_basin_below_the_stated_limit():
    default = ig.fit(spike_model(), rng=0)
    assert default.smallest_basin > 0.001
    hinted = ig.fit(spike_model(), rng=0, start={"x": 7.301})
    wide = ig.fit(spike_model(), rng=0, n_starts=8192)
    assert wide.smallest_basin < 0.001
    for result in (hinted, wide):
        assert_right(result, -np.log(20))


@pytest.mark.parametrize("inset", [0.0, 0.12, 0.25])
def test_an_angle_that_wraps_around_a_plain_uniform_prior(inset):
    centre = np.array([inset, 2 * np.pi - inset, 3.0])
    model = ig.Model(
        lambda x: 100 * np.cos(x - centre).sum(-1),
        {"x": stats.uniform(np.zeros(3), 2 * np.pi)},
        vectorized=True,
    )
    assert_right(ig.fit(model, rng=103), 3 * np.log(special.i0(100)))


def test_the_search_follows_a_log_prior_far_from_the_origin():
    def log_likelihood(x):
        return np.logaddexp(stats.norm.logpdf(x, 900, 2), stats.norm.logpdf(x, 1100, 2))

    model = ig.Model(
        log_likelihood,
        {"x": ig.real()},
        log_prior=lambda x: stats.norm.logpdf(x, 1000, 100),
        vectorized=True,
    )
    assert_right(ig.fit(model, rng=104), np.log(2) + stats.norm.logpdf(100, 0, np.hypot(100, 2)))


@pytest.mark.parametrize("name", ["radiata", "label_switching"])
def test_smc(name):
    problem = PROBLEMS[name]()
    evidence = ig.smc(build_model(problem), rng=105, n_particles=128).log_evidence
    assert abs(evidence.value - problem.log_evidence) < ERRORS * evidence.error < 0.3
