"""Every method that applies to a model, side by side."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.api.fit import fit
from integrand.api.named.annealing import smc, thermodynamic
from integrand.api.named.bridging import bridge
from integrand.api.named.grids import quadrature
from integrand.api.named.laplacian import laplace
from integrand.api.named.normals import expectation_propagation, variational
from integrand.api.named.weighting import importance
from integrand.api.result import Result
from integrand.api.running import Seed
from integrand.errors import ImproperPriorError, IntegrandError, OptionError, UnreliableError
from integrand.model.model import Model
from integrand.run.executors import Workers, executor_for

if TYPE_CHECKING:
    import pandas as pd

# Heavy enough to cover most posteriors, as Gelman et al. (2013, section 13.3) advise.
PROPOSAL_DF = 4


def _from_laplace(model: Model, *, check: Result, **options: Any) -> Result:
    proposal = laplace(model, df=PROPOSAL_DF, check=False, **options)
    result = importance(model, proposal, check=check, **options)
    result.calls += proposal.calls
    return result


METHODS: dict[str, Callable[..., Result]] = {
    "laplace": laplace,
    "laplace, natural": partial(laplace, scale="natural"),
    "laplace, refined": partial(laplace, refine=True),
    "quadrature, gauss-hermite": quadrature,
    "quadrature, sparse": partial(quadrature, rule="sparse"),
    "quadrature, adaptive": partial(quadrature, rule="adaptive"),
    "quadrature, normal-midpoint": partial(quadrature, rule="normal-midpoint"),
    "quadrature, logistic-midpoint": partial(quadrature, rule="logistic-midpoint"),
    "importance, prior": partial(importance, proposal="prior"),
    "importance, laplace t": _from_laplace,
    "variational, mean-field": partial(variational, family="mean-field"),
    "variational, full-rank": variational,
    "expectation_propagation": expectation_propagation,
    "thermodynamic": thermodynamic,
    "smc": smc,
}


def compare_methods(
    model: Model,
    h: Callable[..., Any] | str | None = None,
    *,
    methods: Collection[str] | None = None,
    draws: Any = None,
    vectorized: bool = False,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> pd.DataFrame:
    """A table of each method's `value`, `error`, `calls` and `seconds`.

    The value is the log evidence, or the log integral if there is none. With `h`, it is the
    posterior mean of that scalar function or parameter. The first row is `fit`, against which the
    others' errors are measured; their calls and time leave that check out. A method that does not
    apply has no row, and one that refuses has its reason as a `note`.

    `methods` picks rows by name or by function, such as `"laplace"`. With `draws`, `bridge` joins
    in. `max_calls` and `max_seconds` are for each method.
    """
    import pandas as pd

    runners = METHODS | ({} if draws is None else {"bridge": partial(bridge, draws=draws)})
    if methods is not None:
        wanted = {methods} if isinstance(methods, str) else set(methods)
        if unknown := wanted - {"fit", *runners, *(name.split(",")[0] for name in runners)}:
            raise OptionError(f"{sorted(unknown)} are not among the methods {list(runners)}.")
        runners = {k: run for k, run in runners.items() if {k, k.split(",")[0]} & wanted}
    with executor_for(workers) as executor:
        limits = {"max_calls": max_calls, "max_seconds": max_seconds}
        common = {"progress": progress, "workers": executor, **limits}
        rows = _rows(model, h, vectorized, runners, methods is not None, rng, common)
    columns = ["value", "error", "calls", "seconds", "note"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).astype({"calls": "Int64"})


def _rows(
    model: Model,
    h: Callable[..., Any] | str | None,
    vectorized: bool,
    runners: dict[str, Callable[..., Result]],
    are_chosen: bool,
    rng: Seed,
    common: dict[str, Any],
) -> dict[str, list[Any]]:
    started = time.perf_counter()
    try:
        reference = fit(model, rng=rng, **common)
    except UnreliableError as failure:
        if (reference := failure.result) is None:
            raise
    seconds, shift = time.perf_counter() - started, 0.0
    if h is None:
        with contextlib.suppress(ImproperPriorError):
            shift = reference.log_evidence.value - reference.log_integral.value

    def row(result: Result, seconds: float, **options: Any) -> list[Any]:
        started = time.perf_counter()
        found = (
            result.log_integral if h is None else result.expect(h, vectorized=vectorized, **options)
        )
        if np.ndim(found.value):
            raise OptionError(
                f"h must give one number, but it gives shape {np.shape(found.value)}."
            )
        note = "; ".join(
            dict.fromkeys(c.remedy for c in found.diagnostics.values() if not c.passed)
        )
        seconds += time.perf_counter() - started
        return [found.value + shift, found.error, result.calls, seconds, note]

    rows = {"fit": row(reference, seconds)}
    for name, runner in runners.items():
        label, started = name, time.perf_counter()
        try:
            result = runner(model, check=reference, rng=reference.seed, **common)
            seconds = time.perf_counter() - started
            rows[name] = row(result, seconds)
            for way in ("plug-in", "tierney-kadane") * (name == "laplace" and h is not None):
                label = f"laplace, {way}"
                rows[label] = row(result, seconds, method=way)
        except IntegrandError as refusal:
            if not isinstance(refusal, OptionError) or are_chosen or name == "bridge":
                rows[label] = [np.nan, np.inf, None, time.perf_counter() - started, str(refusal)]
    return rows
