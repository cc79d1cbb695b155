"""Modes of the posterior and of the likelihood."""

from __future__ import annotations

import warnings
from typing import get_args

import numpy as np

from integrand.adapters.prior_transform import CubeModel
from integrand.api.named.measure import require_choice
from integrand.api.running import Run, Seed, Start, require_count, require_positive, running
from integrand.engine.explore import explore, search_modes
from integrand.engine.modes import Modes, is_costly, lone_mode, smooth_modes
from integrand.errors import AccuracyWarning
from integrand.methods import likelihood
from integrand.model.charts import NamedScale, ScaleChart, Scores, Unconstrained, Unweighted
from integrand.model.model import Model
from integrand.numerics.climb import Summits
from integrand.numerics.clusters import fit_normal
from integrand.records import Mode
from integrand.run.charted import charted
from integrand.run.executors import Workers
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
    if thorough:
        survey = explore(target, n_starts, hints, run.rng)
    else:
        survey = search_modes(target, n_starts, hints, run.rng)[0]
    return smooth_modes(target, scale, survey.search.relevant)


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


def find_modes(
    model: Model,
    *,
    scale: NamedScale = "unconstrained",
    start: Start = None,
    n_starts: int | None = None,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> list[Mode]:
    """The modes of the posterior density, the heaviest first.

    On the `"unconstrained"` scale the density is that of logs, logits and the like, with their
    Jacobian. On the `"natural"` scale it is that of the parameters as declared. The other
    arguments are those of `fit`. It raises `ModelError` if the highest point is no smooth mode.
    On a model from `marginalize`, whose calls are slow, it climbs once unless `n_starts` is given.
    """
    require_search(scale, n_starts)
    with running(model, rng, progress, max_calls, max_seconds, workers) as run:
        if run.target.dim == 0:
            return [_without_parameters(run.target, scale)]
        return modes_of(run, scale, start, n_starts, thorough=True).records()


def maximum_likelihood(
    model: Model,
    *,
    scale: NamedScale = "natural",
    start: Start = None,
    n_starts: int | None = None,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> Mode:
    """The maximum of the likelihood over the parameters' supports. Priors only place the starts.

    The record's `log_density` is the log likelihood there, and its `covariance` is the inverse of
    the observed information on `scale`.

    By default it climbs from three points of the prior, and from more for as long as the climbs
    end at different maxima. With `start`, it climbs from those points alone, and on a model from
    `marginalize` it climbs once. `n_starts` fixes the number of climbs. The other arguments are
    those of `fit`.

    Raises
    ------
    ModelError
        If the likelihood has no maximum, or does not identify a parameter.

    Warns
    -----
    AccuracyWarning
        If the maximum is on a bound. The record lists those entries in `on_boundary`.
    """
    mode = _maximum(model, scale, start, n_starts, rng, progress, max_calls, max_seconds, workers)
    if mode.on_boundary:
        warnings.warn(
            f"The maximum lies on the boundary of {', '.join(mode.on_boundary)}, which therefore "
            "has no standard error. For an estimate inside it, give find_modes a prior from "
            "integrand.boundary_avoiding.",
            AccuracyWarning,
            stacklevel=2,
        )
    return mode


def bic(
    model: Model,
    n_obs: float,
    *,
    start: Start = None,
    n_starts: int | None = None,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> float:
    """The criterion of Schwarz (1978, Annals of Statistics 6, 461), k log n - 2 max log likelihood.

    It differs from -2 log evidence by an amount that does not vanish as `n_obs` grows. The other
    arguments are those of `maximum_likelihood`.
    """
    require_positive(n_obs=n_obs)
    mode = _maximum(
        model, "natural", start, n_starts, rng, progress, max_calls, max_seconds, workers
    )
    return float(len(mode.order) * np.log(n_obs) - 2 * mode.log_density)


def _maximum(
    model: Model,
    scale: NamedScale,
    start: Start,
    n_starts: int | None,
    rng: Seed,
    progress: bool,
    max_calls: int | None,
    max_seconds: float | None,
    workers: Workers,
) -> Mode:
    require_search(scale, n_starts)
    with running(model, rng, progress, max_calls, max_seconds, workers) as run:
        chart, hints = unbounded_chart(model, Unweighted), run.hints(start)
        surface = charted(run.target, chart, with_prior=False)
        if surface.dim == 0:
            return _without_parameters(surface, scale)
        hints = chart.from_standard(hints) if len(hints) else hints
        return likelihood.maximum(surface, chart, scale, n_starts, hints, run.rng)


def _without_parameters(target: Target, scale: NamedScale) -> Mode:
    height = float(target(np.empty((1, 0)))[0])
    return Mode({}, height, height, np.empty((0, 0)), scale, ())
