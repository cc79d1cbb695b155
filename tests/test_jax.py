"""JAX models keep their precision, and their derivatives are used."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import integrand as ig
from benchmarks.harness import PROBLEMS, build_model

DATA = np.random.default_rng(0).normal(1e4, 1, 50)
PRIOR = {"mu": stats.norm(1e4, 10)}


def test_numpy_data_stay_in_double_precision():
    model = ig.from_jax(lambda mu: -0.5 * jnp.sum((DATA - mu) ** 2), PRIOR)
    assert model.log_likelihood(mu=1e4) == pytest.approx(
        -0.5 * np.sum((DATA - 1e4) ** 2), rel=1e-13
    )


def test_data_that_jax_has_rounded_are_refused():
    rounded = jnp.asarray(DATA - 1e4)
    with pytest.raises(ig.ModelError, match="float32"):
        ig.from_jax(lambda mu: -0.5 * jnp.sum((rounded - mu) ** 2), PRIOR)


def test_a_likelihood_that_is_not_summed_is_refused():
    with pytest.raises(ig.ModelError, match=r"shape \(50,\)"):
        ig.from_jax(lambda mu: -0.5 * (DATA - mu) ** 2, PRIOR)


def test_gradients_save_calls():
    problem = PROBLEMS["regression"]()
    with_gradients, without = (
        ig.fit(build_model(problem, kind), rng=0) for kind in ("jax", "vectorized")
    )
    assert with_gradients.calls < 0.6 * without.calls
    evidence = with_gradients.log_evidence
    assert abs(evidence.value - problem.log_evidence) < 4.5 * evidence.error
