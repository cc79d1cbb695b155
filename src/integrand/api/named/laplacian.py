"""Laplace's approximation, and the means and intervals that come from it."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import stats

from integrand.api.named.measure import (
    Reference,
    against,
    distance_from,
    measured_as,
    require_usable,
)
from integrand.api.named.searching import modes_of, require_search
from integrand.api.options import require_choice, require_positive
from integrand.api.quantities import Quantity
from integrand.api.result import Result, quietly
from integrand.api.running import Seed, Start, running
from integrand.engine.modes import Modes
from integrand.engine.search import as_mixture
from integrand.errors import OptionError
from integrand.methods import laplace as method
from integrand.methods import tierney_kadane
from integrand.model.charts import NamedScale
from integrand.model.model import Model
from integrand.model.points import require_known
from integrand.model.supports import Box
from integrand.numerics.bumps import Bumps
from integrand.numerics.weights import normalised
from integrand.records import Array, Estimate, Mode, ModeShare, Values
from integrand.run.executors import Workers
from integrand.run.target import Target


class LaplaceResult(Result):
    """The result of `laplace`. Its draws and summaries are those of the approximation."""

    _modes: Modes

    @property
    def normals(self) -> list[Mode]:
        """Each mode with its covariance, the heaviest first."""
        return self._modes.records()

    @cached_property
    @quietly
    def modes(self) -> list[ModeShare]:
        """Each mode, with its share of the Laplace mass."""
        chart, bumps = self._modes.chart, Bumps.like(as_mixture(self._modes.peaks))

        def belongs(**values: Array) -> Array:
            nearest = bumps.log_components(chart.invert(values)).T + np.log(bumps.weights)
            return nearest.argmax(1)[:, None] == np.arange(len(bumps))

        errors = against(self, bumps.weights, belongs, vectorized=True).error
        return [
            ModeShare(
                mode.point, Estimate(float(share), float(error), "share of the mass", self.method)
            )
            for mode, share, error in zip(self.normals, bumps.weights, errors, strict=True)
        ]

    @quietly
    def expect(
        self,
        h: Callable[..., Any] | str,
        *,
        method: Literal["normal", "plug-in", "tierney-kadane"] = "normal",
        tolerance: float | None = None,
        vectorized: bool = False,
    ) -> Estimate:
        """The posterior mean of a function, or of a named parameter, for each of its entries.

        `"normal"` is its mean under the approximation, and `"plug-in"` its value at the modes.
        `"tierney-kadane"` is a ratio of two Laplace integrals, for a smooth function. It calls the
        likelihood again, and its error falls as 1/n^2 where that of the others falls as 1/n.
        """
        require_choice(("normal", "plug-in", "tierney-kadane"), method=method)
        if method == "normal":
            return super().expect(h, tolerance=tolerance, vectorized=vectorized)
        quantity, modes = Quantity(h, self.model, vectorized), self.normals
        if method == "plug-in":
            shares = normalised(np.array([mode.log_mass for mode in modes]))
            places = {k: np.array([mode.point[k] for mode in modes]) for k in self.model.parameters}
            value = shares @ quantity.over(places, shares)
        else:
            columns = quantity.over(self.points, self.weights)
            with running(self.model, self.seed, True, None) as run:
                before = run.target.calls
                value = np.array(
                    [self._ratio(run.target, quantity, *c) for c in enumerate(columns.T)]
                )
            self.calls += run.target.calls - before
        return against(self, np.reshape(value, quantity.shape), h, vectorized, tolerance, method)

    @quietly
    def wald_interval(self, name: str, level: float = 0.95) -> Estimate:
        """The mode of a parameter, minus and plus a multiple of its standard error.

        It is made on the result's scale, and given as declared. The first axis holds the two ends.
        For a mixture, a parameter with tied entries or a loaded result, they are the quantiles of
        the approximation's sample.
        """
        if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
            raise OptionError(f"level must lie strictly between 0 and 1, not {level!r}.")
        require_known([name], self.model.parameters)
        levels, fitted = [(1 - level) / 2, (1 + level) / 2], self._outcome.approximation
        is_box = isinstance(self.model.parameters[name].support, Box)
        if fitted is None or len(bumps := fitted.bumps) > 1 or not is_box:
            return self.quantile(name, levels)
        spread = np.linalg.norm(bumps.factors[0], axis=1)
        ends = bumps.means[0] + np.outer(stats.t.ppf(levels, bumps.df), spread)
        value = np.sort(self._modes.chart.values(ends)[name], axis=0)
        truth = None if self.reference is None else self.reference.quantile(name, levels)
        return Estimate(value, distance_from(value, truth), f"Wald interval of {name}", self.method)

    def _ratio(self, target: Target, quantity: Quantity, column: int, seen: Array) -> float:
        """One entry's mean, by the plain ratio if the values `seen` all have one sign."""

        def entry(values: Values, count: int) -> Array:
            return quantity.columns(values, count)[:, column]

        if np.ptp(seen) == 0:
            return float(seen[0])
        if np.all(seen > 0) or np.all(seen < 0):
            sign = np.sign(seen[0])
            log_size = tierney_kadane.log_ratio(
                target, self._modes, lambda *at: np.log(sign * entry(*at))
            )
            return float(sign * np.exp(log_size))
        centre = float(self.weights @ seen)
        spread = float(np.sqrt(self.weights @ (seen - centre) ** 2))
        return tierney_kadane.signed_ratio(target, self._modes, entry, centre, spread)


def laplace(
    model: Model,
    *,
    df: float | None = None,
    scale: NamedScale = "unconstrained",
    refine: bool = False,
    start: Start = None,
    n_starts: int | None = None,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> LaplaceResult:
    """A normal at each mode, weighted by its mass (Gelman et al. 2013, section 13.3).

    The curvature comes from the model's Hessian or gradient, or else from finite differences. The
    arguments that are not listed here are those of `fit`.

    Parameters
    ----------
    df
        With it, each normal becomes a t with the same scale matrix and the same height.
    scale
        `"unconstrained"` means logs, logits and the like, with their Jacobian. `"natural"` means
        the parameters as declared.
    refine
        Whether to add components where the mixture falls short, at saddles and in the tails.
    check
        With True, the error is the distance to a result of `fit`, which is kept as `reference`.
        Such a result can be given instead, to share it between methods. With False, the method runs
        at its bare cost and its error is infinite.

    Raises
    ------
    ModelError
        If the highest point is on a boundary or a kink, or its Hessian is singular.
    """
    require_usable(model, check)
    require_search(scale, n_starts)
    if df is not None:
        require_positive(df=df)
    with running(
        model, rng, progress, max_calls, max_seconds, workers, takes_wide=not refine
    ) as run:
        modes = modes_of(run, scale, start, n_starts)
        own = method.laplace(run.target, modes, np.inf if df is None else df, refine, run.rng)
        result = measured_as(LaplaceResult, run, own, check, run.hints(start))
    result._modes = modes
    return result
