"""Our float64 work and the user's float32 work on the same NumPy arrays leave each other alone."""

import numpy as np
import pytest
from scipy import stats

import integrand as ig

jax = pytest.importorskip("jax")
jnp = jax.numpy

PRIORS = {"mu": stats.norm(), "shift": stats.norm()}


def by_jax(function):
    return ig.from_jax(function, PRIORS)


def by_numpyro(function):
    numpyro = pytest.importorskip("numpyro")

    def model():
        values = [numpyro.sample(name, numpyro.distributions.Normal()) for name in PRIORS]
        numpyro.factor("data", function(*values))

    return ig.from_numpyro(model, factors="likelihood")


@pytest.mark.parametrize(
    ("build", "is_compiled", "is_marginal"),
    [
        (by_jax, False, False),
        (by_jax, True, False),
        (by_jax, False, True),
        (by_numpyro, True, False),
        pytest.param(by_numpyro, False, True, marks=pytest.mark.slow),
    ],
)
def test_work_in_float32_before_and_after_shares_no_data(build, is_compiled, is_marginal):
    y, rows = np.array([0.3, 1.9, 1.1, 0.8]), np.array([1, 0, 0, 1])

    def log_likelihood(mu, shift):
        means = jnp.full(2, mu + shift)[rows]
        return -jnp.sum((y - means) ** 2 + np.log(2 * np.pi)) / 2

    function, kept = jax.jit(log_likelihood) if is_compiled else log_likelihood, []

    def users_own():
        kept.append(jax.jit(jax.grad(lambda mu: function(mu, 0.0))))
        assert kept[-1](0.1).dtype == np.float32
        assert all(c.dtype == np.float32 for c in jax.make_jaxpr(lambda x: x + y)(1.0).consts)

    with jax.enable_x64(False):
        users_own()
        model = build(function)
        users_own()
        if is_marginal:
            model = ig.marginalize(model, ["shift"])
            found = model.log_likelihood(mu=0.1)
            exact = stats.multivariate_normal(cov=1 + np.eye(4)).logpdf(y - 0.1)
        else:
            found, exact = model.log_likelihood(mu=0.1, shift=0), stats.norm.logpdf(y, 0.1).sum()
        assert found == pytest.approx(exact, rel=1e-12)
        users_own()


@pytest.mark.parametrize("level", [0, 1e5, 1e8])
def test_rounded_data_inside_a_compiled_function_are_refused(level):
    y = (level + np.array([0.3, 1.9])).astype(np.float32)
    with pytest.raises(ig.ModelError, match="float32"):
        by_jax(jax.jit(lambda mu: -jnp.sum((y - mu) ** 2)))


def test_data_that_float32_holds_exactly_are_taken():
    y = np.array([0, 0.25, 1e5 + 0.5, 1234567], np.float32)
    assert by_jax(lambda mu: jnp.sum(y * mu)).log_likelihood(mu=1, shift=0) == 1334567.75
