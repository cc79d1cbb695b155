"""Quadrature rules, against textbook figures and exact moments."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from benchmarks.harness import build_model
from benchmarks.problems import classic
from integrand.numerics import rules


def one_reading(y):
    return ig.Model(
        lambda mu: stats.norm.logpdf(y, mu, 3**-0.5), {"mu": stats.norm(0, 5)}, vectorized=True
    )


@pytest.mark.parametrize(
    ("y", "exact", "logistic"),
    [(0, -2.535, -2.535), (-5, -3.028, -2.707), (-20, -10.430, -327.191)],
)
def test_adapted_rules_follow_the_data_and_a_fixed_one_owns_up(y, exact, logistic):
    model = one_reading(y)
    reference = ig.laplace(model, rng=0)
    assert reference.log_evidence.value == pytest.approx(exact, abs=5e-4)
    for rule in ("gauss-hermite", "sparse", "adaptive", "normal-midpoint"):
        found = ig.quadrature(model, rule=rule, check=reference, rng=0)
        assert found.log_evidence.value == pytest.approx(exact, abs=5e-4)
        assert found.log_evidence.error < 0.02
        assert found.expect("mu").value == pytest.approx(y * 75 / 76, abs=1e-5)
    fixed = ig.quadrature(model, rule="logistic-midpoint", nodes=100, rng=0).log_evidence
    assert fixed.value == pytest.approx(logistic, abs=5e-4)
    assert fixed.error == pytest.approx(abs(logistic - exact), abs=0.02)


@pytest.mark.parametrize(("rule", "within"), [("gauss-hermite", 1e-4), ("sparse", 1e-4)])
def test_pima(rule, within):
    found = ig.quadrature(build_model(classic.pima()), rule=rule, check=False, rng=0)
    assert found.log_integral.value == pytest.approx(-257.2326, abs=within)


@pytest.mark.parametrize(("count", "dim"), [(1, 3), (3, 2), (7, 2), (7, 4), (5, 15), (9, 1)])
def test_sparse_rule_is_exact_to_its_degree(count, dim):
    rule, rng = rules.sparse(count, dim), np.random.default_rng(0)
    assert len(rule.nodes) == rules.sparse_size(count, dim) == len(np.unique(rule.nodes, axis=0))
    weights, direction = rule.signs * np.exp(rule.log_weights), rng.standard_normal(dim)
    along = rule.nodes @ direction / np.linalg.norm(direction)
    for degree in range(count + 1):
        assert weights @ along**degree == pytest.approx(stats.norm.moment(degree), abs=1e-9)


def test_sparse_rule_in_ten_dimensions_with_its_own_means():
    model = ig.Model(
        lambda x: (29 * np.log(x) - x - special.gammaln(30)).sum(-1),
        {"x": ig.positive(10)},
        vectorized=True,
    )
    result = ig.quadrature(model, rule="sparse", rng=0)
    assert result.log_integral.value == pytest.approx(0, abs=1e-3)
    logs = result.expect(lambda x: np.log(x), vectorized=True)
    # The Laplace normal's mean is log(30), which is 0.017 too high.
    assert logs.value == pytest.approx(special.digamma(30), abs=1e-3)
    assert np.all(logs.error < 0.01)


@pytest.mark.parametrize("rule", ["gauss-hermite", "adaptive"])
def test_overlapping_modes_are_not_counted_twice(rule):
    def log_density(x):
        return np.logaddexp(stats.norm.logpdf(x, -1.5), stats.norm.logpdf(x, 1.5, 0.7)) - np.log(2)

    model = ig.Model(log_density, {"x": ig.real()}, vectorized=True)
    result = ig.quadrature(model, rule=rule, check=False, rng=0)
    assert result.log_integral.value == pytest.approx(0, abs=1e-5)
    assert result.expect(lambda x: x**2).value == pytest.approx(2.25 + 1.49 / 2, abs=1e-4)


@pytest.mark.parametrize(
    "problem", [classic.oxygen_demand, classic.radiata, lambda: classic.cliff(1)]
)
def test_adaptive_rule_on_ridges_and_cliffs(problem):
    problem = problem()
    found = ig.quadrature(build_model(problem), rule="adaptive", check=False, rng=0)
    assert found.log_integral.value == pytest.approx(problem.log_evidence, abs=2e-4)


@pytest.mark.parametrize(
    ("dim", "options", "message"),
    [
        (10, {"nodes": 10}, "10,000,000,000 points.*sparse"),
        (200, {"rule": "logistic-midpoint", "nodes": 100}, "1e400 points"),
        (50, {"rule": "sparse", "nodes": 11}, "points.*fit"),
        (4, {"rule": "adaptive"}, "1 to 3"),
        (4, {"rule": "sparse", "nodes": 4}, "odd"),
        (2, {"rule": "simpson"}, "rule must be"),
        (2, {"nodes": 0}, "nodes must be"),
    ],
)
def test_impossible_grid_is_refused_before_any_call(dim, options, message):
    model = ig.Model(lambda x: pytest.fail("The model was called."), {"x": ig.real(dim)})
    with pytest.raises(ig.IntegrandError, match=message):
        ig.quadrature(model, **options)
