"""A result as text that can be read at a glance."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np

from integrand.records import Array, Check, ModeShare, Outcome, round_to_error

MOST_ROWS = 24
MOST_MODES = 8
WIDTH = 96


def aligned(rows: Sequence[Sequence[str]], justify: str) -> list[str]:
    """Rows as lines, with each column justified by its `<` or `>`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, justify, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def parameter_lines(
    labels: Sequence[str], columns: Mapping[str, tuple[Array, Array]], total: int
) -> list[str]:
    """Each figure ends at the digit where its numerical error begins."""

    def cell(value: float, error: float) -> str:
        return round_to_error(value, error)[0] if np.isfinite(error) else f"{value:.2g}?"

    rows = [["", *columns]]
    rows += [
        [label, *(cell(v[i], e[i]) for v, e in columns.values())] for i, label in enumerate(labels)
    ]
    lines = aligned(rows, "<" + ">" * len(columns))
    if any(np.isinf(error).any() for _, error in columns.values()):
        lines.append("? marks a figure whose error is unknown.")
    if total > len(labels):
        lines.append(f"... and {total - len(labels)} more in summary().")
    return lines


def mode_lines(modes: Sequence[ModeShare]) -> list[str]:
    lines = [f"{len(modes)} modes, with their shares of the mass:"]
    for mode in modes[:MOST_MODES]:
        share, error = round_to_error(mode.share.value, mode.share.error)
        places = (
            f"{name}={np.array2string(np.asarray(value), formatter={'all': '{:.4g}'.format})}"
            for name, value in mode.point.items()
        )
        lines.append(
            "  "
            + textwrap.shorten(
                f"{share} ± {error} at {', '.join(places)}", WIDTH, placeholder=" ..."
            )
        )
    return lines + [f"  ... and {len(modes) - MOST_MODES} more in modes."] * (
        len(modes) > MOST_MODES
    )


def check_lines(checks: Mapping[str, Check]) -> list[str]:
    rows = [
        [
            f"  {'ok' if check.passed else 'FAILED'}",
            name,
            f"{check.figure:.2g}",
            f"(limit {check.threshold:.2g})" if np.isfinite(check.threshold) else "(no limit)",
            check.meaning,
        ]
        for name, check in checks.items()
    ]
    return ["checks:", *aligned(rows, "<<><<")] if rows else []


def method_lines(outcome: Outcome, calls: int, seed: object) -> list[str]:
    draws = f", {outcome.ess:,.0f} effective draws" if np.isfinite(outcome.ess) else ""
    lines = [
        f"method: {outcome.method}, {calls:,} calls{draws}, rng={seed}",
        *check_lines(outcome.checks),
    ]
    if 0 < outcome.smallest_basin < 1:
        share = f"{100 * outcome.smallest_basin:.2g}%"
        lines.append(f"search: a mode that drains under {share} of the prior could be missing")
    return lines + [f"note: {note}" for note in outcome.notes]
