"""The distribution from which exploration starts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.integrable import require_integrable
from integrand.engine.search import Search, as_mixture
from integrand.engine.temper import temper
from integrand.errors import ModelError
from integrand.numerics.clusters import fit_normal
from integrand.numerics.mixture import Mixture
from integrand.records import Array
from integrand.run.sanity import check_model, no_finite_value
from integrand.run.target import Target

# This share of the starts comes from wider than the priors.
BEYOND_PRIOR = 0.02
# Nothing says how large a bare parameter is, so its starts have several scales.
BARE_SCALES = np.array([1.0, 3.0, 20.0])
# The share of the starts that follows `log_prior`, if there is one, and how much wider they are.
PRIOR_SHARE = 0.8
PRIOR_WIDENING = 1.3
PRIOR_STARTS = 128
# Where most of the prior is forbidden, draws are doubled until this many are valid.
FEWEST_VALID = 8
MOST_DRAWS = 2**17


def reference(target: Target, rng: np.random.Generator) -> Mixture:
    """The priors, with a rough picture of `log_prior` or a wide guess for the bare parameters."""
    bare, dim = target.space.is_bare, target.dim
    if not bare.any():
        return replace(Mixture.single(np.zeros(dim), np.eye(dim)), tail_share=BEYOND_PRIOR)
    factors = np.array([np.diag(np.where(bare, scale, 1)) for scale in BARE_SCALES])
    wide = Mixture.of_normals(np.ones(len(factors)), np.zeros((len(factors), dim)), factors)
    if target.model.prior is None:
        return wide
    picture = _picture(target.prior_given(np.zeros(dim)), rng)
    if picture is None:
        return wide
    means, factors = np.zeros((len(picture), dim)), np.tile(np.eye(dim), (len(picture), 1, 1))
    means[:, bare] = picture.means
    factors[np.ix_(np.arange(len(picture)), bare, bare)] = PRIOR_WIDENING * picture.factors
    shaped = Mixture.of_normals(picture.weights, means, factors)
    return Mixture.join([shaped, wide], [PRIOR_SHARE, 1 - PRIOR_SHARE])


def _picture(prior: Target, rng: np.random.Generator) -> Mixture | None:
    """Normals that resemble a prior, or None if it is improper or was not found."""
    wide = reference(prior, rng)
    points = wide.draw(PRIOR_STARTS, rng)
    heights, search = prior(points), Search(prior)
    best = np.argsort(-heights)[: min(4, np.isfinite(heights).sum())]
    if len(best) == 0 or not search.climb_from(points[best], heights[best]):
        return None
    peaks = search.relevant
    try:
        require_integrable(prior, peaks[:1])
    except ModelError:
        return None
    if peaks.arrived.all() and len(peaks) == 1:
        return as_mixture(peaks)
    cloud = temper(prior, wide, points, heights, PRIOR_STARTS, rng).points
    return fit_normal(cloud, np.ones(len(cloud)), np.ones(prior.dim))


def first_draws(
    target: Target, source: Mixture, count: int, hints: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points from the reference and their log densities, after a check of the model."""
    points = source.draw(count, rng)
    heights, wanted = target(points), 0 if len(hints) else FEWEST_VALID
    while np.isfinite(heights).sum() < wanted and len(points) < min(MOST_DRAWS, target.calls_left):
        more = source.draw(len(points), rng)
        points, heights = np.vstack([points, more]), np.concatenate([heights, target(more)])
    check_starts(target, points, heights, hints)
    return points, heights


def check_starts(target: Target, points: Array, heights: Array, hints: Array) -> None:
    """Raise if a hint or every point has no density, or if the model has a mistake at the best."""
    if len(hints):
        hinted = target(hints)
        if not np.isfinite(hinted).all():
            raise ModelError(
                f"The density is zero at the start {target.describe(hints[hinted.argmin()])}."
            )
        check_model(target, np.vstack([points, hints]), np.concatenate([heights, hinted]))
    elif np.isfinite(heights).any():
        check_model(target, points, heights)
    else:
        raise no_finite_value(target, len(points))
