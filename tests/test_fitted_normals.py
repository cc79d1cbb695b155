"""Variational inference and expectation propagation, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from benchmarks.problems import classic
from benchmarks.problems.common import DATA, log_trapezoid

PRECISION = np.array([[2.0, 1.6, 0], [1.6, 2, 0.5], [0, 0.5, 3]])


def correlated(gradient=None):
    return ig.Model(lambda x: -x @ PRECISION @ x / 2, {"x": ig.real(3)}, gradient=gradient)


@pytest.mark.parametrize("gradient", [None, lambda x: -PRECISION @ x])
@pytest.mark.parametrize("family", ["full-rank", "mean-field"])
def test_variational_fit_of_a_normal(family, gradient):
    result = ig.variational(correlated(gradient), family=family, rng=0)
    fitted = PRECISION if family == "full-rank" else np.diag(np.diag(PRECISION))
    elbo, truth = (-np.linalg.slogdet(p / (2 * np.pi))[1] / 2 for p in (fitted, PRECISION))
    assert result.log_integral.value == pytest.approx(elbo, abs=1e-5)
    assert result.log_integral.error == pytest.approx(truth - elbo, abs=0.02)
    covariance = result.expect(lambda x: np.outer(x, x)).value
    assert covariance == pytest.approx(np.linalg.inv(fitted), abs=0.01)


@pytest.mark.parametrize("family", ["full-rank", "mean-field"])
def test_variational_fit_of_skewed_densities_leaves_the_mode(family):
    # For Gamma(a, 1), the best normal in the log has variance 1/a and mean log(a) - 1/(2a).
    a = np.array([1.0, 2, 5])
    model = ig.Model(
        lambda x: ((a - 1) * np.log(x) - x).sum(-1), {"x": ig.positive(3)}, vectorized=True
    )
    result = ig.variational(model, family=family, check=False, rng=0)
    elbo = np.sum(a * np.log(a) - a + np.log(2 * np.pi / a) / 2)
    assert result.log_integral.value == pytest.approx(elbo, abs=0.01)
    logs = result.expect(lambda x: np.log(x), vectorized=True).value
    assert logs == pytest.approx(np.log(a) - 1 / (2 * a), abs=0.04)


def test_variational_refuses_a_density_with_an_undeclared_edge():
    model = ig.Model(lambda x: -x if x > 0 else -np.inf, {"x": stats.norm()})
    with pytest.raises(ig.UnreliableError, match="bound is -inf"):
        ig.variational(model, rng=0)


@pytest.fixture(scope="module")
def pima():
    table = np.loadtxt(DATA / "pima_indian.dat")
    design, signs = (
        np.column_stack([np.ones(len(table)), table[:, [1, 2, 5, 6]]]),
        2 * table[:, 0] - 1,
    )
    return ig.glm(
        lambda eta: special.log_expit(signs * eta), {"beta": stats.norm(np.zeros(5), 10)}, design
    )


def test_expectation_propagation_on_pima(pima):
    result = ig.expectation_propagation(pima, rng=0)
    assert result.log_evidence.value == pytest.approx(classic.PIMA, abs=0.02)
    assert result.log_evidence.error < 0.03
    assert np.all(result.expect("beta").error < 0.01)


def test_a_glm_works_with_other_methods(pima):
    assert ig.fit(pima, rng=0).log_evidence.value == pytest.approx(classic.PIMA, abs=0.03)
    found = ig.quadrature(pima, nodes=5, check=False, rng=0).log_integral.value
    assert found == pytest.approx(classic.PIMA, abs=1e-3)


@pytest.mark.parametrize("noise", [1.0, 1e-3])
@pytest.mark.parametrize("damping", [0.0, 0.6])
def test_normal_sites_are_exact_however_narrow_or_distant(noise, damping):
    t = np.linspace(0, 5, 12)
    kernel, mean = np.exp(-np.abs(t[:, None] - t)), np.linspace(1, 2, 12)
    y = 30 + np.sin(t)
    model = ig.glm(
        lambda f: stats.norm.logpdf(y, f, noise), {"f": stats.multivariate_normal(mean, kernel)}
    )
    result = ig.expectation_propagation(model, damping=damping, check=False, rng=0)
    total = kernel + noise**2 * np.eye(12)
    assert result.log_integral.value == pytest.approx(
        stats.multivariate_normal(mean, total).logpdf(y), abs=1e-4
    )
    expected = mean + kernel @ np.linalg.solve(total, y - mean)
    assert result.expect("f").value == pytest.approx(expected, abs=1e-3 * noise)


@pytest.mark.parametrize(
    ("site", "log_mass", "within"),
    [
        (special.log_ndtr, special.log_ndtr(-1 / np.sqrt(5)), 1e-6),
        (lambda eta: np.where(eta > 0, 0, -np.inf), special.log_ndtr(-0.5), 1e-4),
        (lambda eta: stats.cauchy.logpdf(3 - eta), np.log(special.voigt_profile(4, 2, 1)), 1e-6),
    ],
)
def test_independent_sites_are_exact(site, log_mass, within):
    model = ig.glm(site, {"a": stats.norm(-1, 2), "b": stats.norm(-1, 2)})
    found = ig.expectation_propagation(model, check=False, rng=0)
    assert found.log_integral.value == pytest.approx(2 * log_mass, abs=within)
    assert found.diagnostics["convergence"].passed


def test_gaussian_process_classification_matches_an_orthant_probability():
    t, labels = np.linspace(0, 3, 6), np.array([1, 1, -1, 1, -1, -1])
    kernel = 4 * np.exp(-((t[:, None] - t) ** 2)) + 1e-6 * np.eye(6)
    model = ig.glm(
        lambda f: special.log_ndtr(labels * f), {"f": stats.multivariate_normal(cov=kernel)}
    )
    signed = np.outer(labels, labels) * (kernel + np.eye(6))
    truth = stats.multivariate_normal(cov=signed, seed=0).logcdf(np.zeros(6))
    propagated, laplace = (
        method(model, check=False, rng=0).log_integral.value
        for method in (ig.expectation_propagation, ig.laplace)
    )
    assert abs(propagated - truth) < 0.01 < abs(laplace - truth)


def test_a_row_of_zeros_in_the_design_is_a_constant_site():
    model = ig.glm(special.log_ndtr, {"a": stats.norm()}, [[1.0], [0.0]])
    found = ig.expectation_propagation(model, check=False, rng=0).log_integral.value
    assert found == pytest.approx(2 * np.log(0.5), abs=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (correlated, "integrand.glm"),
        (lambda: ig.glm(special.log_expit, {"a": stats.cauchy()}), "normal prior.*'a'"),
        (lambda: ig.glm(np.sum, {"a": stats.norm([0, 0])}), "no sum"),
        (lambda: ig.glm(lambda e: e.cumsum(-1), {"a": stats.norm([0, 0])}), "does not factor"),
        (lambda: ig.glm(np.sin, {"a": stats.norm()}, np.ones((4, 2))), r"shape \(n, 1\)"),
        (lambda: ig.glm(np.sin, {"a": stats.norm()}, [[np.nan]]), "NaN"),
    ],
)
def test_expectation_propagation_refuses_what_it_cannot_use(build, message):
    with pytest.raises(ig.IntegrandError, match=message):
        ig.expectation_propagation(build())


def test_many_sites_converge_together():
    # Each site's own gap is tiny long before the normal has stopped moving.
    y = np.random.default_rng(0).exponential(size=20_000)
    model = ig.glm(lambda eta: eta - y * np.exp(eta), {"a": stats.norm()}, np.ones((len(y), 1)))
    grid = np.linspace(-0.1, 0.1, 401)
    heights = len(y) * grid - y.sum() * np.exp(grid) + stats.norm.logpdf(grid)
    found = ig.expectation_propagation(model, check=False, rng=0)
    # The method's own error falls as one over the number of sites.
    truth = log_trapezoid(heights, grid)
    assert found.log_integral.value == pytest.approx(truth, abs=0.5 / len(y))


def test_expectation_propagation_heeds_the_clock(pima):
    with pytest.raises(ig.UnreliableError, match="max_seconds"):
        ig.expectation_propagation(pima, max_seconds=1e-9, check=False)
