"""What an adapter must tell of a model in another library.

A "tensor" here is that library's symbolic array, for one point.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from integrand.errors import OptionError
from integrand.model.context import Context
from integrand.records import Array, Values

Tensors: TypeAlias = dict[str, Any]
Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Compiled: TypeAlias = Callable[[Values, int], Values]
Role: TypeAlias = Literal["likelihood", "prior"]
Roles: TypeAlias = Role | Mapping[str, Role] | None
# Why a prior might not integrate to one. `Normalisation` says what becomes of the last two.
Flaw: TypeAlias = Literal["improper", "doubtful", "constrained"] | None

# Keys that no library allows as the name of a variable.
FACTOR, SLOPE = "/factor", "/slope/"

# SciPy's names for distributions that both libraries name alike.
LOCATION_SCALE = {
    "Normal": "norm",
    "Cauchy": "cauchy",
    "Laplace": "laplace",
    "Logistic": "logistic",
    "Gumbel": "gumbel_r",
}


class Recipe(NamedTuple):
    """A variable as `outer(loc + scale * w)`, with w from the SciPy `family` with `shapes`."""

    family: str
    loc: Any = 0.0
    scale: Any = 1.0
    shapes: tuple[Any, ...] = ()
    outer: tuple[Callable[[Any], Any], Callable[[Any], Any]] | None = None  # with its inverse


class Site(NamedTuple):
    """A latent variable, given the tensors of those before it."""

    name: str
    recipe: Recipe | None
    constrain: Callable[[Any], tuple[Any, Any]]  # the library's own map, and its log Jacobian
    unconstrain: Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Variable:
    """What is known of a latent variable at every point."""

    shape: tuple[int, ...]
    free_shape: tuple[int, ...]
    bounds: tuple[Any, Any] | None  # of each entry, if the entries do not restrict each other
    # With numbers for tensors, and None for those that vary. Its `outer` only says if there is one.
    recipe: Recipe | None
    is_root: bool  # whether its prior depends on no other variable
    flaw: Flaw = None

    @property
    def mixes_entries(self) -> bool:
        """Whether its recipe has an outer map, other than the exponential of a log-normal."""
        has_outer = self.recipe is not None and self.recipe.outer is not None
        return has_outer and not (self.bounds is not None and np.all(self.bounds[0] == 0))

    @property
    def is_normal(self) -> bool:
        """Whether its recipe starts from standard normals."""
        return self.recipe is not None and self.recipe.family == "norm"

    @property
    def is_exact(self) -> bool:
        """Whether the base variable of its recipe is independent of all the others."""
        return self.recipe is not None and all(shape is not None for shape in self.recipe.shapes)


def constant_part(recipe: Recipe | None, constant: Callable[[Any], Array | None]) -> Recipe | None:
    """What `Variable` keeps of a recipe."""
    if recipe is None:
        return None
    shapes = tuple(map(constant, recipe.shapes))
    outer: Any = None if recipe.outer is None else ()
    return Recipe(recipe.family, constant(recipe.loc), constant(recipe.scale), shapes, outer)


def assign_roles(names: Collection[str], given: Roles, option: str) -> dict[str, Role | None]:
    """Whether each free-standing term is data or a part of the prior, or None if nobody said."""
    roles: dict[str, Any] = dict.fromkeys(names, None)
    if given is not None:
        named = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
        stated = given.values() if isinstance(given, Mapping) else [given]
        if any(role not in ("likelihood", "prior") for role in stated):
            raise OptionError(f"{option} must each be 'likelihood' or 'prior', not {given!r}.")
        if unknown := [name for name in named if name not in names]:
            raise OptionError(f"{option} names {unknown}, but the model's are {list(names)}.")
        roles.update(named)
    return roles


class Source(ABC):
    """A model in another library. Its methods take and give tensors, unless they say otherwise."""

    variables: dict[str, Variable]  # each after those that it depends on
    roles: dict[str, Role | None]  # from `assign_roles`
    roles_option: str  # the argument that sets them
    summed_out: tuple[str, ...] = ()  # discrete variables
    refusal = ""  # any further reason why there is no evidence
    context: Context

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: variable.shape for name, variable in self.variables.items()}

    @property
    @abstractmethod
    def xp(self) -> Any:
        """The library's counterpart of NumPy."""

    @abstractmethod
    def log_gamma(self, x: Any) -> Any:
        """The log of the gamma function."""

    @abstractmethod
    def walk(self, choose: Callable[[Site], Any]) -> None:
        """Run the model, with each latent variable set to what `choose` returns."""

    @abstractmethod
    def log_priors(self, values: Tensors) -> Tensors:
        """The log density of each latent variable, and each term whose role is "prior"."""

    @abstractmethod
    def log_likelihoods(self, values: Tensors) -> Tensors:
        """The log density of each observation, and the remaining terms."""

    @abstractmethod
    def intermediates(self, values: Tensors, sizes: Collection[int]) -> dict[int, list[Any]]:
        """For each size, the real arrays with so many entries on the way to the likelihood.

        Their order is the same at each call.
        """

    @abstractmethod
    def deterministics(self, values: Tensors) -> Tensors:
        """The quantities that `context.derived` lists."""

    @abstractmethod
    def differentiate(
        self, function: Callable[[Tensors], Any], at: Tensors, names: Collection[str]
    ) -> tuple[Any, Tensors]:
        """A scalar function's value, and its gradient in some of its inputs.

        It raises `NotImplementedError` if the library has no such gradient.
        """

    @abstractmethod
    def compile(self, function: Callable[[Tensors], Tensors], shapes: Shapes) -> Compiled:
        """A function of tensors, as one of NumPy arrays with a leading batch axis."""

    @abstractmethod
    def to_jax(self, function: Callable[[Tensors], Any], shapes: Shapes) -> Callable[..., Any]:
        """A scalar function of tensors, as one that JAX can trace."""

    @abstractmethod
    def draw(
        self, names: Collection[str], given: Values, count: int, rng: np.random.Generator
    ) -> Values:
        """Arrays of draws of latent or observed variables, given a batch of some latent ones.

        It raises `NotImplementedError` if the library cannot draw one.
        """

    def parameters_among(self, draws: Mapping[str, Any]) -> Mapping[str, Any]:
        """A sampler's variables (chain, draw, ...), with any that it leaves out restored."""
        return draws


class Compiler:
    """Compiles each function of a source once, at first use. A pickled copy starts afresh."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._compiled: dict[str, Compiled] = {}

    def run(
        self, key: str, function: Callable[[Tensors], Tensors], inputs: Values, count: int
    ) -> Values:
        if key not in self._compiled:
            self.prepare(key, function, {name: value.shape[1:] for name, value in inputs.items()})
        return self._compiled[key](inputs, count)

    def prepare(self, key: str, function: Callable[[Tensors], Tensors], shapes: Shapes) -> None:
        if key not in self._compiled:
            self._compiled[key] = self.source.compile(function, shapes)

    def to_jax(self, function: Callable[[Tensors], Any], shapes: Shapes) -> Callable[..., Any]:
        """The one function of its owner that JAX may trace."""
        if "jax" not in self._compiled:
            self._compiled["jax"] = self.source.to_jax(function, shapes)
        return self._compiled["jax"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, (self.source,)


def total(xp: Any, terms: Collection[Any]) -> Any:
    """The sum of all entries of all terms."""
    return sum((xp.sum(term) for term in terms), start=xp.zeros((), dtype="float64"))
