"""A likelihood and its parameters."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from integrand.errors import ModelError, OptionError
from integrand.model.conditions import Condition
from integrand.model.context import Context, Normalisation
from integrand.model.declare import as_parameter
from integrand.model.density import Density, Held, UserDensity
from integrand.model.parameter import Parameter
from integrand.model.points import describe, require_known
from integrand.model.space import Scale, Space, shaped
from integrand.model.supports import Box
from integrand.records import Array, Values


class Model:
    """A log likelihood, and a prior or a bare support for each of its parameters.

    Parameters
    ----------
    log_likelihood
        A function of the parameters that it names, or of all of them through `**values`. It
        returns one number, with every constant kept.
    parameters
        Maps each name to a SciPy distribution, to `periodic`, or to a bare support such as
        `real()`. It may be empty.
    log_prior
        The normalised log density of the bare parameters, given the rest.
    gradient, hessian
        Derivatives of `log_likelihood` in the parameters as declared. The gradient is a mapping
        from names, or one vector. Vectors and the Hessian list all entries, flattened in order.
    vectorized
        Whether these functions take a leading batch axis on each argument.
    """

    parameters: dict[str, Parameter]
    likelihood: Density
    prior: Density | None
    fixed: dict[str, Array]  # the values given to `fix`
    # Holding a bare parameter leaves its density in `log_prior`, which then needs normalising.
    prior_is_conditioned: bool
    context = Context()
    normalisation: Normalisation | None = None  # set where a library vouches for the prior

    def __init__(
        self,
        log_likelihood: Callable[..., Any],
        parameters: Mapping[str, Any],
        *,
        log_prior: Callable[..., Any] | None = None,
        gradient: Callable[..., Any] | None = None,
        hessian: Callable[..., Any] | None = None,
        vectorized: bool = False,
    ) -> None:
        if not isinstance(parameters, Mapping) or not all(isinstance(k, str) for k in parameters):
            raise ModelError(f"parameters must map names to priors, but it is {parameters!r}.")
        self.parameters = {name: as_parameter(name, prior) for name, prior in parameters.items()}
        self.fixed, self.prior_is_conditioned = {}, False
        names = list(parameters)
        # Adapters hand over a ready `Density`.
        if isinstance(log_likelihood, Density):
            self.likelihood = log_likelihood
        else:
            self.likelihood = UserDensity(
                log_likelihood, names, "log_likelihood", vectorized, gradient, hessian
            )
        if log_prior is None or isinstance(log_prior, Density):
            self.prior = log_prior
        else:
            self.prior = UserDensity(log_prior, names, "log_prior", vectorized)

    @property
    def bare_names(self) -> list[str]:
        """The parameters that were declared with a support and no prior."""
        return [name for name, parameter in self.parameters.items() if not parameter.has_prior]

    def space(self, scale: Scale = "standard") -> Space:
        """The map from standard coordinates to the parameters."""
        return Space(self.parameters, scale)

    def declared(self, bare: Collection[str] = ()) -> Model:
        """The same model, with a map of its own for each parameter and nothing reparametrised.

        A model from another library leaves the priors of `bare` in `log_prior`.
        """
        return self

    def without_data(self) -> Model:
        """The model whose integral is that of this one's prior."""
        return Model(self.prior or (lambda: 0.0), self.parameters)

    def derived(self, values: Values, count: int, names: Collection[str]) -> Values:
        """Some of the deterministic quantities that `context` lists, at a batch of points."""
        return {}

    def pointwise(self, values: Values, count: int) -> Values:
        """The log likelihood of each observation at a batch of points, if the model has that."""
        return {}

    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> Values:
        """New data at each of a batch of points."""
        raise OptionError("This model cannot simulate data by itself. Pass a function that does.")

    def parameters_among(self, draws: Mapping[str, Any]) -> Mapping[str, Any]:
        """A sampler's variables (chain, draw, ...), with the parameters that they imply."""
        return draws

    def fix(self, /, **values: Any) -> Model:
        """A smaller model, with these parameters held at the given values.

        The other declared priors stay as they are. The prior of the other bare parameters is
        `log_prior`, conditioned on the held values.
        """
        held, names = self._holdable(values), list(self.parameters)
        rest = {name: parameter for name, parameter in self.parameters.items() if name not in held}
        smaller = Model(Held(self.likelihood, names, held), rest)
        holds_bare = any(name in held for name in self.bare_names)
        if self.prior is not None and (smaller.bare_names or not holds_bare):
            smaller.prior = Held(self.prior, names, held)
            smaller.prior_is_conditioned = self.prior_is_conditioned or holds_bare
        smaller.fixed, smaller.context = self.fixed | held, replace(self.context, derived={})
        if self.normalisation is not None:
            constrained = tuple(held) if smaller.prior_is_conditioned else ()
            smaller.normalisation = replace(
                self.normalisation, constrained=self.normalisation.constrained + constrained
            )
        return smaller

    def with_priors(self, priors: Mapping[str, Any]) -> Model:
        """The same likelihood, with other priors for some parameters. Their supports may change.

        In a model from another library, these must be priors that depend on no other variable.
        """
        from integrand.model.variants import OtherPriors  # It builds on this module.

        return self.remade(lambda model: OtherPriors(model, priors))

    def restrict(self, condition: Callable[..., Any], *, vectorized: bool = False) -> Model:
        """The hypothesis that a condition holds, such as `lambda a, b: a < b`.

        Its prior is this one's, cut to where the condition is true and normalised again. If the
        function returns an array, all of it must be true.
        """
        from integrand.model.variants import Restricted  # It builds on this module.

        def restricted(model: Model) -> Model:
            if not (checked := Condition(condition, model, vectorized)).names:
                raise OptionError(f"The condition takes none of {list(model.parameters)}.")
            return Restricted(model, [checked])

        return self.remade(restricted)

    def remade(self, change: Callable[[Model], Model]) -> Model:
        """This model after a change. One that wraps another passes the change on to that."""
        return change(self)

    def log_likelihood(self, /, **values: Any) -> float:
        """The log likelihood at one point."""
        point = self._checked({k: v for k, v in values.items() if k not in self.context.derived})
        if missing := [name for name in self.parameters if name not in point]:
            raise OptionError(f"The point gives no value for {missing}.")
        return float(self.likelihood({name: point[name][None] for name in self.parameters}, 1)[0])

    def _holdable(self, values: Mapping[str, Any]) -> dict[str, Array]:
        held = self._checked(values)
        for name, value in held.items():
            support = self.parameters[name].support
            # A null hypothesis may lie on a bound, but not past it.
            if isinstance(support, Box) and np.any(value.clip(support.low, support.high) != value):
                raise OptionError(f"{describe({name: value})} is outside its support.")
        return held

    def _checked(self, values: Mapping[str, Any]) -> dict[str, Array]:
        require_known(values, self.parameters, ModelError)
        return {name: shaped(name, value, self.parameters[name]) for name, value in values.items()}

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.parameters) or 'no parameters'}>"
