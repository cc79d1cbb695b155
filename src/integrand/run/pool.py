"""Spread a batch over an executor's workers."""

from __future__ import annotations

import itertools
import math
import uuid
from collections import deque
from collections.abc import Generator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import nullcontext
from typing import Any, NoReturn

import numpy as np

from integrand.adapters.extras import require
from integrand.errors import IntegrandError, ModelError
from integrand.model.density import Density
from integrand.model.functions import MAX_BATCH
from integrand.records import Array
from integrand.run.batch import Batch, agree, tabulate
from integrand.run.clock import Clock
from integrand.run.executors import Census, LocalProcesses
from integrand.run.remote import Reply, Task, process_name, serve, threads_are_chosen

# A shorter task is mostly overhead, and a longer one leaves other workers idle at a batch's end.
SHORTEST_TASK, LONGEST_TASK = 0.003, 0.1
# A vectorised function gets a few pieces a worker, unless they would be smaller than this.
PIECES_A_WORKER, SMALL_PIECE = 4, 32
# Points that were in flight at this many deaths are tried alone, and at twice as many, blamed.
SUSPICIOUS_DEATHS = 2
# While nothing comes back, the progress bar and the time limit get a look this often.
HEARTBEAT_SECONDS = 0.25


class Pool:
    """One likelihood on the workers of one executor."""

    def __init__(self, executor: Executor, density: Density, clock: Clock) -> None:
        self.executor, self.density, self.clock = executor, density, clock
        self.census, self._key, self._numbers = (
            Census(executor),
            uuid.uuid4().hex,
            itertools.count(),
        )
        self._is_shared = isinstance(executor, ThreadPoolExecutor)
        self._model = density if self._is_shared else _pickled(density)
        self._threads = require("threadpoolctl").ThreadpoolController()
        self._lacking: set[str] = set()  # workers that have asked for the model
        self._is_compared = self._is_shared

    def finished(self, batch: Batch, rows: Array) -> Generator[tuple[Array, Array], None, None]:
        """Some rows of the batch and their table, as they come back. Both may be empty."""
        waiting, deaths = deque(self._pieces(batch.count, rows)), np.zeros(batch.count, int)
        flying: dict[Future[Reply], tuple[Array, bool]] = {}
        # Workers that are threads of this process share its BLAS.
        with nullcontext() if threads_are_chosen() else self._threads.limit(limits=1):
            try:
                while waiting or flying:
                    death = self._submit(batch, waiting, flying, deaths)
                    done = wait(flying, HEARTBEAT_SECONDS, FIRST_COMPLETED).done
                    if not done:
                        yield rows[:0], np.empty((0, batch.width))
                    failures = []
                    for future in done:
                        if isinstance(failure := future.exception(), BrokenExecutor):
                            death = failure
                            continue
                        piece, reply = flying.pop(future)[0], future.result()
                        if reply.failure:
                            failures.append((batch[piece], reply.failure))
                        elif reply.table is None:
                            self._lacking.add(reply.worker)
                            waiting.appendleft(piece)
                        else:
                            self._lacking.discard(reply.worker)
                            self.clock.record(count := len(reply.table), reply.seconds)
                            waiting.extendleft([piece[count:]] if count < len(piece) else [])
                            yield piece[:count], reply.table
                    if failures:
                        self._raise_here(*failures[0])
                    if death is not None:
                        self._recover(death, batch, waiting, flying, deaths)
            finally:
                # Killing loky's workers trips over futures that were cancelled.
                for future in () if isinstance(self.executor, LocalProcesses) else flying:
                    future.cancel()

    def _pieces(self, count: int, rows: Array) -> list[Array]:
        """A vectorised function may round by its batch, so its pieces never depend on timing."""
        if not self.density.is_batched:
            return [rows]
        share = math.ceil(count / self.census.size)
        size = min(math.ceil(share / np.clip(share // SMALL_PIECE, 1, PIECES_A_WORKER)), MAX_BATCH)
        return np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1)

    def _submit(
        self,
        batch: Batch,
        waiting: deque[Array],
        flying: dict[Future[Reply], tuple[Array, bool]],
        deaths: Array,
    ) -> BaseException | None:
        """Keep a task running and one queued for each worker. Returns what broke the executor."""
        size, left = self.census.size, sum(map(len, waiting))
        is_suspicious = any(deaths[piece[0]] >= SUSPICIOUS_DEATHS for piece in waiting)
        # With no queue, the model goes to the one worker that is idle for the lack of it.
        is_sending = self._lacking or any(has_model for _, has_model in flying.values())
        while waiting and len(flying) < (1 if is_suspicious else size if is_sending else 2 * size):
            piece = waiting.popleft()
            if not self.density.is_batched:
                count = 1 if is_suspicious else self._task_size(left / (2 * size))
                waiting.extendleft([piece[count:]] if count < len(piece) else [])
                piece = piece[:count]
            has_model = bool(self._lacking and self._lacking.pop())
            model = self._model if has_model or self._is_shared else None
            task = Task(self._key, next(self._numbers), batch[piece], process_name(), model)
            try:
                flying[self.executor.submit(serve, task)] = piece, has_model
            except BrokenExecutor as death:
                waiting.appendleft(piece)
                return death
            left -= len(piece)
        return None

    def _task_size(self, share: float) -> int:
        """Tasks shrink as a batch ends (Polychronopoulos and Kuck 1987, IEEE Trans. Comput. 36)."""
        fewest, most = self.clock.calls_in(SHORTEST_TASK), self.clock.calls_in(LONGEST_TASK)
        return min(max(int(share), fewest), most)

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

    def _raise_here(self, piece: Batch, traceback: str) -> NoReturn:
        """Repeat a failed call in this process, so that the user gets their own exception."""
        tabulate(self.density, piece)
        raise ModelError(f"The likelihood works in this process, but not on a worker:\n{traceback}")

    def _recover(
        self,
        death: BaseException,
        batch: Batch,
        waiting: deque[Array],
        flying: dict[Future[Reply], tuple[Array, bool]],
        deaths: Array,
    ) -> None:
        """Start new processes, and give them what the old ones had not finished."""
        if not isinstance(self.executor, LocalProcesses):
            raise IntegrandError(
                "A worker died, and its executor takes no more work. Start another. With "
                "checkpoint=, fit carries on from the calls that had finished."
            ) from death
        self.executor.shutdown()
        self._lacking.clear()
        for future in [f for f in flying if not f.done() or f.exception() is not None]:
            piece = flying.pop(future)[0]
            deaths[piece] += 1
            waiting.appendleft(piece)
        if deaths.max() >= 2 * SUSPICIOUS_DEATHS:
            raise ModelError(
                f"Worker processes keep dying at or near {batch.describe(int(deaths.argmax()))}. "
                "The likelihood crashes there, or runs out of memory."
            ) from death


def _pickled(density: Density) -> Any:
    cloudpickle = require("cloudpickle")
    try:
        return cloudpickle.dumps(density)
    except Exception as failure:
        raise ModelError(
            f"The likelihood cannot be sent to a worker: {failure}. Create that object inside an "
            "importable module, or pass a ThreadPoolExecutor as workers."
        ) from failure
