"""A density that stands in for the posterior, and weighted points that stand in for it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from integrand.model.charts import ScaleChart
from integrand.numerics.bumps import Bumps
from integrand.numerics.sobol import sobol
from integrand.numerics.weights import effective_size, normalised
from integrand.records import Array, Outcome, Sample

# These many evenly spread points give a normal's moments and quantiles to about four digits.
LOG2_POINTS = 13
LOG2_FEWEST_EACH = 8
# With many hundreds of parameters there are fewer, since each entry passes through its prior's map.
MOST_ENTRIES = 2**22


@dataclass(frozen=True)
class Approximation:
    """A mixture in the coordinates of a chart."""

    chart: ScaleChart
    bumps: Bumps

    def outcome(self, method: str, log_integral: float, rng: np.random.Generator) -> Outcome:
        """An outcome whose sample is of this density. It costs no likelihood calls."""
        bumps = self.bumps
        log2_points = min(LOG2_POINTS, int(np.log2(MOST_ENTRIES / bumps.dim)))
        each = 2 ** max(log2_points - int(np.log2(len(bumps))), LOG2_FEWEST_EACH)
        # At the middles of their strata, the points have exactly the right mean.
        uniform = (np.floor(each * sobol(each, bumps.dim + 1, rng)) + 0.5) / each
        points = bumps.around_each(bumps.base_from_uniform(uniform))
        log_weight = np.repeat(np.log(bumps.weights), each)
        found = outcome_of_points(method, log_integral, self.chart.to_standard(points), log_weight)
        kept = np.exp(found.sample.log_weight - found.sample.log_weight.max())
        lost = 1 - kept.sum() * bumps.weights.max() / each
        note = f"Summaries leave out the {lost:.2%} of this density that is outside the supports."
        return replace(found, approximation=self, notes=(note,) * int(lost > 0.5 / len(points)))


def outcome_of_points(
    method: str, log_integral: float, points: Array, log_weight: Array
) -> Outcome:
    """An outcome with no error yet, from standard points and their relative weights."""
    rows = np.flatnonzero(np.isfinite(points).all(1) & np.isfinite(log_weight))
    rows = np.resize(rows, max(len(rows), 2))  # A sample has at least two replicates.
    weights = normalised(log_weight[rows])
    sample = Sample(
        points[rows],
        np.full(len(rows), np.nan),
        log_integral + np.log(len(rows) * weights),
        np.arange(len(rows)) % 2,
    )
    return Outcome(method, log_integral, np.inf, sample, effective_size(weights), {})
