"""Call the likelihood again, until the error of an expectation meets a tolerance."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from integrand.api.quantities import Quantity
from integrand.api.running import running
from integrand.engine.expectation import Basis, Figures
from integrand.engine.limits import MAX_DIMENSION
from integrand.engine.refine import refined
from integrand.engine.wide.refine import refined_in_blocks
from integrand.numerics.weights import weighted_quantile
from integrand.records import Array, Sample, Values

if TYPE_CHECKING:
    from integrand.api.result import Result


def sharpened(result: Result, quantity: Quantity, first: Figures, tolerance: float) -> Figures:
    """Figures that are at least as sharp as the first. The new calls are added to the result's."""
    columns, outcome = cache(lambda: quantity.over(result.points, result.weights)), result._outcome

    def figures_of(sample: Sample, basis: Basis) -> Figures:
        return quantity.mean(result._space.values(sample.points), basis)

    def log_size_of(k: int) -> Callable[[Values, int], Array]:
        median = weighted_quantile(columns()[:, k], result.weights, np.array(0.5))
        return quantity.log_size(k, float(median))

    with running(result.model, result._rng(), True, None, takes_wide=True) as run:
        target, rng = run.target, run.rng
        before = target.calls  # A model from another library starts at its pilot's calls.
        try:
            if target.dim > MAX_DIMENSION:
                return refined_in_blocks(target, outcome, first, tolerance, figures_of, rng)
            return refined(target, outcome.proposal, first, tolerance, figures_of, log_size_of, rng)
        finally:
            result.calls += target.calls - before
