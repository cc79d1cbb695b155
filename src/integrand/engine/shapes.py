"""Fit candidate proposals to the pool, and mix those that predict held-out points best."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from integrand.engine.pool import Pool, Weighted
from integrand.engine.regions import Regions, balanced, thinned, with_witnesses
from integrand.engine.straighten import straightest_chart
from integrand.model.space import Space
from integrand.numerics import clusters
from integrand.numerics.climb import Summits
from integrand.numerics.flows import FlowFitter
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import effective_size, resample, weighted_quantile
from integrand.records import Array

# A candidate with a smaller share is not worth its evaluation.
SMALLEST_SHARE = 0.12
MOST_TILES = 48
MOST_FLOWS = 8
MATCHING_POINTS = 100  # for each dimension
# With fewer effective points for each dimension, the least normal directions are noise.
POINTS_TO_ROTATE = 25
# Points this many nats below the edge of the mass say nothing of its shape.
DEEPEST = 10.0
# The proposal keeps this share of the weights that favour light regions.
KEPT_SHARE = 0.1


@dataclass(frozen=True)
class Shapes:
    """The fitted proposal, and what the next fit starts from."""

    lumps: Mixture  # a normal for each peak, and for each patch of mass that no peak explains
    tiles: Mixture  # the lumps, split as finely as the points allow
    winner: Mixture  # the best single candidate
    balanced: Mixture  # the mix of candidates, with extra weight on the lighter regions
    best: Mixture  # the same mix, weighted as the posterior is
    mismatch: float = np.inf  # the least mean absolute log weight of any candidate
    resting: frozenset[str] = frozenset()  # families of flows that lost, and sit out one round

    def plus(self, lump: Mixture, share: float) -> Shapes:
        olds = (self.lumps, self.tiles, self.winner, self.balanced, self.best)
        lumps, tiles, winner, evened, best = (
            Mixture.join([old, lump], [1 - share, share]) for old in olds
        )
        return Shapes(lumps, tiles, winner, evened, best)


class _Family(NamedTuple):
    """A way to fit flows."""

    regions: Regions
    precedence: Array | None  # None asks for the least normal directions in place of the axes
    matches: bool  # whether to match the density, besides maximising the likelihood
    space: Space | None = None  # given, if the flows are to be fitted in straightened coordinates


def refit(
    shapes: Shapes,
    source: Pool,
    space: Space,
    modes: Summits,
    thorough: bool,
    rng: np.random.Generator,
) -> Shapes:
    """One round of fitting. If `thorough`, the costlier candidates compete too."""
    pool = source.weighted()
    # Hyperparameters tend to drive the rest: they have declared priors, and scales are bounded.
    precedence = 0.5 * ~space.is_bare + 0.02 * space.mask(lambda p: p.slope is None)
    is_finite = np.isfinite(pool.log_density)
    if is_finite.sum() < 32:
        return shapes
    # Matching the density cannot see a cliff, so it would spill over one.
    matches, pool = is_finite.mean() > 0.95, pool[is_finite]
    true_weights, pool = balanced(pool, Regions.around(modes, shapes.lumps))
    test, train = (
        thinned(pool[pool.held_out & (pool.weights > 1e-9)], rng, 0.5),
        thinned(pool[~pool.held_out], rng),
    )
    witnesses = source.witnesses()
    test, train = (
        test + witnesses[witnesses.held_out],
        with_witnesses(train, witnesses[~witnesses.held_out]),
    )
    heavy = train[train.weights > 1e-12]
    points, weights = heavy.points, heavy.weights / heavy.weights.sum()

    lumps = clusters.pruned(clusters.update(shapes.lumps, points, weights, 3))
    regions = Regions.around(modes, lumps)
    tiles = shapes.tiles if len(shapes.tiles) > len(lumps) else lumps
    finer = (
        clusters.split(tiles, points, weights)
        if thorough and 2 * len(tiles) <= MOST_TILES
        else tiles
    )
    if len(finer) > len(lumps):
        tiles = clusters.pruned(clusters.update(finer, points, weights, 6))

    families = {"regions": _Family(regions, precedence, matches)}
    if thorough and len(regions) < len(lumps):
        families["lumps"] = _Family(Regions.each_of(lumps), precedence, False)
    if thorough and len(regions) > 1:
        families["whole"] = _Family(Regions.all_of(lumps), precedence, False)
    if thorough and 1 < lumps.dim < effective_size(weights) / POINTS_TO_ROTATE:
        families["rotated"] = _Family(regions, None, matches)
    if thorough and lumps.dim > 2:
        families["straightened"] = _Family(regions, precedence, matches, space)
    candidates, family_of = [tiles, shapes.winner], ["", ""]
    for name in [name for name in families if name not in shapes.resting]:
        flows = _flows(train, families[name])
        candidates, family_of = candidates + flows, family_of + [name] * len(flows)
    shares, mismatch = _shares(candidates, test, regions, matches)
    kept = np.flatnonzero(shares >= SMALLEST_SHARE)
    resting = frozenset(family_of) - {family_of[k] for k in kept} - {"regions"}
    best = mix = Mixture.join([candidates[k] for k in kept], shares[kept])
    if len(regions) > 1:
        held = mix.responsibilities(pool.points[resample(true_weights, 1000, rng)]).mean(1)
        best = mix.with_weights(held + KEPT_SHARE * mix.weights)
    return Shapes(
        lumps,
        tiles,
        candidates[shares.argmax()],
        mix,
        best,
        mismatch if matches else np.inf,
        resting,
    )


def _shares(
    candidates: list[Mixture], test: Weighted, regions: Regions, matches: bool
) -> tuple[Array, float]:
    """Shares by held-out fit, and by how nearly each is proportional to the density in each region.

    Chains that have not yet reached the tails favour a narrow fit by the first test. The second
    does not depend on where the points came from.
    """
    weights = test.weights / test.weights.sum()
    scores = np.fmax([candidate.log_density(test.points) for candidate in candidates], -1e100)
    member = regions.belonging(test.points).argmax(0) == np.arange(len(regions))[:, None]
    averaging = member * weights / np.maximum(member @ weights, 1e-300)[:, None]
    scores = np.maximum(scores, scores.max(0) - 100)
    misses = test.log_density - scores
    levels = misses @ averaging.T @ member
    shares = clusters.stack(scores, test.log_density - levels.min(0), weights)
    spreads = np.abs(misses - levels) @ weights
    if matches and spreads.min() < min(0.4 * (shares @ spreads), 0.6):
        shares = 0.4 * shares + 0.6 * (np.arange(len(shares)) == spreads.argmin())
    return shares, float(spreads.min())


def _flows(train: Weighted, family: _Family) -> list[Mixture]:
    """A flow for each region that has enough points: by likelihood, and by matching the density."""
    regions = family.regions
    belonging = regions.belonging(train.points)
    shares = belonging @ train.weights + 1e-100
    fits = [[regions.lumps_of(k) for k in range(len(regions))] for _ in range(2)]
    for k in np.argsort(-shares)[:MOST_FLOWS]:
        weights = belonging[k] * train.weights
        if effective_size(weights) < 30 + regions.lumps.dim:
            continue
        low = weighted_quantile(train.log_density, weights, np.array(0.005))
        own = replace(train, weights=weights, log_density=train.log_density + np.log(belonging[k]))
        own = own[(belonging[k] > 0.02) & (train.log_density > low - DEEPEST)]
        # If the points span too few directions, the normals stay.
        with suppress(np.linalg.LinAlgError):
            for parts, flow in zip(fits, _region_flows(own, family, k), strict=False):
                parts[k] = flow
    flows = (Mixture.join(parts, shares) for parts in fits)
    return [flow for flow in flows if any(flow.layers)]


def _region_flows(own: Weighted, family: _Family, region: int) -> list[Mixture]:
    normal = clusters.pooled(family.regions.lumps_of(region))
    anchor = None if family.precedence is None else family.regions.anchors[region]
    points, log_density, chart = own.points, own.log_density, None
    if family.space is not None:
        if (chart := straightest_chart(family.space, points, own.weights)) is None:
            return []
        points, log_determinant = chart.of(points)
        log_density = log_density - log_determinant
        normal = clusters.update(chart.normal_like(anchor or normal), points, own.weights, 1)
        anchor = None
    fitter = FlowFitter(normal, points, own.weights, family.precedence, anchor)
    flows = [fitter.by_likelihood()]
    if family.matches:
        rows = np.arange(len(points))[: MATCHING_POINTS * (normal.dim + 3)]
        flows.append(fitter.by_matching(log_density, rows))
    return flows if chart is None else [chart.back(flow) for flow in flows]
