"""Catch mistakes in a model that would otherwise give a wrong number."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from integrand.errors import ModelError
from integrand.numerics.weights import normalised, resample, weighted_quantile
from integrand.records import Array, Sample
from integrand.run.batch import HARMLESS_NOISE
from integrand.run.target import Target

# Sums in another order differ by some thousands of rounding errors at most.
ROUNDING_ALLOWANCE = 1e3
POINTS_CHECKED = 3
# Bisection stops within 1/256 of the way to an undefined point, short of where a density that
# falls to zero at that edge has become negligible.
BISECTIONS = 8
EDGES_CHECKED = 8
# The edge of the mass: the density below which this share of the posterior lies.
EDGE_SHARE = 1e-4


def check_model(target: Target, points: Array, log_density: Array) -> None:
    """Evaluate the best points again, to catch noise, a mixed-up batch axis or a wrong gradient."""
    rows = np.argsort(-log_density)[:POINTS_CHECKED]
    rows = rows[np.isfinite(log_density[rows])]
    best = points[rows]
    _detect_precision(target, best)
    if target.model.likelihood.is_batched:
        alone, again = (np.concatenate([target(point[None]) for point in best]) for _ in range(2))
    else:  # It sees each point alone anyway, so workers need only one round.
        alone, again = np.split(target(np.vstack([best, best])), 2)
    allowed = HARMLESS_NOISE + ROUNDING_ALLOWANCE * target.precision * np.abs(log_density[rows])
    for other, reference, cause in [
        (again, alone, "when called twice. It is noisy beyond rounding: fix its random numbers"),
        (
            alone,
            log_density[rows],
            "alone and in a batch. With vectorized=True, points must not be mixed: reduce over the "
            "last axis only. A one-point function must keep no state",
        ),
    ]:
        if np.any(differs := np.abs(other - reference) > allowed):
            at = differs.argmax()
            raise ModelError(
                f"At {target.describe(best[at])}, the model gives log densities of "
                f"{other[at]:.10g} and {reference[at]:.10g} {cause}."
            )
    if target.has_gradient and target.model.likelihood.is_hand_written:
        _check_gradient(target, best[0])


def _detect_precision(target: Target, points: Array) -> None:
    values = target.log_likelihood(points) if len(points) else np.empty(0)
    is_single = np.all(values == values.astype(np.float32)) and np.any(values != np.round(values))
    target.ledger.is_single_precision = bool(is_single)


def _check_gradient(target: Target, point: Array) -> None:
    """A gradient is wrong if differences disagree with it at every step size."""
    gradient = target.with_gradient(point[None])[1][0]
    direction = np.cos(np.arange(1, target.dim + 1))  # Any direction with unequal entries will do.
    steps = 10.0 ** -np.arange(2, 9)
    up, down = (target(point + sign * np.outer(steps, direction)) for sign in (1, -1))
    misses = np.abs((up - down) / (2 * steps) - gradient @ direction)
    if np.all(misses > 0.01 * np.abs(gradient * direction).sum() + HARMLESS_NOISE):
        raise ModelError(
            f"gradient does not match the slope of log_likelihood at {target.describe(point)}. It "
            "is the derivative in the parameters as declared, without the prior."
        )


def no_finite_value(target: Target, tried: int) -> ModelError:
    undefined = target.ledger.undefined
    nans = f" It is NaN at {target.describe(undefined[0])}, among others." if undefined else ""
    return ModelError(
        f"The model has no finite log density at any of {tried:,} points spread over the prior."
        f"{nans} Check the data for missing values, or pass a valid point as start=."
    )


def check_undefined(target: Target, sample: Sample, rng: np.random.Generator) -> tuple[str, ...]:
    """Raise if the model was undefined at the edge of the mass, and otherwise return a note."""
    if not target.ledger.undefined:
        return ()
    count, weights = target.ledger.undefined_count, normalised(sample.log_weight)
    undefined, rows = np.array(target.ledger.undefined), resample(weights, 256, rng)
    spread = sample.points[rows].std(0) + np.finfo(float).tiny
    distance = cdist(undefined / spread, sample.points[rows] / spread, "sqeuclidean")
    nearest = np.argsort(distance.min(1))[:EDGES_CHECKED]
    rows = rows[distance[nearest].argmin(1)]
    inner, height, outer = sample.points[rows], sample.log_density[rows], undefined[nearest]
    for _ in range(BISECTIONS):
        middle = (inner + outer) / 2
        before, values = target.ledger.undefined_count, target(middle)
        added = target.ledger.undefined_count - before
        latest = np.reshape(target.ledger.undefined[-added:] if added else [], (-1, target.dim))
        is_undefined = (middle[:, None] == latest).all(2).any(1)
        outer[is_undefined] = middle[is_undefined]
        inner[~is_undefined], height[~is_undefined] = middle[~is_undefined], values[~is_undefined]
    if height.max() >= weighted_quantile(sample.log_density, weights, np.array(EDGE_SHARE)):
        raise ModelError(
            f"The model is NaN or +inf at {target.describe(outer[height.argmax()])}, where the "
            "posterior has mass. Mend the formula, declare the support, or return -inf outside it."
        )
    return (
        f"The model was NaN at {count:,} points far from the mass. They count as zero density.",
    )
