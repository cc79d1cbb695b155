"""The SciPy priors of recipes."""

from __future__ import annotations

import numpy as np
from scipy import stats

from integrand.adapters.source import Recipe, Variable
from integrand.model.declare import as_parameter
from integrand.model.parameter import Parameter


def prior_of(name: str, recipe: Recipe, shape: tuple[int, ...]) -> Parameter:
    """The parameter of a recipe whose location and scale are numbers."""
    if recipe.family == "dirichlet":
        return as_parameter(name, stats.dirichlet(*recipe.shapes))
    family, loc = getattr(stats, recipe.family), np.broadcast_to(recipe.loc, shape)
    return as_parameter(name, family(*recipe.shapes, loc=loc, scale=recipe.scale))


def own_prior(name: str, variable: Variable) -> Parameter | None:
    """A variable's prior, if it is one of SciPy's and depends on no other variable."""
    recipe = variable.recipe
    if recipe is None or not variable.is_root or variable.mixes_entries:
        return None
    if recipe.outer is not None:
        recipe = Recipe("lognorm", 0.0, np.exp(recipe.loc), (recipe.scale,))
    return prior_of(name, recipe, variable.shape)
