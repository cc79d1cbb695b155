"""Batches have few shapes, fit the memory, and take the data as arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import integrand as ig
from integrand.adapters.jax_batches import LARGE_DATA, LEAST_FOLDED, Batched, largest_batch

X = np.random.default_rng(0).normal(size=(20_000, 5))


def logistic():
    return ig.from_jax(
        lambda beta: -jnp.logaddexp(0, jnp.dot(X, beta)).sum(), {"beta": stats.norm(np.zeros(5))}
    )


@pytest.mark.parametrize("memory", [2e7, 2e8])
def test_a_batch_fits_by_the_compilers_own_count(memory):
    batched = logistic().likelihood._with_gradient
    compiled = batched.for_size(largest_batch(batched.function.jaxpr, memory))
    assert memory / 200 < compiled.memory_analysis().temp_size_in_bytes < memory


def test_a_batch_has_at_least_one_point():
    assert largest_batch(logistic().likelihood._value.function.jaxpr, 1) == 1


def in_numpyro():
    numpyro = pytest.importorskip("numpyro")

    def model():
        beta = numpyro.sample("beta", numpyro.distributions.Normal().expand([5]))
        numpyro.sample(
            "y", numpyro.distributions.Bernoulli(logits=jnp.dot(X, beta)), obs=X[:, 0] > 9
        )

    return ig.from_numpyro(model)


def compiled_by_the_user():
    function = jax.jit(lambda beta: -jnp.logaddexp(0, jnp.dot(X, beta)).sum())
    return ig.from_jax(function, {"beta": stats.norm(np.zeros(5))})


@pytest.mark.parametrize("build", [logistic, in_numpyro, compiled_by_the_user])
def test_data_are_arguments_of_the_compiled_code(build, monkeypatch):
    compiled, for_size = [], Batched.for_size
    monkeypatch.setattr(
        Batched, "for_size", lambda *a: compiled.append(for_size(*a)) or compiled[-1]
    )
    exact = -np.logaddexp(0, X.sum(1)).sum()
    assert build().log_likelihood(beta=np.ones(5)) == pytest.approx(exact, rel=1e-12)
    assert compiled[-1].memory_analysis().argument_size_in_bytes >= X.nbytes


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="It needs an accelerator.")
def test_an_accelerator_compiles_two_shapes_and_agrees_with_the_cpu():
    model = logistic()
    there = ig.fit(model, rng=0).log_evidence
    assert len(model.likelihood._value.compiled) == 1
    assert len(model.likelihood._with_gradient.compiled) == 1
    with jax.default_device(jax.devices("cpu")[0]):
        here = ig.fit(logistic(), rng=0).log_evidence
    assert abs(here.value - there.value) < 4.5 * np.hypot(here.error, there.error)


def test_what_depends_on_long_data_alone_is_computed_once():
    counts = np.random.default_rng(0).poisson(3, LEAST_FOLDED)
    model = ig.from_jax(
        lambda rate: jax.scipy.stats.poisson.logpmf(counts, rate).sum(), {"rate": stats.gamma(3)}
    )
    exact = stats.poisson.logpmf(counts, 2.5).sum()
    assert model.log_likelihood(rate=2.5) == pytest.approx(exact, rel=1e-12)
    assert "lgamma" not in str(model.likelihood._value.function.jaxpr)


def test_large_data_are_padded_little():
    x = np.random.default_rng(0).normal(size=(LARGE_DATA // 800 + 1, 100))
    model = ig.from_jax(lambda beta: -(jnp.dot(x, beta) ** 2).sum(), {"beta": ig.real(100)})
    beta = np.random.default_rng(1).normal(size=(9, 100))
    np.testing.assert_allclose(model.likelihood({"beta": beta}, 9), -((beta @ x.T) ** 2).sum(1))
    assert sorted(model.likelihood._value.compiled) == [1, 8]
