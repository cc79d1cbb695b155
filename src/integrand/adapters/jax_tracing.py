"""Trace in float64 beside a user who works in float32.

JAX keeps one converted copy of each NumPy array for as long as any trace holds it, whatever the
precision. So a trace made after the user's MCMC would get the data rounded, and a trace that is
kept would hand float64 data to the user's next run.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

import numpy as np

from integrand.adapters.extras import require


def detached(function: Callable[[Any], list[Any]], example: Any) -> Callable[[Any], list[Any]]:
    """The function, traced once with copies of its data. Call this with float64 switched on."""
    jax = require("jax")
    traced = _unless_narrow(function, example)
    if traced is None:
        jax.clear_caches()
        gc.collect()
        traced = jax.make_jaxpr(lambda x: function(x))(example)
    copies = [np.array(c) if isinstance(c, np.ndarray) else c for c in traced.consts]
    own = jax.make_jaxpr(lambda x: jax.core.eval_jaxpr(traced.jaxpr, copies, x))(example)
    return lambda x: jax.core.eval_jaxpr(own.jaxpr, own.consts, x)


def _unless_narrow(function: Callable[[Any], list[Any]], example: Any) -> Any:
    """A trace, or None if it may have met a stale copy."""
    try:
        # JAX keeps a trace for as long as its function lives, so this one is made for the occasion.
        traced = require("jax").make_jaxpr(lambda x: function(x))(example)
    except TypeError:  # Mixed precisions. Any other cause is raised by the second trace.
        return None
    arrays = [constant for constant in traced.consts if isinstance(constant, np.ndarray)]
    return None if any(array.dtype in (np.float32, np.int32) for array in arrays) else traced
