"""The sentences of a methods paragraph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from integrand.records import Check, Estimate, round_to_error
from integrand.views import text
from integrand.views.account import Account
from integrand.views.report.methods import sentences_on

# Fills in the papers of a sentence. A user's text never goes through it.
Cite: TypeAlias = Callable[[str], str]

MOST_NAMES = 8


def paragraph(account: Account, reference: tuple[Estimate, int] | None, cite: Cite) -> str:
    outcome = account.outcome
    sentences = [
        "This result is UNRELIABLE, because a check failed." * bool(outcome.failures),
        *_subject(account),
        f"The method was: {outcome.method}.",
        *map(cite, sentences_on(outcome.method)),
        _figure(account),
        _cost(account),
    ]
    if reference is not None:
        truth, calls = reference
        sentences.append(f"The reference was a run of {truth.method}, with {calls:,} evaluations.")
        sentences += [cite(s) for s in sentences_on(truth.method) if cite(s) not in sentences]
    sentences += [*_checks(account, cite), _search(account), *outcome.notes, _software(account)]
    return " ".join(filter(None, sentences))


def _subject(account: Account) -> list[str]:
    names = [
        f"{name} ({math.prod(shape):,} entries)" if math.prod(shape) > 1 else name
        for name, shape in account.shapes.items()
    ]
    names += [f"the latent {name}" for name in account.latent]
    if len(names) > MOST_NAMES:
        names[MOST_NAMES - 1 :] = [f"{len(names) - MOST_NAMES + 1} more parameters"]
    held = f", holding {text.place(account.fixed)}" if account.fixed else ""
    if not names:
        return [f"We computed the {account.name} of a model with no free parameters{held}."]
    if account.no_evidence:
        return [
            f"We computed the log integral of the density as written over {_listed(names)}{held}.",
            f"It is not an evidence: {account.no_evidence}",
        ]
    return [
        "We computed the log evidence (the natural log of the marginal likelihood) by integrating "
        f"the likelihood times the prior over {_listed(names)}{held}."
    ]


def _figure(account: Account) -> str:
    value, error = round_to_error(account.integral.value, account.integral.error)
    if not math.isfinite(account.integral.value):
        return f"The run ended without a value of the {account.name}."
    if not math.isfinite(account.integral.error):
        return f"The {account.name} came out as {value}, with an unknown numerical error."
    if account.integral.error == 0:
        return f"The {account.name} is {value}, with no error of integration."
    return (
        f"The {account.name} is {value}, with a numerical error of {error} (one standard error, "
        "including any known bias)."
    )


def _cost(account: Account) -> str:
    cost = f"The likelihood was evaluated {account.calls:,} times"
    if account.calls == 0:
        cost = "This took no new evaluation of the likelihood"
    if math.isfinite(ess := account.outcome.ess):
        return f"{cost}, and the effective sample size is {ess:,.0f}."
    return f"{cost}."


def _checks(account: Account, cite: Cite) -> list[str]:
    def described(name: str, check: Check) -> str:
        paper = cite("; {pareto}") if name.endswith("pareto_k") else ""
        limit = f"limit {check.threshold:.2g}" if math.isfinite(check.threshold) else "no limit"
        return f"{check.meaning}, {check.figure:.2g} ({limit}{paper})"

    groups: dict[str, list[str]] = {}
    for name, check in account.outcome.checks.items():
        owner = " of the reference" if name.startswith("reference_") else ""
        heading = f"These checks{owner} {'passed' if check.passed else 'FAILED'}"
        groups.setdefault(heading, []).append(described(name, check))
    return [f"{heading}: {'; '.join(checks)}." for heading, checks in groups.items()]


def _search(account: Account) -> str:
    count, limit = len(account.modes), text.search_limit(account.outcome)
    found = f"The search found {count} mode{'s' * (count > 1)}" if count else ""
    sentence = "; ".join(filter(None, [found, limit]))
    return sentence and f"{sentence[0].upper()}{sentence[1:]}."


def _software(account: Account) -> str:
    seed = f"The random seed was {account.seed}"
    if not account.versions:
        return (
            f"{seed}. The saved file does not record the versions of integrand and its libraries."
        )
    return f"{seed}, with {_listed([f'{k} {v}' for k, v in account.versions.items()])}."


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
