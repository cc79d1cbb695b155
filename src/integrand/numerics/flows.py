"""Fit one bent component to weighted points (n, d)."""

from __future__ import annotations

import numpy as np

from integrand.numerics.conditionals import Design, fit_conditionals
from integrand.numerics.marginals import fit_marginals
from integrand.numerics.matching import match_density
from integrand.numerics.mixture import Mixture
from integrand.records import Array

ROTATION_ITERATIONS = 20


class FlowFitter:
    """Bends a normal that was fitted to the points: first its ridges, then its marginals.

    With a `precedence` of the coordinates, the bends follow the coordinate axes, where most models
    have their structure. Without one, they follow the least normal directions. A `peak` lends its
    exact correlations.
    """

    def __init__(
        self,
        normal: Mixture,
        points: Array,
        weights: Array,
        precedence: Array | None,
        peak: Mixture | None = None,
    ) -> None:
        self.weights = weights / weights.sum()
        self.mean = self.weights @ points
        centred = np.ascontiguousarray((points - self.mean).T)
        if precedence is None:
            frame = normal.factors[0] @ np.linalg.cholesky(
                _scatter(normal.whiteners[0] @ centred, self.weights)
            )
            self.frame = frame @ _least_normal_axes(np.linalg.inv(frame) @ centred, self.weights).T
            precedence = np.zeros(normal.dim)
        else:
            self.frame = np.diag(np.sqrt(centred**2 @ self.weights))
        whitener = np.linalg.inv(self.frame)
        relative = whitener @ (peak or normal).factors[0]
        covariance = relative @ relative.T
        covariance += 1e-13 * np.diag(covariance.diagonal())
        self.design = Design(whitener @ centred, self.weights, covariance, precedence)
        self.coefficients = fit_conditionals(self.design, self.weights)

    def by_likelihood(self) -> Mixture:
        """The flow under which the weighted points are likeliest. It sees edges and bumps."""
        layer = self.design.layer(self.coefficients)
        marginals = fit_marginals(
            np.nan_to_num(layer.forward(self.design.x)[0]).clip(-1e3, 1e3), self.weights
        )
        return Mixture.single(self.mean, self.frame, (layer, marginals))

    def by_matching(self, log_density: Array, rows: Array) -> Mixture:
        """The flow that best matches the log density at these rows. It needs far fewer points."""
        layers = match_density(self.design, self.coefficients, log_density, self.weights, rows)
        return Mixture.single(self.mean, self.frame, layers)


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
