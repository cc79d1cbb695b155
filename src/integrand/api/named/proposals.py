"""Draws from whatever a user offers as a proposal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from integrand.api.result import Result
from integrand.errors import ModelError, OptionError
from integrand.model.charts import Natural, ScaleChart, log_volume
from integrand.model.declare import as_parameter
from integrand.model.entries import shapes_of
from integrand.model.model import Model
from integrand.model.parameter import log_standard_normal
from integrand.model.points import require_known
from integrand.numerics.clusters import fit_normal
from integrand.numerics.mixture import Mixture
from integrand.records import Array, Values


class Proposed(NamedTuple):
    """Standard points, NaN outside the supports, and the proposal's log density in them."""

    points: Array
    log_density: Array
    label: str


def proposed(model: Model, proposal: Any, count: int, rng: np.random.Generator) -> Proposed:
    if isinstance(proposal, Result):
        return Proposed(*_from_result(model, proposal, count, rng), proposal.method)
    if isinstance(proposal, str):
        if proposal != "prior":
            raise OptionError(f"The only proposal by name is 'prior', not {proposal!r}.")
        _require_priors(model.bare_names)
        points = rng.standard_normal((count, model.space().dim))
        return Proposed(points, log_standard_normal(points).sum(1), "the prior")

    chart = ScaleChart(model, Natural)
    if isinstance(proposal, Mapping):
        require_known(proposal, model.parameters)
        _require_priors([name for name in chart.model.bare_names if name not in proposal])
        parts = [
            _free_entries(name, proposal.get(name, prior), prior.support.size, count, rng)
            for name, prior in chart.model.parameters.items()
        ]
    else:
        parts = [_free_entries("the model", proposal, chart.dim, count, rng)]
    entries, log_densities = zip(*parts, strict=True)
    values = chart.values((np.hstack(entries) - chart.centre) / chart.spread)
    return Proposed(*_located(model, values, np.sum(log_densities, axis=0)), "a given proposal")


def _require_priors(bare: list[str]) -> None:
    if bare:
        raise OptionError(
            f"{bare} have no declared prior to draw from. Give a proposal for them, such as a "
            "SciPy distribution or the result of laplace."
        )


def _free_entries(
    owner: str, distribution: Any, size: int, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draws (count, size) and their log density."""
    try:
        law = as_parameter(owner, distribution)
    except ModelError:
        law = None
    if law is not None and law.has_prior:
        # A scalar distribution serves for every entry.
        copies = size if law.support.shape == () else 1
        draws = law.transform(rng.standard_normal((count * copies, law.support.size)))[0]
        entries, log_density = (
            draws.reshape(len(draws), -1)[:, law.support.free],
            law.log_prior(draws),
        )
    elif (
        hasattr(distribution, "rvs")
        and hasattr(distribution, "logpdf")
        and not callable(distribution)
    ):
        entries = np.asarray(distribution.rvs(size=count, random_state=rng), dtype=float)
        log_density = np.asarray(distribution.logpdf(entries), dtype=float)
    else:
        raise OptionError(
            f"The proposal for {owner} is {distribution!r}. Give a Result, 'prior', a frozen "
            "continuous distribution with rvs and logpdf, or a mapping from names to those."
        )
    if entries.size != count * size:
        raise OptionError(
            f"The proposal draws {entries.size // count} entries, but {owner} has {size} free ones."
        )
    return entries.reshape(count, size), log_density.reshape(count, -1).sum(1)


def _from_result(
    model: Model, result: Result, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    if (shapes := shapes_of(model.parameters)) != shapes_of(result.model.parameters):
        raise OptionError(f"The proposal is a result for other parameters than {shapes}.")

    def draw(mixture: Mixture) -> tuple[Array, Array]:
        points = mixture.from_uniform(rng.random((count, mixture.dim + 1)))
        return points, mixture.log_density(points)

    outcome = result._outcome
    if (approximation := outcome.approximation) is not None:
        chart, (points, log_density) = approximation.chart, draw(approximation.bumps)
        return _located(model, chart.values(points), log_density - chart.log_jacobian(points))
    if outcome.proposal is None:
        points = model.space().invert(result.points)
        used = np.isfinite(points).all(1)
        return draw(fit_normal(points[used], result.weights[used], np.ones(points.shape[1])))
    points, log_density = draw(outcome.proposal)
    if result.model is model:
        return points, log_density
    values = result.model.space().values(points)
    return _located(model, values, log_density - log_volume(result.model, points))


def _located(model: Model, values: Values, log_density: Array) -> tuple[Array, Array]:
    """Values and their log density as declared, carried to standard coordinates."""
    space = model.space()
    inside = np.isfinite(log_density)
    for name, parameter in model.parameters.items():
        inside &= np.isfinite(parameter.support.unconstrain(values[name])).all(1)
    points, log_volumes = np.full((len(inside), space.dim), np.nan), np.zeros(len(inside))
    if inside.any():
        points[inside] = space.invert({name: value[inside] for name, value in values.items()})
        inside &= np.isfinite(points).all(1)
        log_volumes[inside] = log_volume(model, points[inside])
    return points, log_density + log_volumes
