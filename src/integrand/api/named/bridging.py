"""The evidence from draws that the user already has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from integrand.adapters.draws import as_chains
from integrand.api.named.measure import Reference, checked, require_usable
from integrand.api.outcomes import result_for
from integrand.api.result import Result
from integrand.api.running import Seed, running
from integrand.errors import OptionError
from integrand.methods import bridge as method
from integrand.model.model import Model
from integrand.model.points import describe, point_of
from integrand.model.space import Space
from integrand.model.supports import Box
from integrand.records import Array, Values
from integrand.run.executors import Workers

MOST_HINTS = 8
# A distance of this many of its own errors is more than the bridge's noise.
BEYOND_NOISE = 5.0


def bridge(
    model: Model,
    draws: Any,
    *,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> Result:
    """The optimal bridge estimate (Meng and Wong 1996, Statistica Sinica 6, 831).

    `draws` is ArviZ data, NumPyro's `MCMC` or an emcee sampler, or maps each parameter to an array
    (chain, draw, ...) of its values as declared.

    The error is infinite if the chains have not converged or are not from this model's
    posterior. Otherwise it is the larger of the bridge's own, which allows for autocorrelation, and
    the distance to the reference, which shows a mode that all chains missed. For `check`, see
    `laplace`. The other arguments are those of `fit`.
    """
    require_usable(model, check)
    with running(model, rng, progress, max_calls, max_seconds, workers) as run:
        points = _standard_points(run.target.space, as_chains(model, draws))
        own = method.bridge(run.target, points, run.rng)
        # The reference starts from the chains too, so it misses no mode that they found.
        evaluated = own.sample.points[np.isfinite(own.sample.log_density)]
        hints = evaluated[:: -(-len(evaluated) // MOST_HINTS)]
        outcome, reference = checked(run, own, check, hints, floor=own.error)
    if reference is not None:
        truth = reference.log_integral
        if truth.value - own.log_integral > BEYOND_NOISE * np.hypot(own.error, truth.error):
            share = -np.expm1(own.log_integral - truth.value)
            note = f"The chains seem to have missed {share:.0%} of the posterior."
            outcome = replace(outcome, notes=(*outcome.notes, note))
    return result_for(model, outcome, run.target.calls, run.seed, reference)


def _standard_points(space: Space, draws: Values) -> Array:
    """The draws as (chain, draw, dim) in standard coordinates."""
    chains, length = next(iter(draws.values())).shape[:2]
    values = {}
    for name, parameter in space.parameters.items():
        support = parameter.support
        values[name] = value = draws[name].reshape(-1, *support.shape)
        if isinstance(support, Box):  # A sampler can round a draw onto a bound.
            is_bound = np.isfinite(value) & ((value == support.low) | (value == support.high))
            values[name] = np.where(is_bound, support.inside(value), value)
    if chains == 0 or length < method.FEWEST_DRAWS_A_CHAIN:
        raise OptionError(
            f"There are {chains} chains of {length} draws, and each needs at least "
            f"{method.FEWEST_DRAWS_A_CHAIN}. The axes are (chain, draw, ...)."
        )
    for name, value in values.items():
        if not np.isfinite(value).all():
            raise OptionError(f"The draws of {name!r} hold NaN or infinite values.")
    points = space.invert(values)
    if not (inside := np.isfinite(points).all(1)).all():
        raise OptionError(
            f"The draw {describe(point_of(values, int(inside.argmin())))} is outside the supports. "
            "Give the values as declared, and not a sampler's transformed ones."
        )
    return points.reshape(chains, length, -1)
