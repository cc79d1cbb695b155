"""The entries of named arrays: their labels, and all of them as one vector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.records import Array, Values

# Workers import this module, and would otherwise wait for SciPy.
if TYPE_CHECKING:
    from integrand.model.parameter import Parameter


def shapes_of(parameters: Mapping[str, Parameter]) -> dict[str, tuple[int, ...]]:
    return {name: parameter.support.shape for name, parameter in parameters.items()}


def named(entries: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """The last axis, cut into arrays of these shapes. Earlier axes are kept. JAX may trace it."""
    edges = pairwise(accumulate(map(math.prod, shapes.values()), initial=0))
    return {
        name: entries[..., first:last].reshape(entries.shape[:-1] + shape)
        for (name, shape), (first, last) in zip(shapes.items(), edges, strict=True)
    }


def entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Labels such as `beta[0]`, in the order of the flattened array."""
    return [f"{name}[{','.join(map(str, at))}]" if at else name for at in np.ndindex(shape)]


def split_entries(flat: Array, like: Values) -> Values:
    """Columns (n, m) cut into arrays of the shapes in `like`."""
    return named(flat, {name: value.shape[1:] for name, value in like.items()})


def join_entries(values: Values) -> Array:
    """All entries of all parameters as columns (n, m)."""
    return np.hstack([value.reshape(len(value), -1) for value in values.values()])
