"""Bambi models, with the intercepts that Bambi reports.

Bambi centres the predictors, puts the intercept's prior on the centred intercept, and converts
after sampling. That conversion is a shear, so its Jacobian is one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.pymc_source import PyMCSource
from integrand.adapters.source import Roles, Site, Tensors


class BambiSource(PyMCSource):
    def __init__(self, model: Any, potentials: Roles) -> None:
        if not model.built:
            model.build()
        name_of = require("bambi.utils").get_aliased_name
        # Each centred intercept's slopes, and the means of their predictors.
        self._centring: dict[str, tuple[list[str], Any]] = {}
        super().__init__(model.backend.model, potentials)
        for built in model.backend.distributional_components.values():
            if (design := built.design_matrix_without_intercept) is not None:
                slopes = [name_of(term) for term in built.component.common_terms.values()]
                self._centring[name_of(built.component.intercept_term)] = slopes, design.mean(0)
        for name in self._centring:  # Nothing depends on an intercept, so it can come last.
            self._order.append(self._order.pop(self._order.index(name)))
            variable = self.variables[name]
            recipe = variable.recipe and variable.recipe._replace(outer=())  # type: ignore[arg-type]
            self.variables[name] = replace(
                variable, bounds=(-np.inf, np.inf), recipe=recipe, is_root=False
            )
        self.variables = {name: self.variables[name] for name in self._order}
        # Bambi too leaves out the parameters of each observation, unless it is asked for them.
        per_row = [
            name for name in self.context.derived if "__obs__" in self.context.dims.get(name, ())
        ]
        self.context = replace(self.context, unlisted=tuple(per_row))

    def walk(self, choose: Callable[[Site], Any]) -> None:
        values: Tensors = {}

        def choose_reported(site: Site) -> Any:
            is_centred = site.name in self._centring
            values[site.name] = choose(
                _lowered(site, self._shift(site.name, values)) if is_centred else site
            )
            return values[site.name]

        super().walk(choose_reported)

    def parameters_among(self, draws: Mapping[str, Any]) -> Mapping[str, Any]:
        """Bambi drops each group effect's offset, which is the effect over its scale."""
        effects = [name.removesuffix("_offset") for name in self.variables if name not in draws]
        if not effects or any(name not in draws for name in effects):
            return draws
        chains, length = np.shape(draws[effects[0]])[:2]
        values = {
            name: np.reshape(draws[name], (-1, *shape))
            if name in draws
            else np.ones((chains * length, *shape))
            for name, shape in self.shapes.items()
        }

        def scales_of(point: Tensors) -> Tensors:
            return {k: v for k, v in self.deterministics(point).items() if k in effects}

        scales = self.compile(scales_of, self.shapes)(values, chains * length)
        offsets = {
            f"{k}_offset": draws[k] / v.reshape(np.shape(draws[k])) for k, v in scales.items()
        }
        return {**draws, **offsets}

    def _own(self, values: Tensors) -> Tensors:
        if len(values) < len(self._values):  # Only the data depend on an intercept.
            return values
        return values | {name: values[name] + self._shift(name, values) for name in self._centring}

    def _shift(self, intercept: str, values: Tensors) -> Any:
        slopes, means = self._centring[intercept]
        known = self._given(
            {name: (self._derived | self._values)[name] for name in slopes},
            {k: v for k, v in values.items() if k not in self._centring},
        )
        shape = self.shapes[intercept]
        rows = [known[name].reshape((-1, *shape)) for name in slopes]
        return (means.reshape(-1, *[1] * len(shape)) * self.xp.concatenate(rows)).sum(0)


def _lowered(site: Site, shift: Any) -> Site:
    def constrain(u: Any) -> tuple[Any, Any]:
        x, log_jacobian = site.constrain(u)
        return x - shift, log_jacobian

    recipe = site.recipe
    if recipe is not None:
        out, back = recipe.outer or (lambda x: x, lambda x: x)
        recipe = recipe._replace(outer=(lambda w: out(w) - shift, lambda x: back(x + shift)))
    return Site(site.name, recipe, constrain, lambda x: site.unconstrain(x + shift))
