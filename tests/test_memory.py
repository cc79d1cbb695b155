"""Memory stays bounded when a vectorised function has many rows of data."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import integrand as ig
from integrand.api.running import running

PRIORS = {"mu": stats.norm()}
POINTS = np.linspace(-1, 1, 300)[:, None]


def squares(rows, sizes):
    data = np.linspace(-1, 1, rows)

    def function(mu):
        sizes.append(len(mu))
        return -((data - mu[:, None]) ** 2).mean(1)

    return function, lambda mu: -data.var() - mu**2


@pytest.mark.parametrize("workers", [0, 2])
def test_a_function_of_many_rows_gets_few_points_at_once(workers):
    function, exact = squares(50_000, sizes := [])
    model = ig.Model(function, PRIORS, vectorized=True)
    with (
        ThreadPoolExecutor(2) as pool,
        running(model, 0, False, None, None, pool if workers else None) as run,
    ):
        np.testing.assert_allclose(run.target.log_likelihood(POINTS), exact(POINTS[:, 0]))
    assert sum(sizes) == run.target.calls == len(POINTS)
    assert 2 < max(sizes) <= 15e6 / (8 * 50_000)
    assert not tracemalloc.is_tracing()


def test_memory_that_does_not_grow_with_the_batch_leaves_it_whole():
    function, _ = squares(10, sizes := [])
    model = ig.Model(lambda mu: function(mu) * np.ones(10**6).mean(), PRIORS, vectorized=True)
    with running(model, 0, False, None) as run:
        run.target(POINTS)
    assert sizes == [2, 1, 2, len(POINTS) - 5]


def test_a_users_own_tracing_goes_on():
    model = ig.Model(squares(10, [])[0], PRIORS, vectorized=True)
    tracemalloc.start()
    try:
        with running(model, 0, False, None) as run:
            run.target(POINTS)
        assert tracemalloc.is_tracing()
    finally:
        tracemalloc.stop()


def test_glm_gets_few_points_at_once():
    sizes, design = [], np.linspace(0, 1, 50_000)[:, None]
    model = ig.glm(lambda eta: sizes.append(len(eta)) or -(eta**2), PRIORS, design)
    sizes.clear()
    found, gradients = model.likelihood.with_gradient({"mu": POINTS[:7, 0]}, 7)
    np.testing.assert_allclose(found, -(design**2).sum() * POINTS[:7, 0] ** 2)
    np.testing.assert_allclose(gradients["mu"], -2 * (design**2).sum() * POINTS[:7, 0])
    assert max(sizes) == 2


def test_a_resumed_run_cuts_its_batches_as_the_unbroken_one_did(tmp_path):
    def log_likelihood(mu):  # Its last digits depend on the size of the batch.
        if (seen.append(len(mu)) or sum(seen)) > allowed:
            raise KeyboardInterrupt
        return -(mu**2) + 1e-13 * len(mu)

    model, seen, allowed = ig.Model(log_likelihood, PRIORS, vectorized=True), [], np.inf
    unbroken = ig.fit(model, rng=0)
    seen, allowed = [], 900
    with pytest.raises(KeyboardInterrupt):
        ig.fit(model, rng=0, checkpoint=tmp_path / "calls")
    allowed = np.inf
    resumed = ig.fit(model, rng=0, checkpoint=tmp_path / "calls")
    np.testing.assert_array_equal(resumed.weights, unbroken.weights)


@pytest.fixture(scope="module")
def result():
    return ig.fit(ig.Model(lambda mu: -((mu - 1) ** 2) / 2, PRIORS, vectorized=True), rng=0)


def test_a_predictive_density_of_many_rows_is_never_held_whole(result, monkeypatch):
    monkeypatch.setattr("integrand.api.quantities.MOST_KEPT", 10**5)
    new = np.linspace(-2, 3, 3000)
    tracemalloc.start()
    found = result.log_predictive(lambda mu: -((new - mu[:, None]) ** 2) / 2, vectorized=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * len(result.weights) / 5
    # The posterior is N(1/2, 1/2), so the predictive density is N(1/2, 3/2).
    exact = stats.norm.logpdf(new, 0.5, 1.5**0.5) + np.log(2 * np.pi) / 2
    assert np.all(np.abs(found.value - exact) < 4.5 * found.error)
    alone = result.log_predictive(lambda mu: -((new[0] - mu) ** 2) / 2)
    assert (found.value[0], found.error[0]) == pytest.approx((alone.value, alone.error))
