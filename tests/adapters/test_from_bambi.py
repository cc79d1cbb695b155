import numpy as np
import pandas as pd
import pytest
from prior_checks import assert_evidence, assert_gradient
from scipy import stats

import integrand as ig
from integrand.adapters.draws import as_chains
from integrand.views.arviz import inference_data

bmb = pytest.importorskip("bambi")

rng = np.random.default_rng(3)
DATA = pd.DataFrame({"x": rng.normal(4, 1, 30), "g": np.repeat(list("abc"), 10)})
DATA["y"] = 1 + DATA["x"] / 2 + rng.normal(size=30)


def test_a_regression_agrees_with_the_same_model_by_hand():
    priors = {
        "Intercept": bmb.Prior("Normal", mu=2, sigma=3),
        "x": bmb.Prior("Normal", mu=0, sigma=2),
        "sigma": bmb.Prior("HalfStudentT", nu=4, sigma=1),
    }
    result = ig.fit(ig.from_pymc(bmb.Model("y ~ x", DATA, priors=priors)), rng=0)
    x, y = DATA["x"].to_numpy(), DATA["y"].to_numpy()

    def log_likelihood(centre, slope, sigma):
        mean = centre[:, None] + slope[:, None] * (x - x.mean())
        return stats.norm.logpdf(y, mean, sigma[:, None]).sum(1)

    priors = {"centre": stats.norm(2, 3), "slope": stats.norm(0, 2), "sigma": ig.positive()}
    by_hand = ig.Model(
        log_likelihood,
        priors,
        log_prior=lambda sigma: np.log(2) + stats.t.logpdf(sigma, 4),
        vectorized=True,
    )
    hand = ig.fit(by_hand, tolerance=0.001, rng=0)
    assert_evidence(result, hand.log_evidence.value)
    ours, theirs = (
        result.expect("Intercept"),
        hand.expect(lambda centre, slope: centre - slope * x.mean()),
    )
    assert abs(ours.value - theirs.value) < 5 * np.hypot(ours.error, theirs.error)
    assert list(result.summary().index) == ["sigma", "x", "Intercept"]
    assert result.expect("mu").value.shape == (30,)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + (x|g)", "gaussian"),
        pytest.param("g ~ x + y", "categorical", marks=pytest.mark.slow),
    ],
)
def test_the_reported_parameters_give_bambis_own_predictions(formula, family):
    model = bmb.Model(formula, DATA, family, {"x": bmb.Prior("SkewNormal", alpha=2)})
    imported = ig.from_pymc(model)
    space = imported.space()
    z = rng.standard_normal((8, space.dim)) / 2
    values = space.values(z)
    assert_gradient(imported, z[0])
    derived = imported.derived(values, 8, imported.context.derived)

    name = "mu" if family == "gaussian" else "p"
    shown = {k: v for k, v in (values | derived).items() if k != name and "offset" not in k}
    data = inference_data(shown, {}, imported.context, {})
    restored = as_chains(imported, data)
    for key, value in values.items():
        np.testing.assert_allclose(restored[key].reshape(value.shape), value)
    model.predict(data)
    np.testing.assert_allclose(
        data.posterior[name].values.reshape(derived[name].shape), derived[name]
    )


@pytest.mark.slow
def test_compare_notices_a_dropped_row():
    holed = DATA.assign(x=DATA["x"].mask(DATA.index == 0))
    models = {f: bmb.Model(f, holed, dropna=True) for f in ["y ~ 1", "y ~ x"]}
    with pytest.raises(ig.IntegrandError, match="30 values against 29"):
        ig.compare({f: ig.fit(ig.from_pymc(model), rng=0) for f, model in models.items()})
