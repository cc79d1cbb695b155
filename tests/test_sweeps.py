"""The sturdy route's moves keep their target, and reach where a faint signal hides."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from integrand.numerics.followers import Followers
from integrand.numerics.sweeps import Block, Sweeps

CHAINS = 2000


def middle(x):
    return 3 * np.sin(2 * x[:, 0]) + x[:, 1] ** 2


def scores(x):
    """Independent standard normals, if the last coordinate lies on its thin, curved sheet."""
    return np.column_stack([x[:, :2], (x[:, 2] - middle(x)) / (0.05 * np.exp(x[:, 1] / 3))])


def sheet(x):
    return -np.sum(scores(x) ** 2, 1) / 2 - x[:, 1] / 3


def on_the_sheet(z):
    return np.column_stack([z[:, :2], middle(z) + 0.05 * np.exp(z[:, 1] / 3) * z[:, 2]])


def followers():
    return Followers.among(np.arange(3), sheet, on_the_sheet(np.full((1, 3), 0.3))[0], np.ones(3))


def test_only_a_quadratic_coordinate_follows_and_it_finds_its_top():
    found, points = followers(), np.random.default_rng(0).normal(size=(50, 3))
    assert found.axes.tolist() == [2]
    assert found.top(sheet, points)[:, 0] == pytest.approx(middle(points), abs=1e-3)


def test_the_top_is_found_far_along_a_bent_map():
    def log_density(x):
        return -(((special.ndtr(x[:, 1]) - x[:, 0]) / 1e-3) ** 2) / 2

    found = Followers.among(np.array([1]), log_density, np.array([0.5, 0]), np.full(2, 2e-3))
    levels = np.linspace(0.3, 0.7, 10)
    tops = found.top(log_density, np.column_stack([levels, 0 * levels]))
    assert special.ndtr(tops[:, 0]) == pytest.approx(levels, abs=1e-4)


@pytest.mark.parametrize("start", ["exact", "one point"])
def test_blocks_under_a_wrong_guide_sample_a_thin_sheet(start):
    rng = np.random.default_rng(0)
    wrong = on_the_sheet(0.4 + 0.8 * rng.normal(size=(500, 3)))
    is_fine = np.array([True, False, False])
    pair, last = (Block.fitted(np.array(axes), wrong, is_fine) for axes in ([0, 1], [2]))
    points = on_the_sheet(rng.normal(size=(CHAINS, 3)) * (start == "exact"))
    chains = Sweeps(sheet, points, sheet(points), [pair.followed_by(followers()), last, pair], rng)
    with np.errstate(all="ignore"):
        chains.run(1, 60)
        states, log_density = chains.run(1, 300, tune=False)
    assert log_density[-1] == pytest.approx(sheet(states[-1]))
    # The chains are independent, so this fails by chance once in a thousand seeds.
    assert stats.kstest(scores(states[-1]), "norm").pvalue.min() > 0.001 / 3
    assert np.mean(states[-1] != points) > 0.99


def test_a_signal_that_the_data_do_not_show():
    """A wave may be faint, fit a ripple of the noise, or be slow and strong behind the offset."""
    rng = np.random.default_rng(0)
    days, y = np.sort(rng.uniform(-100, 100, 40)), rng.normal(size=40)

    def log_likelihood(offset, period, size, phase):
        wave = size[:, None] * np.sin(2 * np.pi * days / period[:, None] + phase[:, None])
        return -np.sum((y - offset[:, None] - wave) ** 2, 1) / 2

    # The offset integrates exactly. The rest is a grid, fine enough for two decimals.
    period, size = np.geomspace(2, 1e5, 8001)[1::2], np.geomspace(0.05, 300, 121)[1::2, None]
    terms = []
    for phase in np.pi * np.arange(0.5, 256) / 128:
        wave = np.sin(2 * np.pi * days / period[:, None] + phase)
        cross, square = (wave - wave.mean(1, keepdims=True)) @ y, len(y) * wave.var(1)
        terms.append(special.logsumexp(size * cross - size**2 * square / 2, b=1 / 4000 / 60 / 256))
    exact = special.logsumexp(terms) - len(y) * y.var() / 2 + np.log(2 * np.pi / len(y)) / 2

    priors = {
        "offset": stats.uniform(-400, 800),
        "period": stats.loguniform(2, 1e5),
        "size": stats.loguniform(0.05, 300),
        "phase": stats.uniform(0, 2 * np.pi),
    }
    model = ig.Model(log_likelihood, priors, vectorized=True)
    evidence = ig.fit(model, tolerance=0.025, rng=0).log_evidence
    assert abs(evidence.value - exact + np.log(800)) < 4 * evidence.error
