"""A methods paragraph with its references, and the same facts as JSON."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from integrand.records import Estimate
from integrand.views.account import Account
from integrand.views.report.papers import PAPERS
from integrand.views.report.paragraph import paragraph


def facts(account: Account, reference: tuple[Estimate, int] | None) -> dict[str, Any]:
    """All that a report says. `reference` holds that run's log integral and its calls."""
    outcome, cited = account.outcome, set()

    def cite(field: re.Match[str]) -> str:
        cited.add(paper := PAPERS[field[1]])
        return paper.citation

    prose = paragraph(account, reference, lambda sentence: re.sub(r"\{(\w+)\}", cite, sentence))
    return {
        "integral": account.name,
        **_figure(account.integral),
        "reliable": math.isfinite(account.integral.error),
        "no_evidence": account.no_evidence or None,
        "parameters": account.shapes,
        "fixed": account.fixed,
        "latent": account.latent,
        "method": outcome.method,
        "calls": account.calls,
        "ess": outcome.ess,
        "checks": {
            name: {**vars(check), "passed": check.passed} for name, check in outcome.checks.items()
        },
        "modes": [{"point": mode.point, "share": _figure(mode.share)} for mode in account.modes],
        "smallest_basin": outcome.smallest_basin,
        "estimates": {name: _figure(estimate) for name, estimate in outcome.estimates.items()},
        "reference": reference
        and {**_figure(reference[0]), "method": reference[0].method, "calls": reference[1]},
        "notes": outcome.notes,
        "seed": account.seed,
        "versions": account.versions,
        "text": prose,
        "citations": [paper.entry for paper in sorted(cited)],
    }


def as_text(facts: Mapping[str, Any]) -> str:
    references = ["", "References", *facts["citations"]] if facts["citations"] else []
    return "\n".join([facts["text"], *references])


def as_json(content: Any) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_plain(content), indent=2, allow_nan=False)


def _figure(estimate: Estimate) -> dict[str, Any]:
    return {"value": estimate.value, "error": estimate.error}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
