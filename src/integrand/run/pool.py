"""Spread a batch over an executor's workers."""

from __future__ import annotations

import contextvars
import itertools
import queue
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import NoReturn

import numpy as np

from integrand.adapters.extras import require
from integrand.errors import IntegrandError, ModelError
from integrand.model.density import Density
from integrand.records import Array
from integrand.run.backlog import Backlog
from integrand.run.batch import Batch, agree, tabulate
from integrand.run.clock import Clock
from integrand.run.executors import Census, LocalProcesses
from integrand.run.remote import Reply, Task, process_name, serve
from integrand.run.threads import unchosen_libraries

# While nothing comes back, the progress bar and the time limit get a look this often.
HEARTBEAT_SECONDS = 0.25


class Pool:
    """One likelihood on the workers of one executor."""

    def __init__(self, executor: Executor, density: Density, clock: Clock) -> None:
        self.executor, self.density, self.clock = executor, density, clock
        self.census = Census(executor)
        self._key, self._numbers, self._sender = uuid.uuid4().hex, itertools.count(), process_name()
        self.lacking: set[str] = set()  # workers that have asked for the model
        self._sent_at: dict[str, int] = {}  # the task that last carried it for each of them
        self._is_shared = self._is_compared = isinstance(executor, ThreadPoolExecutor)
        self._model = density if self._is_shared else _pickled(density)
        self._libraries = unchosen_libraries()

    def finished(
        self, batch: Batch, rows: Array, portion: int
    ) -> Generator[tuple[Array, Array], None, None]:
        """Some rows of the batch and their table, as they come back. Both may be empty.

        A vectorised function gets at most `portion` points at once.
        """
        backlog = Backlog(
            rows, batch.count, portion if self.density.is_batched else None, self.census.size
        )
        # Workers that are threads of this process share its BLAS.
        with self._libraries.limit(limits=1):
            yield from _Round(self, batch, backlog).finished()

    def in_this_process(self, work: Callable[[], Array]) -> Array:
        """Do the work on a worker if they are threads, which an initializer may have prepared."""
        if not self._is_shared:
            return work()
        return self.executor.submit(contextvars.copy_context().run, work).result()

    def submit(self, batch: Batch) -> tuple[Future[Reply], Task]:
        number, model = next(self._numbers), self._model if self._is_shared else None
        if self.lacking:
            self._sent_at[self.lacking.pop()], model = number, self._model
        task = Task(self._key, number, batch, self._sender, model)
        return self.executor.submit(serve, task), task

    def note(self, task: Task, reply: Reply) -> None:
        if isinstance(self.executor, LocalProcesses):
            self.executor.note_start(reply.worker)
        if reply.table is not None:
            self.lacking.discard(reply.worker)
            self.clock.record(len(reply.table), reply.seconds)
        # Tasks go out in order, so only a later one shows that another worker took that copy.
        elif task.number > self._sent_at.get(reply.worker, -1):
            self.lacking.add(reply.worker)

    def compare(self, batch: Batch, table: Array) -> None:
        """Once, check that the workers' copy of the model is the one in this process."""
        if self._is_compared or not np.isfinite(table[:, 0]).any():
            return
        self._is_compared = True
        row = np.where(np.isfinite(table[:, 0]), table[:, 0], -np.inf).argmax(0, keepdims=True)
        here, there = tabulate(self.density, batch[row])[:, 0], table[row, 0]
        if not agree(here, there).all():
            raise ModelError(
                f"At {batch.describe(row[0])}, the log likelihood is {here[0]:.10g} here and "
                f"{there[0]:.10g} on a worker. Either it is noisy, or workers see other code or "
                "data: they import modules afresh, and miss what was changed in them since. "
                "Bind such data with a closure or functools.partial."
            )


class _Round:
    """One batch on its way through a pool."""

    def __init__(self, pool: Pool, batch: Batch, backlog: Backlog) -> None:
        self.pool, self.batch, self.backlog = pool, batch, backlog
        self.flying: dict[Future[Reply], tuple[Array, Task]] = {}
        self.with_model: set[Future[Reply]] = set()
        self.landed: queue.SimpleQueue[Future[Reply]] = queue.SimpleQueue()

    def finished(self) -> Generator[tuple[Array, Array], None, None]:
        try:
            while self.backlog or self.flying:
                try:
                    self._send()
                    yield self._receive()
                except BrokenExecutor as death:
                    yield from self._salvaged()
                    self._restart(death)
                except Exception:
                    yield from self._salvaged()
                    raise
        finally:
            # Killing loky's workers trips over futures that were cancelled.
            for future in () if isinstance(self.pool.executor, LocalProcesses) else self.flying:
                future.cancel()

    def _send(self) -> None:
        """Keep a task running and one queued for each worker."""
        pool, workers = self.pool, self.pool.census.size
        while self.backlog and len(self.flying) < self._room(workers):
            rows = self.backlog.take(workers, pool.clock)
            try:
                future, task = pool.submit(self.batch[rows])
            except BrokenExecutor:
                self.backlog.put_back(rows)
                raise
            self.flying[future] = rows, task
            if isinstance(task.model, bytes):
                self.with_model.add(future)
            future.add_done_callback(self.landed.put)

    def _room(self, workers: int) -> int:
        if self.backlog.is_suspicious:
            return 1
        # With no queue, the model goes to the one worker that is idle for the lack of it.
        return workers if self.pool.lacking or self.with_model else 2 * workers

    def _receive(self) -> tuple[Array, Array]:
        nothing = np.empty((0, self.batch.width))
        try:
            future = self.landed.get(timeout=HEARTBEAT_SECONDS)
        except queue.Empty:
            return np.empty(0, int), nothing
        reply = future.result()
        rows, task = self.flying[future]
        if reply.failure:
            self._raise_here(task.batch, reply.failure)
        del self.flying[future]
        self.with_model.discard(future)
        self.pool.note(task, reply)
        return self._accepted(rows, nothing if reply.table is None else reply.table)

    def _accepted(self, rows: Array, table: Array) -> tuple[Array, Array]:
        self.backlog.put_back(rows[len(table) :])
        return rows[: len(table)], table

    def _salvaged(self) -> Generator[tuple[Array, Array], None, None]:
        """What the other workers had finished when one failed."""
        for future in [f for f in self.flying if f.done() and not f.cancelled()]:
            if future.exception() is None and (table := future.result().table) is not None:
                yield self._accepted(self.flying.pop(future)[0], table)

    def _raise_here(self, piece: Batch, traceback: str) -> NoReturn:
        """Repeat a failed call in this process, so that the user gets their own exception."""
        tabulate(self.pool.density, piece)
        raise ModelError(f"The likelihood works in this process, but not on a worker:\n{traceback}")

    def _restart(self, death: BaseException) -> None:
        """Start new processes, and give them what the old ones had not finished."""
        if not isinstance(self.pool.executor, LocalProcesses):
            raise IntegrandError(
                "A worker died, and its executor takes no more work. Start another. With "
                "checkpoint=, fit carries on from the calls that had finished."
            ) from death
        self.pool.executor.shutdown()
        for rows, _ in self.flying.values():
            self.backlog.put_back(rows, after_death=True)
        self.flying, self.with_model, self.pool.lacking = {}, set(), set()
        self.landed = queue.SimpleQueue()
        if (row := self.backlog.culprit) is not None:
            raise ModelError(
                f"Worker processes keep dying at or near {self.batch.describe(row)}. "
                "The likelihood crashes there, or runs out of memory."
            ) from death


def _pickled(density: Density) -> bytes:
    cloudpickle = require("cloudpickle")
    try:
        return cloudpickle.dumps(density)
    except Exception as failure:
        raise ModelError(
            f"The likelihood cannot be sent to a worker: {failure}. Create that object inside an "
            "importable module, or pass a ThreadPoolExecutor as workers."
        ) from failure
