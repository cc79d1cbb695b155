"""What a run has spent, and the way of each batch to the likelihood."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from integrand.model.density import Density
from integrand.model.functions import MAX_BATCH
from integrand.model.portions import Portions
from integrand.records import Array
from integrand.run.batch import LONGEST_SPELL, Batch, tabulate, tabulate_for_a_spell
from integrand.run.checkpoint import Checkpoint
from integrand.run.clock import Clock
from integrand.run.pool import Pool
from integrand.run.progress import Progress

# These stages can end early with an honest error, so they are told how many calls the time allows.
SAMPLING, CHAINS = "sampling", "running chains"
# A closing stage that misjudged its pace may overrun the limit by this share, to keep its sample.
GRACE = 0.1
# A torn record loses all its calls, so those of a one-point function are kept this many at a time.
LARGEST_RECORD = 128


class OutOfCalls(Exception):  # noqa: N818
    """The next batch would pass the budget. Methods catch this, so it never reaches a user."""


@dataclass
class Ledger:
    """What a run has spent and seen. All views of one target share it.

    An infinite `max_calls` lifts the limit in seconds too.
    """

    max_calls: float
    progress: Progress
    clock: Clock = field(default_factory=Clock)
    pool: Pool | None = None
    checkpoint: Checkpoint | None = None
    calls: int = 0
    undefined_count: int = 0
    undefined: list[Array] = field(default_factory=list)
    is_single_precision: bool = False
    is_short_of_time: bool = False

    def __post_init__(self) -> None:
        self._budget, self._portions = self.max_calls, Portions()

    @property
    def calls_left(self) -> float:
        """The calls for which a method may plan."""
        left = self.max_calls - self.calls
        if not (self._is_timed and self._is_closing and self._pace):
            return left
        affordable = max(self.clock.seconds_left, 0) // self._pace
        affordable += self.checkpoint.ahead_of(self.calls) if self.checkpoint else 0
        self.is_short_of_time = affordable < left
        return min(left, affordable)

    @property
    def shortage(self) -> str:
        """Which limit ended the run, and what to do about it."""
        if not self.is_short_of_time:
            return f"The budget of {self._budget:,.0f} calls is too small. Raise max_calls."
        remedy = "Call fit again to carry on" if self.checkpoint else "Raise max_seconds"
        return f"The limit of {self.clock.max_seconds:g} seconds is too short. {remedy}."

    def enter(self, stage: str) -> None:
        self.progress.stage = stage
        self.clock.begin_stage(self.calls)

    def require(self, count: int) -> None:
        if count > self.max_calls - self.calls:
            self.is_short_of_time = False
            raise OutOfCalls

    def spend(self, count: int) -> None:
        """Count calls that a method is about to make by itself, if the limits allow them."""
        self.require(count)
        self._require_time()
        self._count(count)

    def call(self, density: Density, points: Array, batch: Batch) -> Array:
        """The table of a batch: from the checkpoint where it has one, and otherwise computed."""
        first, checkpoint = self.calls, self.checkpoint
        is_plain = checkpoint is None and self.pool is None and not self._is_timed
        if is_plain and 0 < batch.count <= self._piece_size(density):  # at half of the cost
            table = np.array(self._clocked(tabulate, density, batch), float)
            self._count(batch.count)
            return table
        table, missing = np.empty((batch.count, batch.width)), np.arange(batch.count)
        if checkpoint is not None:

            def log_likelihood(rows: Array) -> Array:
                return self.uncounted(density, replace(batch[rows], order=0))[:, 0]

            missing = checkpoint.recall(first, points, table, log_likelihood)
            self.calls += batch.count - len(missing)
        if len(missing) == 0:
            return table
        self._require_time()
        pool = self._pool_for(density)
        with closing(self._pieces(density, batch, missing)) as pieces:
            for rows, found in pieces:
                table[rows] = found
                if checkpoint is not None and len(rows):
                    checkpoint.keep(first + rows, points[rows], found)
                self._count(len(rows))
                if self.calls < first + batch.count:
                    self._require_time()
        if pool and len(missing) == batch.count:
            pool.compare(batch, table)
        return table

    def uncounted(self, density: Density, batch: Batch) -> Array:
        """The table at points that check a checkpoint, and are no part of the run."""
        table = np.empty((batch.count, batch.width))
        for rows, found in self._pieces(density, batch, np.arange(batch.count)):
            table[rows] = found
        return table

    @property
    def _is_timed(self) -> bool:
        return self.clock.max_seconds < math.inf and self.max_calls < math.inf

    @property
    def _is_closing(self) -> bool:
        """Shorter chains would leave a checkpoint's path, and a smaller sample does not."""
        stage = self.progress.stage
        return stage == SAMPLING or (stage == CHAINS and self.checkpoint is None)

    @property
    def _pace(self) -> float:
        """Seconds for each new call. A stage that was replayed says nothing of that."""
        workers = self.pool.census.size if self.pool else 1
        return max(self.clock.pace(self.calls), self.clock.seconds_a_call / workers)

    def _seconds_for(self, calls: float) -> float:
        return min(calls * self._pace, max(self.clock.seconds_left, 0))

    def _require_time(self) -> None:
        if self._is_timed:
            grace = GRACE * self.clock.max_seconds * self._is_closing
            if self.clock.seconds_left + grace < 0:
                self.is_short_of_time = True
                raise OutOfCalls

    def _pool_for(self, density: Density) -> Pool | None:
        """The workers, once this process has seen how many points they can hold."""
        is_ready = self.pool and self.pool.density is density and not self._is_on_trial(density)
        return self.pool if is_ready else None

    def _is_on_trial(self, density: Density) -> bool:
        return _needs_portions(density) and not self._portions.is_settled

    def _pieces(
        self, density: Density, batch: Batch, rows: Array
    ) -> Generator[tuple[Array, Array], None, None]:
        # Watching the time after each point costs some microseconds, so it needs a reason.
        work = tabulate_for_a_spell if self.checkpoint or self._is_timed else tabulate
        while len(rows):
            if pool := self._pool_for(density):
                yield from pool.finished(batch, rows, self._piece_size(density))
                return
            table = self._clocked(work, density, batch[rows[: self._piece_size(density)]])
            yield rows[: len(table)], table
            rows = rows[len(table) :]

    def _clocked(
        self, work: Callable[[Density, Batch], Array], density: Density, batch: Batch
    ) -> Array:
        started, task = time.monotonic(), partial(work, density, batch)
        if self._is_on_trial(density):
            trial = partial(self._portions.tried, task, batch.count)
            table = self.pool.in_this_process(trial) if self.pool else trial()
        else:
            table = task()
        self.clock.record(len(table), time.monotonic() - started)
        return table

    def _count(self, calls: int) -> None:
        self.calls += calls
        self.progress.show(self.calls, self._seconds_for)

    def _piece_size(self, density: Density) -> int:
        if density.is_batched:
            return self._portions.size if _needs_portions(density) else MAX_BATCH
        most = LARGEST_RECORD if self.checkpoint else MAX_BATCH
        return min(self.clock.calls_in(LONGEST_SPELL), most)


def _needs_portions(density: Density) -> bool:
    return density.is_batched and density.is_hand_written
