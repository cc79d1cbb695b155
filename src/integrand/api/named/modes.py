"""Modes of the posterior and of the likelihood."""

from __future__ import annotations

import warnings

import numpy as np

from integrand.api.named.searching import modes_of, require_search, unbounded_chart
from integrand.api.options import require_positive
from integrand.api.result import quietly
from integrand.api.running import Run, Seed, Start, running
from integrand.errors import AccuracyWarning
from integrand.latent.marginal import MarginalModel
from integrand.methods import likelihood
from integrand.model.charts import NamedScale, Unweighted
from integrand.model.model import Model
from integrand.records import Mode
from integrand.run.charted import charted
from integrand.run.executors import Workers
from integrand.run.target import Target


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
    with running(model, rng, progress, max_calls, max_seconds, workers, takes_wide=True) as run:
        if run.target.dim == 0:
            modes = [_without_parameters(run.target, scale)]
        else:
            modes = modes_of(run, scale, start, n_starts, thorough=True).records()
    _warn_if_unsettled(model, modes)
    return modes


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
        If the maximum is on a bound. The record lists those entries in `on_boundary`. Also
        if the quadrature over the latents of a model from `marginalize` has not settled there.
    """
    require_search(scale, n_starts)
    with running(model, rng, progress, max_calls, max_seconds, workers, takes_wide=True) as run:
        mode = _maximum(run, scale, start, n_starts)
    _warn_if_unsettled(model, [mode])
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
    require_search("natural", n_starts)
    with running(model, rng, progress, max_calls, max_seconds, workers, takes_wide=True) as run:
        mode = _maximum(run, "natural", start, n_starts)
    _warn_if_unsettled(model, [mode])
    return float(len(mode.order) * np.log(n_obs) - 2 * mode.log_density)


def _maximum(run: Run, scale: NamedScale, start: Start, n_starts: int | None) -> Mode:
    chart, hints = unbounded_chart(run.target.model, Unweighted), run.hints(start)
    surface = charted(run.target, chart, with_prior=False)
    if surface.dim == 0:
        return _without_parameters(surface, scale)
    hints = chart.from_standard(hints) if len(hints) else hints
    return likelihood.maximum(surface, chart, scale, n_starts, hints, run.rng)


@quietly
def _warn_if_unsettled(model: Model, modes: list[Mode]) -> None:
    """A `Mode` has no error, which could show that the latents' quadrature ran out of nodes."""
    for mode in modes:
        if isinstance(model, MarginalModel) and model.warn_if_unsettled(mode.point, stacklevel=4):
            return


def _without_parameters(target: Target, scale: NamedScale) -> Mode:
    height = float(target(np.empty((1, 0)))[0])
    return Mode({}, height, height, np.empty((0, 0)), scale, ())
