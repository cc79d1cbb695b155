"""Results under other priors match closed forms, and reweighting is used only where it is safe."""

import numpy as np
import pytest
from closed_forms import (
    SLEEP,
    assert_evidence,
    assert_near,
    measured,
    normal,
    t_test,
    t_test_log_factor,
)
from scipy import special, stats

import integrand as ig
from integrand.errors import OptionError

SEEN, SD = 0.6, 0.4
SCALES = np.geomspace(0.01, 100, 9)


@pytest.fixture(scope="module")
def result():
    return ig.fit(measured(SEEN, SD, stats.norm(0, 1)), rng=0)


def two_modes(prior):
    """Near zero the likelihood is a unit bump. At 40 there is one that is 30 times as heavy."""

    def log_likelihood(mu):
        return np.logaddexp(normal(mu, 0, 0.5), np.log(30) + normal(mu, 40, 1))

    return ig.Model(log_likelihood, {"mu": prior}, vectorized=True)


@pytest.mark.parametrize("scale", SCALES)
def test_evidence_and_posterior_follow_the_scale(result, scale):
    other = result.with_priors({"mu": stats.norm(0, scale)})
    assert_evidence(other, normal(SEEN, 0, np.hypot(scale, SD)))
    mean = other.expect("mu")
    assert_near(mean.value, mean.error, SEEN * scale**2 / (scale**2 + SD**2))
    # A wider normal outweighs a narrower one without bound, so it needs a new search.
    assert (other.calls > 0) if scale > 1.001 else (other.calls == 0 or scale < 0.3)


def test_reweighting_calls_no_likelihood_and_says_what_it_is():
    calls = []
    model = ig.Model(lambda mu: calls.append(mu) or normal(SEEN, mu, SD), {"mu": stats.norm(0, 50)})
    wide, before = ig.fit(model, rng=0), len(calls)
    narrow = wide.with_priors({"mu": stats.norm(0, 0.5)})
    assert_evidence(narrow, normal(SEEN, 0, np.hypot(0.5, SD)))
    assert "reweighted" in str(narrow)
    assert len(calls) == before and narrow.calls == 0
    assert narrow.smallest_basin > 10 * wide.smallest_basin
    assert abs(narrow.modes[0].point["mu"] - SEEN * 0.25 / 0.41) < 0.01


def test_a_reweighted_result_is_reweighted_again_and_reaches_a_tail(result):
    twice = result.with_priors({"mu": stats.norm(0, 0.9)}).with_priors({"mu": stats.norm(0, 0.6)})
    assert twice.calls == 0
    assert_evidence(twice, normal(SEEN, 0, np.hypot(0.6, SD)))
    shrink = 0.36 / 0.52
    tail = twice.expect(lambda mu: mu > 2, tolerance=1e-7, vectorized=True)
    assert_near(tail.value, tail.error, stats.norm.sf(2, SEEN * shrink, SD * shrink**0.5), 1e-7)


@pytest.mark.parametrize(
    ("low", "high", "is_free"), [(0.1, 1, True), (-1, 1, False), (2, 3, False)]
)
def test_a_support_that_shrinks_grows_or_moves(low, high, is_free):
    first = ig.fit(measured(SEEN, SD, stats.uniform(0, 1)), rng=1)
    other = first.with_priors({"mu": stats.uniform(low, high - low)})
    inside = stats.norm.sf(low, SEEN, SD) - stats.norm.sf(high, SEEN, SD)
    assert_evidence(other, np.log(inside / (high - low)))
    assert (other.calls == 0) == is_free
    assert other.draws(500, rng=0)["mu"].min() > low


@pytest.mark.parametrize(
    ("old", "new", "truth"),
    [
        (stats.uniform(-5, 10), stats.uniform(-5, 55), np.log(31 / 55)),
        (
            stats.norm(0, 2),
            stats.norm(0, 30),
            np.logaddexp(
                normal(0, 0, np.hypot(30, 0.5)), np.log(30) + normal(40, 0, np.hypot(30, 1))
            ),
        ),
    ],
)
def test_a_mode_that_the_old_prior_hid_is_found(old, new, truth):
    first = ig.fit(two_modes(old), rng=2)
    # The control: plain reweighting has even weights, and is wrong by more than two nats.
    ratio = new.logpdf(first.points["mu"]) - old.logpdf(first.points["mu"])
    assert first.log_evidence.value + special.logsumexp(ratio, b=first.weights) < truth - 2
    other = first.with_priors({"mu": new})
    assert_evidence(other, truth)
    assert abs(other.modes[0].point["mu"] - 40) < 0.5


def test_a_narrower_prior_that_sits_on_a_faint_mode_is_refitted():
    first = ig.fit(two_modes(stats.norm(0, 6)), rng=3)
    other = first.with_priors({"mu": stats.norm(20, 5)})
    parts = normal(0, 20, np.hypot(5, 0.5)), np.log(30) + normal(40, 20, np.hypot(5, 1))
    assert_evidence(other, np.logaddexp(*parts))


def test_a_vector_and_a_multivariate_prior():
    seen = np.array([0.3, -0.5, 1.0])
    first = ig.fit(measured(seen, SD, stats.norm(np.zeros(3), 5)), rng=4)
    narrow = first.with_priors({"mu": stats.norm(np.zeros(3), [1, 2, 3])})
    assert narrow.calls == 0
    assert_evidence(narrow, normal(seen, 0, np.hypot([1, 2, 3], SD)).sum())
    tied = 0.5 * (np.eye(3) + 1)
    truth = stats.multivariate_normal(cov=tied + SD**2 * np.eye(3)).logpdf(seen)
    assert_evidence(first.with_priors({"mu": stats.multivariate_normal(cov=tied)}), truth)


def test_a_flat_prior_becomes_proper_and_a_named_method_uses_its_reference():
    truth = normal(SEEN, 0, np.hypot(0.8, SD))
    flat = ig.fit(measured(SEEN, SD, ig.real()), rng=5)
    assert_evidence(flat.with_priors({"mu": stats.norm(0, 0.8)}), truth)
    for check in (True, False):
        rough = ig.laplace(measured(SEEN, SD, stats.cauchy(0, 1)), rng=5, check=check)
        assert_evidence(rough.with_priors({"mu": stats.norm(0, 0.8)}), truth)


def test_the_t_test_along_the_scale_of_its_prior():
    model = t_test(SLEEP, 1)
    effect, null = ig.fit(model, rng=6), ig.fit(model.fix(delta=0), rng=7)
    curve = ig.sensitivity(
        effect, lambda s: {"delta": stats.cauchy(0, s)}, SCALES, against=null, shared="sigma"
    )
    table = curve.table
    truth = [t_test_log_factor(SLEEP, scale) for scale in SCALES]
    assert_near(table.log_bayes_factor, table.log_bayes_factor_error, truth)
    assert list(curve.results) == list(table.index) == list(SCALES)
    assert np.count_nonzero(table.calls) <= 4

    pyplot = pytest.importorskip("matplotlib.pyplot")
    ax = curve.plot(pyplot.Figure().add_subplot())
    assert np.allclose(10 ** ax.lines[0].get_ydata(), table.bayes_factor)
    assert ax.get_xscale() == "log"


def test_a_fine_grid_needs_few_fits_and_keeps_a_mode_that_it_uncovers():
    scales = np.geomspace(1, 100, 21)
    first = ig.fit(two_modes(stats.norm(0, 1)), rng=9)
    table = ig.sensitivity(first, lambda s: {"mu": stats.norm(0, s)}, scales[::-1]).table
    truth = np.logaddexp(
        normal(0, 0, np.hypot(scales, 0.5)), np.log(30) + normal(40, 0, np.hypot(scales, 1))
    )
    assert_near(table.log_evidence, table.log_evidence_error, truth)
    assert np.count_nonzero(table.calls) <= 7


def test_a_prior_that_both_models_have_changes_in_both(result):
    blunt = ig.fit(measured(SEEN, 2, stats.norm(0, 1)), rng=8)
    scales = np.array([0.5, 4])
    table = ig.sensitivity(result, lambda s: {"mu": stats.norm(0, s)}, scales, against=blunt).table
    truth = normal(SEEN, 0, np.hypot(scales, SD)) - normal(SEEN, 0, np.hypot(scales, 2))
    assert_near(table.log_bayes_factor, table.log_bayes_factor_error, truth)


def test_a_family_of_whole_models(result):
    table = ig.sensitivity(result, lambda s: measured(SEEN, SD, stats.norm(0, s)), [3]).table
    assert_near(table.log_evidence, table.log_evidence_error, normal(SEEN, 0, np.hypot(3, SD)))


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"nu": stats.norm()}, "not among the parameters"),
        ({"mu": stats.norm([0, 0])}, "has shape"),
        ({"mu": ig.real()}, "bare support"),
        ({"mu": stats.norm}, "unfrozen"),
        ({}, "must map"),
        (stats.norm(), "must map"),
    ],
)
def test_bad_priors_are_refused(result, priors, message):
    for subject in (result, result.model):
        with pytest.raises(ig.IntegrandError, match=message):
            subject.with_priors(priors)


def test_other_mistakes_are_refused(result):
    with pytest.raises(OptionError, match="tolerence"):
        result.with_priors({"mu": stats.norm(0, 0.9)}, tolerence=1)
    with pytest.raises(OptionError, match="part of log_prior"):
        t_test(SLEEP, 1).with_priors({"sigma": stats.expon()})
    with pytest.raises(OptionError, match="finite numbers"):
        ig.sensitivity(result, lambda s: {"mu": stats.norm(0, s)}, [])
    with pytest.raises(OptionError, match="holds one fit"):
        ig.sensitivity(result, lambda s: {"mu": stats.norm(0, s)}, [2, 9], checkpoint="calls")
    with pytest.raises(ig.ModelError, match="invalid arguments"):
        ig.sensitivity(result, lambda s: {"mu": stats.norm(0, s)}, [0, 1])
