"""Angles that wrap and components that can be swapped are folded, and the answer is unchanged."""

import math
from itertools import permutations

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from benchmarks.problems.generated.mixtures import allocations
from integrand.engine.explore import explore
from integrand.engine.folding.exchange import Exchange
from integrand.engine.folding.folded import Folded
from integrand.engine.folding.labels import Labelling
from integrand.numerics.climb import Summits
from integrand.run.target import Target

Y = np.array([-6.2, -5.7, -6.5, 0.3, -0.4, 0.1, 5.9, 6.6])


def mixture(names):
    """Three unit normals with Dirichlet weights. The means are a vector, or numbered scalars."""

    def log_likelihood(weights, **means):
        centres = np.column_stack([means[name] for name in names])
        each = stats.norm.logpdf(Y[:, None], centres[:, None]) + np.log(weights)[:, None]
        return special.logsumexp(each, axis=2).sum(1)

    priors = {name: stats.norm(np.zeros(3) if len(names) == 1 else 0, 5) for name in names}
    return ig.Model(
        log_likelihood, priors | {"weights": stats.dirichlet([2, 2, 2])}, vectorized=True
    )


def mixture_evidence():
    member = np.arange(2 ** len(Y))[:, None] >> np.arange(len(Y)) & 1
    size, total, squares = member.sum(1), member @ Y, member @ Y**2
    cluster = (total**2 / (size + 1 / 25) - squares - np.log(1 + 25 * size)) / 2
    cluster += np.log(special.poch(2, size)) - size / 2 * np.log(2 * np.pi)
    return special.logsumexp(cluster[allocations(len(Y), 3)].sum(1)) - np.log(
        special.poch(6, len(Y))
    )


def ridge_on_a_torus():
    """Only the sum of two angles is known well, so the mass winds round and crosses both edges."""

    def log_likelihood(a, b):
        return 400 * np.cos(a + b) + np.cos(a)

    def gradient(a, b):
        return {"a": -400 * np.sin(a + b) - np.sin(a), "b": -400 * np.sin(a + b)}

    angle = stats.uniform(0, 2 * np.pi)
    return ig.Model(log_likelihood, {"a": angle, "b": angle}, gradient=gradient, vectorized=True)


def fold_of(model):
    target = Target(model)
    rng, hints = np.random.default_rng(0), np.empty((0, target.dim))
    with np.errstate(all="ignore"):
        return explore(target, None, hints, rng, folds=True).search.target


def is_near(estimate, exact):
    return np.all(np.abs(estimate.value - exact) < 4 * estimate.error)


@pytest.mark.parametrize("names", [["means"], ["mu1", "mu2", "mu3"]])
def test_a_mixture_is_folded_and_comes_back_with_every_labelling(names):
    assert fold_of(mixture(names)).copies == 6
    result = ig.fit(mixture(names), rng=1)
    assert is_near(result.log_evidence, mixture_evidence())
    assert all(is_near(mode.share, 1 / 6) for mode in result.modes[:6])
    assert is_near(result.expect("weights"), 1 / 3)
    # The proposal is unfolded too, so that more points can be drawn from it.
    assert is_near(sharper := result.expect("weights", tolerance=0.0015), 1 / 3)
    assert np.all(sharper.error <= 0.0015)
    assert is_near(ig.importance(mixture(names), result, rng=2).log_evidence, mixture_evidence())


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5, 6], [0, 1, 4, 2, 5, 3, 6]])
def test_components_are_found_in_a_prior_transform_without_names(order):
    """Two bumps with a place and two more figures each, by component or by kind of parameter."""
    lows, widths = np.array([[0, -9, 0, 0, -9, 0, 0], [5, 18, 1, 1, 18, 1, 1]])[:, order]
    wanted = np.array([[-3, 0.3, 0.6], [4, 0.5, 0.2]])

    def log_likelihood(x):
        pair = x[:, np.argsort(order)][:, 1:].reshape(-1, 2, 3)
        each = [stats.norm.logpdf(pair, w, 0.02).sum((1, 2)) for w in (wanted, wanted[::-1])]
        return np.logaddexp(*each)

    model = ig.from_prior_transform(log_likelihood, lambda u: lows + widths * u, 7, vectorized=True)
    assert fold_of(model).copies == 2
    assert is_near(ig.fit(model, rng=0).log_evidence, np.log(2 / 18**2))


def test_more_labellings_than_a_search_could_find():
    centres = np.arange(7) - 3.0

    def log_likelihood(x):
        return stats.norm.logpdf(np.sort(x), centres, 0.05).sum(1)

    model = ig.Model(log_likelihood, {"x": stats.norm(np.zeros(7), 3)}, vectorized=True)
    result = ig.fit(model, rng=0)
    exact = stats.norm.logpdf(centres, 0, np.hypot(3, 0.05)).sum() + math.lgamma(8)
    assert is_near(result.log_evidence, exact)
    assert is_near(result.expect("x", tolerance=0.02), 0)
    assert "5,040 orders" in str(result)


def test_a_symmetry_that_only_seems_to_hold_leaves_the_integral_right():
    # One labelling has a bump on its flank, which none of the few trial points touches.
    def log_likelihood(x):
        core = stats.norm.logpdf(np.sort(x), [-2, 2], 0.1).sum(1)
        return core + np.log(4) * ((x[:, 0] > 2.2) & (x[:, 1] < 0))

    model = ig.Model(log_likelihood, {"x": stats.uniform(np.full(2, -5), 10)}, vectorized=True)
    assert fold_of(model).copies == 2
    exact = np.log((2 + 3 * stats.norm.sf(2)) / 100)
    assert is_near(ig.fit(model, rng=0, tolerance=0.004).log_evidence, exact)


def test_a_ridge_that_winds_round_two_angles():
    result = ig.fit(ridge_on_a_torus(), rng=0)
    assert is_near(result.log_evidence, np.log(special.i0e(400) * special.i0(1)) + 400)
    assert is_near(result.expect(lambda a: np.cos(a)), special.i1(1) / special.i0(1))
    assert result.calls < 10_000


@pytest.mark.parametrize("kind", ["angles", "labels"])
def test_the_gradient_of_a_folded_density(kind):
    labels = ig.Model(
        lambda x: -((x.sum(1) ** 2) + (x.prod(1) + 1) ** 2) / 0.1,
        {"x": stats.norm(np.zeros(2))},
        gradient=lambda x: {"x": -20 * (x.sum(1) + (x.prod(1) + 1) * x[:, ::-1].T).T},
        vectorized=True,
    )
    fold = fold_of(ridge_on_a_torus() if kind == "angles" else labels)
    assert isinstance(fold, Folded)
    z, step = 0.3 * np.random.default_rng(0).normal(size=(30, 2)), 1e-6 * np.eye(2)
    differences = np.transpose([(fold(z + h) - fold(z - h)) / 2e-6 for h in step])
    assert fold.with_gradient(z)[1] == pytest.approx(differences, rel=1e-3, abs=1e-3)


def test_a_mode_that_the_fold_cuts_in_two_keeps_both_pieces():
    # The two entries of each lighter mode are equally far from one entry of the heavier.
    centres = np.array([[0, 3], [3, 0], [-1, 1], [1, -1], [2, 4], [4, 2]])
    shares = np.array([3, 3, 1, 1, 1, 1]) / 10

    def log_density(x):
        return special.logsumexp(stats.norm.logpdf(x[:, None], centres, 0.05).sum(2), 1, shares)

    model = ig.Model(log_density, {"x": ig.real(2)}, vectorized=True)
    peaks = Summits(
        centres[::2], np.zeros(3), np.tile(0.05 * np.eye(2), (3, 1, 1)), np.ones(3, bool)
    )
    pieces = fold_of(model).pieces(peaks, np.random.default_rng(0))
    assert len(np.unique(pieces.round(), axis=0)) == 4
    assert is_near(ig.fit(model, rng=0).log_integral, 0)


@pytest.mark.parametrize("has_strays", [False, True])
def test_the_chances_of_a_point_s_labellings_sum_to_one(has_strays):
    rng, columns = np.random.default_rng(0), np.arange(6).reshape(3, 2)
    space = ig.Model(lambda x: 0.0, {"x": stats.norm(np.zeros((3, 2)))}).space()
    exchange = Exchange(columns, (), space, space)
    means, widths = rng.normal(size=(3, 2)), np.outer([0.1, 0.4, 1], [1, 1])
    labels = Labelling(exchange, columns, means, widths, has_strays)
    # Some components are near the peak's, and some are nowhere near any.
    z = means.ravel() + rng.normal(size=(200, 6)) * rng.choice([0.1, 3], (200, 3)).repeat(2, 1)
    copies = [exchange.relabel(z, np.tile(o, (200, 1)))[0] for o in permutations(range(3))]
    assert np.exp([labels.log_chance(copy) for copy in copies]).sum(0) == pytest.approx(1)
    assert all(np.array_equal(labels.favoured(copy)[0], labels.favoured(z)[0]) for copy in copies)
    rises = [labels.log_chance(z + h) - labels.log_chance(z - h) for h in 1e-6 * np.eye(6)]
    assert labels.gradient(z) == pytest.approx(np.transpose(rises) / 2e-6, rel=1e-4, abs=1e-4)
