"""Figures and their errors as pandas tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from integrand.records import Array

if TYPE_CHECKING:
    import pandas as pd


def with_errors(rows: Sequence[Any], columns: Mapping[str, tuple[Array, Array]]) -> pd.DataFrame:
    """A table in which each column is followed by its numerical error."""
    from integrand.views.frames import ErrorTable  # It imports pandas.

    cells = {}
    for name, (value, error) in columns.items():
        cells[name], cells[f"{name}_error"] = value, error
    return ErrorTable(cells, index=list(rows))
