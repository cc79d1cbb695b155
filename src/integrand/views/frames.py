"""pandas tables that print each figure beside its error, with no column left out."""

from __future__ import annotations

import math

import pandas as pd

from integrand.views import html, text


class ErrorTable(pd.DataFrame):  # type: ignore[misc]
    """A table in which a column `name_error` is shown with `name`, rounded to it.

    Any table that pandas derives from it is a plain one.
    """

    _caption = "± is the numerical error of a figure, and not a posterior spread."

    def __repr__(self) -> str:
        return f"{text.table_text(self)}\n{self._caption}" if self._is_short else super().__repr__()

    def _repr_html_(self) -> str:
        if self._is_short:
            return html.table_html(text.table_rows(self), self._caption)
        return super()._repr_html_()

    @property
    def _is_short(self) -> bool:
        return len(self) <= (pd.get_option("display.max_rows") or math.inf)


class Comparison(ErrorTable):
    """The table that `compare` returns."""

    _caption = "± is the numerical error. Bayes factors are against the best model."
