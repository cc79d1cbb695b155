"""Importance sampling from a proposal of the user's choice."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from integrand.api.named.measure import Reference, against, measured_as, require_usable
from integrand.api.named.proposals import proposed
from integrand.api.options import require_count
from integrand.api.quantities import Quantity
from integrand.api.result import Result, quietly
from integrand.api.running import Seed, running
from integrand.errors import OptionError
from integrand.methods import importance as method
from integrand.model.model import Model
from integrand.records import Array, Estimate, Values
from integrand.run.executors import Workers


class ImportanceResult(Result):
    """The result of `importance`.

    Attributes
    ----------
    log_weights
        The raw log of density over proposal at each of `points`, before any smoothing. A draw of
        zero weight has a stand-in among the points.
    """

    log_weights: Array

    @quietly
    def expect(
        self,
        h: Callable[..., Any] | str,
        *,
        log_integral: float | None = None,
        tolerance: float | None = None,
        vectorized: bool = False,
    ) -> Estimate:
        """The posterior mean of a function, or of a named parameter, for each of its entries.

        It is self-normalised: the weights are divided by their own mean. Given the known
        `log_integral`, which is 0 for a normalised density, it is the plain, unbiased estimate.
        """
        if log_integral is None:
            return super().expect(h, tolerance=tolerance, vectorized=vectorized)
        if not (isinstance(log_integral, numbers.Real) and np.isfinite(log_integral)):
            raise OptionError(f"log_integral must be a finite number, not {log_integral!r}.")
        quantity = Quantity(h, self.model, vectorized)
        value = self.weights @ quantity.over(self.points, self.weights)
        value = value.reshape(quantity.shape) * np.exp(self.log_integral.value - log_integral)
        return against(self, value, h, vectorized, tolerance, "plain")

    @quietly
    def draws(self, n: int, rng: Seed = None, *, replace: bool = True) -> Values:
        """Equal-weight draws as name to array, by importance resampling.

        Without replacement, each is drawn in proportion to the weights of those left (Gelman et al.
        2013, section 10.4). That avoids repeats, and leans towards the proposal unless `n` is far
        below `ess`.
        """
        if replace:
            return super().draws(n, rng)
        require_count(n=n)
        if n > (available := np.count_nonzero(self.weights)):
            raise OptionError(f"Only {available:,} points have weight, so {n:,} cannot all differ.")
        # Sorting by exponential waiting times is drawing one after another.
        waits = np.log(np.random.default_rng(rng).standard_exponential(len(self.weights)))
        rows = np.argsort(waits - np.log(self.weights))[:n]
        values = {name: value[rows] for name, value in self.points.items()}
        return values | self.model.derived(values, n, self._listed)


def importance(
    model: Model,
    proposal: Any,
    *,
    n_draws: int = 10_000,
    smooth: bool = False,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> ImportanceResult:
    """Importance sampling with independent draws (Geweke 1989, Econometrica 57, 1317).

    For `check`, see `laplace`. The arguments that are not listed here are those of `fit`.

    Parameters
    ----------
    proposal
        `"prior"`, for prior Monte Carlo. A `Result` for the same parameters, which lends its
        density, or else a normal with heavy tails that is fitted to its points. A distribution of
        all free entries as declared, from SciPy or with `rvs` and `logpdf`. Or a mapping from names
        to those, in which a parameter that is left out follows its prior.
    smooth
        Whether to Pareto-smooth the largest weights (Vehtari et al. 2024, JMLR 25, 72).
        `estimates` holds both the `"raw"` and the `"smoothed"` value.
    """
    require_usable(model, check)
    require_count(n_draws=n_draws)
    with running(model, rng, progress, max_calls, max_seconds, workers, takes_wide=True) as run:
        if not 2 <= n_draws <= run.target.calls_left:
            raise OptionError(
                f"n_draws must be from 2 to max_calls, which is {run.target.calls_left:,.0f}, "
                f"not {n_draws:,}."
            )
        own, raw = method.importance(
            run.target, *proposed(model, proposal, n_draws, run.rng), smooth
        )
        result = measured_as(ImportanceResult, run, own, check)
    result.log_weights = raw
    return result
