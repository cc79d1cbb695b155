"""Point nulls, inequalities and shared improper priors give the Bayes factors that are known."""

import math

import numpy as np
import pytest
from closed_forms import (
    SLEEP,
    assert_evidence,
    assert_near,
    measured,
    normal,
    one_sided_log_factor,
    t_test,
    t_test_log_factor,
)
from scipy import integrate, stats

import integrand as ig
from integrand.errors import OptionError

SCALE = 2**-0.5


def assert_factor(first, second, truth, shared):
    table = ig.compare([first, second], shared=shared).sort_index()
    assert_near(-np.diff(table.log_evidence)[0], np.hypot(*table.log_evidence_error), truth)


@pytest.fixture(scope="module")
def sleep():
    model = t_test(SLEEP, SCALE)
    return ig.fit(model, rng=0), ig.fit(model.fix(delta=0), rng=1)


@pytest.mark.parametrize("data", [SLEEP, SLEEP - 1.3], ids=["clear", "faint"])
def test_the_default_t_test(data):
    model = t_test(data, SCALE)
    effect, null = ig.fit(model, rng=0), ig.fit(model.fix(delta=0), rng=1)
    assert_factor(effect, null, t_test_log_factor(data, SCALE), "sigma")
    above, below = (one_sided_log_factor(data, SCALE, sign) for sign in (1, -1))
    positive = effect.restrict(lambda delta: delta > 0, vectorized=True)
    assert positive.calls == 0
    assert_factor(positive, null, above, "sigma")
    assert_factor(effect.restrict(lambda delta: delta < 0, vectorized=True), null, below, "sigma")
    half = model.with_priors({"delta": stats.halfcauchy(0, SCALE)})
    assert_factor(ig.fit(half, rng=2), null, above, ["sigma"])


@pytest.mark.parametrize("size", [3, pytest.param(6, marks=pytest.mark.slow)])
def test_an_ordered_hypothesis(size):
    seen = np.linspace(-0.5, 0.5, size)
    model = measured(seen, 0.5, stats.norm(np.zeros(size), 1))
    # The posterior's chance of the order, by integrating one entry after another on a grid.
    grid, below = np.linspace(-5, 5, 20001), 1.0
    for mean in 0.8 * seen:
        density = below * stats.norm.pdf(grid, mean, 0.2**0.5)
        below = integrate.cumulative_trapezoid(density, grid, initial=0)
    truth = normal(seen, 0, 1.25**0.5).sum() + np.log(below[-1] * math.factorial(size))

    def is_rising(mu):
        return mu[..., 1:] > mu[..., :-1]

    rising = model.restrict(is_rising, vectorized=True)
    assert_evidence(ig.fit(rising, rng=3), truth)
    assert_evidence(ig.fit(model, rng=4).restrict(is_rising, vectorized=size > 3), truth)


def test_conditions_combine_with_each_other_with_fix_and_with_other_priors():
    model = ig.Model(
        lambda a, b: normal(0.5, a, 1) + normal(0, b, 1), {"a": stats.norm(), "b": stats.norm()}
    )
    band = model.restrict(lambda a, b: a > b).restrict(lambda a: a < 2)
    held = band.with_priors({"a": stats.uniform(-5, 10)}).fix(b=0.3)
    inside = stats.norm.cdf(2, 0.5) - stats.norm.cdf(0.3, 0.5)
    assert_evidence(ig.fit(held, rng=5), np.log(inside / 1.7) + normal(0, 0.3, 1))
    on_edge = model.restrict(lambda a: a > 0).fix(a=0)
    assert_evidence(ig.fit(on_edge, rng=6), normal(0.5, 0, 1) + normal(0, 0, 2**0.5))


def test_a_condition_on_a_parameter_that_log_prior_holds():
    model = ig.Model(
        lambda theta: normal(1, theta, 1),
        {"mu": stats.norm(), "theta": ig.real()},
        log_prior=lambda mu, theta: normal(theta, mu, 1),
        vectorized=True,
    )
    chances = stats.norm.sf(1, 2 / 3, (2 / 3) ** 0.5) / stats.norm.sf(1, 0, 2**0.5)
    found = ig.fit(model, rng=7).restrict(lambda theta: theta > 1, vectorized=True)
    assert_evidence(found, normal(1, 0, 3**0.5) + np.log(chances))


def test_a_named_method_takes_a_restricted_model():
    model = measured(0.3, 1, stats.norm()).restrict(lambda mu: mu > 0, vectorized=True)
    found = ig.laplace(model, rng=8).log_evidence
    truth = normal(0.3, 0, 2**0.5) + np.log(2 * stats.norm.sf(0, 0.15, 0.5**0.5))
    assert_near(found.value, found.error, truth, largest=1)


def test_bad_conditions_are_refused():
    model = measured(0.3, 1, stats.norm())
    with pytest.raises(ig.ModelError, match="true or false"):
        ig.fit(model.restrict(lambda mu: mu - 1), rng=0)
    with pytest.raises(ig.ModelError, match="takes"):
        model.restrict(lambda nu: nu > 0)
    with pytest.raises(OptionError, match="takes none"):
        model.restrict(lambda: True)
    with pytest.raises(ig.ModelError, match="must be a function"):
        model.restrict("mu > 0")


def test_a_hypothesis_that_is_too_rare_to_normalise_has_no_evidence():
    result = ig.fit(measured(np.arange(12.0), 0.1, stats.norm(np.zeros(12), 9)), rng=0)
    rising = result.restrict(lambda mu: np.diff(mu) > 0, vectorized=True)
    with pytest.raises(ig.ImproperPriorError, match="too few to normalise"):
        _ = rising.log_evidence


def spread_only(support, log_prior):
    model = ig.Model(
        lambda sigma: normal(SLEEP, 0, sigma[:, None]).sum(1),
        {"sigma": support},
        log_prior=log_prior,
        vectorized=True,
    )
    return ig.fit(model, rng=9)


def test_an_improper_prior_must_be_declared_and_must_be_the_same(sleep):
    effect, null = sleep
    with pytest.raises(ig.ImproperPriorError, match="shared="):
        ig.compare([effect, null])
    with pytest.raises(OptionError, match="may have an improper prior"):
        ig.compare([effect, null], shared=["sigma", "delta"])
    for support, log_prior, message in [
        (ig.positive(), None, "its log is"),
        (ig.positive(), lambda sigma: np.log(2 / sigma), "its log is"),
        (ig.interval(0.1, np.inf), lambda sigma: -np.log(sigma), "support"),
    ]:
        with pytest.raises(ig.ImproperPriorError, match=message):
            ig.compare([effect, spread_only(support, log_prior)], shared="sigma")
    wide = effect.restrict(lambda sigma: sigma > 0.5, vectorized=True)
    with pytest.raises(ig.ImproperPriorError, match="may name only"):
        ig.compare([wide, null], shared="sigma")


def with_mean(log_prior):
    model = ig.Model(
        lambda mu, sigma: normal(SLEEP, mu[:, None], sigma[:, None]).sum(1),
        {"mu": ig.real(), "sigma": ig.positive()},
        log_prior=log_prior,
        vectorized=True,
    )
    return ig.fit(model, rng=10)


def test_the_rest_of_log_prior_must_be_proper_given_the_shared_parameters(sleep):
    def log_prior(mu, sigma):
        return -np.log(np.pi * SCALE * sigma**2 * (1 + (mu / (SCALE * sigma)) ** 2))

    assert_factor(with_mean(log_prior), sleep[1], t_test_log_factor(SLEEP, SCALE), "sigma")
    for wrong in (lambda mu, sigma: log_prior(mu, sigma) + 1, lambda sigma: -np.log(sigma), None):
        with pytest.raises(ig.ImproperPriorError):
            ig.compare([with_mean(wrong), sleep[1]], shared="sigma")
