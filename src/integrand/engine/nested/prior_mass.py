"""Measure whether the latents' prior integrates to one."""

from __future__ import annotations

import numpy as np

from integrand.errors import ImproperPriorError, ModelError
from integrand.latent.gauge import ChainGauge
from integrand.latent.marginal import MarginalModel
from integrand.records import Array

ERRORS_ALLOWED = 5.0
HARMLESS = 1e-4
READINGS = 12


def require_normalised(model: MarginalModel, hypers: Array, rng: np.random.Generator) -> None:
    """Raise `ImproperPriorError` unless the prior has unit mass at each row of `hypers`."""
    try:
        for hyper in hypers:
            log_mass, error = _log_mass(model, hyper, rng)
            if not abs(log_mass) <= ERRORS_ALLOWED * error + HARMLESS:
                raise ImproperPriorError(
                    f"The prior's log integral over {model.latent} is {log_mass:.4g} and not "
                    "zero, so the evidence would be off by as much. Restore the constant that "
                    "log_prior lacks."
                )
    except ModelError as failure:
        message = f"The prior of {model.latent} could not be shown to integrate to one. {failure}"
        raise ImproperPriorError(message) from None


def _log_mass(model: MarginalModel, hyper: Array, rng: np.random.Generator) -> tuple[float, float]:
    inner = model.prior_integral.inner
    solution = inner.solve(hyper)
    if abs(solution.laplace) < HARMLESS:  # A normal prior, for which Laplace's value is exact.
        return solution.laplace, 0.0
    if (rule := inner.rule(solution, None)) is not None:
        return inner.value(solution, rule), abs(rule.change)
    gauge = ChainGauge(inner)
    biases, doubts = np.array([gauge.read(solution, rng)[:2] for _ in range(READINGS)]).T
    error = np.hypot(biases.std(ddof=1) / np.sqrt(READINGS), doubts.mean())
    return solution.laplace + biases.mean(), float(error)
