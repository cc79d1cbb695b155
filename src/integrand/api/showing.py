"""Gather what the views need of a result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from integrand.api.options import require_choice, require_count
from integrand.api.running import Seed
from integrand.api.summaries import columns_of, labels_of
from integrand.errors import ImproperPriorError, OptionError
from integrand.model.entries import shapes_of
from integrand.views import arviz, report, text
from integrand.views.account import Account, Excerpt

if TYPE_CHECKING:
    from integrand.api.result import Result

# More draws than this add little to a plot, and each holds a log likelihood for every observation.
MOST_EXPORTED = 4000


def account_of(result: Result) -> Account:
    try:
        integral, no_evidence = result.log_evidence, ""
    except ImproperPriorError as refusal:
        integral, no_evidence = result.log_integral, str(refusal)
    model = result.model
    return Account(
        integral,
        no_evidence,
        result._outcome,
        result.calls,
        result.seed,
        result._versions,
        shapes_of(model.parameters),
        model.fixed,
        list(getattr(model, "latent", ())),
        result.modes,
    )


def excerpt_of(result: Result) -> Excerpt:
    labels = labels_of(result)
    columns = columns_of(result, most=text.MOST_ROWS) if labels else {}
    return Excerpt(labels[: text.MOST_ROWS], columns, len(labels))


def facts_of(result: Result) -> dict[str, Any]:
    """What `Result.report` says."""
    reference = result.reference
    checked = None if reference is None else (reference.log_integral, reference.calls)
    return report.facts(account_of(result), checked)


def reported(result: Result, format: str) -> str:
    require_choice(("text", "json"), format=format)
    return (report.as_json if format == "json" else report.as_text)(facts_of(result))


def exported(result: Result, n: int | None, rng: Seed) -> Any:
    """The ArviZ data of `Result.to_arviz`."""
    if n is None:
        n = int(min(result.ess, MOST_EXPORTED))
    else:
        require_count(n=n)
    if not arviz.CHAINS <= n <= result.ess:
        raise OptionError(
            f"ArviZ needs {arviz.CHAINS} or more independent draws. This result holds "
            f"{result.ess:,.0f}, and n is {n:,}. For more, fit with a larger min_ess."
        )
    n -= n % arviz.CHAINS
    account = account_of(result)
    attributes = arviz.provenance(account.integral, account.name.replace(" ", "_"))
    if account.no_evidence:
        attributes["no_evidence"] = account.no_evidence
    attributes |= {"inference_library": "integrand", "seed": str(result.seed)}
    attributes |= {"calls": result.calls, "ess": result.ess}
    draws = result.draws(n, result._rng() if rng is None else rng)
    return arviz.inference_data(draws, result.model.pointwise(draws, n), result.context, attributes)
