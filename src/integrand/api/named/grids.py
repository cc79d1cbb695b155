"""Quadrature."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_args

from integrand.api.named.measure import Reference, against, measured, measured_as, require_usable
from integrand.api.named.searching import lumps_of, modes_of
from integrand.api.options import require_choice
from integrand.api.quantities import Quantity
from integrand.api.result import Result, quietly
from integrand.api.running import Seed, Start, running
from integrand.methods import quadrature as method
from integrand.methods.quadrature import RuleName, SignedPoints
from integrand.model.model import Model
from integrand.records import Estimate
from integrand.run.executors import Workers


class SparseResult(Result):
    """The result of a rule with negative weights, which gives means but no draws."""

    _signed: SignedPoints

    @quietly
    def expect(
        self,
        h: Callable[..., Any] | str,
        *,
        tolerance: float | None = None,
        vectorized: bool = False,
    ) -> Estimate:
        """The rule's own posterior mean of a function, or of a named parameter."""
        quantity, (points, weights) = Quantity(h, self.model, vectorized), self._signed
        value = weights @ quantity.over(self.model.space().values(points), abs(weights))
        return against(self, value.reshape(quantity.shape), h, vectorized, tolerance)


def quadrature(
    model: Model,
    *,
    rule: RuleName = "gauss-hermite",
    nodes: int | None = None,
    start: Start = None,
    n_starts: int | None = None,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> Result:
    """The integral by a deterministic rule, on the unconstrained scale.

    For `check`, see `laplace`. The arguments that are not listed here are those of `fit`.

    Parameters
    ----------
    rule
        `"gauss-hermite"` is a product grid, moved and scaled to each mode. `"sparse"` is Smolyak's
        thinning of it, for about 4 to 15 dimensions. `"adaptive"` is SciPy's error-controlled
        cubature, for 1 to 3, and needs no smooth mode. `"normal-midpoint"` is the midpoint rule
        under the normal map of each mode, and `"logistic-midpoint"` under the fixed logistic map.
    nodes
        The nodes along one axis, which must be odd for `"sparse"`. By default the grid has up to
        some tens of thousands of points.

    Raises
    ------
    OptionError
        At once, if the grid is too large.
    """
    require_usable(model, check, nodes=nodes, n_starts=n_starts)
    require_choice(get_args(RuleName), rule=rule)
    with running(model, rng, progress, max_calls, max_seconds, workers) as run:
        target, signed = run.target, None
        count = method.planned_nodes(target, rule, nodes)
        if rule == "logistic-midpoint":
            own = method.logistic_midpoint(target, count)
        elif rule == "adaptive":
            own = method.adaptive(target, lumps_of(run, start, n_starts))
        else:
            modes = modes_of(run, "unconstrained", start, n_starts)
            count = method.planned_nodes(target, rule, nodes, len(modes.peaks))
            own, signed = method.adapted(target, modes, rule, count, run.rng)
        if signed is None:
            return measured(run, own, check, run.hints(start))
        result = measured_as(SparseResult, run, own, check, run.hints(start))
    result._signed = signed
    return result
