"""Whether a checkpoint is from this very run: the same settings, likelihood and data."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from integrand.records import Array
from integrand.run.batch import HARMLESS_NOISE, agree
from integrand.run.checkpoint import Checkpoint

# The table of results at some points, with derivatives up to some order.
Evaluate: TypeAlias = Callable[[Array, int], Array]

SAME_SETTING = 1e-9
# The stored points at these ranks of the likelihood are evaluated again.
CHECKED_RANKS = np.array([0.0, 0.1, 0.5, 0.8])
# So are outermost ones, where a new bound or branch shows first, as far as these seconds allow.
MOST_OUTERMOST, OUTERMOST_SECONDS = 16, 2.0
# They are within this many nats of the best, plus one a dimension. Wilder ones magnify rounding.
OUTERMOST_DEPTH = 100.0
# Derivatives are sums that cancel, so machines agree less on them: to these shares of each entry
# and of the largest.
SAME_DERIVATIVE, OF_LARGEST = 1e-3, 1e-6


def claim(
    checkpoint: Checkpoint, settings: Mapping[str, Any], entries: int, evaluate: Evaluate
) -> None:
    """Start a new file, or refuse one that another run wrote. A gradient has `entries` entries."""
    if checkpoint.settings is None:
        checkpoint.begin(settings)
        return
    for name, value in json.loads(json.dumps(settings)).items():
        if not _same(stored := checkpoint.settings.get(name), value):
            shown = f", {stored}," if len(str(stored)) < 40 else ""
            raise checkpoint.refusal(f"is from a run whose {name}{shown} differs from this one's")
    for width, (_, points, table) in sorted(checkpoint.calls.items()):
        if width == 1:
            _check_values(checkpoint, points, table[:, 0], evaluate)
        else:
            order = 1 if width == 1 + entries else 2
            _check_derivatives(checkpoint, table[0, 1:], evaluate(points[:1], order)[0, 1:])


def _check_values(checkpoint: Checkpoint, points: Array, stored: Array, evaluate: Evaluate) -> None:
    def check(rows: Array) -> None:
        then, now = stored[rows], evaluate(points[rows], 0)[:, 0]
        if not (same := agree(then, now)).all():
            raise checkpoint.refusal(
                f"is from another likelihood or other data: a point that gave "
                f"{then[same.argmin()]:.12g} now gives {now[same.argmin()]:.12g}"
            )

    finite = np.flatnonzero(np.isfinite(stored))
    finite = finite[np.argsort(-stored[finite])]
    ranked = finite[(CHECKED_RANKS * len(finite)).astype(int)[: len(finite)]]
    odd = [np.flatnonzero(test(stored))[:1] for test in (np.isnan, np.isneginf, np.isposinf)]
    rows, started = np.unique(np.concatenate([ranked, *odd])), time.monotonic()
    check(rows)
    affordable = len(rows) * OUTERMOST_SECONDS / max(time.monotonic() - started, 1e-9)
    floor = stored[finite].max(initial=-np.inf) - OUTERMOST_DEPTH - points.shape[1]
    if len(high := finite[stored[finite] >= floor]):
        ends = np.column_stack([points[high].argmin(0), points[high].argmax(0)]).ravel()
        if len(rows := np.setdiff1d(high[ends[: int(min(affordable, MOST_OUTERMOST))]], rows)):
            check(rows)


def _check_derivatives(checkpoint: Checkpoint, then: Array, now: Array) -> None:
    slack = HARMLESS_NOISE + OF_LARGEST * np.abs(then[np.isfinite(then)]).max(initial=0)
    if not np.allclose(now, then, SAME_DERIVATIVE, slack, equal_nan=True):
        raise checkpoint.refusal("is from a likelihood with another gradient or Hessian")


def _same(stored: Any, value: Any) -> bool:
    if isinstance(stored, list) and isinstance(value, list):
        return len(stored) == len(value) and all(map(_same, stored, value))
    if isinstance(stored, float) and isinstance(value, float):
        return bool(np.isclose(stored, value, SAME_SETTING, SAME_SETTING, equal_nan=True))
    return bool(stored == value)
