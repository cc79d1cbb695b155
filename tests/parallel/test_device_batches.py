"""Batches on an accelerator have few shapes, and fit its memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import integrand as ig
from integrand.adapters.jax_memory import largest_batch

X = np.random.default_rng(0).normal(size=(20_000, 5))


def logistic():
    return ig.from_jax(
        lambda beta: -jnp.logaddexp(0, jnp.dot(X, beta)).sum(), {"beta": stats.norm(np.zeros(5))}
    )


@pytest.mark.parametrize("memory", [2e7, 2e8])
def test_a_batch_fits_by_the_compilers_own_count(memory):
    density = logistic().likelihood
    size = largest_batch(density._with_gradient, 5, density.data, 4096, memory)
    with jax.enable_x64(True):
        compiled = density._with_gradient.lower(np.zeros((size, 5)), density.data).compile()
    assert memory / 200 < compiled.memory_analysis().temp_size_in_bytes < memory


def test_a_batch_is_between_one_point_and_the_most():
    density = logistic().likelihood
    assert [largest_batch(density._value, 5, density.data, 256, m) for m in (1, np.inf)] == [1, 256]


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="It needs an accelerator.")
def test_an_accelerator_compiles_two_shapes_and_agrees_with_the_cpu():
    model = logistic()
    there = ig.fit(model, rng=0).log_evidence
    assert model.likelihood._value._cache_size() == 1
    assert model.likelihood._with_gradient._cache_size() == 1
    with jax.default_device(jax.devices("cpu")[0]):
        here = ig.fit(logistic(), rng=0).log_evidence
    assert abs(here.value - there.value) < 4.5 * np.hypot(here.error, there.error)
