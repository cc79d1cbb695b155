"""The chart of a model whose library shows how each variable depends on the others.

A variable of a known family is built from an independent base variable, which removes the
prior's funnels (Papaspiliopoulos, Roberts and Sköld 2007, Statistical Science 22, 59). Any other
takes its library's unconstrained coordinates, shifted and scaled to suit draws from its prior.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from integrand.adapters import near_normal
from integrand.adapters.families import prior_of
from integrand.adapters.source import FACTOR, SLOPE, Compiler, Recipe, Site, Source, Tensors, total
from integrand.model.joint import Chart
from integrand.model.parameter import Bare, Parameter
from integrand.model.space import Space
from integrand.model.supports import real
from integrand.records import Array, Values

PRIOR_DRAWS = 128
FEWEST_VALID = 16
# A prior's spread is measured this far into its tails, so that it spans a mixture's components.
TAIL = 0.025
ROOT_TWO_PI = np.sqrt(2 * np.pi)


class Rescaled(Parameter):
    """A real variable with a rough centre and spread. Its density comes from the chart."""

    def __init__(self, centre: Array, spread: Array) -> None:
        self.support, self.centre, self.spread = real(np.shape(centre)), centre, spread

    @property
    def is_elementwise(self) -> bool:
        return True

    def transform(self, z: Array) -> tuple[Array, Array]:
        x = self.centre + self.spread * z.reshape(len(z), *self.support.shape)
        return x, np.broadcast_to(np.log(self.spread).ravel(), z.shape)

    def invert(self, x: Array) -> Array:
        return ((x - self.centre) / self.spread).reshape(len(x), self.support.size)

    def log_prior(self, x: Array) -> Array:
        return np.zeros((len(x), self.support.size))


class Reading(NamedTuple):
    """A normal stand-in for what the data say of each entry, in unconstrained coordinates."""

    mean: Array
    precision: Array


class Hierarchy(Chart):
    """The chart of the variables that are not `held`, conditioned on those that are.

    A variable with a reading is standardised given that as well as its parents. Those that are
    `centred` are left as the user wrote them.
    """

    def __init__(
        self,
        source: Source,
        held: Mapping[str, Array],
        readings: Mapping[str, Reading] | None = None,
        centred: Collection[str] = (),
    ) -> None:
        self.readings = readings or {}
        self.source, self.held, self.compiler = source, dict(held), Compiler(source)
        self.variables = {k: v for k, v in source.variables.items() if k not in held}
        recipes = {k: v.recipe for k, v in self.variables.items() if v.recipe and k not in centred}
        self.exact = [name for name in recipes if self.variables[name].is_exact]
        self.near_normal = [
            k
            for k, recipe in recipes.items()
            if k not in self.exact and recipe.family in near_normal.FAMILIES
        ]
        # The density of a held root is a constant, which conditioning removes.
        self.dropped = [name for name in held if source.variables[name].is_root]

    @cached_property
    def base(self) -> Mapping[str, Parameter]:
        base: dict[str, Parameter] = {}
        for name, variable in self.variables.items():
            if variable.recipe is not None and name in self.exact:
                standard = variable.recipe._replace(loc=0.0, scale=1.0)
                base[name] = prior_of(name, standard, variable.free_shape)
            elif name in self.near_normal:
                base[name] = prior_of(name, Recipe("norm"), variable.free_shape)
            else:
                base[name] = Bare(real(variable.free_shape))
        with np.errstate(all="ignore"):
            return base | self._rescaled(Space(base))

    def forward(self, base: Values, count: int) -> tuple[Values, Array]:
        found = self.compiler.run("forward", self._forward, base, count)
        return {name: found[name] for name in self.variables}, found[FACTOR]

    def inverse(self, values: Values, count: int) -> Values:
        return self.compiler.run("inverse", self._inverse, values, count)

    def log_prior(self, base: Values, values: Values, count: int) -> Array:
        def log_prior(values: Tensors) -> Tensors:
            terms = self.source.log_priors(self.complete(values))
            kept = [term for name, term in terms.items() if name not in self.dropped]
            return {FACTOR: total(self.source.xp, kept)}

        return self.compiler.run("log_prior", log_prior, values, count)[FACTOR]

    def pull_back(self, base: Values, gradients: Values, count: int) -> Values:
        def linearised(inputs: Tensors) -> Any:
            found = self._forward(inputs)
            products = [found[name] * inputs[SLOPE + name] for name in self.variables]
            return total(self.source.xp, [found[FACTOR], *products])

        def gradient(inputs: Tensors) -> Tensors:
            return self.source.differentiate(linearised, inputs, self.variables)[1]

        slopes = {SLOPE + name: gradients[name] for name in self.variables}
        return self.compiler.run("pull_back", gradient, base | slopes, count)

    def leaks(self, base: Values, count: int) -> list[str]:
        children = [name for name, variable in self.variables.items() if not variable.is_root]
        if not children or np.isfinite(self.forward(base, count)[1]).all():
            return []
        middle, names = Space(self.base).values(np.zeros((count, Space(self.base).dim))), []
        for name in children:
            # In the middle of its own prior nothing overflows, so only its parents can be at fault.
            inputs = base | {name: middle[name]}
            terms = self.compiler.run("terms", lambda x: self._walk(x)[1], inputs, count)
            if not np.isfinite(terms[name]).all():
                names.append(name)
        return names

    def complete(self, values: Tensors) -> Tensors:
        """The tensors of all the source's variables."""
        xp = self.source.xp
        held = {k: xp.zeros(v.shape, dtype="float64") + v for k, v in self.held.items()}
        return {name: (held if name in held else values)[name] for name in self.source.variables}

    def values(self, base: Tensors) -> Tensors:
        """The tensors of all the source's variables, from those of the base."""
        return self._built(base)[0]

    def _forward(self, base: Tensors) -> Tensors:
        values, terms = self._walk(base)
        free = {name: values[name] for name in self.variables}
        return free | {FACTOR: total(self.source.xp, terms.values())}

    def _walk(self, base: Tensors) -> tuple[Tensors, Tensors]:
        """The values, and each variable's term of the log factor."""
        xp, (values, terms) = self.source.xp, self._built(base)
        for name, term in self.source.log_priors(values).items():
            if name not in self.exact + self.near_normal + self.dropped:
                terms[name] = total(xp, [terms.get(name, 0.0)]) + xp.sum(term)
        return values, terms

    def _built(self, base: Tensors) -> tuple[Tensors, Tensors]:
        """The values, and those terms of the log factor that come from the maps."""
        xp, values, terms = self.source.xp, self.complete(base), {}

        def choose(site: Site) -> Any:
            name, recipe = site.name, site.recipe
            if recipe is not None and name in self.exact + self.near_normal:
                loc, scale, shift, shrinkage = self._placement(name, recipe)
                z, w = base[name], shift + shrinkage * base[name]
                inner = loc + scale * w
                # A density taken from the value would lose a narrow neck to rounding.
                is_invalid = total(xp, [xp.sign(x) < 0 for x in (recipe.scale, *recipe.shapes)]) > 0
                parts = [xp.where(is_invalid, -np.inf, 0.0)]
                if name in self.near_normal:
                    values[name] = site.constrain(inner)[0]
                    own = near_normal.log_density(self.source, recipe, w)
                    parts.append(own + xp.log(shrinkage * ROOT_TWO_PI) + z**2 / 2)
                else:
                    values[name] = inner if recipe.outer is None else recipe.outer[0](inner)
                    if name in self.readings:
                        parts.append(xp.log(shrinkage) + (z**2 - w**2) / 2)
                terms[name] = total(xp, parts)
            elif name in self.variables:
                values[name], terms[name] = site.constrain(base[name])
            return values[name]

        self.source.walk(choose)
        return values, terms

    def _inverse(self, values: Tensors) -> Tensors:
        values, base = self.complete(values), {}

        def choose(site: Site) -> Any:
            name, recipe, value = site.name, site.recipe, values[site.name]
            if recipe is not None and name in self.exact + self.near_normal:
                loc, scale, shift, shrinkage = self._placement(name, recipe)
                inner = value if recipe.outer is None else recipe.outer[1](value)
                inner = site.unconstrain(value) if name in self.near_normal else inner
                base[name] = ((inner - loc) / scale - shift) / shrinkage
            elif name in self.variables:
                base[name] = site.unconstrain(value)
            return value

        self.source.walk(choose)
        return {name: base[name] for name in self.variables}

    def _placement(self, name: str, recipe: Recipe) -> tuple[Any, Any, Any, Any]:
        """The prior's location and scale, and in those units, the same given any reading."""
        xp, loc, scale = self.source.xp, recipe.loc, recipe.scale
        if name in self.near_normal:
            loc, variance = near_normal.moments(xp, recipe)
            scale = xp.sqrt(variance)
        if name not in self.readings:
            return loc, scale, 0.0, 1.0
        mean, precision = self.readings[name]
        variance = 1 / (1 + scale**2 * precision)
        shift = (mean - loc) * precision * scale * variance
        return loc, scale, shift, xp.sqrt(variance)

    def _rescaled(self, rough: Space) -> dict[str, Parameter]:
        """Bases for the variables with no recipe, from draws given the middle of the rest.

        One that cannot be drawn stays bare, so that the search tries several scales for it.
        """
        bare = [name for name, base in rough.parameters.items() if not base.has_prior]
        names = [name for name in bare if self.variables[name].flaw != "improper"]
        if not names:
            return {}
        count, repeat = PRIOR_DRAWS, partial(np.repeat, repeats=PRIOR_DRAWS, axis=0)
        middle = self.forward(rough.values(np.zeros((count, rough.dim))), count)[0]
        given = {name: value for name, value in middle.items() if name not in names}
        held = {name: repeat(value[None]) for name, value in self.held.items()}
        try:
            # The seed is fixed, since a model must have the same coordinates in every run.
            drawn = self.source.draw(names, given | held, count, np.random.default_rng(0))
        except NotImplementedError:
            return {}
        found, bases = self.inverse(middle | drawn, count), {}
        for name in names:
            valid = found[name][np.isfinite(found[name].reshape(count, -1)).all(1)]
            if len(valid) >= FEWEST_VALID:
                low, high = np.quantile(valid, [TAIL, 1 - TAIL], axis=0)
                if np.all(high > low):
                    spread = (high - low) / (2 * special.ndtri(1 - TAIL))
                    bases[name] = Rescaled((low + high) / 2, spread)
        return dict(bases)
