"""Importance sampling with independent draws from a given proposal."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.estimate import PARETO_LIMIT, REPLICATES, integral_of
from integrand.errors import UnreliableError
from integrand.numerics.smoothing import pareto_smoothed
from integrand.numerics.weights import log_weights, normalised, pareto_k
from integrand.records import Array, Check, Estimate, Outcome, Sample
from integrand.run.target import Target


def importance(
    target: Target, points: Array, log_proposal: Array, label: str, smooth: bool
) -> tuple[Outcome, Array]:
    """The estimate of Geweke (1989, Econometrica 57, 1317), and the raw log weights.

    `log_proposal` is the density of the standard `points`. A draw outside the supports is NaN.
    """
    target.enter("sampling")
    log_density = target(points)
    raw = log_weights(log_density, log_proposal)
    if not np.isfinite(raw).any():
        raise UnreliableError(
            f"The density is zero at all {len(raw):,} draws. Use a proposal that covers the "
            "posterior, such as the result of laplace, or use fit."
        )
    # Zero weights stay in the sample, since dropping them would inflate the integral.
    points = np.where(np.isfinite(raw)[:, None], points, points[raw.argmax()])
    plain = Sample(points, log_density, raw, np.arange(len(raw)) % min(REPLICATES, len(raw)))
    samples = {"raw": plain, "smoothed": replace(plain, log_weight=pareto_smoothed(raw))}
    method = "Pareto-smoothed " * smooth + f"importance sampling from {label}"
    estimates = {
        name: Estimate(*integral_of(sample)[:2], "log integral", f"{name} importance weights")
        for name, sample in samples.items()
    }
    sample, shape = samples["smoothed" if smooth else "raw"], pareto_k(normalised(raw))
    log_integral, error, ess = integral_of(sample)
    # The error is measured against the reference, so heavy tails do not void it.
    checks = {"pareto_k": Check(shape, np.inf, "tail shape of the weights")}
    note = f"The weights' tail shape is above {PARETO_LIMIT}, so their own error may be too small."
    notes = (note,) * (shape > PARETO_LIMIT)
    return Outcome(
        method, log_integral, error, sample, ess, checks, notes=notes, estimates=estimates
    ), raw
