"""How long calls take, and how many fit in the time that is left."""

from __future__ import annotations

import math
import time

# The mean time of a call forgets what happened more than about this many calls ago.
MEMORY = 200
# A stage shows its own pace after this many calls.
CALLS_TO_JUDGE = 64


class Clock:
    """The time of one run."""

    def __init__(self, max_seconds: float = math.inf) -> None:
        self.max_seconds, self._started = max_seconds, time.monotonic()
        self._calls = self._seconds = self._stage_pace = 0.0
        self._stage_began = self._started, 0

    @property
    def seconds_left(self) -> float:
        return self.max_seconds - (time.monotonic() - self._started)

    @property
    def seconds_a_call(self) -> float:
        """The recent mean on one worker, or zero before the first call."""
        return self._seconds / self._calls if self._calls else 0.0

    def record(self, calls: int, seconds: float) -> None:
        kept = math.exp(-calls / MEMORY)
        self._calls, self._seconds = kept * self._calls + calls, kept * self._seconds + seconds

    def calls_in(self, seconds: float) -> int:
        """How many calls one worker makes in this time, and at least one."""
        return max(int(seconds / self.seconds_a_call), 1) if self._seconds else 1

    def begin_stage(self, calls: int) -> None:
        self._stage_pace, self._stage_began = self.pace(calls), (time.monotonic(), calls)

    def pace(self, calls: int) -> float:
        """Seconds for each call, with all overheads, in this stage or else the one before."""
        began, before = self._stage_began
        if calls - before < CALLS_TO_JUDGE:
            return self._stage_pace
        return (time.monotonic() - began) / (calls - before)
