"""What happens inside a worker. It imports no SciPy, which would cost each a second."""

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

from integrand.model.density import Density
from integrand.records import Array
from integrand.run.batch import Batch, tabulate_for_a_spell
from integrand.run.threads import keep_to_one_thread

# A worker may serve several runs at once. It forgets the model that it has used least recently.
MODELS_KEPT = 4
WATCH_SECONDS = 0.5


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


class _Shelf(threading.local):
    """Each thread has its own copies, since a likelihood may write to a workspace that it holds."""

    def __init__(self) -> None:
        self.models: dict[str, Density] = {}


_shelf = _Shelf()
# Threads that import one library's modules at the same time can deadlock.
_loading = threading.Lock()


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def serve(task: Task) -> Reply:
    worker = f"{process_name()}:{threading.get_ident()}"
    try:
        if (density := _density_for(task)) is None:
            return Reply(worker)
        started = time.monotonic()
        with np.errstate(all="ignore"):
            table = tabulate_for_a_spell(density, task.batch)
    except Exception:  # noqa: BLE001 (as text, since an exception may not survive pickling)
        return Reply(worker, failure=traceback.format_exc())
    return Reply(worker, table, time.monotonic() - started)


def _density_for(task: Task) -> Density | None:
    if isinstance(task.model, Density):
        return task.model
    models = _shelf.models
    if task.key in models:
        models[task.key] = models.pop(task.key)
    elif task.model is not None:
        with _loading:
            if task.sender != process_name():
                keep_to_one_thread()
            models[task.key] = pickle.loads(task.model)
        if len(models) > MODELS_KEPT:
            del models[next(iter(models))]
    return models.get(task.key)


def attach_to(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
