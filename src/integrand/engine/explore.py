"""Find where the mass is, in two independent ways: by climbing and by tempering."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from integrand.engine import rays
from integrand.engine.cover import Cover
from integrand.engine.folding.folded import Folded, folded
from integrand.engine.integrable import require_integrable
from integrand.engine.mirrors import climb_mirrors, climb_reflections
from integrand.engine.reference import first_draws, reference
from integrand.engine.ripples import Ripples, pinned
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
# Scans along rippling coordinates are repeated for at most this many calls for each dimension.
SCAN_CALLS = 20_000


@dataclass(frozen=True)
class Survey:
    """What exploration found."""

    source: Mixture
    search: Search
    cloud: Cloud | None
    smallest_basin: float
    rippling: tuple[int, ...] = ()  # the coordinates along which the likelihood ripples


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
    spare = effort * min(200 + 20 * dim**2, 1000 if target.has_gradient else 20_000)
    most = effort * 10_000 * (1 if target.has_gradient else dim)
    cover = Cover(search, starts, heights)
    ripples = Ripples(search, starts, rng)
    cover.begin()
    ripples.follow(effort * SCAN_CALLS * dim)
    cover.finish(spare, most, heeds_light=not ripples.axes)
    ripples.follow(effort * SCAN_CALLS * dim)
    if not len(search.peaks):
        raise UnreliableError("Every climb towards a mode overflowed. Check the model's scales.")
    require_integrable(target, search.peaks[np.argsort(-search.peaks.heights)[:1]])
    if cover.doubts and not ripples.axes:
        climb_reflections(search)
    return (
        Survey(source, search, None, cover.smallest_basin, tuple(sorted(ripples.axes))),
        starts,
        heights,
    )


def explore(
    target: Target,
    n_starts: int | None,
    hints: Array,
    rng: np.random.Generator,
    *,
    folds: bool = False,
) -> Survey:
    """Climb, and temper unless one peak stands alone.

    If `folds`, the survey may be of a folded target, which is then its search's.
    """
    survey, starts, heights = search_modes(target, n_starts, hints, rng)
    search = survey.search
    is_rugged = len(search.peaks) > len(search.relevant) or survey.rippling
    if folds and (fold := folded(target, search.sound, rng, ripples=bool(survey.rippling))):
        points, anew = fold.pieces(search.relevant, rng), Search(fold, ~target.space.is_bare)
        rows = np.isfinite(found := fold(points))
        if rows.any() and anew.climb_from(points[rows], found[rows]):
            target, search, survey = fold, anew, replace(survey, search=anew)
    is_plain = not is_rugged and len(search.peaks) == 1 and search.peaks.arrived[0]
    if not np.isfinite(heights).any() or (
        is_plain and rays.stands_alone(target, search.peaks, rng)
    ):
        return survey

    if not (isinstance(target, Folded) and target.labels):
        climb_mirrors(search)
    target.enter("tempering")
    effort = (n_starts or default_starts(target.dim)) / default_starts(target.dim)
    particles = int(max(effort, 0.5) * np.clip(10 * target.dim, 128, 320))
    source = survey.source
    if survey.rippling:
        source = pinned(source, search.sound[:1], survey.rippling)
        starts = source.draw(len(starts), rng)
        heights = target(starts)
    elif isinstance(target, Folded):
        starts, heights = target.fold(starts, heights, rng)
    cloud = temper(target, source, starts, heights, particles, rng)
    for _ in range(4):
        rows = unexplained(search, cloud.points, cloud.log_density)[:CLIMBS_FROM_CLOUD]
        if len(rows) == 0 or not search.climb_from(cloud.points[rows], cloud.log_density[rows]):
            break
    return replace(survey, cloud=cloud)


def unexplained(search: Search, points: Array, log_density: Array) -> Array:
    """The distinct points that are far denser than the peaks predict, the worst first."""
    peaks = search.relevant
    excess = log_density - as_mixture(peaks).log_density(points) - log_sum_exp(peaks.log_masses)
    rows = np.unique(-excess, return_index=True)[1]
    return rows[excess[rows] > SURPRISE]
