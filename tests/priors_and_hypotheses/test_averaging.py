"""Averages over models match a spike-and-slab closed form, with errors that cover."""

import numpy as np
import pytest
from closed_forms import assert_near, measured, normal
from scipy import special, stats

import integrand as ig
from integrand.errors import OptionError

SEEN, ODDS = 1.5, {"slab": 1, "spike": 2}
MODEL = measured(SEEN, 1, stats.norm(0, 2))
SLAB = special.expit(normal(SEEN, 0, 5**0.5) - normal(SEEN, 0, 1) - np.log(2))


@pytest.fixture(scope="module")
def results():
    return {"slab": ig.fit(MODEL, rng=0), "spike": ig.fit(MODEL.fix(mu=0))}


def test_means_and_predictive_densities(results):
    mixed = ig.average(results, prior=ODDS)
    mean = mixed.expect(lambda mu: [mu, mu == 0])
    assert_near(mean.value, mean.error, [SLAB * 0.8 * SEEN, 1 - SLAB])
    new = np.array([-1.0, 3.0])
    truth = SLAB * stats.norm.pdf(new, 1.2, 1.8**0.5) + (1 - SLAB) * stats.norm.pdf(new)
    found = mixed.log_predictive(lambda mu: normal(new, mu, 1))
    assert_near(found.value, found.error, np.log(truth))
    each = mixed.expect({"slab": "mu", "spike": lambda: 7.0})
    assert_near(each.value, each.error, SLAB * 1.2 + (1 - SLAB) * 7)


def test_the_error_includes_that_of_the_probabilities():
    # With a Cauchy prior Laplace's evidence is biased, and its error says so.
    rough = ig.laplace(measured(SEEN, 1, stats.cauchy(0, 0.3)), rng=1)
    mixed = ig.average({"slab": rough, "spike": ig.fit(MODEL.fix(mu=0))})
    found = mixed.expect({"slab": lambda: 0.0, "spike": lambda: 1.0})
    evidence = special.voigt_profile(SEEN, 1, 0.3)
    truth = 1 / (1 + evidence / stats.norm.pdf(SEEN))
    assert 0.01 < abs(found.value - truth) < 1.5 * found.error


def test_predictions_mix_the_models(results):
    draws = ig.average(results, prior=ODDS).predict(lambda mu, rng: rng.normal(mu), 2000, rng=0)

    def cdf(x):
        return SLAB * stats.norm.cdf(x, 1.2, 1.8**0.5) + (1 - SLAB) * stats.norm.cdf(x)

    for half in np.split(draws, 2):
        assert stats.kstest(half, cdf).pvalue > 1e-3 > stats.kstest(half, "norm").pvalue


def test_mistakes_are_refused(results):
    mixed = ig.average(results)
    with pytest.raises(OptionError, match="the models are"):
        mixed.expect({"slab": "mu"})
    with pytest.raises(OptionError, match="different shapes"):
        mixed.expect({"slab": "mu", "spike": lambda: [0, 0]})
