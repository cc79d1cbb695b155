"""What the plots draw is what closed forms say, and names stay text."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from scipy import integrate, special, stats

import integrand as ig
from integrand.views.plots.cloud import Cloud

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ODD = "_$\\frac{<x$"  # It is not valid TeX, so drawing it as TeX would raise.
POSTERIOR = stats.gamma(23, scale=1 / 6)
RATE = ig.Model(
    lambda rate: 21 * np.log(rate) - 5 * rate, {"rate": stats.gamma(2)}, vectorized=True
)


def prior_alone(**priors):
    def flat(**values):
        return np.zeros(len(next(iter(values.values()))))

    return ig.Model(flat, priors, vectorized=True)


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def result():
    return ig.fit(RATE, rng=0)


@pytest.fixture(scope="module")
def pair():
    return ig.fit(prior_alone(**{ODD: stats.multivariate_normal([0, 5], [[1, 1], [1, 4]])}), rng=0)


def reloaded(result, tmp_path):
    result.save(tmp_path / "saved")
    return ig.load(tmp_path / "saved")


def texts(axes):
    figure = np.ravel(axes)[0].figure
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


def misplaced(x, density, truth):
    """The share of the mass that a curve puts in the wrong place."""
    return integrate.trapezoid(abs(density - truth(x)), x) / 2


def shaded(ax):
    """The upper edge of the first filled area."""
    points = ax.collections[0].get_paths()[0].vertices
    return np.unique(points[points[:, 1] > 0], axis=0).T


def test_a_marginal_is_the_posterior_on_the_axes_given(result, tmp_path):
    _, ax = plt.subplots()
    assert reloaded(result, tmp_path).plot(ax=ax) is ax
    assert len(plt.get_fignums()) == 1
    # A kernel estimate from 2,000 independent draws misplaces about 2%.
    assert misplaced(*ax.lines[0].get_data(), POSTERIOR.pdf) < 0.04
    assert shaded(ax)[0][[0, -1]] == pytest.approx(POSTERIOR.ppf([0.025, 0.975]), abs=0.15)
    assert ax.get_xlabel() == "rate"


def test_a_narrow_mode_stays_narrow_beside_a_broad_one():
    def density(x):
        return 0.3 * stats.norm.pdf(x, 4, 0.05) + 0.7 * stats.norm.pdf(x, -2)

    model = ig.Model(lambda x: np.log(density(x)), {"x": stats.uniform(-9, 18)}, vectorized=True)
    # One width for both modes misplaces a fifth of the mass.
    assert misplaced(*ig.fit(model, rng=0).plot().lines[0].get_data(), density) < 0.06


def test_one_heavy_point_makes_no_spike():
    entries = np.append(stats.norm.ppf(np.arange(0.5, 4000) / 4000), 2.0)[:, None]
    weights = np.append(np.full(4000, 0.995 / 4000), 0.005)
    x, density = Cloud("", entries, weights, 1 / (weights @ weights)).density(0, (-3, 3))
    # Spread over the usual kernel, the point adds 0.01. As a spike, it adds 0.3 or more.
    assert max(abs(density - stats.norm.pdf(x))) < 0.03


def test_a_long_tail_that_is_cut_off_is_owned_up_to():
    ax = ig.fit(prior_alone(x=stats.cauchy()), rng=0).plot()
    outside = 1 - np.ptp(stats.cauchy.cdf(ax.get_xlim()))
    assert float(ax.get_title("right").split("%")[0]) == pytest.approx(100 * outside, abs=1.5)


@pytest.mark.parametrize(("is_loaded", "limit"), [(False, 0.002), (True, 0.04)])
def test_laplace_lies_over_the_true_density(result, tmp_path, is_loaded, limit):
    found = ig.laplace(RATE, scale="natural", check=result, rng=0)
    ax = (reloaded(found, tmp_path) if is_loaded else found).plot("approximation")
    normal = stats.norm(22 / 6, np.sqrt(22) / 6)
    assert misplaced(*ax.lines[0].get_data(), normal.pdf) < 0.01
    assert misplaced(*shaded(ax), POSTERIOR.pdf) < limit


def test_an_angle_and_its_approximation_share_a_turn():
    model = ig.Model(lambda a: 9 * np.cos(a), {"a": ig.periodic(0, 2 * np.pi)}, vectorized=True)
    assert np.ptp(ig.smc(model, n_particles=16, rng=0).plot("approximation").get_xlim()) < 4


def test_the_nodes_are_those_of_the_rule():
    ax = ig.quadrature(prior_alone(x=stats.norm(2, 3)), nodes=5, check=False, rng=0).plot("nodes")
    x, height = np.asarray(ax.collections[-1].get_offsets()).T
    assert x == pytest.approx(2 + 3 * special.roots_hermitenorm(5)[0], abs=1e-3)
    assert height == pytest.approx(stats.norm.pdf(x, 2, 3), abs=1e-3)


def test_a_sparse_rule_shows_its_negative_weights(pair, tmp_path):
    found = ig.quadrature(pair.model, rule="sparse", nodes=5, check=pair, rng=0)
    assert {"negative", f"{ODD}[1]"} <= set(texts(reloaded(found, tmp_path).plot("nodes")))


def test_the_outer_contour_holds_most_of_the_mass(pair):
    _, given = plt.subplots(2, 2)
    axes = pair.plot("corner", ax=given)
    assert np.array_equal(axes, given)
    outer = axes[1, 0].collections[-1].get_paths()[0]
    draws = stats.multivariate_normal([0, 5], [[1, 1], [1, 4]]).rvs(4000, 0)
    # Smoothing widens it a little.
    assert 0.93 < outer.contains_points(draws).mean() < 0.99
    assert {f"{ODD}[0]", f"{ODD}[1]"} <= set(texts(axes))


def test_a_thin_ridge_stays_thin():
    ridge = stats.multivariate_normal([0, 0], [[1, 0.995], [0.995, 1]])
    ax = ig.fit(prior_alone(x=ridge), rng=0).plot("corner")[1, 0]
    x, y = ax.collections[-1].get_paths()[0].vertices.T
    # The 95% ellipse reaches 2.45 standard deviations of x - y, which is 0.1. The bins are as wide.
    assert 0.2 < abs(x - y).max() < 0.5


def test_a_count_is_drawn_as_its_probabilities():
    cloud = Cloud("", np.array([[0.0], [3], [3]]), np.array([0.25, 0.25, 0.5]), 2.7)
    assert np.interp([0, 1.5, 3], *cloud.density(0, (-1, 4))).tolist() == [0.25, 0, 0.75]


def test_the_weights_plot_counts_every_draw_and_ends_at_the_result(result):
    left, right = result.plot("weights")
    assert sum(bar.get_height() for bar in left.patches) == len(result.weights)
    assert right.lines[0].get_ydata()[-1] == pytest.approx(result.log_integral.value)


def test_the_path_is_the_mean_log_likelihood_of_each_power_posterior(result, tmp_path):
    found = ig.thermodynamic(RATE, reference="prior", n_particles=32, check=result, rng=0)
    ax = reloaded(found, tmp_path).plot("path")
    power, height = ax.lines[0].get_data()
    error = np.ptp(ax.collections[0].get_segments(), axis=1)[:, 1] / 4
    shape, rate = 2 + 21 * power, 1 + 5 * power
    exact = 21 * (special.digamma(shape) - np.log(rate)) - 5 * shape / rate
    assert (power[0], power[-1]) == (0, 1)
    assert np.all(abs(height - exact) < 4.5 * error)
    assert error.max() < 1


def test_a_comparison_has_a_bar_of_two_errors_for_each_model(result):
    table = ig.compare({ODD: result, "three": ig.fit(RATE.fix(rate=3))})
    ax = ig.plot_comparison(table)
    exact = special.gammaln(23) - 23 * np.log(6) - 21 * np.log(3) + 15
    low, high = ax.collections[0].get_segments()[1][:, 0]
    assert high - low == pytest.approx(4 * result.log_evidence.error)
    assert (low + high) / 2 == pytest.approx(exact, abs=4.5 * result.log_evidence.error)
    assert {ODD, "three"} <= set(texts(ax))


def test_entries_are_chosen_by_name_and_none_is_dropped_in_silence():
    found = ig.laplace(prior_alone(b=stats.norm(np.arange(17.0))), check=False, rng=0)
    axes = found.plot(names=["b[12]", "b[3]"])
    assert [np.mean(ax.get_xlim()) for ax in axes] == pytest.approx([12, 3], abs=0.1)
    with pytest.raises(ig.IntegrandError, match="up to 16 entries"):
        found.plot("corner", names="b")
    rule = ig.quadrature(found.model, rule="sparse", nodes=3, check=False, rng=0)
    assert "first 2 of 17" in rule.plot("nodes").figure.get_suptitle()


def test_an_unreliable_result_says_so():
    apart = POSTERIOR.rvs((2, 200), 0) + np.array([[0], [3]])
    assert "UNRELIABLE" in ig.bridge(RATE, {"rate": apart}, rng=0).plot().figure.get_suptitle()


@pytest.mark.slow
def test_a_marginalised_model_plots_its_latents(tmp_path):
    y = np.array([3.0, 0, -2])
    model = ig.from_jax(
        lambda mu, u: -((y - mu - u) ** 2).sum() / 2,
        {"mu": stats.norm(), "u": stats.norm(np.zeros(3))},
    )
    found = ig.fit(ig.marginalize(model, "u"), rng=0)
    for each in (found, reloaded(found, tmp_path)):
        mu, u = each.plot(), each.plot(names="u[0]")
        assert misplaced(*mu.lines[0].get_data(), stats.norm(0.2, 0.4**0.5).pdf) < 0.04
        assert misplaced(*u.lines[0].get_data(), stats.norm(1.4, 0.6**0.5).pdf) < 0.06
        assert each.plot("corner", names=["mu", "u"]).shape == (4, 4)
        assert len(each.plot("weights")) == 2
        assert "the latent u" in each.report()
        assert "Rue et al. 2009" in each.report()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("rate", {}, "kind must be one of"),
        ("marginals", {"names": "rates"}, "not among the parameters"),
        ("marginals", {"names": "rate[1]"}, r"has shape \(\)"),
        ("marginals", {"ax": "left"}, "must be matplotlib axes"),
        ("weights", {"ax": []}, "needs 2 axes"),
        ("weights", {"names": "rate"}, "leave names out"),
        ("nodes", {}, "is for quadrature"),
        ("path", {}, "is for thermodynamic"),
        ("approximation", {}, "For fit, plot 'marginals'"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_figure(result, kind, options, message):
    with pytest.raises(ig.IntegrandError, match=message):
        result.plot(kind, **options)
    assert not plt.get_fignums()


def test_a_missing_library_is_named(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        result.plot()
