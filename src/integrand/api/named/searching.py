"""The search with which several named methods begin."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

import numpy as np

from integrand.adapters.prior_transform import CubeModel
from integrand.api.options import require_choice, require_count
from integrand.api.running import Run, Start
from integrand.engine.explore import explore, search_modes
from integrand.engine.limits import MAX_DIMENSION
from integrand.engine.modes import Modes, is_costly, lone_mode, modes_uphill, smooth_modes
from integrand.engine.wide.modes import wide_modes
from integrand.model.charts import NamedScale, ScaleChart, Scores, Unconstrained
from integrand.model.joint import JointSpace
from integrand.model.model import Model
from integrand.numerics.climb import Summits
from integrand.numerics.clusters import fit_normal
from integrand.records import Array
from integrand.run.target import Target


def require_search(scale: NamedScale, n_starts: int | None) -> None:
    require_choice(get_args(NamedScale), scale=scale)
    if n_starts is not None:
        require_count(n_starts=n_starts)


def unbounded_chart(model: Model, kind: type[Unconstrained] = Unconstrained) -> ScaleChart:
    """Coordinates in which every point is inside the supports."""
    return (Scores if isinstance(model, CubeModel) else ScaleChart)(model, kind)


def modes_of(
    run: Run, scale: NamedScale, start: Start, n_starts: int | None, *, thorough: bool = False
) -> Modes:
    """The modes that climbs find. If `thorough`, tempering looks for more."""
    target, hints = run.target, run.hints(start)
    if is_costly(target, n_starts):
        return lone_mode(target, scale, hints)
    written = _as_written(target)
    if target.dim > MAX_DIMENSION:
        modes = wide_modes(written, scale, n_starts, _carried(hints, target, written), run.rng)
    else:
        if thorough:
            found = explore(target, n_starts, hints, run.rng).search.relevant
        else:
            found = search_modes(target, n_starts, hints, run.rng)[0].search.relevant
        if written is target:
            return smooth_modes(target, scale, found)
        starts = _carried(found.points, target, written)
        modes = modes_uphill(written.on_scale(scale), scale, starts)
    # Only the places and the heights of these are read, so their factors can stay.
    standard = replace(modes.standard, points=_carried(modes.standard.points, written, target))
    return replace(modes, chart=ScaleChart.on(scale, target.model), standard=standard)


def _as_written(target: Target) -> Target:
    """The target without the joint map of a model from another library.

    On a named scale, each gradient through that map costs two mapped points a dimension.
    """
    if not (isinstance(target.space, JointSpace) and target.has_gradient):
        return target
    written = Target(target.model.declared())
    written.ledger = target.ledger
    return written


def _carried(points: Array, source: Target, other: Target) -> Array:
    if source is other or len(points) == 0:
        return points
    return other.space.invert(source.space.values(points))


def lumps_of(run: Run, start: Start, n_starts: int | None) -> Summits:
    """Normals in standard coordinates that roughly cover the mass, the heaviest first.

    The width of an edge or a plateau says nothing, so there tempered particles give the normal.
    """
    survey = explore(run.target, n_starts, run.hints(start), run.rng)
    peaks = survey.search.relevant
    if peaks.arrived.all() or survey.cloud is None:
        return peaks
    points, heights = survey.cloud.points, survey.cloud.log_density
    normal = fit_normal(points, np.ones(len(points)), np.ones(run.target.dim))
    height = np.median(heights - normal.log_density(points)) + normal.log_density(normal.means)
    lumps = Summits(normal.means, height, normal.factors, np.zeros(1, bool)) + peaks[peaks.arrived]
    return lumps[np.argsort(-lumps.log_masses)]
