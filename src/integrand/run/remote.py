"""What happens inside a worker."""

from __future__ import annotations

import os
import pickle
import signal
import socket
import threading
import time
import traceback
from dataclasses import dataclass

import numpy as np

from integrand.adapters.extras import require
from integrand.model.density import Density
from integrand.records import Array
from integrand.run.batch import Batch, tabulate_for_a_spell

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# A worker may serve several runs at once. It forgets the model that it has used least recently.
MODELS_KEPT = 4
WATCH_SECONDS = 0.5

_models: dict[str, Density] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Task:
    """A piece of a batch. The model comes along only after a worker has asked for it."""

    key: str
    number: int  # Dask merges tasks that look alike, and the check for noise needs both.
    batch: Batch
    sender: str
    model: bytes | Density | None


@dataclass(frozen=True)
class Reply:
    """Results for the first points of a task, a traceback, or neither if the model is missing."""

    worker: str
    table: Array | None = None
    seconds: float = 0.0
    failure: str = ""


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def serve(task: Task) -> Reply:
    try:
        if (density := _density_for(task)) is None:
            return Reply(process_name())
        started = time.monotonic()
        with np.errstate(all="ignore"):
            table = tabulate_for_a_spell(density, task.batch)
    except Exception:  # noqa: BLE001 (as text, since an exception may not survive pickling)
        return Reply(process_name(), failure=traceback.format_exc())
    return Reply(process_name(), table, time.monotonic() - started)


def _density_for(task: Task) -> Density | None:
    if isinstance(task.model, Density):
        return task.model
    with _loading:
        if task.key in _models:
            _models[task.key] = _models.pop(task.key)
        elif task.model is not None:
            _models[task.key] = pickle.loads(task.model)
            if len(_models) > MODELS_KEPT:
                del _models[next(iter(_models))]
            if task.sender != process_name() and not threads_are_chosen():
                require("threadpoolctl").threadpool_limits(1)
        return _models.get(task.key)


def threads_are_chosen() -> bool:
    """Whether this process's environment says how many threads BLAS may use."""
    return any(name in os.environ for name in THREAD_VARIABLES)


def attach_to(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
