"""Divide the posterior among its modes, and weigh training points so that none is starved."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from integrand.engine.pool import Weighted
from integrand.numerics.climb import Summits
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import effective_size, normalised
from integrand.records import Array

MOST_BOOSTED = 8
# A region lighter than this is left to its guard.
LOST_SHARE = 1e-7
# A mode with this much of the Laplace mass is learned until this share of its draws is effective.
PROMISING, WELL_FITTED = 0.03, 0.15
# Beyond this many points for each dimension, a fit gains less than it costs.
TRAINING_POINTS = 500
MOST_POINTS = 16_000
MOST_WITNESSES = 40


@dataclass(frozen=True)
class Regions:
    """Groups of lumps, each of which gets one flow."""

    lumps: Mixture
    group: Array  # the region of each lump
    anchors: tuple[Mixture | None, ...]  # the normal at each region's mode, if it is smooth
    promise: Array  # each region's share of the mass by Laplace's formula, or zero

    @classmethod
    def around(cls, modes: Summits, lumps: Mixture) -> Regions:
        """Each lump goes with the mode that is nearest by its own measure."""
        used, group = np.unique(
            lumps.squared_distances(modes.points).argmin(1), return_inverse=True
        )
        anchors = (
            Mixture.single(modes.points[k], modes.factors[k]) if modes.arrived[k] else None
            for k in used
        )
        return cls(lumps, group, tuple(anchors), laplace_shares(modes)[used])

    @classmethod
    def each_of(cls, lumps: Mixture) -> Regions:
        return cls(lumps, np.arange(len(lumps)), (None,) * len(lumps), np.zeros(len(lumps)))

    @classmethod
    def all_of(cls, lumps: Mixture) -> Regions:
        return cls(lumps, np.zeros(len(lumps), int), (None,), np.zeros(1))

    def __len__(self) -> int:
        return len(self.anchors)

    def lumps_of(self, region: int) -> Mixture:
        return self.lumps.select(np.flatnonzero(self.group == region))

    def belonging(self, points: Array) -> Array:
        """The chance (regions, n) that each point is in each region."""
        if len(self) == 1:
            return np.ones((1, len(points)))
        return (self.group == np.arange(len(self))[:, None]) @ self.lumps.responsibilities(points)


def laplace_shares(modes: Summits) -> Array:
    """Each smooth mode's share of their Laplace masses. A rough one's mass means nothing."""
    return np.nan_to_num(normalised(np.where(modes.arrived, modes.log_masses, -np.inf)))


def balanced(pool: Weighted, regions: Regions) -> tuple[Array, Weighted]:
    """The posterior's weights, and a pool in which the lighter regions count for more.

    A region that is poorly fitted looks lighter than it is. If it were then given fewer points, it
    would never recover.
    """
    fewest = 50 + 3 * regions.lumps.dim
    true_weights = _flattened(pool.weights, fewest)
    region, weights = regions.belonging(pool.points).argmax(0), true_weights.copy()
    shares = np.bincount(region, true_weights, len(regions))
    boosted = np.maximum.reduce([shares, regions.promise, 0.3 * shares**0.2 * shares.max() ** 0.8])
    boosted[(shares < LOST_SHARE) & ((regions.promise < PROMISING) | (shares == 0))] = 0
    count = min(MOST_BOOSTED, int(np.count_nonzero(boosted)))
    for k in np.argsort(-boosted)[: count if count > 1 else 0]:
        rows = region == k
        weights[rows] = boosted[k] * _flattened(true_weights[rows] / shares[k], fewest)
    return true_weights, replace(pool, weights=weights / weights.sum())


def has_laggard(regions: Regions, points: Array, log_weight: Array) -> bool:
    """Whether some mode seems far lighter than its peak suggests, and is too ill fitted to say."""
    region = regions.belonging(points).argmax(0)
    shares = np.bincount(region, normalised(log_weight), len(regions))
    for k in np.flatnonzero((regions.promise > PROMISING) & (shares < regions.promise / 3)):
        own = log_weight[region == k]
        if len(own) and effective_size(normalised(own)) < WELL_FITTED * len(own):
            return True
    return False


def _flattened(weights: Array, fewest: float) -> Array:
    """Weights that are truncated (Ionides 2008), and raised to a power that leaves enough effective
    points (Koblents and Miguez 2015)."""
    log_weight = np.maximum(np.log(np.minimum(weights, 1 / np.sqrt(len(weights)))), -700)
    wanted = min(fewest, len(weights) / 3)

    def surplus(power: float) -> float:
        return effective_size(normalised(power * log_weight)) - wanted

    power = 1 if surplus(1) >= 0 else optimize.brentq(surplus, 0, 1, xtol=1e-3)
    return normalised(power * log_weight)


def thinned(pool: Weighted, rng: np.random.Generator, share: float = 1.0) -> Weighted:
    """No more points than a fit can use, in random order. Light ones are dropped first."""
    most, count = (
        share * min(TRAINING_POINTS * (pool.points.shape[1] + 3), MOST_POINTS),
        len(pool.weights),
    )
    chance = np.minimum(1, most * (0.3 / count + 0.7 * pool.weights / pool.weights.sum()))
    chance = chance if count > most else np.ones(count)
    rows = rng.permutation(np.flatnonzero(rng.random(count) < chance))
    return replace(pool, weights=pool.weights / chance)[rows]


def with_witnesses(train: Weighted, witnesses: Weighted) -> Weighted:
    """The training points, with the latest witnesses spread among the first of them."""
    size, dim = train.points.shape
    count = min(len(witnesses.weights), size // 3, MOST_WITNESSES * dim)
    rows = np.insert(np.arange(size), 2 * np.arange(count), np.arange(-count, 0))
    return (train + witnesses)[rows]
