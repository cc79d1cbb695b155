"""Cut a vector of entries into named arrays, in NumPy or JAX."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

# Workers import this module, and would otherwise wait for SciPy.
if TYPE_CHECKING:
    from integrand.model.parameter import Parameter


def shapes_of(parameters: Mapping[str, Parameter]) -> dict[str, tuple[int, ...]]:
    return {name: parameter.support.shape for name, parameter in parameters.items()}


def named(entries: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """The last axis, cut into arrays of these shapes. Any axes before it are kept."""
    edges = pairwise(accumulate(map(math.prod, shapes.values()), initial=0))
    return {
        name: entries[..., first:last].reshape(entries.shape[:-1] + shape)
        for (name, shape), (first, last) in zip(shapes.items(), edges, strict=True)
    }
