"""Interpolate a smooth function from its values and gradients.

This is gradient-enhanced kriging (Morris, Mitchell and Ylvisaker 1993, Technometrics 35, 243), with
an inverse multiquadric kernel.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from integrand.records import Array


class Kriging:
    """Follows the values (n,) and gradients (n, d) at points (n, d), and fades far away.

    `nuggets` are the noise of each, as shares of the kernel's variance.
    """

    def __init__(
        self,
        points: Array,
        values: Array,
        gradients: Array,
        length: float,
        nuggets: tuple[float, float],
    ) -> None:
        (count, dim), self.length, self.points = points.shape, length, points / length
        gaps = self.points[:, None] - self.points
        kernel = (1 + np.vecdot(gaps, gaps)) ** -0.5
        across = (kernel[:, :, None] ** 3 * gaps).reshape(count, -1)
        within = np.einsum("ij,ab->iajb", kernel**3, np.eye(dim))
        within -= 3 * np.einsum("ij,ija,ijb->iajb", kernel**5, gaps, gaps)
        system = np.block([[kernel, across], [across.T, within.reshape(count * dim, -1)]])
        system[np.diag_indices_from(system)] += np.repeat(nuggets, [count, count * dim])
        solved = linalg.cho_solve(linalg.cho_factor(system), np.append(values, gradients * length))
        self.on_values, self.on_gradients = solved[:count], solved[count:].reshape(count, dim)

    def __call__(self, points: Array) -> Array:
        points = points / self.length
        kernel = 1 / np.sqrt(1 + cdist(points, self.points, "sqeuclidean"))
        slopes = points @ self.on_gradients.T - np.vecdot(self.points, self.on_gradients)
        return kernel @ self.on_values + np.vecdot(kernel * kernel * kernel, slopes)
