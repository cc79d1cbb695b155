"""The progress bar."""

from __future__ import annotations

import sys
import time
from typing import Any

# Shorter runs show nothing, and do not pay for importing tqdm.
DELAY_SECONDS = 1.5


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Shows the stage and the calls of a long run, on a terminal or in a notebook."""

    def __init__(self, enabled: bool = False) -> None:
        self.stage = ""
        self._due = time.monotonic() + DELAY_SECONDS if enabled and _is_watched() else float("inf")
        self._bar: Any = None

    def show(self, calls: int) -> None:
        if self._bar is None:
            if time.monotonic() < self._due:
                return
            from tqdm import tqdm

            self._bar = tqdm(desc=self.stage, initial=calls, unit=" calls", leave=False)
        self._bar.set_description_str(self.stage, refresh=False)
        self._bar.update(calls - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
