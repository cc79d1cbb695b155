"""The checks can fire: they notice a proposal that has been spoiled, and a starved budget."""

import warnings

import numpy as np
import pytest
from scipy import stats

import integrand as ig
from benchmarks.harness import PROBLEMS, build_model, is_right
from benchmarks.problems.generated import generate
from integrand.engine.adapt import Learner
from integrand.engine.audit import audit
from integrand.engine.bridge import bridge_route
from integrand.engine.estimate import Sampler, integral_of, weight_checks
from integrand.engine.explore import explore
from integrand.engine.frontier import far_slices
from integrand.engine.goal import Goal
from integrand.engine.pool import Pool
from integrand.engine.recall import Sightings
from integrand.numerics.autoregression import SHAPES, Autoregression
from integrand.numerics.mixture import Mixture
from integrand.run.target import Target

CEILING = 50.0


@pytest.fixture(autouse=True)
def overflow_is_expected():
    with np.errstate(all="ignore"):
        yield


def normal(mean, sd):
    """A proposal with next to no defensive tail."""
    return Mixture(np.ones(1), np.array([mean], float), np.diag(sd)[None], ((),), tail_share=1e-9)


def pool_of(target, proposal, rng):
    pool, points = Pool(), proposal.draw(512, rng)
    pool.add_draws(points, target(points), proposal, proposal.log_density(points))
    return pool.weighted()


def bare(log_density, dim):
    return Target(ig.Model(log_density, {"x": ig.real(dim)}, vectorized=True))


def no_points(dim):
    return np.empty((0, dim)), np.empty(0)


@pytest.mark.parametrize("seed", range(5))
def test_the_audit_notices_a_missing_tail(seed):
    """The posterior's first axis has an exponential tail, which a normal lacks."""
    rng, proposal = np.random.default_rng(seed), normal(np.zeros(4), np.ones(4))

    def skewed(x):
        return -0.5 * (x[:, 1:] ** 2).sum(1) + np.where(
            x[:, 0] < 1, -0.5 * x[:, 0] ** 2, 0.5 - x[:, 0]
        )

    for log_density, passes in [(skewed, False), (lambda x: -0.5 * (x**2).sum(1), True)]:
        target = bare(log_density, 4)
        findings = audit(
            target, proposal, pool_of(target, proposal, rng), no_points(4), CEILING, 0, rng
        )
        assert findings.check.passed == passes


@pytest.mark.parametrize("seed", range(5))
def test_the_audit_notices_a_missing_mode_that_the_weights_cannot(seed):
    rng = np.random.default_rng(seed)
    target = bare(lambda x: np.logaddexp(*(-0.5 * ((x - c) ** 2).sum(1) for c in (-6, 6))), 3)
    survey, proposal = (
        explore(target, None, np.empty((0, 3)), rng),
        normal(np.full(3, 6), np.full(3, 1.1)),
    )
    assert all(
        check.passed
        for check in weight_checks(Sampler(target, proposal, rng).grow_to(2048)).values()
    )
    pool = pool_of(target, proposal, rng)
    suspects = Sightings(survey, rng).overlooked(proposal, pool, CEILING)
    findings = audit(target, proposal, pool, suspects, CEILING, 0, rng)
    assert not findings.check.passed
    assert np.all(findings.points.mean(0) < -4)


def test_the_weights_of_a_narrow_proposal_fail():
    target, rng = bare(lambda x: -0.5 * (x**2).sum(1), 5), np.random.default_rng(0)
    checks = weight_checks(Sampler(target, normal(np.zeros(5), np.full(5, 0.4)), rng).grow_to(4096))
    assert not checks["pareto_k"].passed and not checks["largest_weight"].passed


@pytest.mark.parametrize("name", ["pima", "oxygen_demand", "schools_centred"])
@pytest.mark.parametrize("max_calls", [10, 600, 3000, 5000, 12_000])
def test_a_starved_budget_gives_an_honest_error_or_a_refusal(name, max_calls):
    problem = PROBLEMS[name]()
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = ig.fit(build_model(problem), rng=0, max_calls=max_calls)
    except ig.UnreliableError as refusal:
        assert "max_calls" in str(refusal) and "UNRELIABLE" in str(refusal.result)
        assert refusal.result.log_integral.error == np.inf
        with pytest.raises(ig.IntegrandError):
            ig.compare([refusal.result])
        return
    evidence = result.log_evidence
    assert is_right(evidence.value - problem.log_evidence, evidence.error)
    assert result.calls <= max_calls
    assert bool(caught) == (evidence.error > 0.01 or result.ess < 2000)


def test_a_tolerance_out_of_reach_warns():
    with pytest.warns(ig.AccuracyWarning, match="max_calls"):
        result = ig.fit(build_model(PROBLEMS["radiata"]()), rng=0, tolerance=1e-6, max_calls=30_000)
    assert 1e-6 < result.log_evidence.error < 0.01


@pytest.mark.parametrize("name", ["oxygen_demand", "label_switching"])
def test_the_sturdy_route_is_right(name):
    problem, rng, goal = PROBLEMS[name](), np.random.default_rng(0), Goal(0.01, 2000)
    target = Target(build_model(problem), 400_000)
    learner = Learner(explore(target, None, np.empty((0, target.dim)), rng), rng)
    learner.learn(goal, 1000)
    outcome = bridge_route(learner, Sightings(learner.survey, rng), goal)
    assert not outcome.failures
    assert abs(outcome.log_integral - problem.log_evidence) < 4 * outcome.error < 0.04


def test_long_chains_that_redraw_labels_end_within_the_budget(monkeypatch):
    monkeypatch.setattr("integrand.engine.bridge.FIRST_STRIDE", 192)
    model = ig.Model(
        lambda x: stats.norm.logpdf(np.sort(x), [-1, 1], 0.1).sum(1),
        {"x": stats.uniform(np.full(2, -5), 10)},
        vectorized=True,
    )
    rng, goal = np.random.default_rng(0), Goal(1e-5, 2000)
    learner = Learner(explore(Target(model, 600_000), None, np.empty((0, 2)), rng, folds=True), rng)
    learner.learn(goal, 1000)
    assert learner.target.copies == 2
    outcome = bridge_route(learner, Sightings(learner.survey, rng), goal)
    assert abs(outcome.log_integral - np.log(2 / 100)) < 4 * outcome.error < 0.2


def test_the_error_of_the_log_integral_covers_at_its_stated_rate():
    target, rng = bare(lambda x: stats.norm.logpdf(x).sum(1), 6), np.random.default_rng(1)
    proposal, hits = normal(np.full(6, 0.2), np.full(6, 1.3)), 0
    for _ in range(400):
        log_integral, error, _ = integral_of(Sampler(target, proposal, rng).grow_to(1024))
        hits += abs(log_integral) < error
    # Binomial(400, 0.69) within 3.3 sd: bars 20% too narrow or 25% too wide fail.
    assert 245 <= hits <= 306


def test_the_far_slices_of_a_funnel_are_measured_where_a_flow_is_off():
    def funnel(x, centre):
        spread = np.exp(2 * x[:, :1])
        return stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1:], centre, spread).sum(1)

    # A flow for the same funnel, with a neck that is 0.02 to one side.
    coefficients = np.zeros((3, 6, 1 + SHAPES))
    coefficients[0, 1:, 0], coefficients[1, 1:, 1] = 0.02, 2
    ends = np.array([[-9.0], [9.0]])
    layer = Autoregression(
        np.zeros((6, 6)), np.array([0]), *ends, coefficients, np.full((6, 1), 20)
    )
    flow = Mixture.single(np.zeros(6), np.eye(6), (layer,))
    for centre, is_off in [(0.0, True), (0.02, False)]:
        target = bare(lambda x, centre=centre: funnel(x, centre), 6)
        slices = far_slices(target, flow, 0.0, np.random.default_rng(0))
        missed = slices.missed_by(flow, 0.0, 10)
        # The flow is over two widths off in each coordinate below -2.3, which holds 1.1%.
        assert 0.005 < missed < 0.03 if is_off else missed == 0


@pytest.mark.slow
def test_slow_chains_own_up_to_the_end_of_a_ridge_that_they_lack():
    # Two decays in 17 dimensions. The chains are slow to fill the last 3% of a thin, bent ridge.
    problem = generate(11125)[1]
    with pytest.warns(ig.AccuracyWarning):
        evidence = ig.fit(build_model(problem), rng=11125, max_calls=900_000).log_evidence
    assert abs(evidence.value - problem.log_evidence) < 3 * evidence.error
