"""The result for a model whose latents were integrated out."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from integrand.api.options import require_count
from integrand.api.quantities import Quantity
from integrand.api.result import Result, quietly
from integrand.api.running import Seed
from integrand.api.summaries import SUMMARY_LEVELS
from integrand.engine.estimate import REPLICATES
from integrand.engine.expectation import Figures
from integrand.engine.nested.correction import jackknife_error
from integrand.engine.nested.outcome import NestedOutcome
from integrand.engine.nested.prior_mass import require_normalised
from integrand.engine.prior_mass import no_prior
from integrand.errors import ImproperPriorError, OptionError
from integrand.latent.chains import Chains
from integrand.latent.marginal import MarginalModel
from integrand.model.entries import entry_names, named, shapes_of
from integrand.numerics.weights import resample
from integrand.records import Array, Estimate, Outcome, Sample, Values
from integrand.views import tables

if TYPE_CHECKING:
    import pandas as pd

# A function of the latents is averaged over this many joint draws, if they fit in the entries.
JOINT_DRAWS = 1024
JOINT_ENTRIES = 2**24
MOST_ENTRIES = 2**29
PRIOR_POINTS = 3


class _Unrefined(Result):
    """A result that never calls its model to meet a tolerance.

    New calls would carry the bias that the sample has been corrected for.
    """

    def _refined(self, quantity: Quantity, first: Figures, tolerance: float) -> Figures:
        return first


class NestedResult(_Unrefined):
    """A `Result` whose table lists the hyperparameters, and which also knows the latents.

    `draws`, `predict` and `to_arviz` include them, and functions may name them.
    """

    model: MarginalModel

    def latent_summary(self) -> pd.DataFrame:
        """The table of `summary` for each latent, with the hyperparameters integrated out."""
        latents = self.model.integral.latents.items()
        labels = [label for name, p in latents for label in entry_names(name, p.support.shape)]
        if self._nested.marginals is None:
            return self._joint.summary().loc[labels]
        figures = self._marginal_figures(slice(None), np.array([*SUMMARY_LEVELS.values()]))
        names = ["mean", "sd", *SUMMARY_LEVELS]
        columns = dict(zip(names, zip(*figures, strict=True), strict=True))
        return tables.with_errors(labels, columns)

    def expect(self, h: Callable[..., Any] | str, **options: Any) -> Estimate:
        if isinstance(h, str) and self._has_marginals(h) and options.get("tolerance") is None:
            return self._marginal(h, np.empty(0), 0, f"posterior mean of {h}")
        return Result.expect(self._result_for(h), h, **options)

    def quantile(self, h: Callable[..., Any] | str, q: Any, **options: Any) -> Estimate:
        levels = np.asarray(q, dtype=float)
        if isinstance(h, str) and self._has_marginals(h) and np.all((levels > 0) & (levels < 1)):
            rows = 2 + np.arange(levels.size).reshape(levels.shape)
            return self._marginal(h, levels.ravel(), rows, f"posterior quantile of {h}")
        return Result.quantile(self._result_for(h), h, q, **options)

    def log_predictive(self, log_density: Callable[..., Any], **options: Any) -> Estimate:
        return Result.log_predictive(self._result_for(log_density), log_density, **options)

    @quietly
    def draws(self, n: int, rng: Seed = None) -> Values:
        """Joint draws of hyperparameters and latents. Each costs about ten calls of the model."""
        require_count(n=n)
        generator, origin = np.random.default_rng(rng), self.model.origin
        if self._nested.whole is not None:
            return self._joint.draws(n, generator)
        values = self._with_latents(resample(self.weights, n, generator), generator)
        listed = [name for name in origin.context.derived if name not in origin.context.unlisted]
        return values | origin.derived(values, n, listed)

    def predict(
        self,
        simulate: Callable[..., Any] | None = None,
        n: int = 1000,
        rng: Seed = None,
        *,
        vectorized: bool = False,
    ) -> Array | Values:
        generator = np.random.default_rng(rng)
        source = self._source(simulate)
        return Result.predict(source, simulate, n, generator, vectorized=vectorized)

    def to_arviz(self, n: int | None = None, rng: Seed = None) -> Any:
        return super().to_arviz(
            min(self._joint_size, int(min(self.ess, 1e9))) if n is None else n, rng
        )

    @property
    def _nested(self) -> NestedOutcome:
        """The outcome that knows the latents. For a named method, it is the reference's."""
        if isinstance(self._outcome, NestedOutcome):
            return self._outcome
        if isinstance(self.reference, NestedResult):
            return self.reference._nested
        return NestedOutcome(**vars(self._outcome))

    @property
    def _joint_size(self) -> int:
        return int(np.clip(JOINT_ENTRIES // self.model.integral.size, REPLICATES, JOINT_DRAWS))

    @cached_property
    @quietly
    def _joint(self) -> Result:
        """A result over all parameters, for functions of the latents."""
        origin, outcome = self.model.origin, self._nested
        if outcome.whole is not None:
            values = self.model.full.space().values(outcome.whole.sample.points)
            return self._over(origin, outcome.whole, values)
        rng, count = self._rng(), self._joint_size
        values = self._with_latents(resample(self.weights, count, rng), rng)
        sample = Sample(
            np.empty((count, 0)), np.zeros(count), np.zeros(count), np.arange(count) % REPLICATES
        )
        # The draws inherit the error of the hyperparameters' posterior.
        shift = self._checked(_standardised_means).error.max(initial=0)
        drawn = replace(self._outcome, sample=sample, ess=count, unseen_mass=shift / 2)
        return self._over(origin, replace(drawn, mode_index=None, proposal=None), values)

    def _over(self, model: Any, outcome: Outcome, values: Values) -> Result:
        result = _Unrefined(model, outcome, self.calls, self.seed)
        result.points = values
        return result

    def _source(self, function: Callable[..., Any] | None) -> Any:
        """What `Result.predict` needs: a model that knows the function's names, and its draws."""
        if function is not None and not self._names_latents(function):
            return _Unrefined(self.model, self._outcome, self.calls, self.seed)
        source = self._over(self.model.origin, self._outcome, {})
        vars(source)["draws"] = self.draws
        return source

    def _result_for(self, function: Callable[..., Any] | str) -> Result:
        return self._joint if self._names_latents(function) else self

    def _names_latents(self, function: Callable[..., Any] | str) -> bool:
        beyond = {*self.model.latent, *self.model.origin.context.derived}
        if not callable(function):
            return isinstance(function, str) and function in beyond
        arguments = inspect.signature(function).parameters.values()
        return any(a.name in beyond or a.kind is a.VAR_KEYWORD for a in arguments)

    def _has_marginals(self, name: str) -> bool:
        return name in self.model.latent and self._nested.marginals is not None

    @quietly
    def _marginal_figures(self, entries: slice, levels: Array) -> tuple[Array, Array]:
        assert self._nested.marginals is not None
        value, error = self._nested.marginals.figures(entries, levels)
        return value, error if self._is_trusted else np.full_like(error, np.inf)

    def _marginal(self, name: str, levels: Array, rows: Any, integral: str) -> Estimate:
        sizes = {k: p.support.size for k, p in self.model.integral.latents.items()}
        start = sum([*sizes.values()][: [*sizes].index(name)])
        shape = np.shape(rows) + self.model.integral.latents[name].support.shape
        figures = self._marginal_figures(slice(start, start + sizes[name]), levels)
        value, error = (a[rows].reshape(shape)[()] for a in figures)
        return Estimate(value, error, integral, self.method, self.diagnostics)

    def _with_latents(self, rows: Array, rng: np.random.Generator) -> Values:
        """These points of the hyperparameters, each with a draw of the latents given it."""
        integral, values = self.model.integral, {k: v[rows] for k, v in self.points.items()}
        if not integral.is_traced:
            raise OptionError("Only a checked result of this model has draws of its latents.")
        if len(rows) * integral.size > MOST_ENTRIES:
            raise OptionError(
                f"{len(rows):,} draws of {integral.size:,} latents do not fit in memory. Take at "
                f"most {MOST_ENTRIES // integral.size:,} at a time, or use latent_summary."
            )
        chains, drawn = Chains(integral.inner), np.empty((len(rows), integral.size))
        for row, hyper in enumerate(integral.entries(values, len(rows))):
            drawn[row] = chains.draw(integral.inner.solve(hyper), rng)
        values |= named(drawn, shapes_of(integral.latents))
        return {name: values[name] for name in self.model.full.parameters}

    @cached_property
    @quietly
    def _prior_mass(self) -> tuple[float, float] | str:
        model, full = self.model, self.model.full
        if self._nested.whole is not None:
            return Result(full, self._nested.whole, self.calls, self.seed)._prior_mass
        if full.prior is None and full.bare_names:
            return no_prior(full.bare_names)
        known = model.normalisation
        if (
            known is not None
            and known.constrained
            and not (full.prior_is_conditioned or known.refusal)
        ):
            return f"The constraints {list(known.constrained)} cannot be normalised."
        is_vouched = known is not None and not known.doubtful
        if full.prior is not None and model.likelihood.divisor is None and not is_vouched:
            rows = resample(self.weights, PRIOR_POINTS, self._rng())
            hypers = model.integral.entries({k: v[rows] for k, v in self.points.items()}, len(rows))
            try:
                require_normalised(model, hypers, self._rng())
            except ImproperPriorError as refusal:
                return str(refusal)
        return Result(model, self._outcome, self.calls, self.seed)._prior_mass

    def _checked(self, figures_of: Callable[[Result], Figures]) -> Figures:
        """Figures whose errors include how much they change with the readings of the bias."""
        own, outcome = super()._checked(figures_of), self._nested
        if outcome.alternatives is None or not self._is_trusted:
            return own
        values = [own.value]
        for log_weight in outcome.alternatives:
            other = replace(outcome, sample=replace(outcome.sample, log_weight=log_weight))
            values.append(figures_of(self._over(self.model, other, self._checked_points)).value)
        return own._replace(error=np.hypot(own.error, jackknife_error(np.array(values))))

    @cached_property
    def _checked_points(self) -> Values:
        return self._space.values(self._nested.sample.points)


def _standardised_means(result: Result) -> Figures:
    points, weights = result._outcome.sample.points, result.weights
    spread = np.sqrt(weights @ (points - weights @ points) ** 2)
    return Figures(weights @ (points - points.mean(0)) / spread, *np.zeros((2, points.shape[1])))
