"""Expectation propagation (Minka 2001, UAI 17, 362; Gelman et al. 2013, section 13.8)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from integrand.engine.approximation import Approximation
from integrand.errors import OptionError, UnreliableError
from integrand.model.charts import ScaleChart
from integrand.model.density import join_entries
from integrand.model.multivariate import MultivariateNormal
from integrand.model.sites import Sites
from integrand.model.univariate import Normal
from integrand.numerics.bumps import Bumps
from integrand.numerics.weights import log_sum_exp
from integrand.records import Array, Check, Outcome
from integrand.run.target import OutOfCalls, Target

MOST_SWEEPS = 300
# The largest gap between a site's tilted and fitted moments, in standard deviations. The evidence
# is stationary there, so its own error is the square of this.
CONVERGED = 1e-4
# A site that a grid cannot resolve, such as one with jumps, leaves gaps of this size.
GOOD_ENOUGH = 0.02
# The step is halved after a sweep that undoes this share of the last, and otherwise it recovers.
REVERSAL, RECOVERY = 0.5, 1.2
SHORTEST_STEP = 1e-3
# The grid of a site covers its tilted density down to this many nats below the top.
DEPTH = 25.0
REACH = 12.0
FEWEST_INTERVALS, MOST_INTERVALS = 32, 1024
MOST_ZOOMS = 40
BISECTIONS = 24
GRID_ERROR, ROUGH_GRID_ERROR = 1e-5, 0.05


class _Fit(NamedTuple):
    """The normal that the sites imply, in standard coordinates and along each predictor."""

    mean: Array
    factor: Array
    log_integral: float
    means: Array
    variances: Array
    cavity_means: Array
    cavity_variances: Array


def expectation_propagation(target: Target, damping: float, rng: np.random.Generator) -> Outcome:
    """Update all sites at once (van Gerven et al. 2009), until their moments match."""
    sites, dim = _sites_of(target), target.dim
    target.enter("propagating")
    probes = np.vstack([np.zeros(dim), np.eye(dim)])
    entries = join_entries(target.space.values(probes))
    offsets, loadings = sites.design @ entries[0], sites.design @ (entries[1:] - entries[0]).T

    def log_sites(predictors: Array) -> Array:
        if len(predictors) > target.calls_left:
            raise OutOfCalls
        target.ledger.calls += len(predictors)
        return np.fmax(sites.terms(offsets + predictors), -np.inf)

    natural, step, gaps = np.zeros((2, len(offsets))), 1 - damping, [np.inf]
    fit, before = _fitted(loadings, natural), np.zeros(natural.shape)
    assert fit is not None
    for _ in range(MOST_SWEEPS):
        # Early sweeps need only rough moments.
        allowed = float(np.clip(gaps[-1] / 100, GRID_ERROR, ROUGH_GRID_ERROR))
        log_masses, means, variances = _tilted(log_sites, fit, allowed)
        shifts = (means - fit.means) / np.sqrt(fit.variances)
        pulls = np.array([shifts, np.log(variances / fit.variances) / 2])
        gaps.append(float(np.abs(pulls).max()))
        # Each site is scaled so that it and the true one have the same mean under the cavity.
        log_scales = log_masses - _log_normaliser(fit.means, fit.variances)
        log_scales += _log_normaliser(fit.cavity_means, fit.cavity_variances)
        last, log_integral = fit, fit.log_integral + float(log_scales.sum())
        # A pull that undoes the last one means an overshoot.
        is_reversed = np.vdot(pulls, before) < -REVERSAL * np.vdot(before, before)
        step, before = step / 2 if is_reversed else min(RECOVERY * step, 1 - damping), pulls
        if (gaps[-1] < CONVERGED and allowed == GRID_ERROR) or step < SHORTEST_STEP:
            break
        change = np.array(
            [means / variances - fit.means / fit.variances, 1 / variances - 1 / fit.variances]
        )
        while (fit := _fitted(loadings, natural + step * change)) is None:
            step /= 2
        natural += step * change

    chart = ScaleChart(target.model)
    places = chart.from_standard(last.mean + probes @ last.factor.T)
    normal = Bumps.normal(places[0], (places[1:] - places[0]).T)
    method = f"expectation propagation, in {len(gaps) - 1} sweeps"
    remedy = "The sites did not converge. Raise damping, or use fit."
    check = Check(gaps[-1], GOOD_ENOUGH, "gap between tilted and fitted moments", remedy)
    outcome = Approximation(chart, normal).outcome(method, log_integral, rng)
    return replace(outcome, checks={"convergence": check})


def _sites_of(target: Target) -> Sites:
    model = target.model
    if not isinstance(model.likelihood, Sites):
        raise OptionError(
            "expectation_propagation needs a likelihood that factors over linear predictors. Build "
            "the model with integrand.glm, or use laplace or variational."
        )
    for name, parameter in model.parameters.items():
        if not isinstance(parameter, Normal | MultivariateNormal):
            raise OptionError(
                f"expectation_propagation needs a normal prior, and {name!r} has none."
            )
    return model.likelihood


def _log_normaliser(means: Array, variances: Array) -> Array:
    return (np.log(variances) + means**2 / variances) / 2


def _fitted(loadings: Array, natural: Array) -> _Fit | None:
    """The fit for the sites' shifts and precisions, or None if it or a cavity is improper."""
    shifts, precisions = natural
    identity = np.eye(loadings.shape[1])
    try:
        lower = np.linalg.cholesky(identity + (loadings.T * precisions) @ loadings)
    except np.linalg.LinAlgError:
        return None
    factor = linalg.solve_triangular(lower, identity, lower=True).T
    white = factor.T @ (loadings.T @ shifts)
    mean, log_integral = factor @ white, float(white @ white / 2 - np.log(np.diag(lower)).sum())
    # The floor is for a predictor that no parameter moves.
    means, variances = loadings @ mean, np.maximum(((loadings @ factor) ** 2).sum(1), 1e-100)
    cavity_variances = 1 / (1 / variances - precisions)
    if not np.all((cavity_variances > 0) & np.isfinite(cavity_variances)):
        return None
    cavity_means = cavity_variances * (means / variances - shifts)
    return _Fit(mean, factor, log_integral, means, variances, cavity_means, cavity_variances)


def _tilted(
    log_sites: Callable[[Array], Array], fit: _Fit, allowed: float
) -> tuple[Array, Array, Array]:
    """The log mass, mean and variance of each site times its cavity, by the trapezoid rule."""

    def log_tilted(grid: Array) -> Array:
        return log_sites(grid) - (grid - fit.cavity_means) ** 2 / (2 * fit.cavity_variances)

    reach = REACH * np.sqrt(fit.variances)
    low, high = _window(log_tilted, fit.means - reach, fit.means + reach)
    intervals = FEWEST_INTERVALS
    while True:
        grid = np.linspace(low, high, intervals + 1)
        terms = log_tilted(grid)
        terms[[0, -1]] -= np.log(2)
        log_sums = log_sum_exp(terms)
        coarseness = np.abs(log_sum_exp(terms[::2]) + np.log(2) - log_sums).max()
        if coarseness < allowed or intervals >= MOST_INTERVALS:
            break
        intervals *= 2
    weights, spacing = np.exp(terms - log_sums), (high - low) / intervals
    means = (weights * grid).sum(0)
    log_masses = log_sums + np.log(spacing / np.sqrt(2 * np.pi * fit.cavity_variances))
    return log_masses, means, (weights * (grid - means) ** 2).sum(0)


def _window(log_tilted: Callable[[Array], Array], low: Array, high: Array) -> tuple[Array, Array]:
    """The ends of each tilted density's mass.

    A grid zooms in or out until it resolves them, so a site may be far narrower than its cavity or
    far away from it. An end at which the density drops to zero is then placed exactly.
    """
    count = FEWEST_INTERVALS
    for _ in range(MOST_ZOOMS):
        grid, span = np.linspace(low, high, count + 1), high - low
        terms = log_tilted(grid)
        has_mass = terms >= terms.max(0) - DEPTH
        first, last = has_mass.argmax(0), count - has_mass[::-1].argmax(0)
        if not np.any((first == 0) | (last == count) | (last - first < count / 4)):
            break
        low, high = (
            np.where(first == 0, low - span, low + span * (first - 1.5) / count),
            np.where(last == count, high + span, low + span * (last + 1.5) / count),
        )
    else:
        raise UnreliableError(
            "A site's likelihood is zero, infinite or NaN wherever its predictor was tried. Check "
            "the data, or use fit."
        )
    inner = np.take_along_axis(grid, np.array([first, last]), 0)
    outer = np.take_along_axis(grid, beyond := np.array([first - 1, last + 1]), 0)
    is_cliff = np.take_along_axis(terms, beyond, 0) == -np.inf
    for _ in range(BISECTIONS if is_cliff.any() else 0):
        middle = (inner + outer) / 2
        is_zero = log_tilted(middle) == -np.inf
        inner, outer = np.where(is_zero, inner, middle), np.where(is_zero & is_cliff, middle, outer)
    low, high = np.where(is_cliff, inner, outer)
    return low, high
