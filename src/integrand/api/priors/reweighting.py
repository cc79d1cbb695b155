"""A result under another prior, from the points that it already has.

The weights cannot show mass that the new prior uncovers where the old fit had none. So the test is
made on the priors: if the new posterior is nowhere more than a few times the old one, it can lack
only a few times what that lacked.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from integrand.api.fit import fit
from integrand.api.quantities import Quantity
from integrand.api.result import SMALLEST_MODE, Result
from integrand.engine.estimate import beyond_largest, integral_of, weight_checks
from integrand.engine.expectation import Figures
from integrand.engine.goal import Goal
from integrand.model.model import Model
from integrand.model.own_priors import is_comparable, largest_log_ratio, log_ratios
from integrand.model.parameter import Parameter
from integrand.numerics.weights import log_mean_exp
from integrand.records import Array, Check, Outcome, Values

# At this gain, a mode too light for the old fit to list adds 0.002 to the error.
LARGEST_GAIN = 20.0
GAIN = "largest possible ratio of the new posterior to the old"
SUFFIX = ", reweighted"
REFITTED = "This was fitted again and not reweighted, since "


class Ratio(NamedTuple):
    """The log of a new prior over an old one, at each point of a sample and at its largest."""

    at_points: Array
    largest: float


def ratio_of(
    new: Mapping[str, Parameter], old: Mapping[str, Parameter], points: Values
) -> Ratio | str:
    """The ratio of the priors that change, or why it cannot be bounded."""
    if odd := [name for name in new if not all(map(is_comparable, (new[name], old[name])))]:
        return f"a prior of {odd} is bare, periodic or multivariate"
    at_points = sum(log_ratios(new[name], old[name], points[name]).sum(1) for name in new)
    return Ratio(np.asarray(at_points), sum(largest_log_ratio(new[k], old[k]) for k in new))


def reweighted(old: Outcome, ratio: Ratio, goal: Goal) -> Outcome | str:
    """The outcome under the new prior, in the old coordinates, or the check that forbids it."""
    is_live = np.isfinite(old.sample.log_weight) & np.isfinite(ratio.at_points)
    if not is_live.any():
        return "the new prior excludes every point"
    log_weight = np.where(is_live, old.sample.log_weight + ratio.at_points, -np.inf)
    sample = replace(old.sample, log_weight=log_weight)
    shift = log_mean_exp(log_weight) - log_mean_exp(old.sample.log_weight)
    largest = max(ratio.largest, ratio.at_points[is_live].max())
    gain = float(np.exp(largest - shift))
    checks = {"prior_gain": Check(gain, LARGEST_GAIN, GAIN)} | weight_checks(sample)
    for check in checks.values():
        if not check.passed:
            return f"the {check.meaning} is {check.figure:.2g}, over {check.threshold:.2g}"

    (_, spread, size), (_, old_spread, old_size) = integral_of(sample), integral_of(old.sample)
    unseen = max(gain * old.unseen_mass, (gain - 1) * SMALLEST_MODE, beyond_largest(checks))
    # What the old error held besides its replicates' spread, such as that of a bridge, stays.
    rest = max(old.error**2 - old_spread**2 - old.unseen_mass**2, 0)
    error, ess = float(np.sqrt(spread**2 + unseen**2 + rest)), old.ess * size / old_size
    if goal.shortfall(error, ess) > 1:
        return (
            f"the error would be {error:.2g} with {ess:,.0f} effective draws, where a tolerance of "
            f"{goal.tolerance:g} and {goal.ess:,.0f} draws are wanted"
        )
    return replace(
        old,
        method=old.method.removesuffix(SUFFIX) + SUFFIX,
        log_integral=old.log_integral + shift,
        error=error,
        sample=sample,
        ess=ess,
        checks={**old.checks, **checks},
        smallest_basin=min(1.0, old.smallest_basin * float(np.exp(largest))),
        unseen_mass=unseen,
        notes=tuple(note for note in old.notes if not note.startswith(REFITTED)),
        proposal=None,
    )


class ReweightedResult(Result):
    """A result whose points were drawn under another prior."""

    def __init__(self, model: Model, source: Result, outcome: Outcome, *, is_moved: bool) -> None:
        """`outcome` is in the coordinates of `source`. If `is_moved`, `model` has other ones."""
        sample, space = outcome.sample, model.space()
        is_live = np.isfinite(sample.log_weight)
        rows = np.where(is_live, np.arange(len(is_live)), sample.log_weight.argmax())
        values = {name: source.points[name][rows] for name in model.parameters}
        points = space.invert(values) if is_moved else sample.points[rows]
        old = source._outcome.sample
        log_likelihood = (old.log_density - source._space.transform(old.points)[1])[rows]
        if model.prior is not None and source.model.prior is None:  # A hierarchy has left the map.
            log_likelihood += model.prior(values, len(rows))
        log_density = np.where(is_live, log_likelihood + space.transform(points)[1], -np.inf)
        outcome = replace(outcome, sample=replace(sample, points=points, log_density=log_density))
        if (index := outcome.mode_index) is not None:
            modes = range(len(outcome.mode_points))
            tops = [np.where(index == mode, log_density, -np.inf).argmax() for mode in modes]
            outcome = replace(outcome, mode_points=points[tops])
        super().__init__(model, outcome, 0, source.seed)
        self.points = values

    def _refined(self, quantity: Quantity, first: Figures, tolerance: float) -> Figures:
        """More points need a proposal for this posterior, and so a fit of it."""
        own = fit(self.model, start=[mode.point for mode in self.modes], rng=self._rng())
        try:
            return own._refined(quantity, first, tolerance)
        finally:
            self.calls += own.calls
