"""A loaded result does all that needs no call of the model, and refuses the rest."""

import numpy as np
import pytest
from closed_forms import SLEEP, assert_evidence, measured, normal, t_test
from scipy import stats

import integrand as ig
from integrand.errors import OptionError
from integrand.model.declare import from_plain


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(result):
        result.save(tmp_path / "result")
        return ig.load(tmp_path / "result")

    return reloaded


def test_other_priors_and_a_hypothesis_from_a_file(reloaded):
    loaded = reloaded(ig.fit(measured(0.6, 0.4, stats.cauchy(0, scale=2)), rng=0))
    narrow = reloaded(loaded.with_priors({"mu": stats.norm(0, 1)}))
    narrower = narrow.with_priors({"mu": stats.Normal(mu=0, sigma=0.8)})
    truth, shrink = normal(0.6, 0, 0.8**0.5), 0.8
    assert_evidence(narrower, truth)
    positive = reloaded(reloaded(narrower).restrict(lambda mu: mu > 0, vectorized=True))
    assert_evidence(positive, truth + np.log(2 * stats.norm.sf(0, 0.6 * shrink, 0.4 * shrink**0.5)))
    with pytest.raises(OptionError, match="needs the model"):
        narrow.with_priors({"mu": stats.norm(0, 2)})
    with pytest.raises(OptionError, match="needs the model"):
        positive.with_priors({"mu": stats.norm(0.1, 0.5)})


def test_a_t_test_from_files_equals_the_one_in_memory(reloaded):
    model = t_test(SLEEP, 1)
    live = [ig.fit(model, rng=1), ig.fit(model.fix(delta=0), rng=2)]

    def table(effect, null):
        other = effect.with_priors({"delta": stats.cauchy(0, 2)})
        positive = other.restrict(lambda delta: delta > 0, vectorized=True)
        return ig.compare([reloaded(positive), other, null], shared="sigma")

    assert np.allclose(table(*map(reloaded, live)), table(*live))
    with pytest.raises(ig.ImproperPriorError, match="before they are saved"):
        ig.compare([reloaded(live[0]), live[1]], shared="delta")


def test_a_prior_that_log_prior_is_tied_to_stays_with_the_model(reloaded):
    """Its constant of two is right only for the prior that it was written for."""
    model = ig.Model(
        lambda mu: normal(0.3, mu, 1),
        {"mu": stats.norm()},
        log_prior=lambda mu: np.where(mu > 0, np.log(2), -np.inf),
        vectorized=True,
    )
    result, shifted = ig.fit(model, rng=3), {"mu": stats.norm(0.3, 0.7)}
    with pytest.raises(OptionError, match="needs the model"):
        reloaded(result).with_priors(shifted)
    with pytest.raises(ig.ImproperPriorError, match="integrates to"):
        _ = result.with_priors(shifted).log_evidence


def test_a_file_can_name_only_a_distribution():
    with pytest.raises(ig.ModelError, match="unknown family"):
        from_plain("mu", {"family": "describe", "args": [], "kwds": {}})
