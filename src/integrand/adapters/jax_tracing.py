"""Trace in float64 beside a user who works in float32.

JAX keeps one converted copy of each NumPy array for as long as any trace holds it, whatever the
precision. So a trace made after the user's MCMC would get the data rounded, and a trace that is
kept would hand float64 data to the user's next run.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from integrand.adapters.extras import require
from integrand.adapters.jaxprs import (
    apply,
    constants_in,
    descendants,
    interpret,
    precomputed,
    read_by,
)
from integrand.errors import ModelError

# A float32 array of multiples of this, such as counts or indicators, has lost nothing.
EXACT_STEP = 1 / 256
# Large numbers round to such multiples, so their last bits must be unused too, or they be whole.
SPARE_STEPS = 16


class Detached:
    """A function of arrays, traced once in float64, with its own copies of the data that it uses.

    `jaxpr` takes the `data`, which are on JAX's default device, and then the argument's arrays.
    """

    def __init__(self, function: Callable[[Any], Any], example: Any, role: str) -> None:
        jax = require("jax")
        with fresh_trace(function, example, role) as (traced, outputs):
            own = jax.make_jaxpr(partial(_replayed, traced))(jax.tree.leaves(example))
            self._outputs = jax.tree.structure(outputs)
            eliminate = require("jax.interpreters.partial_eval").dce_jaxpr_consts
            self.jaxpr, used, _ = eliminate(own.jaxpr, [True] * len(own.out_avals), True)
            self.data = jax.device_put([c for c, u in zip(own.consts, used, strict=True) if u])

    def __call__(self, argument: Any) -> Any:
        return self.given(self.data, argument)

    def given(self, data: Sequence[Any], argument: Any) -> Any:
        jax = require("jax")
        found = jax.core.eval_jaxpr(self.jaxpr, data, *jax.tree.leaves(argument))
        return jax.tree.unflatten(self._outputs, found)

    def fold_data(self) -> None:
        """Compute now what depends on the data alone, such as the log factorials of counts."""
        jaxpr = self.jaxpr
        fixed = descendants(jaxpr, jaxpr.constvars) - descendants(jaxpr, jaxpr.invars)
        rest = [equation for equation in jaxpr.eqns if fixed.isdisjoint(equation.outvars)]
        needed = [variable for variable in read_by(rest, jaxpr.outvars) if variable in fixed]
        values = dict(zip(jaxpr.constvars, self.data, strict=True))
        if new := [variable for variable in needed if variable not in values]:
            with require("jax").enable_x64(True):
                values.update(zip(new, precomputed(jaxpr, self.data, new), strict=True))
        self.jaxpr = jaxpr.replace(constvars=needed, eqns=rest)
        self.data = [values[variable] for variable in needed]


@contextmanager
def fresh_trace(function: Callable[[Any], Any], example: Any, role: str) -> Iterator[Any]:
    """A trace and its outputs' shapes. Within the block, the function's data are in float64."""
    with require("jax").enable_x64(True):
        traced, outputs = _without_stale_copies(function, example)
        _refuse_rounded_data(traced, role)
        yield traced, outputs
    if len([*constants_in(traced)]) > len(traced.consts):
        _forget_traces()  # A function that the user compiled would keep the float64 data.


def of_named(
    function: Callable[[Any], Any], shapes: Mapping[str, tuple[int, ...]], role: str
) -> Callable[[Mapping[str, Any]], Any]:
    """A detached function of one point, which maps names to arrays of these shapes."""
    jnp, example = require("jax.numpy"), [np.zeros(shape) for shape in shapes.values()]
    detached = Detached(lambda xs: function(dict(zip(shapes, xs, strict=True))), example, role)
    return lambda point: detached([jnp.asarray(point[name], "float64") for name in shapes])


def _replayed(program: Any, arguments: Sequence[Any]) -> list[Any]:
    """A program's outputs, from copies of its data and of those in its compiled functions."""

    def rule(equation: Any, inputs: list[Any]) -> list[Any]:
        if equation.primitive.name == "jit" and [*constants_in(equation.params["jaxpr"])]:
            return _replayed(equation.params["jaxpr"], inputs)
        return apply(equation, inputs)

    copies = [np.array(c) if isinstance(c, np.ndarray) else c for c in program.consts]
    return interpret(program.jaxpr, [*copies, *arguments], rule)


def _without_stale_copies(function: Callable[[Any], Any], example: Any) -> tuple[Any, Any]:
    def trace() -> tuple[Any, Any]:
        # JAX keeps a trace for as long as its function lives, so this one is made for the occasion.
        return require("jax").make_jaxpr(lambda x: function(x), return_shape=True)(example)

    try:
        traced, outputs = trace()
        dtypes = [c.dtype for c in constants_in(traced) if isinstance(c, np.ndarray)]
        if np.float32 not in dtypes and np.int32 not in dtypes:
            return traced, outputs
        del traced
    except TypeError:  # Mixed precisions. Any other cause is raised again below.
        pass
    _forget_traces()
    return trace()


def _forget_traces() -> None:
    require("jax").clear_caches()
    gc.collect()


def _is_rounded(data: Any) -> bool:
    step = np.abs(np.spacing(data))
    exact = np.maximum(np.minimum(SPARE_STEPS * step, 1), EXACT_STEP)
    return bool(np.any((data % exact > 0) | (step > 1)))


def _refuse_rounded_data(program: Any, role: str) -> None:
    for constant in constants_in(program):
        if constant.dtype in (np.float16, np.float32) and _is_rounded(np.asarray(constant)):
            raise ModelError(
                f"{role} uses a {constant.dtype} array of shape {constant.shape}, whose rounding "
                "can shift the evidence. jax.numpy rounds data so by default. Keep the data in "
                "NumPy arrays, or, if that is all the precision they have, cast them with "
                "np.asarray(x, float)."
            )
