"""A PyMC model as graphs of its variables' values, with its data frozen into them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from integrand.adapters import pymc_sites as sites
from integrand.adapters import pytensor_graphs as graphs
from integrand.adapters.extras import MissingExtraError, require
from integrand.adapters.pymc_constants import flaw_of, lost_constant
from integrand.adapters.pytensor_nodes import Operand, is_a, quickly
from integrand.adapters.source import (
    Compiled,
    Roles,
    Shapes,
    Site,
    Source,
    Tensors,
    Variable,
    assign_roles,
    constant_part,
)
from integrand.errors import ModelError
from integrand.model.context import Context
from integrand.records import Array, Values


class PyMCSource(Source):
    roles_option = "potentials"

    def __init__(self, model: Any, potentials: Roles) -> None:
        _require_supported(model)
        self.summed_out = tuple(rv.name for rv in model.free_RVs if _is_discrete(rv))
        if self.summed_out:
            model = _with_discrete_summed_out(model, self.summed_out)
        self._transforms = {rv.name: model.rvs_to_transforms[rv] for rv in model.free_RVs}
        rvs, data, loose, derived = graphs.frozen(
            {rv.name: rv for rv in model.basic_RVs},
            {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs},
            {term.name: term for term in model.potentials},
            {quantity.name: quantity for quantity in model.deterministics},
        )
        self._rvs, self._values = rvs, dict[str, Any]()
        for name, shape in zip(
            self._transforms, graphs.shapes_of([rvs[k] for k in self._transforms]), strict=True
        ):
            self._values[name] = self.xp.tensor(dtype="float64", shape=shape)
        at_values = {rvs[name]: value for name, value in (self._values | data).items()}
        # Each variable's own distribution, with values in place of the others.
        self._conditionals = {
            name: graphs.with_values([rv], {k: v for k, v in at_values.items() if k is not rv})[0]
            for name, rv in rvs.items()
        }
        self._order = graphs.parents_first(self._conditionals, self._values)
        self._derived = dict(
            zip(derived, graphs.with_values(list(derived.values()), at_values), strict=True)
        )
        self._terms = self._log_densities(at_values)
        self._terms |= zip(loose, graphs.with_values(list(loose.values()), at_values), strict=True)
        self.roles = assign_roles(list(loose), potentials, self.roles_option)
        self.variables = {name: self._variable(name) for name in self._order}
        flaws = {name: flaw_of(self._conditionals[name], None) for name in data}
        if flawed := [name for name, flaw in flaws.items() if flaw in ("improper", "constrained")]:
            self.refusal = f"PyMC's density of the data {flawed} may not integrate to one."
        self.context = Context(
            {name: np.asarray(self._constant(value), float) for name, value in data.items()},
            all(role == "prior" for role in self.roles.values()),
            dict(
                zip(derived, (r.shape for r in self._examples(self._derived.values())), strict=True)
            ),
            dims=_dims(model),
            coords={dim: np.array(v) for dim, v in model.coords.items() if v is not None},
        )

    @property
    def xp(self) -> Any:
        return require("pytensor.tensor")

    def log_gamma(self, x: Any) -> Any:
        return self.xp.gammaln(x)

    def walk(self, choose: Callable[[Site], Any]) -> None:
        values: Tensors = {}
        for name in self._order:
            (rv,) = self._given({name: self._conditionals[name]}, values).values()
            values[name] = choose(sites.site_of(name, rv, self._transforms[name]))

    def log_priors(self, values: Tensors) -> Tensors:
        return self._given({k: v for k, v in self._terms.items() if self._is_prior(k)}, values)

    def log_likelihoods(self, values: Tensors) -> Tensors:
        return self._given({k: v for k, v in self._terms.items() if not self._is_prior(k)}, values)

    def intermediates(self, values: Tensors, sizes: Collection[int]) -> dict[int, list[Any]]:
        terms = [term for name, term in self._terms.items() if not self._is_prior(name)]
        arrays = graphs.computed_from(list(self._values.values()), terms)
        counts = [np.size(example.value) for example in self._examples(arrays)]
        found = {}
        for size in sizes:
            chosen = {str(k): x for k, x in enumerate(arrays) if counts[k] == size}
            found[size] = list(self._given(chosen, values).values())
        return found

    def deterministics(self, values: Tensors) -> Tensors:
        return self._given(self._derived, values)

    def differentiate(
        self, function: Callable[[Tensors], Any], at: Tensors, names: Collection[str]
    ) -> tuple[Any, Tensors]:
        if not names:
            return function(at), {}
        (value,), gradient = graphs.simplified([function(at)]), require("pytensor.gradient")
        inputs = [at[name] for name in names]
        try:
            slopes = gradient.grad(value, inputs, disconnected_inputs="ignore")
        except (gradient.NullTypeGradError, NotImplementedError) as failure:
            raise NotImplementedError from failure
        return value, dict(zip(names, slopes, strict=True))

    def compile(self, function: Callable[[Tensors], Tensors], shapes: Shapes) -> Compiled:
        inputs = self._inputs(shapes)
        with quickly():
            outputs = function(dict(inputs))
        batched = graphs.batched(inputs.values(), graphs.simplified(list(outputs.values())))

        def compiled(values: Values, count: int) -> Values:
            return dict(zip(outputs, batched([values[k] for k in shapes], count), strict=True))

        return compiled

    def to_jax(self, function: Callable[[Tensors], Any], shapes: Shapes) -> Callable[..., Any]:
        jax, inputs = require("jax"), self._inputs(shapes)
        # PyTensor switches JAX to float64 for good, the first time that it converts a graph.
        was_x64 = jax.config.jax_enable_x64
        try:
            with jax.enable_x64(True):
                # The checks are switches by now, so the conversion cannot drop them.
                graph = graphs.function_graph(
                    list(inputs.values()), graphs.simplified([function(dict(inputs))])
                )
                convert = require("pytensor.link.jax.dispatch").jax_funcify
                require("pytensor.compile.mode").JAX.optimizer.rewrite(graph)
                converted = convert(graph)
        finally:
            jax.config.update("jax_enable_x64", was_x64)
        # Python's floats would take on the single precision of PyTensor's constants.
        return lambda point: converted(*[jax.numpy.asarray(point[k], "float64") for k in shapes])[0]

    def draw(
        self, names: Collection[str], given: Values, count: int, rng: np.random.Generator
    ) -> Values:
        pytensor, pytensorf = require("pytensor"), require("pymc.pytensorf")
        inputs = self._inputs({name: value.shape[1:] for name, value in given.items()})
        held = {self._rvs[name]: value for name, value in self._own(inputs).items()}
        with quickly():
            function = pytensorf.compile(
                list(inputs.values()),
                graphs.frozen_generators(
                    graphs.with_values([self._rvs[name] for name in names], held)
                ),
                random_seed=int(rng.integers(2**62)),
                mode=pytensor.compile.mode.Mode(linker="py", optimizer="fast_compile"),
                on_unused_input="ignore",
            )
            rows = [function(*[given[name][row] for name in inputs]) for row in range(count)]
        columns = zip(names, zip(*rows, strict=True), strict=True)
        return {k: sites.sorted_like(np.array(v), self._transforms.get(k)) for k, v in columns}

    def _own(self, values: Tensors) -> Tensors:
        """The values that the graphs take, from those that the user sees."""
        return values

    def _is_prior(self, name: str) -> bool:
        return name in self._values or self.roles.get(name) == "prior"

    def _inputs(self, shapes: Shapes) -> Tensors:
        return {name: self.xp.tensor(dtype="float64", shape=s) for name, s in shapes.items()}

    def _given(self, tensors: Tensors, values: Tensors) -> Tensors:
        own = self._own(values).items()
        swaps = {
            self._values[k]: self.xp.specify_shape(v, self._values[k].type.shape) for k, v in own
        }
        return dict(zip(tensors, graphs.replaced(list(tensors.values()), swaps), strict=True))

    def _examples(self, tensors: Collection[Any]) -> list[Operand]:
        return graphs.batched(self._values.values(), list(tensors)).results

    def _constant(self, tensor: Any, simplify: bool = False) -> Array | None:
        if not hasattr(tensor, "owner"):
            return np.asarray(tensor, float)
        (found,) = self._examples(graphs.simplified([tensor]) if simplify else [tensor])
        return None if found.varies else np.asarray(found.value, float)

    def _log_densities(self, at_values: Tensors) -> Tensors:
        logprob = require("pymc.logprob.basic")
        terms = logprob.conditional_logp(at_values, warn_rvs=False) if at_values else {}
        densities = {}
        for name, rv in self._rvs.items():
            shape = self._values[name].type.shape if name in self._values else ()
            own = self._conditionals[name], self._transforms.get(name)
            lost = lost_constant(*own, shape, partial(self._constant, simplify=True))
            densities[name] = (
                terms[at_values[rv]] + np.float64(lost) if lost else terms[at_values[rv]]
            )
        return densities

    def _variable(self, name: str) -> Variable:
        rv, value, declared = self._conditionals[name], self._values[name], self._transforms[name]
        site, shape = sites.site_of(name, rv, declared), value.type.shape
        (free,) = self._examples([site.unconstrain(value)])
        return Variable(
            shape,
            free.shape,
            sites.bounds_of(rv, declared, self._constant),
            constant_part(site.recipe, self._constant),
            not graphs.parents(rv, self._values),
            flaw_of(rv, declared),
        )


def _is_discrete(rv: Any) -> bool:
    return np.dtype(rv.type.dtype).kind != "f"


def _require_supported(model: Any) -> None:
    if require("pytensor").config.floatX != "float64":
        raise ModelError("PyTensor's floatX is not float64, and rounding would ruin the evidence.")
    for rv in model.basic_RVs:
        if is_a(rv.owner.op, "MinibatchRandomVariable", "SimulatorRV"):
            raise ModelError(
                f"The density of {rv.name!r} is random, as with a minibatch or a simulator. Give "
                "it all of its data and a log density."
            )
        if is_a(rv, "XTensorVariable"):
            raise ModelError(f"{rv.name!r} is from pymc.dims. Use PyMC's usual distributions.")
        if rv in model.free_RVs and sites.is_family(rv, "DiracDelta"):
            raise ModelError(f"{rv.name!r} is a DiracDelta, with no density. Use pm.Deterministic.")


def _with_discrete_summed_out(model: Any, names: Sequence[str]) -> Any:
    """A model without them, and without the deterministic quantities that need them."""
    cause = f"{list(names)} are discrete, and must be summed out."
    remedy = "Write the sum as a pm.Mixture, or fit one model for each value and compare them."
    try:
        marginalize = require("pymc_extras").marginalize
    except MissingExtraError as missing:
        raise MissingExtraError(f"{cause} {missing}") from None
    discrete = {name: model[name] for name in names}
    continuous = [rv for rv in model.free_RVs if rv.name not in names]
    if below := [rv.name for rv in continuous if graphs.parents(rv, discrete)]:
        raise ModelError(f"{cause} The priors of {below} depend on them. {remedy}")
    lost = [
        quantity.name for quantity in model.deterministics if graphs.parents(quantity, discrete)
    ]
    lean = object.__new__(type(model))  # PyMC's own copy refuses a model with initial values.
    vars(lean).update(vars(model))
    lean.deterministics = [q for q in model.deterministics if q.name not in lost]
    lean.named_vars = {name: v for name, v in model.named_vars.items() if name not in lost}
    lean.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    try:
        return marginalize(lean, [*discrete.values()])
    except (NotImplementedError, ValueError) as failure:
        raise ModelError(f"{cause} PyMC cannot do that: {failure}. {remedy}") from None


def _dims(model: Any) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(dims))
        for name, dims in model.named_vars_to_dims.items()
    }
