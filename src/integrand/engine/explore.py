"""Find where the mass is, in two independent ways: by climbing and by tempering."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.engine import rays
from integrand.engine.cover import Cover
from integrand.engine.integrable import require_integrable
from integrand.engine.reference import first_draws, reference
from integrand.engine.ripples import Ripples
from integrand.engine.search import Search, as_mixture
from integrand.engine.temper import Cloud, temper
from integrand.errors import UnreliableError
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import log_sum_exp
from integrand.records import Array
from integrand.run.target import Target

# Particles that no peak explains are climbed from, this many at a time.
CLIMBS_FROM_CLOUD = 8
# A point is unexplained if it is this many nats denser than the peaks' normals predict.
SURPRISE = 3.0


@dataclass(frozen=True)
class Survey:
    """What exploration found."""

    source: Mixture
    search: Search
    cloud: Cloud | None
    smallest_basin: float


def default_starts(dim: int) -> int:
    """Enough to put several in a basin of 1% of the prior. Few dimensions are covered evenly."""
    return min(128 * dim, 512)


def search_modes(
    target: Target, n_starts: int | None, hints: Array, rng: np.random.Generator
) -> tuple[Survey, Array, Array]:
    """Climb from the user's hints and from the prior. Also returns the starts and their heights."""
    target.enter("searching")
    dim, source, search = target.dim, reference(target, rng), Search(target, ~target.space.is_bare)
    count = n_starts or default_starts(dim)
    starts, heights = first_draws(target, source, count, hints, rng)
    if len(hints):
        search.climb_from(hints, target(hints))
    # A climb by differences costs about d^2 calls, and so does adaptation: the search may match it.
    effort = count / default_starts(dim)
    spare = effort * min(200 + 20 * dim**2, 2000 if target.has_gradient else 20_000)
    most = effort * 10_000 * (1 if target.has_gradient else dim)
    cover = Cover(search, starts, heights)
    ripples = Ripples(search, starts, rng)
    cover.begin()
    ripples.follow(2 * most)
    cover.finish(spare, most, heeds_light=not ripples.axes)
    ripples.follow(2 * most)
    if not len(search.peaks):
        raise UnreliableError("Every climb towards a mode overflowed. Check the model's scales.")
    require_integrable(target, search.peaks[np.argsort(-search.peaks.heights)[:1]])
    return Survey(source, search, None, cover.smallest_basin), starts, heights


def explore(target: Target, n_starts: int | None, hints: Array, rng: np.random.Generator) -> Survey:
    survey, starts, heights = search_modes(target, n_starts, hints, rng)
    search = survey.search
    is_plain = len(search.peaks) == 1 and search.peaks.arrived[0]
    if not np.isfinite(heights).any() or (
        is_plain and rays.stands_alone(target, search.peaks, rng)
    ):
        return survey

    target.enter("tempering")
    effort = (n_starts or default_starts(target.dim)) / default_starts(target.dim)
    particles = int(max(effort, 0.5) * np.clip(10 * target.dim, 128, 320))
    cloud = temper(target, survey.source, starts, heights, particles, rng)
    for _ in range(4):
        rows = unexplained(search, cloud.points, cloud.log_density)[:CLIMBS_FROM_CLOUD]
        if len(rows) == 0 or not search.climb_from(cloud.points[rows], cloud.log_density[rows]):
            break
    return Survey(survey.source, search, cloud, survey.smallest_basin)


def unexplained(search: Search, points: Array, log_density: Array) -> Array:
    """The distinct points that are far denser than the peaks predict, the worst first."""
    peaks = search.relevant
    excess = log_density - as_mixture(peaks).log_density(points) - log_sum_exp(peaks.log_masses)
    rows = np.unique(-excess, return_index=True)[1]
    return rows[excess[rows] > SURPRISE]
