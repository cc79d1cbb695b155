"""NumPyro models, traced in float64 and compiled in batches. JAX's settings are left alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from integrand.adapters import numpyro_sites as sites
from integrand.adapters.extras import MissingExtraError, require
from integrand.adapters.imported import ImportedModel
from integrand.adapters.jax_batches import Batched, Sizes
from integrand.adapters.jax_tracing import fresh_trace, of_named
from integrand.adapters.jaxprs import read_by
from integrand.adapters.source import (
    Compiled,
    Roles,
    Shapes,
    Site,
    Source,
    Tensors,
    assign_roles,
    total,
)
from integrand.errors import ModelError
from integrand.model.context import Context
from integrand.model.entries import named
from integrand.model.model import Model
from integrand.records import Values

ROLE = "The model"  # its name in messages
BATCHES = Sizes(on_cpu=(16, 256), on_accelerator=64)


def from_numpyro(
    model: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    factors: Roles = None,
) -> Model:
    """A `Model` from a NumPyro model, unchanged, and the arguments that `MCMC.run` would get.

    Later changes to the arrays among those arguments have no effect.

    Parameters
    ----------
    factors
        Whether each `numpyro.factor` is data (`"likelihood"`) or restricts the prior (`"prior"`),
        which is then renormalised: one word for all, or a mapping from names. The evidence of a
        model with a factor is refused without it. The posterior does not depend on it.
    """
    require("numpyro")
    if not callable(model):
        raise ModelError(f"from_numpyro takes the model's function, not {model!r}.")
    if not isinstance(args, (tuple, list)):
        raise ModelError("args must be a tuple of the model's arguments, as in args=(x, y).")
    # The model is traced again whenever it is first put to a new use.
    args, kwargs = _with_own_arrays(tuple(args)), _with_own_arrays(dict(kwargs or {}))
    return ImportedModel(NumPyroSource(model, args, kwargs, factors))


def _with_own_arrays(argument: Any) -> Any:
    """The same plain containers, with copies of the NumPy arrays in them."""
    if type(argument) in (tuple, list):
        return type(argument)(map(_with_own_arrays, argument))
    if type(argument) is dict:
        return {key: _with_own_arrays(value) for key, value in argument.items()}
    return argument.copy() if isinstance(argument, np.ndarray) else argument


@contextmanager
def _tracing() -> Iterator[None]:
    """Float64, and zero density outside each support."""
    with require("jax").enable_x64(True), require("numpyro").validation_enabled(True):
        yield


def _choosing(choose: Callable[[dict[str, Any]], Any]) -> Any:
    """A handler that sets each latent site that has no value yet."""

    def process_message(message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["value"] is None:
            message["value"] = choose(message)

    handler = require("numpyro").primitives.Messenger()
    handler.process_message = process_message
    return handler


class NumPyroSource(Source):
    roles_option = "factors"

    def __init__(
        self, model: Callable[..., Any], args: tuple[Any, ...], kwargs: Tensors, factors: Roles
    ) -> None:
        self.model, self.args, self.kwargs = model, args, kwargs
        self.variables = {}
        self._scanned: dict[str, Site] = {}  # sites inside `scan`, which handlers cannot reach
        self._discrete: Values = {}  # a value for each, with which the rest can be traced
        self._circles: list[str] = []  # the factors that hold the priors of reparametrised angles
        self._plates = 0
        self._survey(lambda trace: self._describe(trace, factors), discrete_only=False)
        self.summed_out = tuple(self._discrete)
        if self._discrete:
            self._survey(self._forget_discrete_deterministics, discrete_only=True)
            self._require_funsor()

    @property
    def xp(self) -> Any:
        return require("jax.numpy")

    def log_gamma(self, x: Any) -> Any:
        return require("jax.scipy.special").gammaln(x)

    def walk(self, choose: Callable[[Site], Any]) -> None:
        scanned = {name: choose(site) for name, site in self._scanned.items()}
        with _choosing(lambda message: choose(sites.site_of(message))):
            self._trace(scanned)

    def log_priors(self, values: Tensors) -> Tensors:
        return self._terms(values, in_prior=True)

    def log_likelihoods(self, values: Tensors) -> Tensors:
        if not self._discrete:
            return self._terms(values, in_prior=False)
        funsor = self._require_funsor()
        model = funsor.enum(funsor.config_enumerate(self.model), -self._plates - 1)
        seeded = require("numpyro").handlers.seed(model, 0)
        joint = funsor.log_density(seeded, self.args, self.kwargs, values)[0]
        return {"summed": joint - total(self.xp, self.log_priors(values).values())}

    def intermediates(self, values: Tensors, sizes: Collection[int]) -> dict[int, list[Any]]:
        jax = require("jax")
        traced = jax.make_jaxpr(lambda point: self.log_likelihoods(point))(values)
        read = read_by(traced.eqns, [])
        wanted = [x for x in read if x.aval.dtype == float and x.aval.size in sizes]
        jaxpr = traced.jaxpr.replace(outvars=wanted)
        found = jax.core.eval_jaxpr(jaxpr, traced.consts, *jax.tree.leaves(values))
        return {size: [x for x in found if np.size(x) == size] for size in sizes}

    def deterministics(self, values: Tensors) -> Tensors:
        trace = self._trace(values)
        return {name: self.xp.asarray(trace[name]["value"]) for name in self.context.derived}

    def differentiate(
        self, function: Callable[[Tensors], Any], at: Tensors, names: Collection[str]
    ) -> tuple[Any, Tensors]:
        both = require("jax").value_and_grad(lambda varied: function(at | varied))
        try:
            return both({name: at[name] for name in names})
        except ValueError as failure:  # From a while loop or a callback.
            raise NotImplementedError from failure

    def compile(self, function: Callable[[Tensors], Tensors], shapes: Shapes) -> Compiled:
        order = list[str]()

        def of_entries(entries: Any) -> list[Any]:
            found = function(named(entries, shapes))
            order[:] = found
            return list(found.values())

        with _tracing():
            batched = Batched(of_entries, shapes, ROLE, BATCHES)
        return lambda values, count: dict(zip(order, batched(values, count), strict=True))

    def to_jax(self, function: Callable[[Tensors], Any], shapes: Shapes) -> Callable[..., Any]:
        with _tracing():
            return of_named(function, shapes, ROLE)

    def draw(
        self, names: Collection[str], given: Values, count: int, rng: np.random.Generator
    ) -> Values:
        jax = require("jax")

        def draw(inputs: Tensors) -> Tensors:
            values = {name: inputs[name] for name in given}
            key = jax.random.PRNGKey(inputs["/seed"].astype(int))
            trace = self._trace(values, key)
            keys = jax.random.split(jax.random.fold_in(key, 1), len(names))
            return {
                name: sites.replicate(trace[name], own_key)
                for name, own_key in zip(names, keys, strict=True)
            }

        inputs = given | {"/seed": rng.integers(2**52, size=count)}
        shapes = {name: value.shape[1:] for name, value in inputs.items()}
        return self.compile(draw, shapes)(inputs, count)

    def _trace(self, values: Tensors, key: Any = 0) -> dict[str, Any]:
        handlers = require("numpyro").handlers
        model = handlers.substitute(handlers.seed(self.model, key), data=self._discrete | values)
        return handlers.trace(model).get_trace(*self.args, **self.kwargs)

    def _terms(self, values: Tensors, in_prior: bool) -> Tensors:
        terms = {}
        for name, site in self._trace(values).items():
            if site["type"] == "sample" and name not in self._discrete:
                is_prior = name in self.variables or name in self._circles
                if (is_prior or self.roles.get(name) == "prior") == in_prior:
                    terms[name] = sites.log_density(site)
        return terms

    def _survey(self, read: Callable[[dict[str, Any]], None], discrete_only: bool) -> None:
        """Trace the model so that only what depends on the latent variables is a tracer."""
        jax = require("jax")

        def run(zero: Any) -> dict[str, Any]:
            def choose(message: dict[str, Any]) -> Any:
                value = sites.any_value(message)
                if discrete_only and message["name"] not in self._discrete:
                    return value
                return value + zero.astype(value.dtype)

            handlers = require("numpyro").handlers
            model = handlers.seed(self.model, jax.random.PRNGKey(zero.astype(int)))
            with handlers.trace() as trace, _choosing(choose):
                model(*self.args, **self.kwargs)
            return trace

        def every_term(zero: Any) -> list[Any]:
            return [sites.log_density(s) for s in run(zero).values() if s["type"] == "sample"]

        def survey(zero: Any) -> None:
            with jax.ensure_compile_time_eval():
                read(run(zero))

        with _tracing():
            try:
                with fresh_trace(every_term, 0.0, ROLE):
                    jax.eval_shape(survey, 0.0)
            except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as e:
                raise ModelError(
                    "The model branches on a latent variable, or hands one to NumPy, so JAX cannot "
                    "compile it. Use jax.numpy, and jnp.where in place of if."
                ) from e

    def _describe(self, trace: dict[str, Any], factors: Roles) -> None:
        observed, derived, dims, loose, scaled = {}, {}, {}, [], []
        for name, site in trace.items():
            if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
                raise ModelError(
                    f"The plate {name!r} subsamples the data, which makes the density random. "
                    "Remove subsample_size."
                )
            if site["type"] not in ("sample", "deterministic"):
                continue
            dims[name] = sites.dims_of(site)
            frames = site.get("cond_indep_stack", ())
            self._plates = max([self._plates, *(-f.dim for f in frames if f.dim is not None)])
            if site["type"] == "deterministic":
                derived[name] = np.shape(site["value"])
            elif sites.is_circle_factor(site, trace):
                self._circles.append(name)
            elif site["is_observed"] and (data := sites.data_of(site)) is not None:
                observed[name] = data
            elif site["is_observed"]:
                loose.append(name)
            elif site["fn"].support.is_discrete:
                self._discrete[name] = sites.lowest_value(site)
            else:
                self.variables[name] = sites.variable_of(site, trace)
                if not sites.was_chosen(site):
                    self._scanned[name] = sites.scanned_site(site)
            if site["type"] == "sample" and not site["is_observed"] and sites.is_scaled(site):
                scaled.append(name)
        self.roles = assign_roles(loose, factors, self.roles_option)
        if scaled:
            self.refusal = f"The prior of {scaled} is scaled, so it does not integrate to one."
        elif self._discrete and "prior" in self.roles.values():
            self.refusal = (
                f"A prior cannot be renormalised while {list(self._discrete)} are summed out. "
                "Write the restriction as a truncated distribution."
            )
        holds_all = all(role == "prior" for role in self.roles.values())
        self.context = Context(observed, holds_all, derived, dims=dims)

    def _forget_discrete_deterministics(self, trace: dict[str, Any]) -> None:
        derived = self.context.derived
        assert isinstance(derived, dict)
        for name in [name for name in derived if sites.constant(trace[name]["value"]) is None]:
            del derived[name]

    def _require_funsor(self) -> Any:
        try:
            require("funsor")
        except MissingExtraError as missing:
            names = list(self._discrete)
            raise MissingExtraError(
                f"{names} are discrete, and must be summed out. {missing}"
            ) from None
        return require("numpyro.contrib.funsor")
