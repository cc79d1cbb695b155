"""The `Model` of a `Source`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from integrand.adapters.families import own_prior
from integrand.adapters.hierarchy import Hierarchy
from integrand.adapters.independent import chart_for
from integrand.adapters.pilot import Pilot
from integrand.adapters.pinning import recentred
from integrand.adapters.readings import with_readings
from integrand.adapters.source import FACTOR, Compiler, Source, Tensors, total
from integrand.adapters.source_support import SourceSupport
from integrand.errors import OptionError
from integrand.model.context import Normalisation
from integrand.model.density import Density
from integrand.model.joint import Chart, JointModel, JointSpace
from integrand.model.model import Model
from integrand.model.points import repeated
from integrand.model.space import Scale
from integrand.model.supports import Box
from integrand.records import Array, Values

# The memory that it takes to read the curvatures grows as the square of the entries.
MOST_ENTRIES = 1000


class SourceDensity(Density):
    """A sum of a source's terms, with the library's own gradient."""

    def __init__(self, chart: Hierarchy, terms: Callable[[Tensors], Tensors], role: str) -> None:
        self.chart, self.terms, self.role = chart, terms, role
        self.source, self.compiler = chart.source, Compiler(chart.source)
        self.shapes = {name: variable.shape for name, variable in chart.variables.items()}

    @cached_property
    def has_gradient(self) -> bool:  # type: ignore[override]
        """False if the model uses code that its library cannot differentiate."""
        values = {name: np.ones((1, *v.shape)) for name, v in self.chart.variables.items()}
        base = {name: np.ones((1, *p.support.shape)) for name, p in self.chart.base.items()}
        try:
            self.compiler.prepare("gradient", self._both, self.shapes)
            self.chart.pull_back(base, values, 1)
        except NotImplementedError:
            return False
        return True

    def __call__(self, values: Values, count: int) -> Array:
        return self.compiler.run("value", lambda x: {FACTOR: self._sum(x)}, values, count)[FACTOR]

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        found = self.compiler.run("gradient", self._both, values, count)
        return found[FACTOR], {name: found[name] for name in values}

    def as_jax(self) -> Callable[[Mapping[str, Any]], Any]:
        return self.compiler.to_jax(self._sum, self.shapes)

    def _both(self, point: Tensors) -> Tensors:
        value, gradient = self.source.differentiate(self._sum, point, list(point))
        return gradient | {FACTOR: value}

    def _sum(self, values: Tensors) -> Any:
        return total(self.source.xp, self.terms(self.chart.complete(values)).values())


class ImportedModel(JointModel):
    """A model of another library, with some of its variables perhaps held."""

    chart: Hierarchy

    def __init__(self, source: Source, held: Mapping[str, Array] | None = None) -> None:
        self.source, self.compiler = source, Compiler(source)
        chart = chart_for(source, held or {})
        supports = {
            name: SourceSupport(source, name) if v.bounds is None else Box(*v.bounds, v.shape)
            for name, v in chart.variables.items()
        }
        likelihood = SourceDensity(chart, source.log_likelihoods, "The model's likelihood")
        super().__init__(likelihood, supports, chart, _flawed(chart, "improper"))
        self.fixed, self.context = chart.held, source.context
        self.normalisation = _normalisation(chart)

    @cached_property
    def _fitted_chart(self) -> Chart:
        """The chart that suits the posterior. `chart` suits the prior."""
        pilot = Pilot(super().space(), self.likelihood)
        if pilot.space.dim > MOST_ENTRIES or not self.likelihood.has_gradient:
            return self.chart
        with np.errstate(all="ignore"):
            fitted = copy.copy(recentred(with_readings(self.chart, pilot), pilot))
        fitted.pilot_calls = pilot.calls
        return fitted

    def space(self, scale: Scale = "standard") -> JointSpace:
        return JointSpace(self.parameters, self._fitted_chart, scale)

    def fix(self, /, **values: Any) -> Model:
        return ImportedModel(self.source, self.fixed | self._holdable(values))

    def declared(self, bare: Collection[str] = ()) -> Model:
        parameters: dict[str, Any] = {name: p.support for name, p in self.parameters.items()}
        apart = list(self.chart.dropped)
        for name, variable in self.chart.variables.items():
            if name not in bare and (prior := own_prior(name, variable)) is not None:
                parameters[name] = prior
                apart.append(name)

        def terms(values: Tensors) -> Tensors:
            return {k: v for k, v in self.source.log_priors(values).items() if k not in apart}

        rest: Any = SourceDensity(self.chart, terms, "The model's prior")
        model = Model(self.likelihood, parameters, log_prior=rest)
        model.fixed, model.context = self.fixed, replace(self.context, derived={})
        model.normalisation = self.normalisation
        return model

    def derived(self, values: Values, count: int, names: Collection[str]) -> Values:
        def chosen(point: Tensors) -> Tensors:
            every = self.source.deterministics(point)
            return {name: every[name] for name in names}

        return self._run(f"derived {list(names)}", chosen, values, count) if names else {}

    def pointwise(self, values: Values, count: int) -> Values:
        if self.source.summed_out:
            return {}
        terms = self._run("pointwise", self.source.log_likelihoods, values, count)
        return {name: terms[name] for name in self.context.observed}

    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> Values:
        if self.source.summed_out:
            raise OptionError(
                f"The model's own simulator needs {list(self.source.summed_out)}, which are summed "
                "out. Pass a function that simulates data from the other parameters."
            )
        if not self.context.observed:
            raise OptionError("The model has no observed variable to simulate. Pass a function.")
        given = {name: values[name] for name in self.parameters} | repeated(self.fixed, count)
        try:
            return self.source.draw(list(self.context.observed), given, count, rng)
        except NotImplementedError as failure:
            message = f"The model's library cannot draw {list(self.context.observed)}."
            raise OptionError(f"{message} Pass a function that simulates them.") from failure

    def parameters_among(self, draws: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.source.parameters_among(draws)

    def _run(
        self, key: str, function: Callable[[Tensors], Tensors], values: Values, count: int
    ) -> Values:
        own = {name: values[name] for name in self.parameters}
        return self.compiler.run(key, lambda x: function(self.chart.complete(x)), own, count)


def _flawed(chart: Hierarchy, flaw: str) -> list[str]:
    variables = chart.source.variables.items()
    return [name for name, v in variables if v.flaw == flaw and name not in chart.dropped]


def _normalisation(chart: Hierarchy) -> Normalisation:
    source, reasons = chart.source, []
    if improper := _flawed(chart, "improper"):
        reasons.append(
            f"The prior of {improper} is improper, so the model has no evidence. Give it a proper "
            "prior."
        )
    if unknown := [name for name, role in source.roles.items() if role is None]:
        option = source.roles_option
        reasons.append(
            f"{unknown} may be data or a constraint on the prior, and the evidence differs. Say "
            f'which, with {option}="likelihood", {option}="prior" or a mapping from names to these.'
        )
    constrained = [
        *_flawed(chart, "constrained"),
        *(name for name, role in source.roles.items() if role == "prior"),
        *(name for name in chart.held if name not in chart.dropped),
    ]
    refusal = " ".join(filter(None, [*reasons, source.refusal]))
    is_only_improper = bool(improper) and not unknown and not source.refusal
    doubtful = tuple(_flawed(chart, "doubtful"))
    return Normalisation(refusal, doubtful, tuple(constrained), is_only_improper=is_only_improper)
