"""What a PyMC random variable says of itself: its family and its map."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.pytensor_nodes import is_a
from integrand.adapters.source import LOCATION_SCALE, Recipe, Site
from integrand.records import Array

Constant = Callable[[Any], Array | None]  # the numbers of a tensor, if it depends on no variable

# They map each entry by itself.
ENTRYWISE = ("LogTransform", "LogOddsTransform", "IntervalTransform", "LogExpM1")


class _PartialCorrelations:
    """The map of `supports.Correlation`, onto the entries above the diagonal.

    PyMC 5 maps each of them by itself, which leaves most points with no positive definite matrix.
    """

    def __init__(self, n: Any) -> None:
        self.n = int(require("pytensor.tensor").get_underlying_scalar_constant_value(n))
        self.columns, self.rows = np.triu_indices(self.n, 1)

    def backward(self, u: Any, *_: Any) -> Any:
        pt = require("pytensor.tensor")
        rests = self._lower(self._log_rest(u))
        lower = (self._lower(pt.tanh(u)) + np.eye(self.n)) * pt.exp((rests.cumsum(1) - rests) / 2)
        return (lower @ lower.T)[self.rows, self.columns]

    def forward(self, x: Any, *_: Any) -> Any:
        pt = require("pytensor.tensor")
        lower = pt.linalg.cholesky(self._lower(x) + self._lower(x).T + np.eye(self.n))
        remaining = pt.sqrt((lower[:, ::-1] ** 2).cumsum(1)[:, ::-1])
        return pt.arctanh((lower / remaining)[self.rows, self.columns])

    def log_jac_det(self, u: Any, *_: Any) -> Any:
        return (self.n - self.columns) / 2 * self._log_rest(u)

    def _log_rest(self, u: Any) -> Any:
        return 2 * (np.log(2) - u - require("pytensor.tensor").softplus(-2 * u))

    def _lower(self, entries: Any) -> Any:
        zeros = require("pytensor.tensor").zeros((self.n, self.n))
        return zeros[self.rows, self.columns].set(entries)


def is_family(rv: Any, *names: str) -> bool:
    """Whether a variable has one of these distributions of PyMC's."""
    modules = [require(f"pymc.distributions{m}") for m in ("", ".multivariate", ".mixture")]
    kinds = [getattr(module, name, None) for name in names for module in modules]
    return any(isinstance(kind, type) and isinstance(rv.owner.op, kind) for kind in kinds)


def is_random(variable: Any) -> bool:
    op = getattr(variable.owner, "op", None)
    return is_a(op, "RandomVariable", "SymbolicRandomVariable") and hasattr(variable.type, "dtype")


def steps_of(rv: Any, declared: Any) -> tuple[list[Any], list[Any]]:
    """The transforms of a variable, nearest to its value first, and those that the user added."""
    transforms = require("pymc.distributions.transforms")
    default = transforms._default_transform(rv.owner.op, rv)
    steps = _flattened(default if declared is None else declared)
    usual = _flattened(default)
    is_usual = len(steps) >= len(usual) and all(map(_is_same, steps, usual))
    added = steps[len(usual) :] if is_usual else steps
    if is_a(default, "MultivariateIntervalTransform") and not added:
        return [_PartialCorrelations(rv.owner.op.dist_params(rv.owner)[0])], added
    # Over the whole line, the integral of a periodic density is infinite.
    period = transforms.Interval(-math.pi, math.pi)
    return [period if is_a(step, "CircularTransform") else step for step in steps], added


def site_of(name: str, rv: Any, declared: Any) -> Site:
    steps, added = steps_of(rv, declared)
    inputs, pt = rv.owner.inputs, require("pytensor.tensor")

    def constrain(u: Any) -> tuple[Any, Any]:
        log_jacobian = pt.zeros((), dtype="float64")
        for step in reversed(steps):
            log_jacobian += pt.sum(step.log_jac_det(u, *inputs))
            u = step.backward(u, *inputs)
        return u, log_jacobian

    def unconstrain(x: Any) -> Any:
        for step in steps:
            x = step.forward(x, *inputs)
        return x

    return Site(
        name, None if added else _recipe(rv, constrain, unconstrain), constrain, unconstrain
    )


def bounds_of(rv: Any, declared: Any, constant: Constant) -> tuple[Any, Any] | None:
    """The fixed bounds of each entry, or None if the entries restrict each other."""
    steps = steps_of(rv, declared)[0]
    if not steps:
        return -np.inf, np.inf
    if len(steps) > 1 or not is_a(steps[0], *ENTRYWISE):
        return None
    if not is_a(steps[0], "IntervalTransform"):
        return 0.0, 1.0 if is_a(steps[0], "LogOddsTransform") else np.inf
    low, high = (
        None if end is None else constant(end) for end in steps[0].args_fn(*rv.owner.inputs)
    )
    return -np.inf if low is None else low, np.inf if high is None else high


def sorted_like(draws: Array, declared: Any) -> Array:
    """PyMC's draws ignore an ordering, and nearly all would fall outside it."""
    for step in _flattened(declared):
        if is_a(step, "Ordered"):
            return np.sort(draws)[..., :: 1 if step.ascending else -1]
    return draws


def _flattened(transform: Any) -> list[Any]:
    if transform is None:
        return []
    if is_a(transform, "ChainedTransform"):
        return [step for part in transform.transform_list for step in _flattened(part)]
    return [transform]


def _is_same(one: Any, other: Any) -> bool:
    """Intervals are the same if the same code finds their ends."""
    codes = [getattr(getattr(step, "args_fn", None), "__code__", None) for step in (one, other)]
    axes = [getattr(step, "zerosum_axes", None) for step in (one, other)]
    return type(one) is type(other) and codes[0] == codes[1] and axes[0] == axes[1]


def arguments_of(rv: Any) -> list[Any]:
    op = rv.owner.op
    if is_a(op, "RandomVariable") or op.extended_signature:
        return list(op.dist_params(rv.owner))
    return [x for x in rv.owner.inputs if hasattr(x.type, "broadcastable")]


def _recipe(rv: Any, constrain: Any, unconstrain: Any) -> Recipe | None:
    pt, arguments = require("pytensor.tensor"), arguments_of(rv)
    for name, family in [*LOCATION_SCALE.items(), ("HalfNormal", "halfnorm")]:
        if is_family(rv, name):
            return Recipe(family, *arguments)
    if is_family(rv, "StudentT"):
        return Recipe("t", *arguments[1:], shapes=(arguments[0],))  # type: ignore[misc]
    if is_family(rv, "LogNormal"):
        return Recipe("norm", *arguments, outer=(pt.exp, pt.log))  # type: ignore[misc]
    for name, family in [("HalfCauchy", "halfcauchy"), ("Exponential", "expon")]:
        if is_family(rv, name):
            return Recipe(family, scale=arguments[-1])
    for name, family in [("Gamma", "gamma"), ("InverseGamma", "invgamma")]:
        if is_family(rv, name):
            return Recipe(family, scale=arguments[1], shapes=(arguments[0],))
    if is_family(rv, "Beta"):
        return Recipe("beta", shapes=tuple(arguments))
    if is_family(rv, "Dirichlet") and rv.ndim == 1:
        return Recipe("dirichlet", shapes=tuple(arguments))
    if is_family(rv, "Uniform"):
        low, high = (x.astype("float64") for x in arguments)
        return Recipe("uniform", low, high - low)
    if is_family(rv, "ZeroSumNormal"):
        return Recipe("norm", scale=arguments[0], outer=(lambda w: constrain(w)[0], unconstrain))
    if is_family(rv, "MvNormal"):
        mean, lower = arguments[0], pt.linalg.cholesky(arguments[1])
        solve = partial(pt.linalg.solve_triangular, lower, lower=True, b_ndim=1)
        colour = lambda w: mean + (lower * w[..., None, :]).sum(-1)  # noqa: E731
        return Recipe("norm", outer=(colour, lambda x: solve(x - mean)))
    if is_family(rv, "RandomWalk"):
        return _walk_recipe(rv)
    return None


def _walk_recipe(rv: Any) -> Recipe | None:
    """A walk of normal steps, from its first value and its steps."""
    pt, parts = require("pytensor.tensor"), rv.owner.inputs[:2]
    if rv.ndim != 1 or not all(is_random(part) and is_family(part, "Normal") for part in parts):
        return None
    steps = rv.owner.inputs[2].astype("int64").reshape(())
    loc, scale = (
        pt.concatenate([pt.ones(1) * first.ravel(), pt.ones(steps) * later.ravel()])
        for first, later in zip(*map(arguments_of, parts), strict=True)
    )
    return Recipe(
        "norm", loc, scale, outer=(pt.cumsum, lambda x: pt.concatenate([x[:1], pt.diff(x)]))
    )
