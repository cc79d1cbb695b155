"""Size a batch to an accelerator's memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from integrand.adapters.extras import require

# The rest is left for XLA's workspace, and for the user's other arrays.
MEMORY_SHARE = 0.6


def device_batch(batched: Callable[..., Any], size: int, data: Any, most: int) -> tuple[int, ...]:
    """The one batch size for JAX's default device, or none if that is the CPU.

    It depends on the device's whole memory, and not on what is free, so that a seed repeats.
    """
    jax = require("jax")
    (device,) = jax.device_put(0).devices()
    if device.platform == "cpu":
        return ()
    memory = (device.memory_stats() or {}).get("bytes_limit", math.inf)
    return (largest_batch(batched, size, data, most, memory),)


def largest_batch(
    batched: Callable[..., Any], size: int, data: Any, most: int, memory: float
) -> int:
    """The largest power of two, up to `most`, that would fit even if XLA reused no array.

    `batched` takes points of `size` entries, and the data.
    """
    jax = require("jax")
    with jax.enable_x64(True):
        two, four = (
            _bytes_made(jax.make_jaxpr(batched)(np.zeros((count, size)), data).jaxpr)
            for count in (2, 4)
        )
    room = MEMORY_SHARE * (memory - sum(array.nbytes for array in data))
    fitting = np.clip(room / max((four - two) / 2, 1), 1, most)
    return 2 ** int(math.log2(fitting))


def _bytes_made(jaxpr: Any) -> int:
    """The size of every array that a program makes."""
    total = 0
    for equation in jaxpr.eqns:
        for aval in (variable.aval for variable in equation.outvars):
            total += aval.size * aval.dtype.itemsize if hasattr(aval, "dtype") else 0
        for option in equation.params.values():
            for inner in option if isinstance(option, tuple) else (option,):
                total += _bytes_made(inner) if hasattr(inner, "eqns") else 0
    return total
