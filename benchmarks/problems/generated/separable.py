"""Models that are linear in their weights once one or two other parameters are fixed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ..common import LOG_2PI, Problem, normal
from .quadrature import integrate


@dataclass(frozen=True)
class Separable:
    """y = design(...) @ weights + noise. Each channel, a column of y, has weights of its own."""

    design: Callable[..., Any]  # (xp, nonlinear parameters by name) -> (..., rows, columns)
    y: np.ndarray
    weight_sd: float
    priors: dict[str, Any]  # of the nonlinear parameters, and of "noise" if that is unknown
    noise: float | None = None

    def log_likelihood(self, xp, weights, noise=None, **nonlinear):
        matrix = xp.reshape(weights, (*weights.shape[:-1], -1, self.y.shape[1]))
        sd = self.noise if noise is None else noise[..., None, None]
        return xp.sum(normal(xp, self.y, self.design(xp, **nonlinear) @ matrix, sd), (-2, -1))

    def normal_equations(self, nonlinear):
        repeats = ...
        if len(nonlinear) == 1:  # a grid repeats each value at every noise level
            ((name, values),) = nonlinear.items()
            distinct, repeats = np.unique(values, return_inverse=True)
            nonlinear = {name: distinct}
        x = self.design(np, **nonlinear)
        across = np.swapaxes(x, -1, -2)
        return (across @ x)[repeats], (across @ self.y)[repeats]

    def given(self, *values):
        """The log evidence and the mean weights, at flat arrays of the other parameters."""
        nonlinear = dict(zip(self.priors, values, strict=False))
        variance = np.broadcast_to(nonlinear.pop("noise", self.noise), values[0].shape) ** 2
        gram, projection = self.normal_equations(nonlinear)
        (rows, channels), columns = self.y.shape, gram.shape[-1]
        gram = gram + (variance / self.weight_sd**2)[:, None, None] * np.eye(columns)
        weights = np.linalg.solve(gram, projection)
        misfit = np.sum(self.y**2) - np.sum(weights * projection, (1, 2))
        log_volume = (
            np.linalg.slogdet(gram)[1]
            + (rows - columns) * np.log(variance)
            + 2 * columns * np.log(self.weight_sd)
        )
        log_evidence = -0.5 * (misfit / variance + channels * (log_volume + rows * LOG_2PI))
        return log_evidence, weights.reshape(len(weights), -1)

    def solve(self, cells=8):
        """The problem, and the grid over the parameters in `priors`."""
        grid = integrate(lambda *values: self.given(*values)[0], self.priors.values(), cells)
        weights = grid.mean(self.given(*grid.nodes)[1])
        means = {
            name: grid.mean(nodes) for name, nodes in zip(self.priors, grid.nodes, strict=False)
        }
        problem = Problem(
            "hard",
            self.priors | {"weights": stats.norm(np.zeros(len(weights)), self.weight_sd)},
            self.log_likelihood,
            grid.log_evidence,
            "weights in closed form, the rest on a grid",
            means=means | {"weights": weights},
        )
        return problem, grid
