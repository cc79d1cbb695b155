"""Results and tables for a notebook. All text passes through `_tag`, which escapes it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from integrand.views import text
from integrand.views.account import Account, Excerpt

# These stop Jupyter's MathJax from reading the text between two dollar signs as TeX.
PLAIN_CLASSES = "tex2jax_ignore mathjax_ignore"
SIDES = {"<": "text-align: left", ">": "text-align: right; font-variant-numeric: tabular-nums"}
ALARM = "color: #d32f2f; font-weight: bold"


def result_html(account: Account, excerpt: Excerpt) -> str:
    outcome = account.outcome
    parts = [_tag("p", text.UNRELIABLE, ALARM)] * bool(outcome.failures)
    parts.append(_tag("p", f"{account.name}: {account.integral}", "font-weight: bold"))
    if account.no_evidence:
        parts.append(_tag("p", f"no evidence: {account.no_evidence}"))
    if excerpt.labels:
        parts += [_figures(text.parameter_rows(excerpt)), *_lines(text.footnotes(excerpt))]
    if len(account.modes) > 1:
        parts += _lines(text.mode_lines(account.modes))
    parts.append(_tag("p", text.method_line(account)))
    if rows := text.check_rows(outcome.checks):
        failed = len(outcome.failures)
        verdict = f"{failed} of {len(rows)} failed" if failed else "all passed"
        parts += [
            "<details open>" if failed else "<details>",
            _tag("summary", f"checks: {verdict}"),
            f"<table>{_rows(rows, 'td', '<<><<')}</table></details>",
        ]
    return _block([*parts, *_lines(text.remarks(outcome))])


def table_html(rows: Sequence[Sequence[str]], caption: str) -> str:
    return _block([_figures(rows), *_lines([caption])])


def _figures(rows: Sequence[Sequence[str]]) -> str:
    justify = "<" + ">" * (len(rows[0]) - 1)
    head, body = _rows(rows[:1], "th", justify), _rows(rows[1:], "td", justify)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def _rows(rows: Sequence[Sequence[str]], tag: str, justify: str) -> str:
    styles = [SIDES[side] for side in justify]
    return "".join(f"<tr>{''.join(map(_tag, [tag] * len(row), row, styles))}</tr>" for row in rows)


def _lines(lines: Iterable[str]) -> list[str]:
    return [_tag("div", line, "font-size: smaller") for line in lines]


def _block(parts: Iterable[str]) -> str:
    return "\n".join([f'<div class="{PLAIN_CLASSES}">', *parts, "</div>"])


def _tag(name: str, content: str, style: str = "") -> str:
    opening = f'{name} style="{style}"' if style else name
    return f"<{opening}>{escape(content)}</{name}>"
