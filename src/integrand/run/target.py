"""The log density that every algorithm sees."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from integrand.errors import ModelError
from integrand.model.density import Density, join_entries, split_entries
from integrand.model.functions import MAX_BATCH
from integrand.model.model import Model
from integrand.model.space import MAP_STEP, Scale, describe, point_of
from integrand.records import Array, Values
from integrand.run.progress import Progress

# Log densities below this are stand-ins for -inf, such as -1e300, and would overflow sums.
SENTINEL = -1e100
# Beyond this many prior standard deviations, +inf may be an overflow and not a mistake.
FAR_OUT = 6.0
# The latest undefined points are kept, to tell afterwards whether any lie near the mass.
UNDEFINED_KEPT = 4096
# A one-point function gets this many points between updates of the progress bar.
POINTS_PER_UPDATE = 128


class OutOfCalls(Exception):  # noqa: N818
    """The next batch would pass the budget. Methods catch this, so it never reaches a user."""


@dataclass
class Ledger:
    """What a run has spent and seen. All views of one target share it."""

    max_calls: float
    progress: Progress
    calls: int = 0
    undefined_count: int = 0
    undefined: list[Array] = field(default_factory=list)
    is_single_precision: bool = False


class Target:
    """A model's unnormalised log posterior, on batches of points (n, dim) in standard coordinates.

    It returns finite values or -inf. Points at which the model is undefined count as zero density,
    and are recorded.
    """

    def __init__(
        self, model: Model, max_calls: float = np.inf, progress: Progress | None = None
    ) -> None:
        self.model, self.space = model, model.space()
        self.dim, self.ledger = self.space.dim, Ledger(max_calls, progress or Progress())
        self.densities = [model.likelihood] + ([model.prior] if model.prior else [])
        self.has_gradient = model.likelihood.has_gradient
        self.has_hessian = self.has_gradient and all(d.has_hessian for d in self.densities)
        self._log_tilt: Callable[[Values, int], Array] | None = None

    @property
    def calls(self) -> int:
        return self.ledger.calls

    @property
    def calls_left(self) -> float:
        return self.ledger.max_calls - self.ledger.calls

    @property
    def precision(self) -> float:
        """The relative rounding error of the model's values."""
        return float(np.finfo(np.float32 if self.ledger.is_single_precision else float).eps)

    def enter(self, stage: str) -> None:
        self.ledger.progress.stage = stage

    def on_scale(self, scale: Scale) -> Target:
        """The posterior's density in other variables, still as a function of standard points."""
        view = copy.copy(self)
        view.space = self.model.space(scale)
        return view

    def prior_given(self, point: Array | None) -> Target:
        """The prior of a model that has a `log_prior`. It costs no likelihood calls.

        With a point, it is the prior of the bare parameters, given the others at that point.
        """
        assert self.model.prior is not None
        prior = Model(self.model.prior, self.model.parameters)
        if point is None:
            return Target(prior)
        values, bare = point_of(self.space.values(point[None]), 0), self.model.bare_names
        return Target(prior.fix(**{k: v for k, v in values.items() if k not in bare}))

    def tilted(self, log_tilt: Callable[[Values, int], Array]) -> Target:
        """The posterior times a function of the parameters."""
        view = copy.copy(self)
        view._log_tilt, view.has_gradient, view.has_hessian = log_tilt, False, False
        return view

    def describe(self, point: Array) -> str:
        return describe(point_of(self.space.values(point[None]), 0))

    def __call__(self, z: Array) -> Array:
        return self._evaluate(z, with_gradient=False)[0]

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        """The log density and its gradient, at one call a point. It needs `has_gradient`."""
        return self._evaluate(z, with_gradient=True)

    def gradient_near(self, centre: Array) -> Callable[[Array], Array]:
        """The gradient to first order about a point, from the model's own Hessian."""
        self._spend(1)
        values = self.space.values(centre[None])
        slope = sum(join_entries(d.with_gradient(values, 1)[1]) for d in self.densities)
        hessian = sum(density.hessian(values, 1)[0] for density in self.densities)

        def gradient(z: Array) -> Array:
            shift = join_entries(self.space.values(z)) - join_entries(values)
            return self.space.pull_back(z, split_entries(slope + shift @ hessian, values))

        return gradient

    def _spend(self, count: int) -> None:
        if count > self.calls_left:
            raise OutOfCalls
        self.ledger.calls += count

    def _evaluate(self, z: Array, with_gradient: bool) -> tuple[Array, Array]:
        if len(z) > self.calls_left:
            raise OutOfCalls
        log_density, gradient = np.full(len(z), -np.inf), np.zeros(z.shape if with_gradient else 0)
        likelihood = self.model.likelihood
        size = MAX_BATCH if likelihood.is_batched else POINTS_PER_UPDATE
        for start in range(0, len(z), size):
            part = z[start : start + size]
            values, log_weight = self.space.transform(part)
            if self._log_tilt is not None:
                log_weight += self._log_tilt(values, len(part))
            # The model never sees a point that the priors exclude, or whose values overflowed.
            for value in values.values():
                log_weight[~np.isfinite(value.reshape(len(part), -1)).all(1)] = -np.inf
            rows = np.flatnonzero(np.isfinite(log_weight) & np.isfinite(part.sum(1)))
            if len(rows) == 0:
                continue
            if len(rows) < len(part):
                part, values = part[rows], {name: value[rows] for name, value in values.items()}
            self._spend(len(rows))
            if with_gradient:
                terms, gradient[start + rows] = self._terms_with_gradient(part, values)
            else:
                terms = [density(values, len(rows)) for density in self.densities]
            total = log_weight[rows] + self._screened(terms, part)
            log_density[start + rows] = np.where(total > SENTINEL, total, -np.inf)
            self.ledger.progress.show(self.calls)
        return log_density, gradient

    def _terms_with_gradient(self, z: Array, values: Values) -> tuple[list[Array], Array]:
        terms, total, rest = [], dict.fromkeys(values, np.zeros(1)), np.zeros(z.shape)
        for density in self.densities:
            if density.has_gradient:
                term, gradients = density.with_gradient(values, len(z))
                total = {name: total[name] + gradients[name] for name in values}
            else:
                term, rest = density(values, len(z)), self._prior_gradient(density, z)
            terms.append(term)
        gradient = self.space.pull_back(z, total) + rest
        return terms, np.where(np.isfinite(gradient), gradient, 0.0)

    def _prior_gradient(self, prior: Density, z: Array) -> Array:
        """Central differences of a `log_prior`, which cost no likelihood calls."""
        steps = MAP_STEP * np.vstack([np.eye(self.dim), -np.eye(self.dim)])
        sides = [prior(self.space.values(point + steps), len(steps)) for point in z]
        return np.subtract(*np.split(np.array(sides), 2, axis=1)) / (2 * MAP_STEP)

    def _screened(self, terms: list[Array], z: Array) -> Array:
        """The sum of the terms, with -inf where it is undefined."""
        total = terms[0] if len(terms) == 1 else np.where(terms[1] == -np.inf, -np.inf, sum(terms))
        undefined = ~(total < np.inf)
        if not undefined.any():
            return total
        for density, term in zip(self.densities, terms, strict=True):
            infinite = undefined & (term == np.inf) & np.all(np.abs(z) < FAR_OUT, axis=1)
            if infinite.any():
                raise ModelError(
                    f"{density.role} is +inf at {self.describe(z[infinite.argmax()])}. "
                    "Declare a support that leaves out the singularity, or mend the formula."
                )
        self.ledger.undefined_count += int(undefined.sum())
        self.ledger.undefined = [*self.ledger.undefined, *z[undefined]][-UNDEFINED_KEPT:]
        return np.where(undefined, -np.inf, total)
