"""The convention of nested samplers: a map from the unit cube, and a likelihood of one array."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from integrand.errors import ModelError, OptionError
from integrand.model.density import Density, Held, UserDensity
from integrand.model.entries import join_entries
from integrand.model.functions import UserFunction
from integrand.model.joint import Chart, JointModel
from integrand.model.model import Model
from integrand.model.parameter import Parameter, log_standard_normal
from integrand.model.space import MAP_STEP
from integrand.model.supports import interval, real
from integrand.model.univariate import Uniform
from integrand.records import Array, Values

# The transform is probed at this many points, to learn its structure and whether it is one to one.
PROBES = 32
# It is inverted in normal scores, by Newton steps no longer than one, until they are this short.
NEWTON_STEPS = 60
SHORTEST_STEP = 1e-7
# Beyond this score, the unit interval has run out of digits near one.
LARGEST_SCORE = 8.0


def from_prior_transform(
    log_likelihood: Callable[..., Any],
    prior_transform: Any,
    names: Sequence[str] | int | None = None,
    *,
    vectorized: bool = False,
) -> Model:
    """A `Model` from the functions that dynesty, nautilus or UltraNest takes.

    Parameters
    ----------
    log_likelihood
        A function of one array of parameters or, with nautilus's `Prior`, of a dictionary. If it
        returns a tuple, the rest of that is ignored.
    prior_transform
        A function from a point of the unit cube to the parameters, or nautilus's `Prior`.
    names
        The parameters' names, or their count, which names them `x0`, `x1` and so on. A `Prior`
        has its own.
    vectorized
        Whether both functions take a leading batch axis.
    """
    if not callable(log_likelihood):
        raise ModelError(f"log_likelihood must be a function, not {log_likelihood!r}.")
    prior = prior_transform
    arrange: Callable[[Array], Any] = np.asarray
    if hasattr(prior, "unit_to_physical"):
        keys = [k for k, law in zip(prior.keys, prior.dists, strict=True) if hasattr(law, "isf")]
        if names is not None and names not in (len(keys), keys, tuple(keys)):
            raise ModelError(f"names is {names!r}, but the Prior's free parameters are {keys}.")
        names, prior_transform, arrange = keys, prior.unit_to_physical, prior.physical_to_dictionary
    listed = _listed(names)

    def of_named(**values: Any) -> Any:
        found = log_likelihood(arrange(np.stack([values[name] for name in listed], axis=-1)))
        return found[0] if isinstance(found, tuple) else found

    # A Prior always takes batches.
    chart = Cube(prior_transform, listed, vectorized or prior is not prior_transform)
    return CubeModel(UserDensity(of_named, listed, "log_likelihood", vectorized), chart)


def _listed(names: Any) -> list[str]:
    if isinstance(names, numbers.Integral) and int(names) > 0:
        return [f"x{k}" for k in range(int(names))]
    listed = list(names) if np.iterable(names) and not isinstance(names, str) else []
    if not (listed and all(isinstance(k, str) for k in listed) and len(set(listed)) == len(listed)):
        raise ModelError(f"names must be distinct strings, or their count, not {names!r}.")
    return list(map(str, listed))


class Cube(Chart):
    """A prior transform. The coordinates of the `held` parameters stay in the middle."""

    def __init__(
        self, transform: Any, names: list[str], vectorized: bool, held: Sequence[str] = ()
    ) -> None:
        if not callable(transform):
            raise ModelError(f"prior_transform must be a function, not {transform!r}.")
        self.transform, self.names, self.vectorized, self.held = transform, names, vectorized, held
        self.free = [name for name in names if name not in held]
        self._columns = [names.index(name) for name in self.free]
        self._function = UserFunction(lambda u: transform(u), ["u"], "prior_transform", vectorized)
        self._at_units(np.full((2, len(self.free)), 0.5))

    @cached_property
    def base(self) -> Mapping[str, Parameter]:
        return dict.fromkeys(self.free, Uniform(interval(0.0, 1.0)))

    @cached_property
    def depends(self) -> Array:
        """Whether each parameter (row) was seen to change with each coordinate (column)."""
        first, second = np.random.default_rng(0).standard_normal((2, PROBES, len(self.free)))
        usual, axes = self._at(first), np.eye(len(self.free), dtype=bool)
        return np.array([(self._at(np.where(a, second, first)) != usual).any(0) for a in axes]).T

    def forward(self, base: Values, count: int) -> tuple[Values, Array]:
        x = self._at_units(self._joined(base, count))
        return dict(zip(self.free, x.T, strict=True)), np.zeros(count)

    def inverse(self, values: Values, count: int) -> Values:
        if not self._is_one_to_one:
            raise OptionError(
                "This needs the inverse of prior_transform, which could not be found. A transform "
                "that sorts or rounds has none. Use fit without start, which needs no inverse."
            )
        units = special.ndtr(self._scores(self._joined(values, count)))
        return dict(zip(self.free, units.T, strict=True))

    def log_prior(self, base: Values, values: Values, count: int) -> Array:
        z = special.ndtri(self._joined(base, count))
        return log_standard_normal(z).sum(1) - np.linalg.slogdet(self._jacobian(z))[1]

    def _joined(self, values: Values, count: int) -> Array:
        return np.reshape([values[name] for name in self.free], (len(self.free), count)).T

    def _at(self, z: Array) -> Array:
        return self._at_units(special.ndtr(z))

    def _at_units(self, free: Array) -> Array:
        units = np.full((len(free), len(self.names)), 0.5)
        units[:, self._columns] = free
        x = self._function.arrays({"u": units}, len(units))
        if x.size != units.size:
            raise ModelError(
                f"prior_transform returned shape {x.shape[1:]} for a point, but the parameters "
                f"are {self.names}. Compute derived quantities afterwards, with result.expect."
            )
        return x.reshape(units.shape)[:, self._columns]

    @cached_property
    def _is_separable(self) -> bool:
        return np.array_equal(self.depends, np.eye(len(self.free)))

    @cached_property
    def _is_one_to_one(self) -> bool:
        z = np.random.default_rng(1).standard_normal((PROBES, len(self.free)))
        return np.allclose(self._scores(self._at(z)), z, atol=1e-3)

    def _jacobian(self, z: Array) -> Array:
        eye = np.eye(z.shape[1])
        steps = MAP_STEP * (np.ones((1, len(eye))) if self._is_separable else eye)
        slopes = np.stack([self._at(z + s) - self._at(z - s) for s in steps], -1) / (2 * MAP_STEP)
        return slopes * eye if self._is_separable else slopes

    def _scores(self, x: Array) -> Array:
        """The normal scores that give these values, and NaN where there are none."""
        z, found, rows = self._first_guess(x), np.full(x.shape, np.nan), np.arange(len(x))
        for _ in range(NEWTON_STEPS):
            jacobian = self._jacobian(z)
            usable = np.isfinite(np.linalg.slogdet(jacobian)[1]) & np.isfinite(x[rows]).all(1)
            z, rows = z[usable], rows[usable]
            if len(rows) == 0:
                break
            step = np.linalg.solve(jacobian[usable], (x[rows] - self._at(z))[..., None])[..., 0]
            z = np.clip(z + np.clip(step, -1, 1), -LARGEST_SCORE, LARGEST_SCORE)
            done = np.abs(step).max(1) < SHORTEST_STEP
            found[rows[done]], z, rows = z[done], z[~done], rows[~done]
            if len(rows) == 0:
                break
        return found

    def _first_guess(self, x: Array) -> Array:
        if not self._is_separable:
            return np.zeros(x.shape)
        grid = np.linspace(-5, 5, 201)
        table = self._at(np.tile(grid[:, None], len(self.free)))
        columns = zip(x.T, table.T, table.T.argsort(), strict=True)
        return np.transpose([np.interp(at, t[order], grid[order]) for at, t, order in columns])


class CubeModel(JointModel):
    chart: Cube

    def __init__(self, likelihood: Any, chart: Cube) -> None:
        super().__init__(likelihood, dict.fromkeys(chart.free, real()), chart)

    def fix(self, /, **values: Any) -> Model:
        held, chart = self._holdable(values), self.chart
        is_held = np.isin(chart.free, list(held))
        if chart.depends[is_held != is_held[:, None]].any():
            raise OptionError(
                f"prior_transform ties {list(held)} to the other parameters, so their prior given "
                "these values is unknown. Write a transform for the smaller model."
            )
        rest = Cube(chart.transform, chart.names, chart.vectorized, [*chart.held, *held])
        smaller = CubeModel(Held(self.likelihood, chart.free, held), rest)
        smaller.fixed = self.fixed | held
        return smaller

    def declared(self, bare: Collection[str] = ()) -> Model:
        supports = dict.fromkeys(self.parameters, real())
        model = Model(self.likelihood, supports, log_prior=_CubePrior(self.chart))
        model.fixed, model.normalisation = self.fixed, self.normalisation
        return model


class _CubePrior(Density):
    """The density that a transform implies. Each point costs an inversion."""

    role = "prior_transform"

    def __init__(self, chart: Cube) -> None:
        self.chart = chart

    def __call__(self, values: Values, count: int) -> Array:
        base, log_prior = self.chart.inverse(values, count), np.full(count, -np.inf)
        if (inside := np.isfinite(join_entries(base)).all(1)).any():
            base = {name: units[inside] for name, units in base.items()}
            log_prior[inside] = self.chart.log_prior(base, {}, int(inside.sum()))
        return log_prior
