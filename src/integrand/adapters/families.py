"""The priors of recipes. Their quantiles come straight from `scipy.special`.

A frozen distribution's checks of its arguments take far longer than a small batch's arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import special, stats

from integrand.adapters.source import Recipe, Variable
from integrand.model.declare import as_parameter
from integrand.model.parameter import Parameter
from integrand.model.univariate import Univariate
from integrand.records import Array

Quantile: TypeAlias = Callable[..., Array]

# Each standard family's quantile, and the same from above, of its shapes and then a chance.
QUANTILES: dict[str, tuple[Quantile, Quantile]] = {
    "beta": (special.betaincinv, special.betainccinv),
    "cauchy": (lambda p: -1 / np.tan(np.pi * p), lambda p: 1 / np.tan(np.pi * p)),
    "expon": (lambda p: -np.log1p(-p), lambda p: -np.log(p)),
    "gamma": (special.gammaincinv, special.gammainccinv),
    "gumbel_r": (lambda p: -np.log(-np.log(p)), lambda p: -np.log(-np.log1p(-p))),
    "halfcauchy": (lambda p: np.tan(np.pi / 2 * p), lambda p: 1 / np.tan(np.pi / 2 * p)),
    "halfnorm": (lambda p: np.sqrt(2) * special.erfinv(p), lambda p: -special.ndtri(p / 2)),
    "invgamma": (
        lambda a, p: 1 / special.gammainccinv(a, p),
        lambda a, p: 1 / special.gammaincinv(a, p),
    ),
    "logistic": (special.logit, lambda p: -special.logit(p)),
    "t": (special.stdtrit, lambda df, p: -special.stdtrit(df, p)),
}


def prior_of(name: str, recipe: Recipe, shape: tuple[int, ...]) -> Parameter:
    """The parameter of a recipe whose location and scale are numbers."""
    if recipe.family == "dirichlet":
        return as_parameter(name, stats.dirichlet(*recipe.shapes))
    recipe = recipe._replace(loc=np.broadcast_to(recipe.loc, shape))
    frozen = getattr(stats, recipe.family)(*recipe.shapes, loc=recipe.loc, scale=recipe.scale)
    prior = as_parameter(name, frozen)
    if isinstance(prior, Univariate) and recipe.family in QUANTILES:
        lower, upper = (partial(_quantile, recipe, side) for side in (0, 1))
        prior.law = prior.law._replace(quantile=lower, upper_quantile=upper)
    return prior


def own_prior(name: str, variable: Variable) -> Parameter | None:
    """A variable's prior, if it is one of SciPy's and depends on no other variable."""
    recipe = variable.recipe
    if recipe is None or not variable.is_root or variable.mixes_entries:
        return None
    if recipe.outer is not None:
        recipe = Recipe("lognorm", 0.0, np.exp(recipe.loc), (recipe.scale,))
    return prior_of(name, recipe, variable.shape)


def _quantile(recipe: Recipe, side: int, chance: Array) -> Array:
    return recipe.loc + recipe.scale * QUANTILES[recipe.family][side](*recipe.shapes, chance)
