"""Laplace's approximation, against textbook figures and closed forms."""

import numpy as np
import pytest
from scipy import special, stats

import integrand as ig

COUNTS = np.array([5, 6, 2, 5, 3])
TWENTY = np.array([4] * 15 + [3] * 5)


def gamma_poisson(counts=COUNTS, **derivatives):
    total, constant = counts.sum(), special.gammaln(counts + 1).sum()
    return ig.Model(
        lambda rate: total * np.log(rate) - len(counts) * rate - constant,
        {"rate": stats.gamma(2)},
        **derivatives,
    )


def exact(counts):
    shape = 2 + counts.sum()
    return (
        special.gammaln(shape) - shape * np.log(1 + len(counts)) - special.gammaln(counts + 1).sum()
    )


def normals(weights, means, sds):
    def log_density(x):
        return special.logsumexp(stats.norm.logpdf(x[:, None], means, sds), 1, weights)

    return ig.Model(log_density, {"x": ig.real()}, vectorized=True)


@pytest.fixture(scope="module")
def natural():
    return ig.laplace(gamma_poisson(), scale="natural", rng=0)


def test_textbook_evidence_and_mode(natural):
    assert exact(COUNTS) == pytest.approx(-11.3784, abs=5e-5)
    assert natural.log_evidence.value == pytest.approx(-11.3822, abs=5e-5)
    assert natural.normals[0].point["rate"] == pytest.approx(3.6667, abs=5e-5)
    assert 0.002 < natural.log_evidence.error < 0.02


@pytest.mark.parametrize("method", ["normal", "plug-in"])
def test_error_of_the_mean_is_its_distance_from_the_true_mean(natural, method):
    mean = natural.expect("rate", method=method)
    assert mean.value == pytest.approx(3.6667, abs=5e-5)
    assert mean.error == pytest.approx(3.8333 - 3.6667, abs=0.02)


@pytest.mark.parametrize("repeats", [1, 10, 100])
def test_gap_is_the_first_term_of_stirlings_series(repeats):
    counts = np.tile(COUNTS, repeats)
    found = ig.laplace(gamma_poisson(counts), scale="natural", check=False, rng=0)
    gap = exact(counts) - found.log_integral.value
    assert gap == pytest.approx(1 / (12 * (counts.sum() + 1)), rel=0.01)


def test_wald_interval_and_bic():
    model = gamma_poisson(TWENTY)
    result = ig.laplace(model, scale="natural", rng=0)
    assert result.normals[0].point["rate"] == pytest.approx(3.6190, abs=5e-5)
    assert result.normals[0].standard_errors["rate"] == pytest.approx(0.4151, abs=5e-5)
    wald, true = result.wald_interval("rate"), stats.gamma(77, scale=1 / 21).interval(0.95)
    assert wald.value == pytest.approx([2.8054, 4.4327], abs=5e-5)
    assert true == pytest.approx([2.8937, 4.5298], abs=5e-5)
    assert wald.error == pytest.approx(true - wald.value, abs=0.03)
    assert result.quantile("rate", [0.025, 0.975]).value == pytest.approx(wald.value, abs=1e-5)
    difference = -2 * result.log_evidence.value - ig.bic(model, 20, rng=0)
    assert difference == pytest.approx(1.68, abs=0.005)


def test_wald_interval_on_the_log_scale():
    wald = ig.laplace(gamma_poisson(), check=False, rng=0).wald_interval("rate", 0.9)
    assert wald.value == pytest.approx(23 / 6 * np.exp(stats.norm(0, 23**-0.5).interval(0.9)))
    assert np.isinf(wald.error).all()


@pytest.mark.parametrize("source", ["differences", "gradient", "hessian", "jax"])
@pytest.mark.parametrize(("scale", "power"), [("natural", 22), ("unconstrained", 23)])
def test_every_source_of_derivatives_gives_stirlings_formula(source, scale, power):
    constant = special.gammaln(COUNTS + 1).sum()
    derivatives = {"gradient": lambda rate: 21 / rate - 5, "hessian": lambda rate: -21 / rate**2}
    if source == "jax":
        jnp = pytest.importorskip("jax.numpy")
        model = ig.from_jax(
            lambda rate: 21 * jnp.log(rate) - 5 * rate - constant, {"rate": stats.gamma(2)}
        )
    else:
        used = ["differences", "gradient", "hessian"].index(source)
        model = gamma_poisson(**dict(list(derivatives.items())[:used]))
    variance = 22 / 36 if scale == "natural" else 1 / 23
    expected = power * np.log(power / 6) - power - constant + np.log(2 * np.pi * variance) / 2
    found = ig.laplace(model, scale=scale, check=False, rng=0).log_integral.value
    assert found == pytest.approx(expected, abs=1e-5)


def test_tierney_kadane_ratio_is_a_ratio_of_stirling_formulas(natural):
    def stirling(power):
        return (power / 6) ** power * np.exp(-power) * np.sqrt(power)

    found = natural.expect(lambda rate: np.array([rate, -(rate**2), 7]), method="tierney-kadane")
    expected = [stirling(23) / stirling(22), -stirling(24) / stirling(22), 7]
    assert found.value == pytest.approx(expected, rel=1e-5)
    assert abs(found.value[0] - 23 / 6) < 1e-3


def test_tierney_kadane_for_a_function_that_changes_sign(natural):
    # The Laplace integral of exp(s rate) is in proportion to (6 - s)^-23, whose log slope is 23/6.
    found = natural.expect(lambda rate: rate - 4, method="tierney-kadane")
    assert found.value == pytest.approx(23 / 6 - 4, abs=1e-4)
    assert found.error < 0.02


def test_mixture_weights_are_height_times_width():
    result = ig.laplace(normals([0.3, 0.7], [-6, 5], [0.2, 1.5]), rng=0)
    assert [mode.share.value for mode in result.modes] == pytest.approx([0.7, 0.3], abs=1e-5)
    assert all(mode.share.error < 0.02 for mode in result.modes)
    assert result.log_integral.value == pytest.approx(0, abs=1e-5)
    assert result.expect("x").value == pytest.approx(0.7 * 5 - 0.3 * 6, abs=1e-4)


def test_t_mixture_keeps_weights_heights_and_scales():
    result = ig.laplace(normals([0.3, 0.7], [-6, 5], [0.2, 1.5]), df=4, rng=0)
    excess = stats.norm.logpdf(0) - stats.t.logpdf(0, 4)
    assert result.log_integral.value == pytest.approx(excess, abs=1e-5)
    assert result.log_integral.error == pytest.approx(excess, abs=0.02)
    cuts = np.array([-6.5, 0, 8])
    expected = stats.t.cdf(cuts[:, None], 4, [-6, 5], [0.2, 1.5]) @ [0.3, 0.7]
    assert result.expect(lambda x: x < cuts).value == pytest.approx(expected, abs=3e-4)


def test_t_in_several_dimensions_has_f_distributed_radii():
    model = ig.Model(lambda x: -(x**2).sum() / 2, {"x": ig.real(3)})
    result = ig.laplace(model, df=5, check=False, rng=0)
    inside = result.expect(lambda x: x @ x / 3 < stats.f.ppf(0.8, 3, 5))
    assert inside.value == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    "model",
    [
        normals([0.4, 0.2, 0.4], [-2, 0, 2], [0.5, 2, 0.5]),  # mass at the saddle
        ig.Model(lambda x: stats.t.logpdf(x, 3), {"x": ig.real()}, vectorized=True),
        ig.Model(lambda x: (x - np.exp(x)).sum(-1), {"x": ig.real(2)}, vectorized=True),
    ],
)
def test_refining_recovers_most_of_the_missing_mass(model):
    plain, refined = (
        ig.laplace(model, refine=refine, check=False, rng=0).log_integral.value
        for refine in (False, True)
    )
    assert abs(refined) < abs(plain) / 4
    assert abs(plain) > 0.04


def test_natural_scale_reports_the_mass_outside_the_support():
    result = ig.laplace(gamma_poisson(np.array([0])), scale="natural", check=False, rng=0)
    assert f"{stats.norm.cdf(-1):.1%}"[:3] in repr(result)
    assert result.draws(1000, rng=0)["rate"].min() > 0


def test_unchecked_result_has_no_error_and_cannot_be_compared(natural):
    bare = ig.laplace(natural.model, scale="natural", check=False, rng=0)
    assert bare.log_evidence.value == natural.log_evidence.value
    assert bare.log_evidence.error == bare.expect("rate").error == np.inf
    assert bare.calls < natural.reference.calls
    with pytest.raises(ig.UnreliableError):
        ig.compare([bare, natural])


def test_a_reference_can_be_shared_but_not_between_models(natural):
    assert ig.laplace(natural.model, check=natural, rng=0).reference is natural.reference
    with pytest.raises(ig.IntegrandError, match="another model"):
        ig.laplace(gamma_poisson(), check=natural)


@pytest.mark.parametrize("option", [{"df": 0}, {"scale": "log"}, {"n_starts": 0}, {"check": "no"}])
def test_bad_options_are_named(option):
    with pytest.raises(ig.IntegrandError, match=next(iter(option))):
        ig.laplace(gamma_poisson(), **option)


def test_boundary_avoiding_prior_moves_a_scale_off_zero():
    def log_likelihood(tau):
        return -(tau**2) / 2

    with pytest.raises(ig.ModelError, match=r"tau\..*boundary_avoiding"):
        ig.laplace(ig.Model(log_likelihood, {"tau": stats.halfnorm()}), scale="natural", rng=0)
    model = ig.Model(log_likelihood, {"tau": ig.boundary_avoiding(ig.positive(), 4)})
    (mode,) = ig.find_modes(model, scale="natural", rng=0)
    assert mode.point["tau"] == pytest.approx((np.sqrt(17) - 1) / 4)  # 1/tau - tau - 1/2 = 0


@pytest.mark.parametrize(
    ("support", "scale", "mode"),
    [
        (ig.interval(-1, 1), None, 0),
        (ig.correlation(3), None, np.eye(3)),
        (ig.covariance(2), 5, 10 * np.eye(2)),
    ],
)
def test_boundary_avoiding_priors_are_normalised_and_peak_inside(support, scale, mode):
    model = ig.Model(lambda x: 0.0, {"x": ig.boundary_avoiding(support, scale)})
    assert ig.find_modes(model, scale="natural", rng=0)[0].point["x"] == pytest.approx(
        mode, abs=1e-4
    )
    # Quadrature uses the prior's density, and the reference its map from a standard normal.
    result = ig.quadrature(model, nodes=11, rng=0)
    assert result.log_evidence.value == pytest.approx(0, abs=1e-3)
    square = result.expect(lambda x: np.sum(x**2))
    assert square.error < 0.03 * square.value


def test_boundary_avoiding_prior_needs_a_scale():
    with pytest.raises(ig.ModelError, match="scale"):
        ig.boundary_avoiding(ig.positive())
