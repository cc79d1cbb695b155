"""Fit candidate proposals to the pool, and mix those that predict held-out points best."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from integrand.engine.pool import Weighted
from integrand.numerics import clusters
from integrand.numerics.flows import fit_flow
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import effective_size
from integrand.records import Array

# A candidate with a smaller share is not worth its evaluation.
SMALLEST_SHARE = 0.08
MOST_TILES = 64
MOST_BENT_REGIONS = 12
# Beyond this many points for each dimension, a fit gains less than it costs.
TRAINING_POINTS = 1000


@dataclass(frozen=True)
class Shapes:
    """A proposal, and the normal mixtures from which the next fit starts."""

    regions: Mixture  # one normal for each separate lump of mass
    tiles: Mixture  # the regions, split as finely as the points allow
    best: Mixture


def refit(shapes: Shapes, pool: Weighted, thorough: bool, rng: np.random.Generator) -> Shapes:
    """One round of fitting. If `thorough`, the costlier candidates compete too."""
    pool = _thinned(pool, rng)
    train, test = pool[~pool.held_out], pool[pool.held_out]
    if min(effective_size(train.weights), effective_size(test.weights)) < 2:
        return shapes
    points, weights = train.points, train.weights / train.weights.sum()
    regions = clusters.pruned(clusters.update(shapes.regions, points, weights, 3))
    candidates, tiles = [regions], regions
    held = regions.responsibilities(points) * weights
    candidates.append(_bent(regions, points, held, rotate=False))
    if len(regions) > 1:
        whole = clusters.fit_normal(points, weights, np.ones(regions.dim))
        candidates.append(_bent(whole, points, weights[None], rotate=False))
    if thorough and regions.dim > 1:
        candidates.append(_bent(regions, points, held, rotate=True))
    tiles = shapes.tiles if len(shapes.tiles) > len(regions) else regions
    for _ in range(2 if thorough else 1):
        finer = clusters.split(tiles, points, weights) if 2 * len(tiles) <= MOST_TILES else tiles
        if len(finer) > len(regions):
            tiles = clusters.pruned(clusters.update(finer, points, weights, 5))
    if len(tiles) > len(regions):
        candidates.append(tiles)

    scores = np.array([candidate.log_density(test.points) for candidate in candidates])
    shares = clusters.stack(np.maximum(scores, -1e300), test.weights)
    if DEBUG:
        print(
            "   scores",
            np.round(scores @ test.weights / test.weights.sum(), 2),
            shares.round(2),
            [len(c) for c in candidates],
            "ess",
            int(effective_size(weights)),
            len(weights),
        )
    kept = np.flatnonzero(shares >= SMALLEST_SHARE)
    return Shapes(regions, tiles, Mixture.join([candidates[k] for k in kept], shares[kept]))


def _bent(regions: Mixture, points: Array, held: Array, *, rotate: bool) -> Mixture:
    """The regions, with a flow in place of each that has enough points."""
    parts = [regions.select([k]) for k in range(len(regions))]
    for k in np.argsort(-regions.weights)[:MOST_BENT_REGIONS]:
        rows = held[k] > 1e-3 * (held[k] @ held[k]) / held[k].sum()
        if effective_size(held[k, rows]) >= 40 + 2 * regions.dim:
            try:
                parts[k] = fit_flow(parts[k], points[rows], held[k, rows], rotate=rotate)
            except np.linalg.LinAlgError:
                continue  # The points span too few directions, so the normal stays.
    return Mixture.join(parts, regions.weights)


def _thinned(pool: Weighted, rng: np.random.Generator) -> Weighted:
    """The pool with its largest weights truncated (Ionides 2008) and its smallest merged."""
    weights = np.minimum(pool.weights, 1 / np.sqrt(len(pool.weights)))
    weights = np.minimum(weights, np.partition(weights, -8)[-8] * 4)
    most = TRAINING_POINTS * (pool.points.shape[1] + 2)
    level = max(0.25 * (weights @ weights) / weights.sum(), weights.sum() / most)
    rows = rng.random(len(weights)) * level < weights
    return replace(pool, weights=np.maximum(weights, level))[rows]


import os

DEBUG = bool(os.environ.get("IGDEBUG"))
