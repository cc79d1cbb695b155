"""What every method returns."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from integrand.api import showing
from integrand.api.evidence import prior_mass
from integrand.api.options import require_count, require_positive
from integrand.api.quantities import Quantity
from integrand.api.refining import sharpened
from integrand.api.running import Seed
from integrand.api.summaries import columns_of, labels_of
from integrand.engine.expectation import FEWEST_CARRIERS, Basis, Figures, blocks_of, means_of_blocks
from integrand.engine.quantiles import quantiles
from integrand.errors import AccuracyWarning, ImproperPriorError, OptionError
from integrand.model.model import Model
from integrand.model.points import point_of
from integrand.numerics.weights import normalised, resample
from integrand.records import Array, Check, Estimate, ModeShare, Outcome, Values
from integrand.views import html, tables, text
from integrand.views.account import current_versions

if TYPE_CHECKING:
    import pandas as pd

# Modes with a smaller share of the mass are not listed.
SMALLEST_MODE = 1e-4

quietly = np.errstate(all="ignore")


class Result:
    """A posterior and its integral, with how they were found and what was checked.

    Attributes
    ----------
    method
        The name of the approximation.
    calls
        How many points the likelihood was evaluated at. A gradient counts as one.
    ess
        The effective sample size.
    diagnostics
        Each check by name, with its figure and its threshold.
    smallest_basin
        The share of the prior that a mode could drain, and still have been missed.
    seed
        The `rng` that repeats the run.
    estimates
        Other values of the log integral that the method gives, each with its own error.
    context
        The data, dims and coords of a model from another library.
    reference
        For a named method, the checked `Result` against which its error was measured.
    """

    def __init__(
        self, model: Model, outcome: Outcome, calls: int, seed: int, reference: Result | None = None
    ) -> None:
        self.model, self.calls, self.seed, self.reference = model, calls, seed, reference
        self.method, self.ess, self.smallest_basin = (
            outcome.method,
            outcome.ess,
            outcome.smallest_basin,
        )
        self.context, self.estimates = model.context, outcome.estimates
        self.diagnostics: Mapping[str, Check] = outcome.checks
        self._outcome, self._space = outcome, model.space()
        self._is_trusted = not outcome.failures and bool(np.isfinite(outcome.error))
        self._versions = current_versions()

    @property
    def log_integral(self) -> Estimate:
        """The log integral of the density as written."""
        known = self.model.normalisation
        lacks_prior = self.model.bare_names and not self.model.prior
        is_unnormalised = known is not None and (known.refusal or known.constrained)
        integral = "log integral" if lacks_prior or is_unnormalised else "log evidence"
        error = self._outcome.error if self._is_trusted else np.inf
        return Estimate(self._outcome.log_integral, error, integral, self.method, self.diagnostics)

    @property
    def log_evidence(self) -> Estimate:
        """The log marginal likelihood. It raises `ImproperPriorError` if there is none."""
        if isinstance(mass := self._prior_mass, str):
            raise ImproperPriorError(mass)
        whole = self.log_integral
        error = float(np.hypot(whole.error, mass[1]))
        return replace(whole, value=whole.value - mass[0], error=error, integral="log evidence")

    @cached_property
    def points(self) -> Values:
        """The weighted points, as name to array."""
        return self._space.values(self._outcome.sample.points)

    @cached_property
    @quietly
    def weights(self) -> Array:
        """The weights of `points`, which sum to one."""
        return normalised(self._outcome.sample.log_weight)

    @cached_property
    @quietly
    def modes(self) -> list[ModeShare]:
        """Each mode that was found, with its share of the mass, the heaviest first."""
        index, places = self._outcome.mode_index, self._outcome.mode_points
        if index is None:
            return [] if self.reference is None else self.reference.modes
        totals = np.bincount(index, self.weights)
        listed = np.argsort(-totals)[: np.count_nonzero(totals > SMALLEST_MODE)]
        members = blocks_of(
            lambda rows: 1.0 * (index[rows, None] == listed), len(index), len(listed)
        )
        shares = means_of_blocks(members, self._basis)
        values = self._space.values(places[listed])
        return [
            ModeShare(
                point_of(values, k),
                self._estimate(Figures(*(a[k] for a in shares)), (), "share of the mass"),
            )
            for k in range(len(listed))
        ]

    def expect(
        self,
        h: Callable[..., Any] | str,
        *,
        tolerance: float | None = None,
        vectorized: bool = False,
    ) -> Estimate:
        """The posterior mean of a function, or of a named parameter, for each of its entries.

        With a `tolerance`, the likelihood is called again until the error is that small. The new
        points go where the mean comes from, so this also reaches far into a tail.
        """
        quantity = Quantity(h, self.model, vectorized)
        return self._mean(quantity, tolerance, f"posterior mean of {quantity.label}")

    def log_predictive(
        self,
        log_density: Callable[..., Any],
        *,
        tolerance: float | None = None,
        vectorized: bool = False,
    ) -> Estimate:
        """The log posterior predictive density, from the log density of new data given a point."""
        quantity = Quantity(log_density, self.model, vectorized, is_log=True)
        return self._mean(quantity, tolerance, "log predictive density")

    @quietly
    def quantile(
        self, h: Callable[..., Any] | str, q: Any, *, vectorized: bool = False
    ) -> Estimate:
        """Posterior quantiles of a function or a named parameter. The axes of `q` come first."""
        levels, quantity = np.asarray(q, dtype=float), Quantity(h, self.model, vectorized)
        if not np.all((levels > 0) & (levels < 1)):
            raise OptionError(f"q must lie strictly between 0 and 1, but it is {q}.")
        figures = self._checked(
            lambda result: quantiles(
                quantity.over(result.points, result.weights), levels.ravel(), result._basis
            )
        )
        return self._estimate(
            figures, levels.shape + quantity.shape, f"posterior quantile of {quantity.label}"
        )

    def draws(self, n: int, rng: Seed = None) -> Values:
        """Equal-weight draws as name to array, with the model's deterministic quantities.

        They hold no more information than `ess` draws.
        """
        require_count(n=n)
        rows = resample(self.weights, n, np.random.default_rng(rng))
        values = {name: value[rows] for name, value in self.points.items()}
        return values | self.model.derived(values, n, self._listed)

    def predict(
        self,
        simulate: Callable[..., Any] | None = None,
        n: int = 1000,
        rng: Seed = None,
        *,
        vectorized: bool = False,
    ) -> Array | Values:
        """Posterior predictive draws: what `simulate` returns at each of `n` posterior draws.

        If it has an argument `rng`, that gets a generator. Without `simulate`, a model from
        NumPyro, PyMC or Bambi draws its observed variables, which are returned as name to array.
        """
        generator = np.random.default_rng(rng)
        if simulate is None:
            return self.model.simulate(self.draws(n, generator), n, generator)
        if callable(simulate) and "rng" in inspect.signature(simulate).parameters:
            simulate = partial(simulate, rng=generator)
        return Quantity(simulate, self.model, vectorized).arrays(self.draws(n, generator), n)

    def with_priors(self, priors: Mapping[str, Any], **options: Any) -> Result:
        """The result under other priors for some parameters.

        The points are reweighted, with no likelihood call, if the new prior cannot uncover mass
        that this fit was free to miss, and if the error stays within `tolerance` (here 0.02) with
        `min_ess` (here 500) effective draws. Otherwise the model is fitted again, with a new search
        that also starts from the known modes. `options` are those of `fit`.
        """
        from integrand.api.priors.changing import with_priors  # It builds on this module.

        return with_priors(self, priors, options)

    def restrict(
        self, condition: Callable[..., Any], *, vectorized: bool = False, **options: Any
    ) -> Result:
        """The result for `model.restrict(condition)`, found as `with_priors` would."""
        from integrand.api.priors.changing import restrict  # It builds on this module.

        return restrict(self, condition, vectorized, options)

    def summary(self) -> pd.DataFrame:
        """The mean, standard deviation and quantiles of each entry, each beside its error.

        A periodic parameter is summarised on the turn of its circle that is centred on its mass.
        """
        return tables.with_errors(labels_of(self, self._listed), columns_of(self, self._listed))

    def to_arviz(self, n: int | None = None, rng: Seed = None) -> Any:
        """Equal-weight draws as ArviZ data, with the evidence and its checks as attributes.

        A model from NumPyro, PyMC or Bambi adds its labels, data and pointwise log likelihood.
        ArviZ takes each draw to be a new one, so `n` may not exceed `ess`. By default the draws are
        fixed by the result's own seed.
        """
        return showing.exported(self, n, rng)

    def plot(
        self, kind: str = "marginals", *, names: str | Sequence[str] | None = None, ax: Any = None
    ) -> Any:
        """Draw the result with matplotlib, and return the axes: an array, if there are several.

        Parameters
        ----------
        kind
            `"marginals"`, with each median and central 95%. `"corner"`, with 68% and 95% contours.
            `"approximation"`, a named method's marginals over the true ones. `"nodes"` of a
            quadrature rule. `"weights"` of importance sampling. `"path"` of `thermodynamic`.
        names
            Parameters, deterministic quantities, latents, or entries such as `"beta[2]"`.
        ax
            The axes to draw on, as many as the plot has panels. By default there is a new figure.
        """
        from integrand.api.plotting import plotted  # It builds on this module.

        return plotted(self, kind, names, ax)

    def report(self, format: Literal["text", "json"] = "text") -> str:
        """A methods paragraph with its references, or the same facts as a JSON document.

        It says which integral this is, how it was approximated and checked, and the seed and the
        versions that made it.
        """
        return showing.reported(self, format)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a file, which `load` reads without the model."""
        from integrand.api.saving import save  # It builds on this module.

        save(self, path)

    def __repr__(self) -> str:
        return text.result_text(showing.account_of(self), showing.excerpt_of(self))

    def _repr_html_(self) -> str:
        return html.result_html(showing.account_of(self), showing.excerpt_of(self))

    @property
    def _basis(self) -> Basis:
        outcome = self._outcome
        return Basis(self.weights, outcome.sample.replicate, outcome.ess, outcome.unseen_mass)

    @property
    def _listed(self) -> list[str]:
        return [name for name in self.context.derived if name not in self.context.unlisted]

    @cached_property
    @quietly
    def _prior_mass(self) -> tuple[float, float] | str:
        typical = self._outcome.sample.points[resample(self.weights, 1, self._rng())[0]]
        try:
            return prior_mass(self.model, typical, self._rng())
        except ImproperPriorError as refusal:
            return str(refusal)

    def _rng(self) -> np.random.Generator:
        """A stream that the seed fixes, apart from the run's own."""
        return np.random.default_rng([self.seed, 1])

    def _checked(self, figures_of: Callable[[Result], Figures]) -> Figures:
        """This method's own figures, with errors that cover their distance from the reference's."""
        own = figures_of(self)
        if not self._is_trusted:
            return own._replace(error=np.full_like(own.error, np.inf))
        if self.reference is None:
            return own
        checked = figures_of(self.reference)
        return own._replace(
            error=np.hypot(own.value - checked.value, checked.error),
            concentration=checked.concentration,
        )

    def _estimate(self, figures: Figures, shape: tuple[int, ...], integral: str) -> Estimate:
        tail = Check(
            float(np.max(figures.concentration)),
            1 / FEWEST_CARRIERS,
            "one over the number of draws that carry this figure",
            "it lies in the tail: ask for a tolerance, or fit with a larger min_ess",
        )
        value, error = (np.reshape(a, shape) if shape else float(np.sum(a)) for a in figures[:2])
        return Estimate(value, error, integral, self.method, {**self.diagnostics, "tail": tail})

    @quietly
    def _mean(self, quantity: Quantity, tolerance: float | None, integral: str) -> Estimate:
        if tolerance is not None:
            require_positive(tolerance=tolerance)
        figures = self._checked(lambda result: quantity.mean(result.points, result._basis))
        if tolerance is not None and np.any(figures.error > tolerance):
            if self._is_trusted and self.reference is None:
                figures = self._refined(quantity, figures, tolerance)
            if np.any(figures.error > tolerance):
                message = (
                    f"The error is {figures.error.max():.2g}, and {tolerance:.2g} was asked for."
                )
                warnings.warn(message, AccuracyWarning, stacklevel=4)
        return self._estimate(figures, quantity.shape, integral)

    def _refined(self, quantity: Quantity, first: Figures, tolerance: float) -> Figures:
        return sharpened(self, quantity, first, tolerance)
