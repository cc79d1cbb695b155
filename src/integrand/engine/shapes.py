"""Fit candidate proposals to the pool, and mix those that predict held-out points best."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from integrand.engine.pool import Weighted
from integrand.numerics import clusters
from integrand.numerics.flows import FlowFitter
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import effective_size, normalised, weighted_quantile
from integrand.records import Array

# A candidate with a smaller share is not worth its evaluation.
SMALLEST_SHARE = 0.08
MOST_TILES = 64
MOST_BENT_REGIONS = 8
# Beyond this many points for each dimension, a fit gains less than it costs.
TRAINING_POINTS = 800
MATCHING_POINTS = 120
# With fewer effective points for each dimension, the least normal directions are noise.
POINTS_TO_ROTATE = 25
# Points this many nats below the edge of the mass say nothing of its shape.
DEEPEST = 10.0


@dataclass(frozen=True)
class Shapes:
    """A proposal, and the normal mixtures from which the next fit starts."""

    regions: Mixture  # one normal for each separate lump of mass
    tiles: Mixture  # the regions, split as finely as the points allow
    best: Mixture
    mismatch: float = np.inf  # the least mean absolute log weight of any candidate


def refit(
    shapes: Shapes,
    pool: Weighted,
    precedence: Array,
    lone_peak: Mixture | None,
    thorough: bool,
    rng: np.random.Generator,
) -> Shapes:
    """One round of fitting. If `thorough`, the costlier candidates compete too."""
    is_finite = np.isfinite(pool.log_density)
    if is_finite.sum() < 32:
        return shapes
    # Matching the density cannot see a cliff, so it would spill over one.
    matches = is_finite.mean() > 0.95
    pool = pool[is_finite]
    pool = replace(pool, weights=_flattened(pool.weights, 50 + 3 * len(precedence)))
    test, train = pool[pool.held_out & (pool.weights > 1e-9)], _thinned(pool[~pool.held_out], rng)
    heavy = train[train.weights > 1e-12]
    points, weights = heavy.points, heavy.weights / heavy.weights.sum()

    lumps = clusters.pruned(clusters.update(shapes.regions, points, weights, 3))
    regions = clusters.merged(lumps, points, weights) if len(lumps) > 1 else lumps
    tiles = shapes.tiles if len(shapes.tiles) > len(lumps) else lumps
    for _ in range(2 if thorough else 0):
        finer = clusters.split(tiles, points, weights) if 2 * len(tiles) <= MOST_TILES else tiles
        if len(finer) > len(regions):
            tiles = clusters.pruned(clusters.update(finer, points, weights, 5))

    first, second = regions, None
    if len(regions) > 1:
        second = clusters.fit_normal(points, weights, np.ones(regions.dim))
        if lone_peak is not None:
            first, second = second, regions
    candidates = [tiles, *_bent(first, train, precedence, matches, lone_peak)]
    if len(shapes.best) <= 2 * len(tiles) + 4:  # Or else old fits would pile up.
        candidates.append(shapes.best)
    if thorough and second is not None:
        candidates += _bent(second, train, precedence, False)
    if thorough and 1 < regions.dim < effective_size(weights) / POINTS_TO_ROTATE:
        candidates += _bent(first, train, None, matches)
    shares, mismatch = _shares(candidates, test, matches)
    if DEBUG:
        print(
            "   ",
            shares.round(2),
            [len(c) for c in candidates],
            "ess",
            int(effective_size(weights)),
            len(weights),
        )
    kept = np.flatnonzero(shares >= SMALLEST_SHARE)
    best = Mixture.join([candidates[k] for k in kept], shares[kept])
    return Shapes(regions, tiles, best, mismatch if matches else np.inf)


def _shares(candidates: list[Mixture], test: Weighted, matches: bool) -> tuple[Array, float]:
    """Shares by held-out likelihood, and by how nearly each is proportional to the density.

    Chains that have not yet reached the tails favour a narrow fit by the first test. The second
    does not depend on where the points came from.
    """
    weights = test.weights / test.weights.sum()
    scores = np.fmax([candidate.log_density(test.points) for candidate in candidates], -1e100)
    shares = clusters.stack(scores, test.log_density, weights)
    misses = test.log_density - scores
    spreads = np.abs(misses - (misses @ weights)[:, None]) @ weights
    if DEBUG:
        print("   scores", np.round(scores @ weights, 2), spreads.round(2), end="")
    if matches and spreads.min() < min(0.4 * (shares @ spreads), 0.6):
        shares = 0.4 * shares + 0.6 * (np.arange(len(shares)) == spreads.argmin())
    return shares, float(spreads.min())


def _bent(
    regions: Mixture,
    train: Weighted,
    precedence: Array | None,
    matches: bool,
    peak: Mixture | None = None,
) -> list[Mixture]:
    """The regions with flows in their place, fitted by likelihood and by matching the density."""
    dim, belonging = regions.dim, regions.responsibilities(train.points)
    likeliest = [regions.select([k]) for k in range(len(regions))]
    matched = list(likeliest)
    for k in np.argsort(-regions.weights)[:MOST_BENT_REGIONS]:
        weights = belonging[k] * train.weights
        if effective_size(weights) < 20 + dim:
            continue
        low = weighted_quantile(train.log_density, weights, np.array(0.005))
        rows = (belonging[k] > 0.02) & (train.log_density > low - DEEPEST)
        try:
            fitter = FlowFitter(likeliest[k], train.points[rows], weights[rows], precedence, peak)
            likeliest[k] = fitter.by_likelihood()
            if matches:
                log_density = (train.log_density + np.log(belonging[k]))[rows]
                matched[k] = fitter.by_matching(
                    log_density, np.arange(rows.sum())[: MATCHING_POINTS * (dim + 3)]
                )
        except np.linalg.LinAlgError:
            continue  # The points span too few directions, so the normal stays.
    flows = (Mixture.join(parts, regions.weights) for parts in (likeliest, matched))
    return [flow for flow in flows if any(flow.layers)]


def _flattened(weights: Array, fewest: float) -> Array:
    """Weights raised to a power that leaves enough effective points (Koblents and Miguez 2015)."""
    log_weight = np.maximum(np.log(np.minimum(weights, 1 / np.sqrt(len(weights)))), -700)
    wanted = min(fewest, len(weights) / 3)

    def surplus(power: float) -> float:
        return effective_size(normalised(power * log_weight)) - wanted

    return normalised(
        log_weight * (1 if surplus(1) >= 0 else optimize.brentq(surplus, 0, 1, xtol=1e-3))
    )


def _thinned(pool: Weighted, rng: np.random.Generator) -> Weighted:
    """No more points than a fit can use, in random order. Light ones are dropped first."""
    most = TRAINING_POINTS * (pool.points.shape[1] + 2)
    chance = np.minimum(
        1, 0.3 * most / len(pool.weights) + 0.7 * most * pool.weights / pool.weights.sum()
    )
    chance = chance if len(chance) > most else np.ones(len(chance))
    rows = rng.permutation(np.flatnonzero(rng.random(len(chance)) < chance))
    return replace(pool, weights=pool.weights / chance)[rows]


import os

DEBUG = bool(os.environ.get("IGDEBUG"))
