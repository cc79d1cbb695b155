"""The plain records that the layers hand to each other."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = dict[str, Array]  # parameter name -> values, with one leading batch axis


def round_to_error(value: float, error: float) -> tuple[str, str]:
    """Both numbers as text, ending at the error's first digit, or its second after a 1 or 2."""
    if not (math.isfinite(value) and math.isfinite(error) and error > 0):
        return f"{value:.10g}" if error == 0 else f"{value:.4g}", f"{error:g}"
    size = max(abs(value), error)
    lead = math.floor(math.log10(size))
    last = max(math.floor(math.log10(error / 3 or error)), lead - 15)
    if lead < -4 or last > 3:
        return f"{value:.{lead - last}e}", f"{error:.1e}"
    decimals = max(-last, 0)
    return f"{round(value, -last) + 0.0:.{decimals}f}", f"{round(error, -last):.{decimals}f}"


@dataclass(frozen=True)
class Check:
    """One check of a run, which passes if `figure` is at most `threshold`."""

    figure: float
    threshold: float
    meaning: str
    remedy: str = field(default="", repr=False)

    @property
    def passed(self) -> bool:
        return bool(self.figure <= self.threshold)


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """The value of an integral, its numerical error, and where both came from.

    `error` is one standard error of the computation, with any known bias included. It is not a
    posterior spread. Both are floats, or arrays of one shape.
    """

    value: Any
    error: Any
    integral: str
    method: str
    diagnostics: Mapping[str, Check] = field(default_factory=dict)

    def __float__(self) -> float:
        return float(self.value)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Estimate)
            and (self.integral, self.method) == (other.integral, other.method)
            and np.array_equal([self.value, self.error], [other.value, other.error])
        )

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return f"{self.value:{spec}} (numerical error {self.error:{spec}})"

    def __str__(self) -> str:
        values, errors = np.broadcast_arrays(self.value, self.error)

        def text(side: int) -> str:  # Only the entries that NumPy shows are rounded.
            def entry(k: Any) -> str:
                return round_to_error(float(values.flat[k]), float(errors.flat[k]))[side]

            places = np.arange(values.size).reshape(values.shape)
            return np.array2string(places, formatter={"all": entry})

        value, error = text(0), text(1)
        advice = [check.remedy for check in self.diagnostics.values() if not check.passed]
        return f"{value} (numerical error {'; '.join([error, *advice[:1]])})"

    def __repr__(self) -> str:
        return f"<{self.integral}: {self}, by {self.method}>"


@dataclass(frozen=True)
class Mode:
    """A local maximum of a density, and the normal that matches its curvature.

    `point` maps names to values as declared. `covariance` is on `scale`, and its rows are the
    free entries listed in `order`. `log_mass` is the log integral of that normal bump. Entries
    in `on_boundary` have their maximum on a bound of the support, and NaN for a covariance.
    """

    point: Mapping[str, Any]
    log_density: float
    log_mass: float
    covariance: Array
    scale: str
    order: tuple[str, ...]
    on_boundary: tuple[str, ...] = ()

    @property
    def standard_errors(self) -> dict[str, float]:
        """The root of each variance, on `scale`."""
        return dict(zip(self.order, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))


@dataclass(frozen=True)
class ModeShare:
    """A mode that a run found, and the share of the posterior mass around it."""

    point: Mapping[str, Any]
    share: Estimate


@dataclass(frozen=True)
class Sample:
    """Weighted points in standard coordinates, from independent replicates.

    The mean of the weights estimates the integral. Errors come from how the replicates differ.
    """

    points: Array  # (n, d)
    log_density: Array  # (n,)
    log_weight: Array  # (n,)
    replicate: Array  # (n,), counted from zero


@dataclass(frozen=True)
class Outcome:
    """What a method found."""

    method: str
    log_integral: float
    error: float
    sample: Sample
    ess: float
    checks: Mapping[str, Check]
    mode_points: Array = field(default_factory=lambda: np.empty((0, 0)))  # (k, d)
    mode_index: Array | None = None  # (n,), the mode to which each point of the sample belongs
    smallest_basin: float = 1.0  # the share of the prior that an unseen basin may drain
    unseen_mass: float = 0.0  # the share of the posterior that the sample may lack
    notes: tuple[str, ...] = ()
    proposal: Any = None  # the `Mixture` from which more points can be drawn
    # A named method's other values of the log integral, each with the method's own error.
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    approximation: Any = None  # a named method's `Approximation`, if it has a density
    # (rungs, 3): each power of a thermodynamic path, the mean log ratio there, and its error.
    path: Array | None = None
    obstacle: str = ""  # why a goal was missed, if it was not for lack of calls or time

    @property
    def failures(self) -> dict[str, Check]:
        return {name: check for name, check in self.checks.items() if not check.passed}
