"""Models that differ from another in their prior alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from integrand.errors import ModelError, OptionError
from integrand.model.conditions import Condition, Within
from integrand.model.context import Normalisation
from integrand.model.declare import as_parameter
from integrand.model.model import Model
from integrand.model.parameter import Parameter
from integrand.model.points import require_known
from integrand.model.space import Scale, Space
from integrand.model.supports import Box
from integrand.records import Values


class Variant(Model):
    """A model with the data, the labels and the deterministic quantities of `origin`."""

    origin: Model

    def __init__(self, origin: Model, form: Model) -> None:
        """`form` is the origin or its declared form, and supplies the densities."""
        super().__init__(form.likelihood, form.parameters)
        self.prior, self.prior_is_conditioned = form.prior, form.prior_is_conditioned
        self.origin, self.fixed, self.context = origin, origin.fixed, origin.context
        self.normalisation = origin.normalisation

    def derived(self, values: Values, count: int, names: Collection[str]) -> Values:
        return self.origin.derived(values, count, names)

    def pointwise(self, values: Values, count: int) -> Values:
        return self.origin.pointwise(values, count)

    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> Values:
        return self.origin.simulate(values, count, rng)

    def parameters_among(self, draws: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.origin.parameters_among(draws)


class OtherPriors(Variant):
    """What `Model.with_priors` returns."""

    priors: dict[str, Parameter]

    def __init__(
        self, origin: Model, priors: Mapping[str, Any], bare: Collection[str] = ()
    ) -> None:
        if isinstance(origin, OtherPriors):
            priors = origin.priors | checked_priors(priors, origin)
            origin = origin.origin
        form = origin.declared(bare)
        super().__init__(origin, form)
        self.priors = checked_priors(priors, origin)
        if tied := [name for name in self.priors if form.prior and name in form.bare_names]:
            raise OptionError(
                f"The prior of {tied} is part of log_prior, of a hierarchy or of a transform, so "
                "it cannot be swapped by itself. Write the model with the other prior, and fit it."
            )
        self.parameters |= self.priors
        grown = tuple(k for k, p in self.priors.items() if not _lies_in(p, form.parameters[k]))
        if (known := self.normalisation) and grown:
            # The library vouched for the other priors only where the old ones reached.
            self.normalisation = replace(known, doubtful=known.doubtful + grown)

    def declared(self, bare: Collection[str] = ()) -> Model:
        form = OtherPriors(self.origin, self.priors, bare)
        form.context = replace(self.context, derived={})
        return form

    def fix(self, /, **values: Any) -> Model:
        held = self._holdable(values)
        rest = {name: prior for name, prior in self.priors.items() if name not in held}
        if self.origin.normalisation is None:  # A value may lie outside the origin's support.
            return super().fix(**held)
        smaller = self.origin.fix(**held)
        return OtherPriors(smaller, rest) if rest else smaller


class Restricted(Variant):
    """What `Model.restrict` returns. Its likelihood is zero wherever a condition fails."""

    conditions: Sequence[Condition]

    def __init__(self, origin: Model, conditions: Sequence[Condition]) -> None:
        if isinstance(origin, Restricted):
            conditions = [*origin.conditions, *conditions]
            origin = origin.origin
        super().__init__(origin, origin)
        self.conditions, self.likelihood = conditions, Within(origin.likelihood, conditions)
        known = origin.normalisation or Normalisation()
        self.normalisation = replace(known, constrained=(*known.constrained, "the hypothesis"))

    def space(self, scale: Scale = "standard") -> Space:
        return self.origin.space(scale)

    def declared(self, bare: Collection[str] = ()) -> Model:
        if bare:
            raise OptionError(
                "A model cannot be both restricted and marginalised. For a one-sided hypothesis, "
                "give the parameter a truncated prior."
            )
        return Restricted(self.origin.declared(), self.conditions)

    def without_data(self) -> Model:
        return Restricted(self.origin.without_data(), self.conditions)

    def fix(self, /, **values: Any) -> Model:
        return self._around(self.origin.fix(**values))

    def remade(self, change: Callable[[Model], Model]) -> Model:
        return self._around(self.origin.remade(change))

    def _around(self, origin: Model) -> Model:
        """The same conditions on another model, less those that its held values have settled."""
        moved = [condition.on(origin) for condition in self.conditions]
        unsettled = [condition for condition in moved if condition.names]
        return Restricted(origin, unsettled) if unsettled else origin


def checked_priors(priors: Mapping[str, Any], model: Model) -> dict[str, Parameter]:
    """New priors for some parameters of a model, in those parameters' shapes."""
    if not isinstance(priors, Mapping) or not priors:
        raise OptionError(f"priors must map some parameters to new priors, not be {priors!r}.")
    require_known(priors, model.parameters, ModelError)
    checked = {name: as_parameter(name, prior) for name, prior in priors.items()}
    for name, prior in checked.items():
        if not prior.has_prior:
            raise ModelError(f"The new prior of {name!r} is a bare support. Give a distribution.")
        if prior.support.shape != (shape := model.parameters[name].support.shape):
            raise ModelError(
                f"{name!r} has shape {shape}, and its new prior has {prior.support.shape}. Array "
                "arguments give a prior its shape, as in stats.norm(np.zeros(3), 5)."
            )
    return checked


def _lies_in(new: Parameter, old: Parameter) -> bool:
    inner, outer = new.support, old.support
    if isinstance(inner, Box) and isinstance(outer, Box):
        return bool(np.all((inner.low >= outer.low) & (inner.high <= outer.high)))
    return type(inner) is type(outer)
