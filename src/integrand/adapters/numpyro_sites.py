"""What NumPyro's sites and distributions say of a variable."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.source import LOCATION_SCALE, Flaw, Recipe, Site, Variable, constant_part
from integrand.errors import ModelError
from integrand.records import Array

Message: TypeAlias = dict[str, Any]

CHOSEN = "integrand_chosen"
# NumPyro's densities that have atoms, or that are only normalised for some of their arguments.
DOUBTFUL = {
    "HurdleGamma",
    "HurdleLogNormal",
    "LeftCensoredDistribution",
    "RightCensoredDistribution",
    "IntervalCensoredDistribution",
    "ZeroInflatedProbs",
    "ZeroInflatedLogits",
}
# Transforms of a real variable that reach the whole of the support that they declare.
ONTO = {
    "AffineTransform",
    "ExpTransform",
    "LowerCholeskyAffine",
    "OrderedTransform",
    "SigmoidTransform",
    "SoftplusTransform",
    "StickBreakingTransform",
}


def constant(tensor: Any) -> Array | None:
    """The numbers of a tensor that depends on no latent variable."""
    return None if isinstance(tensor, require("jax").core.Tracer) else np.asarray(tensor, float)


def site_of(message: Message) -> Site:
    transform = _transform(message["name"], _support(message))
    return _site(message["name"], _recipe(message), transform)


def scanned_site(message: Message) -> Site:
    """A site inside `scan`. If its support may vary, the density alone restricts it."""
    support = _support(message)
    if not _is_constant(support):
        support = require("numpyro").distributions.constraints.real
    return _site(message["name"], None, _transform(message["name"], support))


def any_value(message: Message) -> Any:
    """A value of the site's shape. Afterwards, `was_chosen` holds."""
    jnp, name, distribution = require("jax.numpy"), message["name"], message["fn"]
    message[CHOSEN], shape = True, distribution.shape(message["kwargs"]["sample_shape"])
    if distribution.support.is_discrete:
        return lowest_value(message | {"value": np.zeros(shape)})
    if _kind(_core(distribution)) == "Delta":
        raise ModelError(f"{name!r} is a Delta, which has no density. Use numpyro.deterministic.")
    _transform(name, distribution.support)
    return distribution.support.feasible_like(jnp.zeros(shape)).astype(float)


def was_chosen(message: Message) -> bool:
    return CHOSEN in message


def lowest_value(message: Message) -> Array:
    """The first value of a discrete site, which must be one that NumPyro can sum over."""
    distribution = message["fn"]
    if not distribution.has_enumerate_support:
        raise ModelError(
            f"{message['name']!r} is a discrete latent variable with no finite list of values, so "
            "NumPyro cannot sum it out. Give it a Categorical prior, or sum over it in the model. "
            "If it is data, pass them in args or kwargs."
        )
    lowest = constant(getattr(_elementwise(distribution.support), "lower_bound", 0))
    return np.zeros(np.shape(message["value"]), int) + (0 if lowest is None else lowest.astype(int))


def variable_of(message: Message, trace: dict[str, Message]) -> Variable:
    name, shape, support = message["name"], np.shape(message["value"]), _support(message)
    recipe = _recipe(message) if was_chosen(message) else None
    entry, bounds = _elementwise(support), None
    if entry.event_dim == 0:
        low, high = (
            constant(getattr(entry, end, default))
            for end, default in [("lower_bound", -np.inf), ("upper_bound", np.inf)]
        )
        bounds = (-np.inf if low is None else low, np.inf if high is None else high)
    free_shape = tuple(_transform(name, support).inverse_shape(shape))
    if _is_unwrapped_angle(message):
        factor = trace.get(name.removesuffix("unwrapped") + "factor")
        return Variable(shape, shape, bounds, None, False, None if factor else "improper")
    flaw, is_root = _flaw(_distribution(message)), _is_constant(message["fn"])
    return Variable(shape, free_shape, bounds, constant_part(recipe, constant), is_root, flaw)


def is_circle_factor(message: Message, trace: dict[str, Message]) -> bool:
    """Whether this is the factor in which `CircularReparam` keeps an angle's prior."""
    angle = trace.get(message["name"].removesuffix("factor") + "unwrapped")
    return (
        _kind(_core(message["fn"])) == "Unit" and angle is not None and _is_unwrapped_angle(angle)
    )


def log_density(message: Message) -> Any:
    try:
        term = _distribution(message).log_prob(message["value"])
    except NotImplementedError:
        raise ModelError(f"NumPyro has no log density for {message['name']!r}.") from None
    return term if message["scale"] is None else message["scale"] * term


def is_scaled(message: Message) -> bool:
    scale = constant(1.0 if message["scale"] is None else message["scale"])
    return scale is None or bool(np.any(scale != 1))


def data_of(message: Message) -> Array | None:
    """An observed site's data, with NaN where masked, or None if its term is not their density."""
    distribution, data = message["fn"], constant(message["value"])
    if data is None or is_scaled(message) or _kind(_core(distribution)) in ("Unit", "Delta"):
        return None
    for layer in _layers(distribution):
        if _kind(layer) == "ImproperUniform":
            return None
        if _kind(layer) == "MaskedDistribution" and (mask := constant(layer._mask)) is not None:
            mask = mask.reshape(mask.shape + (1,) * layer.event_dim)
            data = np.where(mask, data, np.nan)
    return np.broadcast_to(data, np.broadcast_shapes(data.shape, distribution.shape()))


def dims_of(message: Message) -> tuple[str, ...]:
    """The plates' names, and a made-up one for each other axis."""
    name, shape = message["name"], np.shape(message["value"])
    dims = [f"{name}_dim_{axis}" for axis in range(len(shape))]
    if message["type"] == "sample":
        batch_axes = len(shape) - message["fn"].event_dim
        for frame in message["cond_indep_stack"]:
            axis = -1 if frame.dim is None else batch_axes + frame.dim
            if axis >= 0 and shape[axis] == frame.size:
                dims[axis] = frame.name
    return tuple(dims)


def replicate(message: Message, key: Any) -> Any:
    """A latent site's value, or a fresh draw for each entry of an observed one."""
    if not message["is_observed"]:
        return message["value"]
    distribution = message["fn"]
    shape = np.broadcast_shapes(np.shape(message["value"]), distribution.shape())
    return distribution.expand(shape[: len(shape) - distribution.event_dim]).sample(key)


def _site(name: str, recipe: Recipe | None, transform: Any) -> Site:
    return Site(name, recipe, partial(_constrain, transform), transform.inv)


def _constrain(transform: Any, u: Any) -> tuple[Any, Any]:
    x = transform(u)
    return x, transform.log_abs_det_jacobian(u, x)


def _transform(name: str, support: Any) -> Any:
    try:
        return require("numpyro").distributions.biject_to(support)
    except NotImplementedError:
        raise ModelError(
            f"NumPyro has no map onto the support of {name!r}, which is {support}. Reparametrise "
            "it, as with ProjectedNormalReparam."
        ) from None


def _support(message: Message) -> Any:
    if _is_unwrapped_angle(message):  # One period, since the whole line has an infinite integral.
        return require("numpyro").distributions.constraints.interval(-math.pi, math.pi)
    return message["fn"].support


def _is_unwrapped_angle(message: Message) -> bool:
    return (
        message["name"].endswith("_unwrapped")
        and message["type"] == "sample"
        and _kind(_core(message["fn"])) == "ImproperUniform"
    )


def _kind(instance: Any) -> str:
    """The name of one of NumPyro's own classes, or nothing for a user's."""
    kind = type(instance)
    return kind.__name__ if kind.__module__.startswith("numpyro.distributions") else ""


def _is_constant(tree: Any) -> bool:
    jax = require("jax")
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _elementwise(support: Any) -> Any:
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def _layers(distribution: Any) -> Iterator[Any]:
    """A distribution, and those within it that it only expands, regroups or masks."""
    yield distribution
    if _kind(distribution) in ("ExpandedDistribution", "Independent", "MaskedDistribution"):
        yield from _layers(distribution.base_dist)


def _core(distribution: Any) -> Any:
    return [*_layers(distribution)][-1]


def _masks(distribution: Any) -> list[Any]:
    return [d._mask for d in _layers(distribution) if _kind(d) == "MaskedDistribution"]


def _distribution(message: Message) -> Any:
    """With `obs_mask`, the stand-ins for observed entries are unused, and flat unless unmasked."""
    is_imputed = message["name"].endswith("_unobserved") and not message["is_observed"]
    if is_imputed and any(np.ndim(mask) > 0 for mask in _masks(message["fn"])):
        return _core(message["fn"])
    return message["fn"]


def _flaw(distribution: Any) -> Flaw:
    kind, numpyro = _kind(distribution), require("numpyro")
    if kind == "MaskedDistribution":
        mask = constant(distribution._mask)
        if mask is None or not mask.all():
            return "improper"
    if kind == "ImproperUniform":
        return "improper"
    if not kind or kind in DOUBTFUL:
        return "doubtful"
    parts = [*vars(distribution).values(), *getattr(distribution, "_component_distributions", ())]
    flaws = {_flaw(part) for part in parts if isinstance(part, numpyro.distributions.Distribution)}
    if kind == "TransformedDistribution":
        is_real = _kind(_elementwise(distribution.base_dist.support)) == "_Real"
        steps = [_kind(transform) for transform in distribution.transforms]
        if not (is_real and steps[-1] in ONTO and set(steps[:-1]) <= {"AffineTransform"}):
            flaws.add("doubtful")
    return "improper" if "improper" in flaws else "doubtful" if "doubtful" in flaws else None


def _recipe(message: Message) -> Recipe | None:
    if is_scaled(message) or _masks(_distribution(message)):
        return None
    jnp, d = require("jax.numpy"), _core(message["fn"])
    match kind := _kind(d):
        case _ if kind in LOCATION_SCALE:
            return Recipe(LOCATION_SCALE[kind], d.loc, d.scale)
        case "StudentT":
            return Recipe("t", d.loc, d.scale, (d.df,))
        case "LogNormal":
            return Recipe("norm", d.loc, d.scale, outer=(jnp.exp, jnp.log))
        case "HalfNormal" | "HalfCauchy":
            return Recipe("halfnorm" if kind == "HalfNormal" else "halfcauchy", scale=d.scale)
        case "Exponential":
            return Recipe("expon", scale=1 / d.rate)
        case "Gamma" | "Chi2":
            return Recipe("gamma", scale=1 / d.rate, shapes=(d.concentration,))
        case "InverseGamma":
            return Recipe("invgamma", scale=d.rate, shapes=(d.concentration,))
        case "Beta" | "BetaProportion":
            return Recipe("beta", shapes=(d.concentration1, d.concentration0))
        case "Dirichlet" if len(message["fn"].shape()) == 1:
            return Recipe("dirichlet", shapes=(d.concentration,))
        case "Uniform":
            return Recipe("uniform", d.low, d.high - d.low)
        case "GaussianRandomWalk":
            outer = (partial(jnp.cumsum, axis=-1), partial(jnp.diff, prepend=0.0))
            return Recipe("norm", scale=jnp.expand_dims(d.scale, -1), outer=outer)
        case "ZeroSumNormal" if jnp.ndim(d.scale) == 0:
            transform = _transform(message["name"], d.support)
            return Recipe("norm", scale=d.scale, outer=(transform, transform.inv))
        case "MultivariateNormal":
            return Recipe(
                "norm",
                outer=(
                    lambda w: d.loc + (d.scale_tril @ w[..., None])[..., 0],
                    lambda x: jnp.linalg.solve(d.scale_tril, (x - d.loc)[..., None])[..., 0],
                ),
            )
    return None
