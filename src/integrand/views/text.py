"""A result as text that can be read at a glance."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.records import Check, ModeShare, Outcome, round_to_error
from integrand.views.account import Account, Excerpt

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 24
MOST_MODES = 8
WIDTH = 96
UNRELIABLE = "UNRELIABLE: a check failed, so no figure below has a known error."


def aligned(rows: Sequence[Sequence[str]], justify: str) -> list[str]:
    """Rows as lines, with each column justified by its `<` or `>`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, justify, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def result_text(account: Account, excerpt: Excerpt) -> str:
    outcome = account.outcome
    lines = [UNRELIABLE] * bool(outcome.failures) + [f"{account.name}: {account.integral}"]
    if account.no_evidence:
        lines.append(f"no evidence: {account.no_evidence}")
    if excerpt.labels:
        rows = parameter_rows(excerpt)
        lines += ["", *aligned(rows, "<" + ">" * len(excerpt.columns)), *footnotes(excerpt)]
    if len(account.modes) > 1:
        heading, *modes = mode_lines(account.modes)
        lines += ["", heading, *(f"  {line}" for line in modes)]
    lines += ["", method_line(account)]
    if rows := check_rows(outcome.checks):
        lines += ["checks:", *(f"  {line}" for line in aligned(rows, "<<><<"))]
    return "\n".join(lines + remarks(outcome))


def table_text(table: pd.DataFrame) -> str:
    rows = table_rows(table)
    return "\n".join(aligned(rows, "<" + ">" * (len(rows[0]) - 1)))


def table_rows(table: pd.DataFrame) -> list[list[str]]:
    """A table of `tables.with_errors`, with each figure and its error in one cell."""

    def cells(name: Any) -> list[str]:
        if f"{name}_error" not in errors:
            return [str(value) for value in table[name]]
        return list(map(with_error, table[name], table[f"{name}_error"]))

    numbers = table.select_dtypes("number")  # A user may have put text in a column.
    errors = {f"{name}_error" for name in numbers}.intersection(numbers)
    names = [name for name in table if name not in errors]
    body = zip(map(str, table.index), *map(cells, names), strict=True)
    return [[str(table.index.name or ""), *map(str, names)], *map(list, body)]


def with_error(value: float, error: float) -> str:
    figures = round_to_error(value, error)
    return " ± ".join(figures) if error else figures[0]


def parameter_rows(excerpt: Excerpt) -> list[list[str]]:
    """Each figure ends at the digit where its numerical error begins."""

    def cell(value: float, error: float) -> str:
        return round_to_error(value, error)[0] if np.isfinite(error) else f"{value:.2g}?"

    labels, columns, _ = excerpt
    return [["", *columns]] + [
        [label, *(cell(v[i], e[i]) for v, e in columns.values())] for i, label in enumerate(labels)
    ]


def footnotes(excerpt: Excerpt) -> list[str]:
    lines = []
    if any(np.isinf(error).any() for _, error in excerpt.columns.values()):
        lines.append("? marks a figure whose error is unknown.")
    if more := excerpt.total - len(excerpt.labels):
        lines.append(f"... and {more} more in summary().")
    return lines


def mode_lines(modes: Sequence[ModeShare]) -> list[str]:
    lines = [f"{len(modes)} modes, with their shares of the mass:"]
    for mode in modes[:MOST_MODES]:
        share = " ± ".join(round_to_error(mode.share.value, mode.share.error))
        lines.append(textwrap.shorten(f"{share} at {place(mode.point)}", WIDTH, placeholder=" ..."))
    if len(modes) > MOST_MODES:
        lines.append(f"... and {len(modes) - MOST_MODES} more in modes.")
    return lines


def place(point: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={np.array2string(np.asarray(value), formatter={'all': '{:.4g}'.format})}"
        for name, value in point.items()
    )


def check_rows(checks: Mapping[str, Check]) -> list[list[str]]:
    return [
        [
            "ok" if check.passed else "FAILED",
            name,
            f"{check.figure:.2g}",
            f"(limit {check.threshold:.2g})" if np.isfinite(check.threshold) else "(no limit)",
            check.meaning,
        ]
        for name, check in checks.items()
    ]


def method_line(account: Account) -> str:
    outcome = account.outcome
    draws = f", {outcome.ess:,.0f} effective draws" if np.isfinite(outcome.ess) else ""
    return f"method: {outcome.method}, {account.calls:,} calls{draws}, rng={account.seed}"


def search_limit(outcome: Outcome) -> str:
    """What the search could have missed, if there was one."""
    if not 0 < outcome.smallest_basin < 1:
        return ""
    share = f"{100 * outcome.smallest_basin:.2g}%"
    return f"a mode that drains under {share} of the prior could be missing"


def remarks(outcome: Outcome) -> list[str]:
    limit = search_limit(outcome)
    return [f"search: {limit}"] * bool(limit) + [f"note: {note}" for note in outcome.notes]
