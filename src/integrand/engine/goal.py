"""What a run is asked for, and what that costs."""

from __future__ import annotations

from dataclasses import dataclass

# With fewer effective points, the checks on the weights have too little to go on.
SMALLEST_ESS = 500
# A sample is extended a little past its need, so that a second extension is rare.
OVERSHOOT = 1.04


@dataclass(frozen=True)
class Goal:
    """The standard error wanted of the log integral, and the effective sample size."""

    tolerance: float
    min_ess: float

    @property
    def ess(self) -> float:
        return max(self.min_ess, SMALLEST_ESS)

    def draws_needed(self, efficiency: float) -> float:
        """How many independent draws reach the goal, if this share of them is effective."""
        efficiency = max(efficiency, 1e-9)
        return max(self.ess / efficiency, (1 / efficiency - 1) / self.tolerance**2)

    def shortfall(self, error: float, ess: float) -> float:
        """The factor by which a sample must grow. It is at most one if the goal is met."""
        return max((error / self.tolerance) ** 2, self.ess / max(ess, 1))
