import numpy as np
import pytest

from integrand.adapters.families import QUANTILES, prior_of
from integrand.adapters.source import Recipe

SHAPES = {"beta": (0.4, 3.0), "gamma": (2.5,), "invgamma": (3.0,), "t": (4.0,)}


@pytest.mark.parametrize("family", QUANTILES)
def test_quantiles_invert_scipys_distribution_function(family):
    prior = prior_of(
        "x", Recipe(family, np.zeros(2), np.array([1, 3.0]), SHAPES.get(family, ())), (2,)
    )
    z = np.tile(np.linspace(-5.5, 5.5, 23)[:, None], 2)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(prior.invert(prior.transform(z)[0]), z, atol=1e-7)
