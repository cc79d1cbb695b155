"""Draws as ArviZ data: `InferenceData` before ArviZ 1, and xarray's `DataTree` from then on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.model.context import Context
from integrand.records import Estimate, Values

# ArviZ's diagnostics need several chains. These are shuffled parts of one sample.
CHAINS = 4


def provenance(integral: Estimate, name: str) -> dict[str, Any]:
    """An estimate as attributes that netCDF can hold."""
    attributes = {name: integral.value, f"{name}_error": integral.error, "method": integral.method}
    for label, check in integral.diagnostics.items():
        attributes[f"check_{label}"] = (
            f"{'passed' if check.passed else 'FAILED'}: {check.meaning} is {check.figure:.3g}, "
            f"and the limit is {check.threshold:.3g}"
        )
    return attributes


def inference_data(
    posterior: Values, log_likelihood: Values, context: Context, attributes: Mapping[str, Any]
) -> Any:
    """The draws, of which there is a multiple of `CHAINS`, with the model's labels and data."""
    arviz, xarray = require("arviz"), require("xarray")

    def dataset(arrays: Mapping[str, Any], leading: tuple[str, ...]) -> Any:
        variables = {}
        for name, array in arrays.items():
            values = np.reshape(array, (CHAINS, -1, *array.shape[1:])) if leading else array
            axes, named = range(values.ndim - len(leading)), context.dims.get(name, ())
            own = [named[k] if k < len(named) else f"{name}_dim_{k}" for k in axes]
            variables[name] = ([*leading, *own], values)
        data = xarray.Dataset(variables, attrs=dict(attributes))
        labels = {dim: context.coords.get(dim, np.arange(n)) for dim, n in data.sizes.items()}
        return data.assign_coords({k: v for k, v in labels.items() if k not in variables})

    groups = {"posterior": dataset(posterior, ("chain", "draw"))}
    if log_likelihood:
        groups["log_likelihood"] = dataset(log_likelihood, ("chain", "draw"))
    if context.observed:
        groups["observed_data"] = dataset(context.observed, ())
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(attrs=dict(attributes), **groups)
    return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs=dict(attributes)), **groups})
