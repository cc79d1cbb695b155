"""The log density that every algorithm sees."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np

from integrand.errors import ModelError
from integrand.model.density import Density
from integrand.model.entries import join_entries, split_entries
from integrand.model.model import Model
from integrand.model.points import describe, point_of
from integrand.model.space import MAP_STEP, Scale
from integrand.records import Array, Values
from integrand.run.batch import Batch, tabulate
from integrand.run.ledger import Ledger, OutOfCalls
from integrand.run.progress import Progress

__all__ = ["OutOfCalls", "Target"]

# Log densities below this are stand-ins for -inf, such as -1e300, and would overflow sums.
SENTINEL = -1e100
# Beyond this many prior standard deviations, +inf may be an overflow and not a mistake.
FAR_OUT = 6.0
# The latest undefined points are kept, to tell afterwards whether any lie near the mass.
UNDEFINED_KEPT = 4096
# A batch with more numbers than this goes in parts, which bounds the memory of the priors' maps.
MOST_ENTRIES = 2**22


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
        return self.ledger.calls_left

    @property
    def precision(self) -> float:
        """The relative rounding error of the model's values."""
        return float(np.finfo(np.float32 if self.ledger.is_single_precision else float).eps)

    def enter(self, stage: str) -> None:
        self.ledger.enter(stage)

    def report(self, error: float, more_calls: float) -> None:
        """Tell the progress bar the error so far, and about how many calls are still needed."""
        self.ledger.progress.expect(error, self.calls + more_calls)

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
        return self._evaluate(z, order=0)[0]

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        """The log density and its gradient, at one call a point. It needs `has_gradient`."""
        return self._evaluate(z, order=1)

    def gradient_near(self, centre: Array) -> Callable[[Array], Array]:
        """The gradient to first order about a point, from the model's own Hessian."""
        self.ledger.require(1)
        batch = Batch(self.space.values(centre[None]), 1, order=2)
        table = self.ledger.call(self.model.likelihood, centre[None], batch)
        table += sum(tabulate(prior, batch) for prior in self.densities[1:])
        origin = join_entries(batch.values)
        slope, hessian = np.split(table[0, 1:], [origin.size])

        def gradient(z: Array) -> Array:
            shift = join_entries(self.space.values(z)) - origin
            slopes = slope + shift @ hessian.reshape(origin.size, origin.size)
            return self.space.pull_back(z, split_entries(slopes, batch.values))

        return gradient

    def log_likelihood(self, z: Array) -> Array:
        """The likelihood alone, as the model returns it."""
        batch = Batch(self.space.values(z), len(z))
        return self.ledger.call(self.model.likelihood, z, batch)[:, 0]

    def _evaluate(self, z: Array, order: int) -> tuple[Array, Array]:
        self.ledger.require(len(z))
        log_density, gradient = np.full(len(z), -np.inf), np.zeros(z.shape if order else 0)
        size = MOST_ENTRIES // max(self.dim, 1)
        for start in range(0, len(z), size):
            part = slice(start, start + size)
            self._fill(z[part], order, log_density[part], gradient[part])
        return log_density, gradient

    def _fill(self, z: Array, order: int, log_density: Array, gradient: Array) -> None:
        values, log_weight = self._mapped(z)
        rows = _finite_rows([log_weight, z, *values.values()])
        if not isinstance(rows, slice):
            if len(rows) == 0:
                return
            z, log_weight, values = (
                z[rows],
                log_weight[rows],
                {k: v[rows] for k, v in values.items()},
            )
        first, checkpoint = self.calls, self.ledger.checkpoint
        table = self.ledger.call(self.model.likelihood, z, Batch(values, len(z), order))
        # On a node that rounds differently, the priors too are taken at the stored points. Finite
        # differences would magnify any other last digit, and the run would leave its path.
        if checkpoint and (stored := checkpoint.points_of(first, z, table.shape[1])) is not None:
            z, (values, log_weight) = stored, self._mapped(stored)
        if order:
            terms, gradient[rows] = self._terms_with_gradient(z, values, table)
        else:
            terms = [table[:, 0], *(prior(values, len(z)) for prior in self.densities[1:])]
        total = log_weight + self._screened(terms, z)
        log_density[rows] = np.where(total > SENTINEL, total, -np.inf)

    def _mapped(self, z: Array) -> tuple[Values, Array]:
        values, log_weight = self.space.transform(z)
        if self._log_tilt is not None:
            log_weight = log_weight + self._log_tilt(values, len(z))
        return values, log_weight

    def _terms_with_gradient(
        self, z: Array, values: Values, table: Array
    ) -> tuple[list[Array], Array]:
        terms, total, rest = [table[:, 0]], split_entries(table[:, 1:], values), np.zeros(z.shape)
        for density in self.densities[1:]:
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
        if total.max() < np.inf:
            return total
        undefined = ~(total < np.inf)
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


def _finite_rows(arrays: list[Array]) -> Array | slice:
    """The model never sees a point that the priors exclude, or whose values overflowed."""
    if np.isfinite(np.concatenate(arrays, axis=None)).all():
        return slice(None)
    return np.flatnonzero(np.isfinite(np.hstack([a.reshape(len(a), -1) for a in arrays])).all(1))
