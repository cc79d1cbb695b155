"""The executors that `workers=` accepts, behind one front."""

from __future__ import annotations

import numbers
import os
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, TypeAlias

from integrand.adapters.extras import require
from integrand.errors import OptionError
from integrand.run.remote import attach_to
from integrand.run.threads import environment_for

Workers: TypeAlias = Any  # None, a count, a `concurrent.futures` executor, or a Dask client

# An executor that does not tell its size is offered this many tasks at once.
ASSUMED_SIZE = 256
# A Dask cluster can grow and shrink, so it is counted again after this many seconds.
RECOUNT_SECONDS = 5.0
# loky takes a worker that grows by 300 MB for a leak, and would replace each that gets large data.
NO_RECYCLING = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


class LocalProcesses(Executor):
    """Processes on this machine, which start at the first task and can be started afresh.

    No more start at once than there are cores, so that the first can work while the rest load.
    """

    def __init__(self, count: int) -> None:
        self._loky, self.num_workers = require("loky"), count
        self._cores, self._started = self._loky.cpu_count(), set[str]()
        self._pool: Any = None

    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._pool is None:
            self._started.clear()
            self._pool = self._loky.ProcessPoolExecutor(
                self.num_workers,
                initializer=attach_to,
                initargs=(os.getpid(),),
                env=environment_for(max(self._cores // self.num_workers, 1)) | NO_RECYCLING,
            )
        # loky starts processes up to this number at each submission, and has no public way to grow.
        self._pool._max_workers = min(self._cores + len(self._started), self.num_workers)
        return self._pool.submit(function, *args, **kwargs)

    def note_start(self, worker: str) -> None:
        self._started.add(worker)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop at once, since nobody waits for what is still running."""
        if self._pool is not None:
            pool, self._pool = self._pool, None
            pool.shutdown(wait=wait, kill_workers=True)


@contextmanager
def executor_for(workers: Workers) -> Iterator[Executor | None]:
    """An executor, or None for this process alone. Only one that is made here is shut down."""
    if workers is None or isinstance(workers, Executor):
        yield workers
    elif hasattr(workers, "get_executor"):
        yield workers.get_executor(pure=False)
    elif not isinstance(workers, numbers.Integral) or isinstance(workers, bool):
        raise OptionError(
            "workers must be a number of processes, a concurrent.futures executor or a Dask "
            f"client, not {workers!r}."
        )
    elif (count := int(workers)) < 1 and count != -1:
        raise OptionError(f"workers must be at least 1, or -1 for all cores, not {workers}.")
    elif (count := require("loky").cpu_count() if count == -1 else count) == 1:
        yield None
    else:
        with LocalProcesses(count) as processes:
            yield processes


class Census:
    """How many tasks an executor can run at once. `concurrent.futures` has no word for that."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._size, self._due = executor, 1, 0.0

    @property
    def size(self) -> int:
        if time.monotonic() >= self._due:
            self._size, self._due = max(self._count(), 1), time.monotonic() + RECOUNT_SECONDS
        return self._size

    def _count(self) -> int:
        if hasattr(client := getattr(self._executor, "_client", None), "nthreads"):
            return sum(client.nthreads().values())  # type: ignore[union-attr]
        sizes = (getattr(self._executor, name, None) for name in ("num_workers", "_max_workers"))
        return next((size for size in sizes if isinstance(size, int)), ASSUMED_SIZE)
