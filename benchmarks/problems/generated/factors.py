"""Factor analysis with one factor, whose loadings have an arbitrary sign."""

from __future__ import annotations

import numpy as np
from scipy import interpolate, special, stats

from ..common import LOG_2PI, Problem
from .draws import draw_count, draw_dim, log_uniform, scale_prior
from .quadrature import integrate


def one_factor(rng):
    """Rows are N(0, loadings loadings' + noise^2 I). The loadings' direction integrates out."""
    features, rows = draw_dim(rng, 3, 30) - 1, draw_count(rng, 15, 200)
    strength = log_uniform(rng, 0.8, 4) / np.sqrt(features)
    y = np.outer(rng.normal(size=rows), rng.normal(0, strength, features))
    y += rng.normal(size=y.shape)
    scatter, loading_sd = y.T @ y, strength * log_uniform(rng, 1, 4)
    eigenvalues, eigenvectors = np.linalg.eigh(scatter)
    noise_prior = scale_prior(rng, 1.0)

    def log_density(xp, length_squared, noise, misfit_across, along):
        """From the sums of squares across the loadings' direction and along it."""
        variance = noise**2 + length_squared
        log_volume = xp.log(variance) + 2 * (features - 1) * xp.log(noise) + features * LOG_2PI
        return -0.5 * (rows * log_volume + misfit_across / noise**2 + along / variance)

    def log_likelihood(xp, loadings, noise):
        length_squared = xp.sum(loadings**2, -1)
        along = xp.sum(loadings @ scatter * loadings, -1) / xp.maximum(length_squared, 1e-30)
        return log_density(xp, length_squared, noise, eigenvalues.sum() - along, along)

    log_average = log_sphere_average(eigenvalues[-1] - eigenvalues)

    def given(length, noise):
        best = log_density(np, length**2, noise, eigenvalues[:-1].sum(), eigenvalues[-1])
        return best + log_average(length**2 / (2 * noise**2 * (noise**2 + length**2)))

    grid = integrate(given, [stats.chi(features, scale=loading_sd), noise_prior])
    length, noise = grid.nodes
    # The barrier between the signs: turning the loadings to the second eigenvector, or shrinking.
    barrier = np.diff(eigenvalues)[-1] * length**2 / (2 * noise**2 * (noise**2 + length**2))
    separated = grid.mean(np.exp(-barrier)) < 1e-5

    def mode_of(xp, loadings, **_):
        return (loadings @ eigenvectors[:, -1] > 0) * 1

    return Problem(
        "hard",
        {"loadings": stats.norm(np.zeros(features), loading_sd), "noise": noise_prior},
        log_likelihood,
        grid.log_evidence,
        "direction by a contour integral, length and noise on a grid",
        means={"loadings": np.zeros(features), "noise": grid.mean(noise)},
        shares=(0.5, 0.5) if separated else (),
        mode_of=mode_of if separated else None,
    )


def log_sphere_average(gaps):
    """The function c -> log mean of exp(-c sum(gaps u^2)) over unit vectors u, for min(gaps) = 0.

    The mean is Gamma(p/2) times the inverse Laplace transform, at 1, of prod(s + c gaps)^(-1/2).
    The contour is a parabola through the saddle point, where the trapezoid rule converges fast.
    """
    log_c = np.linspace(-14, 14, 281) - np.log(gaps.max())
    shifts = np.exp(log_c)[:, None] * gaps
    saddle = np.full((len(log_c), 1), 0.5)
    for _ in range(40):
        saddle = saddle * np.sum(0.5 / (saddle + shifts), 1, keepdims=True)
    t, step = np.linspace(0, 6, 61, retstep=True)
    root = np.sqrt(saddle + 1) + 1j * t
    log_terms = root**2 - 0.5 * np.log(root[..., None] ** 2 + shifts[:, None]).sum(-1)
    peak = log_terms[:, 0].real
    integral = np.trapezoid((root * np.exp(log_terms - peak[:, None])).real, dx=step)
    log_mean = special.gammaln(len(gaps) / 2) + peak + np.log(2 / np.pi * integral)
    spline = interpolate.CubicSpline(log_c, log_mean)
    # Below the table the mean is 1. Above it the noise is so small that the likelihood is nil.
    return lambda c: spline(np.clip(np.log(c), log_c[0], log_c[-1]))
