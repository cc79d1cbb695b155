"""The chart of a model whose priors are all of known families, and depend on nothing.

Its maps only shift and scale, so NumPy does them and the library has nothing to compile.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from integrand.adapters.hierarchy import Hierarchy
from integrand.adapters.source import Source, Variable
from integrand.records import Array, Values


class Independent(Hierarchy):
    """Each variable is `loc + scale * base`, or the exponential of that if it is log-normal."""

    def __init__(self, source: Source, held: Mapping[str, Array]) -> None:
        super().__init__(source, held)
        self._recipes = {name: v.recipe for name, v in self.variables.items() if v.recipe}

    def forward(self, base: Values, count: int) -> tuple[Values, Array]:
        values = {}
        for name, recipe in self._recipes.items():
            inner = recipe.loc + recipe.scale * base[name]
            values[name] = inner if recipe.outer is None else np.exp(inner)
        return values, np.zeros(count)

    def inverse(self, values: Values, count: int) -> Values:
        base = {}
        for name, recipe in self._recipes.items():
            inner = values[name] if recipe.outer is None else np.log(values[name])
            base[name] = (inner - recipe.loc) / recipe.scale
        return base

    def pull_back(self, base: Values, gradients: Values, count: int) -> Values:
        values = self.forward(base, count)[0]
        return {
            name: gradients[name] * recipe.scale * (1.0 if recipe.outer is None else values[name])
            for name, recipe in self._recipes.items()
        }


def chart_for(source: Source, held: Mapping[str, Array]) -> Hierarchy:
    """The chart that suits the prior of the variables that are not held."""
    is_plain = "prior" not in source.roles.values() and all(
        variable.is_root and (name in held or _is_shifted_and_scaled(variable))
        for name, variable in source.variables.items()
    )
    return Independent(source, held) if is_plain else Hierarchy(source, held)


def _is_shifted_and_scaled(variable: Variable) -> bool:
    recipe = variable.recipe
    if recipe is None or variable.mixes_entries:
        return False
    return all(np.all(np.greater(x, 0)) for x in (recipe.scale, *recipe.shapes))
