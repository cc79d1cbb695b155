"""The table that `compare` returns."""

from __future__ import annotations

import pandas as pd

from integrand.views import html, text

CAPTION = "± is one standard error of the computation. Bayes factors are against the best model."


class Comparison(pd.DataFrame):  # type: ignore[misc]
    """A table that a notebook shows with each figure rounded to its error.

    Any table that pandas derives from it is a plain one.
    """

    def _repr_html_(self) -> str:
        return html.table_html(text.table_rows(self), CAPTION)
