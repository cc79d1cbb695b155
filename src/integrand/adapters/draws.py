"""The output of other libraries' samplers, as named chains."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from integrand.errors import OptionError
from integrand.model.context import Context
from integrand.model.entries import named, shapes_of
from integrand.model.model import Model
from integrand.records import Array, Values

# emcee keeps its burn-in. This many autocorrelation times are dropped, and at most half the chain.
BURN_IN_TIMES = 10


def as_chains(model: Model, draws: Any) -> Values:
    """Each parameter's draws as an array (chain, draw, *shape).

    `draws` is ArviZ data, NumPyro's `MCMC`, an emcee sampler or backend, or name to array. A
    single chain may leave out its axis.
    """
    shapes = shapes_of(model.parameters)
    found = model.parameters_among(_by_name(draws, shapes, model.context))
    if missing := [name for name in shapes if name not in found]:
        raise OptionError(f"The draws have no {missing}. They hold {list(found)}.")
    chains = {name: np.asarray(found[name], dtype=float) for name in shapes}
    if all(chain.ndim == 1 + len(shapes[name]) for name, chain in chains.items()):
        chains = {name: chain[None] for name, chain in chains.items()}
    for name, chain in chains.items():
        if chain.ndim < 2 or chain.shape[2:] != shapes[name]:
            wanted = ", ".join(["chain", "draw", *map(str, shapes[name])])
            raise OptionError(f"The draws of {name!r} have shape {chain.shape}, not ({wanted}).")
    if len(lengths := {chain.shape[:2] for chain in chains.values()}) > 1:
        raise OptionError(f"The parameters differ in their chains and draws: {sorted(lengths)}.")
    return chains


def _by_name(
    draws: Any, shapes: Mapping[str, tuple[int, ...]], context: Context
) -> Mapping[str, Any]:
    if hasattr(draws, "get_samples"):
        return draws.get_samples(group_by_chain=True)
    if hasattr(draws, "get_chain"):
        return _from_walkers(draws, shapes)
    if hasattr(draws, "chains") and hasattr(draws, "get_values"):  # PyMC's MultiTrace
        return {
            name: draws.get_values(name, combine=False, squeeze=False) for name in draws.varnames
        }
    posterior = getattr(draws, "posterior", draws)
    if hasattr(posterior, "data_vars"):
        if not {"chain", "draw"} <= set(posterior.dims):
            raise OptionError("The draws have no posterior with the dimensions chain and draw.")
        arrays = {}
        for name, array in posterior.data_vars.items():
            own = context.dims.get(name, ())  # Bambi reorders them.
            order = own if {"chain", "draw", *own} == set(array.dims) else (...,)
            arrays[name] = array.transpose("chain", "draw", *order).values
        return arrays
    if isinstance(draws, Mapping):
        return draws
    raise OptionError(
        "draws must be ArviZ data, NumPyro's MCMC, an emcee sampler, or a mapping from names to "
        f"arrays (chain, draw, ...), not {type(draws).__name__}."
    )


def _from_walkers(sampler: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    """Columns go by the sampler's `parameter_names`, or else in the model's order."""
    chain = sampler.get_chain()
    slowest = np.nan_to_num(sampler.get_autocorr_time(tol=0), nan=np.inf).max()
    walkers = chain[int(min(BURN_IN_TIMES * slowest, len(chain) // 2)) :].swapaxes(0, 1)
    if columns := getattr(sampler, "parameter_names", None):
        return {name: walkers[..., column] for name, column in columns.items()}
    if walkers.shape[2] != (size := sum(map(math.prod, shapes.values()))):
        raise OptionError(
            f"The walkers have {walkers.shape[2]} coordinates, but {list(shapes)} have {size}."
        )
    return named(walkers, shapes)
