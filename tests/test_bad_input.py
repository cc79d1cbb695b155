"""Untidy functions are accepted, and mistakes are named."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig
from integrand.model.functions import MAX_BATCH

NORMAL = {"x": stats.norm(0, 2)}
TRUTH = stats.norm(0, 5**0.5).logpdf(1) + np.log(2 * np.pi) / 2


def bump(x):
    return -0.5 * (x - 1) ** 2


def fit(function, parameters=NORMAL, **options):
    return ig.fit(ig.Model(function, parameters, **options), rng=0)


def assert_near(evidence, truth):
    assert abs(evidence.value - truth) < 4.5 * evidence.error < 0.05


def changes_its_argument(x):
    x -= 1
    x *= x
    return -0.5 * x.sum(-1)


@pytest.mark.parametrize("wrap", [float, np.float32, np.atleast_1d, lambda v: [v]])
def test_any_kind_of_number_may_be_returned(wrap):
    assert_near(fit(lambda x: wrap(bump(x) - 500)).log_evidence, TRUTH - 500)


def test_integers_may_be_returned():
    assert_near(fit(lambda x: int(x > 0)).log_evidence, np.log((1 + np.e) / 2))


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_function_may_change_its_arguments(vectorized):
    result = fit(changes_its_argument, {"x": stats.norm(np.zeros(2), 2)}, vectorized=vectorized)
    assert_near(result.log_evidence, 2 * TRUTH)


def test_overflow_far_from_the_mass_is_reported_and_harmless():
    def log_likelihood(x):
        return bump(x) + 0 * math.exp(100 * abs(x))

    result = fit(log_likelihood, {"x": stats.uniform(-50, 100)})
    assert_near(result.log_evidence, np.log((2 * np.pi) ** 0.5 / 100))
    assert "NaN at" in str(result)


MISTAKES = {
    "where the posterior has mass": lambda: fit(lambda x: bump(x) + 0 * np.log(x)),
    r"NaN or \+inf at x=": lambda: fit(lambda x: np.nan if 1.2 < x < 1.25 else bump(x)),
    r"is \+inf at x=": lambda: fit(lambda x: np.inf if x > 2 else bump(x)),
    r"shape \(3,\) at x=.*Sum over": lambda: fit(lambda x: bump(x) * np.ones(3)),
    r"shape \(3,\).*Sum over": lambda: fit(
        lambda x: bump(x)[:, None] * np.ones(3), vectorized=True
    ),
    "first axis must be the batch": lambda: fit(lambda x: bump(x).sum(), vectorized=True),
    "points must not be mixed": lambda: fit(lambda x: bump(x - x.mean()), vectorized=True),
    "real numbers, not None": lambda: fit(lambda x: None),
    r"takes \['y'\], but the parameters are \['x'\]": lambda: fit(lambda y: 0),
    "'x' is discrete": lambda: fit(bump, {"x": stats.poisson(3)}),
    "'x' is unfrozen": lambda: fit(bump, {"x": stats.norm}),
    "'x' has invalid arguments": lambda: fit(bump, {"x": stats.norm(0, -1)}),
    "not a supported prior": lambda: fit(bump, {"x": (0, 1)}),
    "no finite log density": lambda: fit(lambda x: np.full(len(x), -np.inf), vectorized=True),
    "no finite.*NaN at x=": lambda: fit(lambda x: x * np.nan, vectorized=True),
    "noisy": lambda: fit(lambda x, rng=np.random.default_rng(0): bump(x) + rng.normal(0, 0.01)),  # noqa: B008
    "does not integrate.*along y": lambda: fit(bump, {"x": ig.real(), "y": ig.real()}),
    "does not integrate.*along x, y": lambda: fit(
        lambda x, y: bump(x + y), {"x": ig.real(), "y": ig.real()}
    ),
    "does not integrate.*along x": lambda: fit(lambda x: -np.logaddexp(0, -x), {"x": ig.real()}),
    "does not integrate.*along s": lambda: fit(lambda s: -np.log(s) - s, {"s": ig.positive()}),
    "does not integrate.*along t": lambda: fit(lambda t: -np.log1p(t), {"t": ig.positive()}),
    "gradient does not match": lambda: fit(bump, gradient=lambda x: 2 * (1 - x) + 1),
    "limit is": lambda: fit(lambda x: 1 / 0, {"x": ig.real(100_000)}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ig.ModelError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize("vectorized", [False, True])
def test_an_exception_keeps_its_traceback_and_gains_the_point(vectorized):
    def fragile(x):
        if np.any(x > 3):
            raise KeyError("mine")
        return bump(x)

    with pytest.raises(KeyError, match="mine") as caught:
        fit(fragile, vectorized=vectorized)
    assert caught.traceback[-1].name == "fragile"
    assert float(caught.value.__notes__[0].split("x=")[1].rstrip(".")) > 3


@pytest.mark.parametrize(
    "options",
    [
        {"tolerance": 0},
        {"min_ess": -1},
        {"max_calls": "many"},
        {"n_starts": 0.5},
        {"start": {"y": 1}},
        {"start": [1.0]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ig.IntegrandError, match=r"tolerance|min_ess|max_calls|start|'y'"):
        ig.fit(ig.Model(bump, NORMAL), **options)


IMPROPER = {
    "have no prior": (ig.positive(), None),
    r"integrates to 0\.(49|50?)": (ig.positive(), lambda x: stats.norm.logpdf(x, 0, 2)),
    r"integrates to 0\.16": (ig.ordered(3), lambda x: stats.norm.logpdf(x).sum(-1)),
    r"integrates to 1\.0[45]": (ig.real(), lambda x: stats.norm.logpdf(x) + 0.05),
    "does not integrate": (ig.positive(), lambda x: -np.log(x)),
}


@pytest.mark.parametrize("message", IMPROPER)
def test_a_prior_that_does_not_integrate_to_one_gives_no_evidence(message):
    support, log_prior = IMPROPER[message]
    calls = []

    def log_likelihood(x):
        calls.append(len(x))
        return -50 * ((x - 2) ** 2).reshape(len(x), -1).sum(1)

    result = fit(log_likelihood, {"x": support}, log_prior=log_prior, vectorized=True)
    with pytest.raises(ig.ImproperPriorError, match=message):
        _ = result.log_evidence
    assert sum(calls) == result.calls
    assert np.isfinite(result.log_integral.error) and "no evidence" in str(result)


def test_a_truncation_that_matters_only_away_from_the_posterior_is_caught():
    parameters = {"centre": stats.norm(0, 5), "x": ig.positive()}
    result = fit(
        lambda x: bump(x - 9),
        parameters,
        log_prior=lambda centre, x: stats.norm.logpdf(x, centre),
        vectorized=True,
    )
    with pytest.raises(ig.ImproperPriorError):
        _ = result.log_evidence


def test_a_normalised_constraint_on_declared_priors_is_accepted():
    result = fit(bump, log_prior=lambda x: np.where(x > 0, np.log(2), -np.inf), vectorized=True)
    assert_near(result.log_evidence, TRUTH + np.log(2) + special.log_ndtr(0.8**0.5))


def test_a_forgotten_batch_axis_gets_advice():
    with pytest.raises(ValueError, match=r"(?s)broadcast.*leading batch axis.*x\[:, None\]"):
        fit(lambda x: -((x - np.arange(7)) ** 2).sum(), vectorized=True)


def test_batches_are_capped():
    sizes = []
    model = ig.Model(lambda x: sizes.append(len(x)) or bump(x), NORMAL, vectorized=True)
    result = ig.fit(model, rng=0, min_ess=20_000)
    assert max(sizes) == MAX_BATCH and sum(sizes) == result.calls


def test_a_run_is_silent_and_leaves_global_state_alone():
    script = """
import sys, time, warnings, numpy as np
from scipy import stats
import integrand as ig
assert not {"pandas", "jax", "tqdm"} & set(sys.modules)
import jax
def state():
    legacy = np.random.get_state()[1].tolist()
    return legacy, list(warnings.filters), np.geterr(), jax.config.jax_enable_x64
before = state()
ig.fit(ig.from_jax(lambda x: -x * x, {"x": stats.norm()}))
slow = lambda x: time.sleep(0.05) or -np.exp(x)
ig.fit(ig.Model(slow, {"x": stats.norm(0, 300)}, vectorized=True))
assert state() == before
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")
