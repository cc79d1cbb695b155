"""Cheap looks along straight lines, for signs of mass that the known peaks do not explain."""

from __future__ import annotations

import numpy as np

from integrand.engine.boxes import Boxed
from integrand.numerics.climb import Summits, along
from integrand.records import Array
from integrand.run.target import Target

# A point's depth below its peak is compared with the depths at these fractions of the way to it.
FRACTIONS = np.array([0.97, 0.6])
# A power that changes by less than this is steady.
STEADY = 0.05
# A slope that steepens outwards is usually a wall of the same basin, so it counts for no more.
STEEPENING = 0.15
PROBE_RAYS = 12
PROBE_DOUBLINGS = 12
# Probes that suggest less than exp(-8) of the peak's mass are no cause for concern.
PROBE_MARGIN = 8.0


def _between(target: Target, origins: Array, ends: Array, fractions: Array) -> tuple[Array, Array]:
    """Points (n, m, d) at fractions of the way, and the log densities (n, m) there."""
    share, boxed = fractions[:, None], Boxed(target)
    origins, ends = origins[:, None], ends[:, None]
    points = boxed.standard((1 - share) * boxed.of(origins) + share * boxed.of(ends))
    points = np.where(np.isfinite(points), points, (1 - share) * origins + share * ends)
    return points, target(points.reshape(-1, target.dim)).reshape(len(points), -1)


def suspicion(
    target: Target, peaks: Summits, points: Array, heights: Array
) -> tuple[Array, Array, Array]:
    """How little each point seems to belong to the peak in the same row. Above one is a doubt.

    Within one basin, depth grows as a steady power of the distance from the peak. A point in
    another basin lies on a slope that leads elsewhere, so the power at its own end differs. Also
    returns the oddest place on each ray, and its height.
    """
    depth = peaks.heights - heights
    inner, inner_heights = _between(target, peaks.points, points, FRACTIONS)
    near, far = peaks.heights - inner_heights.T
    own_power = np.log(near / depth) / np.log(FRACTIONS[0])
    inner_power = np.log(far / near) / np.log(FRACTIONS[1] / FRACTIONS[0])
    lag = np.maximum(inner_power - own_power, 0.5 - np.minimum(own_power, inner_power))
    lag = np.maximum(lag, np.minimum((own_power - inner_power) / 2, STEEPENING))
    # Seen from far away, a slope that leads one width aside changes the power very little.
    doubt = lag / np.minimum(STEADY, np.sqrt(2 / depth))
    crosses = inner_power - 2 > 2 * np.abs(own_power - 2)
    return (
        np.where((depth > 0) & np.isfinite(doubt), doubt, np.inf),
        np.where(crosses[:, None], inner[:, 1], points),
        np.where(crosses, inner_heights[:, 1], heights),
    )


def valley_depth(target: Target, first: Summits, second: Summits) -> Array:
    """How far the density dips below the lower of the summits in each row, between them."""
    inner = _between(target, first.points, second.points, np.array([0.25, 0.5, 0.75, 0.9]))[1]
    return np.minimum(first.heights, second.heights) - inner.min(1)


def stands_alone(target: Target, peak: Summits, rng: np.random.Generator) -> bool:
    """Whether the mass in shells around one peak only falls, from its flanks out to the prior.

    It does not if the peak is a spike on a broad host, or has heavy tails or a bent ridge.
    """
    dim, point = target.dim, peak.points[0]
    directions = rng.standard_normal((PROBE_RAYS // 2, dim))
    directions = (
        np.vstack([directions, -directions])
        / np.tile(np.linalg.norm(directions, axis=1), 2)[:, None]
    )
    radii = 2 * (np.sqrt(dim) + 2) * 2.0 ** np.arange(PROBE_DOUBLINGS)
    offsets = radii[:, None, None] * (directions @ peak.factors[0].T)
    reach = np.where(target.space.is_bare, np.inf, np.abs(point) + 4)
    in_prior = np.all(np.abs(point + offsets) < reach, axis=2)
    log_mass = np.full(in_prior.shape, -np.inf)
    if in_prior.any():
        log_mass[in_prior] = along(target, peak.points, offsets[in_prior][None])[0]
    log_mass += dim * (np.log(radii / np.sqrt(dim))[:, None] + 0.5) - peak.heights[0]
    # A host of another shape looks far lighter along a ray than it is, but its mass still rises.
    rises = (np.diff(log_mass, axis=0) > 1) & (log_mass[1:] > -PROBE_MARGIN - 2 * dim)
    return not (np.any(log_mass > -PROBE_MARGIN) or rises.any())
