"""The progress bar."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from typing import Any

# Shorter runs show nothing, and do not pay for importing tqdm.
DELAY_SECONDS = 1.5
REDRAW_SECONDS = 0.2


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Shows a long run's stage, calls, error and time left, on a terminal or in a notebook."""

    def __init__(self, enabled: bool = False) -> None:
        self.stage = ""
        self._due = time.monotonic() + DELAY_SECONDS if enabled and _is_watched() else math.inf
        self._error = self._last_call = math.inf
        self._bar: Any = None

    def expect(self, error: float, last_call: float) -> None:
        """Note the error so far, and the count of calls at which the run should end."""
        self._error, self._last_call = error, last_call

    def show(self, calls: int, seconds_for: Callable[[float], float] | None = None) -> None:
        """Redraw, if it is time to. `seconds_for` gives the time for some number of calls."""
        if time.monotonic() < self._due:
            return
        from tqdm import tqdm

        self._due = time.monotonic() + REDRAW_SECONDS
        parts = [f"{self.stage or 'working'}: {calls:,} calls"]
        if math.isfinite(self._error):
            parts.append(f"error {self._error:.2g}")
        more = self._last_call - calls if self._last_call > calls else math.inf
        if seconds_for is not None and math.isfinite(seconds := seconds_for(more)):
            bound = "about" if math.isfinite(more) else "at most"
            parts.append(f"{bound} {tqdm.format_interval(seconds)} left")
        if self._bar is None:
            self._bar = tqdm(desc=", ".join(parts), bar_format="{desc}", leave=False)
        else:
            self._bar.set_description_str(", ".join(parts))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
