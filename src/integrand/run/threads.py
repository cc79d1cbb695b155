"""How many threads numerical libraries get, so that workers do not fight over the cores.

A library's own variable in the environment decides, and failing that `OMP_NUM_THREADS`.
"""

from __future__ import annotations

import os
from typing import Any

from integrand.adapters.extras import require

GENERAL = "OMP_NUM_THREADS"
THREAD_VARIABLES = (
    GENERAL,
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


def environment_for(threads: int) -> dict[str, str]:
    """The variables that hold libraries to this many threads when they load."""
    default = os.environ.get(GENERAL, str(threads)).split(",")[0]  # OpenMP allows a list.
    return {name: os.environ.get(name, default) for name in THREAD_VARIABLES}


def unchosen_libraries() -> Any:
    """A `ThreadpoolController` of the loaded libraries that the environment leaves to choose."""
    loaded = require("threadpoolctl").ThreadpoolController()
    kinds = {library.internal_api for library in loaded.lib_controllers}
    return loaded.select(
        internal_api=[
            kind
            for kind in kinds
            if GENERAL not in os.environ and f"{kind.upper()}_NUM_THREADS" not in os.environ
        ]
    )


def keep_to_one_thread() -> None:
    """Hold this process's libraries to one thread, and those that it loads later."""
    if GENERAL not in os.environ:
        unchosen_libraries().limit(limits=1)
        os.environ.update(environment_for(1))
