"""Single points and batches of them, as maps from names to values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from integrand.errors import IntegrandError, OptionError
from integrand.records import Array, Values


def point_of(values: Values, row: int) -> dict[str, Any]:
    """One point of a batch, with plain floats for scalars."""
    return {k: float(v[row]) if v.ndim == 1 else v[row].copy() for k, v in values.items()}


def picked(values: Values, rows: Array) -> Values:
    """Some rows of a batch, in rising order. They are not copied if they are all adjacent."""
    first, last = rows[0], rows[-1]
    index = slice(first, last + 1) if last - first == len(rows) - 1 else rows
    return {name: value[index] for name, value in values.items()}


def repeated(point: Mapping[str, Array], count: int) -> Values:
    """One point as a batch, which is not copied."""
    return {name: np.broadcast_to(value, (count, *value.shape)) for name, value in point.items()}


def describe(point: Mapping[str, Any]) -> str:
    """A point as text for a message."""
    entries = (
        f"{name}={np.array2string(np.asarray(value), threshold=20, separator=', ')}"
        for name, value in point.items()
    )
    return ", ".join(entries) or "no parameters"


def require_known(
    names: Iterable[Any], known: Collection[str], error: type[IntegrandError] = OptionError
) -> None:
    if unknown := [name for name in names if name not in known]:
        subject = f"{unknown[0]!r} is" if len(unknown) == 1 else f"{unknown} are"
        raise error(f"{subject} not among the parameters {list(known)}.")


def live_rows(weights: Array) -> Array:
    """Each row, or the heaviest in the place of one with no weight, whose values may be wild."""
    return np.where(weights > 0, np.arange(len(weights)), weights.argmax())
