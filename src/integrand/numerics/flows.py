"""Fit one bent component to weighted points (n, d)."""

from __future__ import annotations

import numpy as np

from integrand.numerics.autoregression import fit_autoregression
from integrand.numerics.marginals import fit_marginals
from integrand.numerics.mixture import Layer, Mixture
from integrand.records import Array

ROTATION_ITERATIONS = 20


def fit_flow(normal: Mixture, points: Array, weights: Array, *, rotate: bool) -> Mixture:
    """Bend a normal that was fitted to the points: first its ridges, then its marginals.

    The bends follow the coordinate axes, where most models have their structure. With `rotate`,
    they follow the least normal directions instead.
    """
    weights, factor = weights / weights.sum(), normal.factors[0]
    mean = weights @ points
    centred = np.ascontiguousarray((points - mean).T)
    if rotate:
        frame = factor @ np.linalg.cholesky(_scatter(normal.whiteners[0] @ centred, weights))
        frame = frame @ _least_normal_axes(np.linalg.inv(frame) @ centred, weights).T
    else:
        frame = np.diag(np.sqrt(centred**2 @ weights))
    whitener = np.linalg.inv(frame)
    x, relative = whitener @ centred, whitener @ factor
    layers: list[Layer] = []
    covariance = relative @ relative.T + 1e-13 * np.eye(len(x))
    if len(x) > 1 and (autoregression := fit_autoregression(x, weights, covariance)):
        layers.append(autoregression)
        x = autoregression.forward(x)[0]
    return Mixture.single(mean, frame, (*layers, fit_marginals(x, weights)))


def _scatter(x: Array, weights: Array) -> Array:
    return (x * weights) @ x.T + 1e-12 * np.eye(len(x))


def _least_normal_axes(x: Array, weights: Array) -> Array:
    """Orthonormal rows along which whitened points (d, n) are skewed, flat or heavy-tailed.

    This is FastICA with an odd and an even contrast (Hyvarinen 1999, IEEE Trans. Neural Netw. 10,
    626). It starts from the axes of the third moments, which also show bends and funnels.
    """
    bounded = np.clip(x, -4, 4)
    slices = ((bounded * (row * weights)) @ bounded.T for row in bounded)
    axes = np.linalg.eigh(sum(third @ third for third in slices))[1].T
    for _ in range(ROTATION_ITERATIONS):
        u = axes @ x
        bump = np.exp(-0.5 * u * u)
        odd = 7.41 * ((u * bump) @ weights)[:, None]
        even = 33.7 * (bump @ weights - np.sqrt(0.5))[:, None]
        slope = bump * (odd * (1 - u * u) - even * u)
        curvature = (-u * slope - bump * (2 * odd * u + even)) @ weights
        left, _, right = np.linalg.svd((slope * weights) @ x.T - (curvature[:, None] - 1e-3) * axes)
        axes = left @ right
    return axes
