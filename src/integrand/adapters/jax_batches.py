"""Run a JAX function of one point on batches, in a few compiled sizes that fit the memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.jax_tracing import Detached
from integrand.adapters.jaxprs import descendants, programs_in
from integrand.model.entries import join_entries
from integrand.records import Array, Values

# The rest is left for XLA's workspace, and for the user's other arrays.
MEMORY_SHARE = 0.6
# On a CPU a batch saves only calls and passes over the data, and its own arrays miss the cache. So
# they get this many times the data's memory, within these limits.
DATA_MULTIPLE, CPU_MEMORY = 20, (2**27, 2**31)
# A part whose arrays are this small costs little more than its call, so one size will do.
CHEAP_MEMORY, FEWEST_CHEAP = 2**20, 64
# Nor is a second size worth compiling unless it is this many times the first.
LEAST_RATIO = 4
# XLA copies and folds constants at each compilation, so larger data than this are arguments.
LARGEST_CONSTANT = 1024
# With an array this long, working on the data again in each part costs more than a compilation.
LEAST_FOLDED = 2**13
# With this many bytes of data, a run's padding costs more than a few compilations.
LARGE_DATA = 2**23


class Sizes(NamedTuple):
    """Each batch size is compiled anew, so a batch is cut into padded parts of a few sizes."""

    on_cpu: tuple[int, ...]
    on_accelerator: int  # just one, since compiling there costs far more than padding
    for_large_data: tuple[int, ...] = (1, 8, 32, 256)  # on a CPU, where padding costs more


VALUE_BATCHES, GRADIENT_BATCHES = Sizes((32, 256), 256), Sizes((16,), 32)


class Batched:
    """A function of all entries of one point, as a function of a batch of named values."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        shapes: Mapping[str, tuple[int, ...]],
        role: str,
        sizes: Sizes,
    ) -> None:
        self._names, self._width = list(shapes), sum(map(math.prod, shapes.values()))
        self.function = Detached(function, np.zeros(self._width), role)
        if any(array.size >= LEAST_FOLDED for array in self.function.data):
            self.function.fold_data()
        self._large = {k: x for k, x in enumerate(self.function.data) if x.size > LARGEST_CONSTANT}
        self.compiled: dict[int, Any] = {}
        self._sizes = _affordable(sizes, self.function)

    def __call__(self, values: Values, count: int) -> list[Array]:
        """Each of the function's outputs, with a leading batch axis."""
        jax, own = require("jax"), {name: values[name] for name in self._names}
        entries = np.asarray(join_entries(own), float) if own else np.empty((count, 0))
        parts, start = [], 0
        with jax.enable_x64(True):
            while start < count:
                # A part may be half padding before several smaller ones are cheaper.
                fitting = [size for size in self._sizes if size < 2 * (count - start)]
                size = max(fitting, default=self._sizes[0])
                rows = np.minimum(np.arange(start, start + size), count - 1)
                found = self.for_size(size)(self._large, entries[rows])
                parts.append(jax.tree.leaves(found))
                start += size
        return [np.concatenate(outputs)[:count] for outputs in zip(*parts, strict=True)]

    def for_size(self, size: int) -> Any:
        """Compiled ahead of time, so that it outlasts JAX's caches."""

        def at_point(large: dict[int, Any], entries: Any) -> Any:
            data = [large.get(k, array) for k, array in enumerate(self.function.data)]
            return self.function.given(data, entries)

        if size not in self.compiled:
            jax, points = require("jax"), np.zeros((size, self._width))
            with jax.enable_x64(True):
                batched = jax.jit(jax.vmap(at_point, in_axes=(None, 0)))
                self.compiled[size] = batched.lower(self._large, points).compile()
        return self.compiled[size]


def _affordable(sizes: Sizes, function: Detached) -> list[int]:
    """The sizes to compile for JAX's default device."""
    (device,) = require("jax").device_put(0).devices()
    data_bytes = sum(array.nbytes for array in function.data)
    if device.platform == "cpu":
        memory = float(np.clip(DATA_MULTIPLE * data_bytes, *CPU_MEMORY))
        wanted = sizes.on_cpu if data_bytes < LARGE_DATA else sizes.for_large_data
    else:
        # The device's whole memory, and not what is free, so that a seed repeats.
        memory = (device.memory_stats() or {}).get("bytes_limit", math.inf) - data_bytes
        wanted = (sizes.on_accelerator,)
    cheap = largest_batch(function.jaxpr, CHEAP_MEMORY)
    if cheap >= FEWEST_CHEAP and data_bytes < LARGE_DATA:
        return [min(wanted[-1], cheap)]
    most = largest_batch(function.jaxpr, memory)
    if data_bytes < LARGE_DATA and most < LEAST_RATIO * wanted[0]:
        return [min(wanted[0], most)]
    return [min(size, most) for size in wanted]


def largest_batch(jaxpr: Any, memory: float) -> int:
    """The largest power of two of points that would fit even if XLA reused no array."""
    fitting = MEMORY_SHARE * memory / max(_bytes_made(jaxpr), 1)
    return 2 ** int(math.log2(np.clip(fitting, 1, 2**30)))


def _bytes_made(jaxpr: Any) -> int:
    """The size of every array that a program makes from its arguments."""
    total, reached = 0, descendants(jaxpr, jaxpr.invars)
    for equation in jaxpr.eqns:
        if not reached.isdisjoint(equation.outvars):
            for aval in (variable.aval for variable in equation.outvars):
                total += aval.size * aval.dtype.itemsize if hasattr(aval, "dtype") else 0
            for inner in programs_in(equation):
                total += _bytes_made(getattr(inner, "jaxpr", inner))
    return total
