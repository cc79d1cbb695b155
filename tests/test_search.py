"""The search finds modes that climbs from the prior pass by."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from benchmarks.harness import build_model
from benchmarks.problems.generated import generate
from examples import exoplanets
from integrand.engine.ripples import Ripples
from integrand.engine.search import Search
from integrand.numerics.climb import Summits
from integrand.numerics.leap import leap
from integrand.run.target import Target


def test_a_leap_lands_on_the_summit_of_a_skewed_flank():
    rng = np.random.default_rng(0)
    turn, centre = stats.ortho_group.rvs(6, random_state=rng), rng.normal(size=6)

    def log_density(x):
        along = (x - centre) @ turn
        return -np.sum((along / np.where(along > 0, 0.1, 0.03 * np.arange(1, 7))) ** 2, 1) / 2

    target = Target(ig.Model(log_density, {"x": ig.real(6)}, vectorized=True))
    points = 10 * rng.normal(size=(20, 6))
    heights = target(points)
    with np.errstate(all="ignore"):
        _, after = leap(target, points, heights, np.tile(0.1 * np.eye(6), (20, 1, 1)))
    assert np.all(after / heights < 0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_mode_beside_a_broad_one_is_found(seed):
    # A tenth of the mass is 13 widths from the rest, and dominates 1.5% of the prior.
    problem = generate(7138)[1]
    evidence = ig.fit(build_model(problem), rng=seed).log_evidence
    assert abs(evidence.value - problem.log_evidence) < 4 * evidence.error


@pytest.mark.parametrize("seed", range(3))
def test_a_frequency_whose_basin_no_start_would_hit_is_found(seed):
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(-500, 500, 60))
    y = 2 * np.sin(2 * np.pi * rng.uniform(0.2, 0.9) * days + rng.uniform(0, 6)) + rng.normal(
        size=60
    )

    def log_likelihood(frequency, weights):
        angle = 2 * np.pi * frequency[:, None] * days
        curve = weights[:, :1] * np.sin(angle) + weights[:, 1:] * np.cos(angle)
        return -np.sum((y - curve) ** 2, 1) / 2

    # The weights integrate exactly, and the frequency on a grid of a third of the peak's width.
    angle = 2 * np.pi * np.arange(0.5, 100_000)[:, None] / 100_000 * days
    design = np.stack([np.sin(angle), np.cos(angle)], 1)
    precision, pull = design @ design.mT + np.eye(2), design @ y
    fitted = np.sum(pull * np.linalg.solve(precision, pull[:, :, None])[:, :, 0], 1)
    exact = special.logsumexp((fitted - y @ y - np.linalg.slogdet(precision)[1]) / 2) - np.log(1e5)

    priors = {"frequency": stats.uniform(), "weights": stats.norm(np.zeros(2))}
    evidence = ig.fit(ig.Model(log_likelihood, priors, vectorized=True), rng=seed).log_evidence
    assert abs(evidence.value - exact) < 4 * evidence.error


def test_one_planet():
    # By `benchmarks.planets.reference`, which integrates the linear terms exactly.
    results = [ig.fit(exoplanets.model(1), rng=seed) for seed in range(3)]
    assert all(abs(r.log_evidence.value + 445.949) < 4 * r.log_evidence.error for r in results)
    assert np.median([result.calls for result in results]) < 100_000


def test_the_mirror_image_of_a_peak_on_a_thin_ridge_is_found():
    # Two decay rates with one prior, in precise data. Few climbs reach the top.
    problem = generate(8059)[1]
    result = ig.fit(build_model(problem), rng=8059)
    assert abs(result.log_evidence.value - problem.log_evidence) < 4 * result.log_evidence.error
    assert all(abs(mode.share.value - 0.5) < 4 * mode.share.error for mode in result.modes[:2])


def test_the_other_sign_of_a_factor_is_found_when_every_climb_takes_one():
    problem = generate(12045)[1]
    result = ig.fit(build_model(problem), rng=12045)
    assert abs(result.log_evidence.value - problem.log_evidence) < 4 * result.log_evidence.error
    assert len(result.modes) == 2


def test_a_scan_from_an_alias_finds_the_true_period():
    target, rng = Target(exoplanets.model(1)), np.random.default_rng(0)
    alias = {"offset": 0, "jitter": 2, "period": 47.1, "amplitude": 2, "eccentricity": 0.2}
    start, search = target.space.locate(alias, np.zeros(7)), Search(target)
    starts = start + np.outer(np.linspace(-1, 1, 4), np.eye(7)[6])
    with np.errstate(all="ignore"):
        search.climb_from(starts, target(starts))
        before = target.space.values(search.relevant.points[:1])["period"]
        Ripples(search, rng.standard_normal((512, 7)), rng).follow(0)
    assert (
        abs(before - 42) > 2
        and abs(target.space.values(search.relevant.points[:1])["period"] - 42) < 0.2
    )


def test_a_frame_that_grew_on_a_plateau_keeps_its_narrow_direction():
    # With the prior's width in both, this low summit would outweigh a true peak by its volume.
    target = Target(ig.Model(lambda x: 0.0, {"x": stats.norm(np.zeros(2))}))
    search = Search(target, np.ones(2, bool))
    factor = stats.ortho_group.rvs(2, random_state=0) * [1e6, 1e-4]
    wild = Summits(np.zeros((1, 2)), np.zeros(1), factor[None], np.ones(1, bool))
    tamed = search._within_priors(wild)
    assert np.linalg.svd(tamed.factors[0])[1] == pytest.approx([1, 1e-4], rel=1e-3)
    assert not tamed.arrived[0]
