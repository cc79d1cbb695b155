"""A posterior mean as a ratio of two Laplace integrals."""

from __future__ import annotations

from collections.abc import Callable

from integrand.engine.modes import Modes, modes_uphill
from integrand.numerics.weights import log_sum_exp
from integrand.records import Array, Values
from integrand.run.target import Target

# The step of the moment generating function's derivative, in reciprocal standard deviations.
TILT = 0.02


def log_ratio(target: Target, modes: Modes, log_h: Callable[[Values, int], Array]) -> float:
    """The log mean of a positive function, by Tierney and Kadane (1986, JASA 81, 82)."""
    surface = target.on_scale(modes.scale).tilted(log_h)
    tilted = modes_uphill(surface, modes.scale, modes.standard.points)
    return float(log_sum_exp(tilted.peaks.log_masses) - log_sum_exp(modes.peaks.log_masses))


def signed_ratio(
    target: Target, modes: Modes, h: Callable[[Values, int], Array], centre: float, spread: float
) -> float:
    """The mean of any function, as the slope of its log moment generating function.

    This is the device of Tierney, Kass and Kadane (1989, JASA 84, 710). `centre` and `spread` say
    roughly where the function's values lie.
    """

    def cumulant(tilt: float) -> float:
        return log_ratio(target, modes, lambda values, n: tilt * (h(values, n) - centre) / spread)

    return centre + spread * (cumulant(TILT) - cumulant(-TILT)) / (2 * TILT)
