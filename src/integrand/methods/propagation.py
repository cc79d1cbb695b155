"""Expectation propagation (Minka 2001, UAI 17, 362; Gelman et al. 2013, section 13.8)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from integrand.engine.approximation import Approximation
from integrand.errors import OptionError
from integrand.model.charts import ScaleChart
from integrand.model.entries import join_entries
from integrand.model.multivariate import MultivariateNormal
from integrand.model.sites import Sites
from integrand.model.univariate import Normal
from integrand.numerics.bumps import Bumps
from integrand.numerics.line_moments import line_moments
from integrand.records import Array, Check, Outcome
from integrand.run.target import Target

MOST_SWEEPS = 300
# The largest gap between a site's tilted and fitted moments, in standard deviations. The evidence
# is stationary there, so its own error is the square of this.
CONVERGED = 1e-4
# Among many sites each gap is small from the start, so their joint pull must also be below this.
JOINTLY_CONVERGED = 3e-3
# A site that a grid cannot resolve, such as one with jumps, leaves gaps of this size.
GOOD_ENOUGH = 0.02
# The step is halved after a sweep that undoes this share of the last, and otherwise it recovers.
REVERSAL, RECOVERY = 0.5, 1.2
SHORTEST_STEP = 1e-3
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
        target.ledger.spend(len(predictors))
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
        change = np.array(
            [means / variances - fit.means / fit.variances, 1 / variances - 1 / fit.variances]
        )
        is_matched = gaps[-1] < CONVERGED and allowed == GRID_ERROR
        if is_matched and _joint_pull(loadings, fit, change) < JOINTLY_CONVERGED:
            break
        if step < SHORTEST_STEP:
            break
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
    """The log mass, mean and variance of each site times its cavity."""
    curvatures = 0.5 / fit.cavity_variances

    def log_tilted(points: Array) -> Array:
        return log_sites(points) - curvatures * (points - fit.cavity_means) ** 2

    log_masses, *moments = line_moments(log_tilted, fit.means, np.sqrt(fit.variances), allowed)
    return log_masses + np.log(curvatures / np.pi) / 2, moments[0], moments[1]


def _joint_pull(loadings: Array, fit: _Fit, change: Array) -> float:
    """How far a full update of all sites would move the normal, in its standard deviations."""
    shift = fit.factor.T @ (loadings.T @ (change[0] - change[1] * fit.means))
    narrowing = change[1] @ fit.variances / (2 * np.sqrt(len(shift)))
    return float(np.hypot(np.linalg.norm(shift), narrowing))
