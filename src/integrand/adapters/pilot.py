"""The few calls of the likelihood that choose a model's coordinates, before any method runs."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import optimize

from integrand.model.density import Density
from integrand.model.joint import JointSpace
from integrand.records import Array, Values

# Only a rough point is needed, within the bulk of the prior.
CLIMBING_CALLS = 100
FARTHEST, WALL = 6.0, 100.0  # A wall, since with bounds the first step would go to a corner.
MEMORY = 30  # L-BFGS keeps this many steps.
# A normal stand-in hides any other mode from the search, so the likelihood must be concave in that
# variable at this many draws from the prior too.
CONCAVITY_DRAWS = 3
STEP = 1e-4
# Differences of gradients are good to about this share of the largest.
ROUNDING = 1e-6


class Pilot:
    """A likelihood that counts its calls, and the points at which to read its curvature."""

    def __init__(self, space: JointSpace, likelihood: Density) -> None:
        self.space, self._likelihood, self.calls = space, likelihood, 0

    def __call__(self, values: Values, count: int) -> Array:
        self.calls += count
        return self._likelihood(values, count)

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        self.calls += count
        return self._likelihood.with_gradient(values, count)

    @cached_property
    def peak(self) -> Array:
        """Roughly the posterior's mode, in the coordinates that suit the prior."""
        seen = [0.0]

        def loss(z: Array) -> tuple[float, Array]:
            values, log_prior = self.space.transform(z[None])
            log_likelihood, gradients = self.with_gradient(values, 1)
            excess = z - z.clip(-FARTHEST, FARTHEST)
            depth = WALL * excess @ excess - log_prior[0] - log_likelihood[0]
            slope = 2 * WALL * excess - self.space.pull_back(z[None], gradients)[0]
            if not np.isfinite(depth + slope.sum()):
                return max(seen) + 1, 0 * z  # L-BFGS-B would stop at a far larger loss.
            seen.append(depth)
            return depth, slope

        options = {"maxfun": CLIMBING_CALLS, "maxcor": MEMORY}
        start = np.zeros(self.space.dim)
        return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x

    @cached_property
    def points(self) -> list[Values]:
        """The peak and then draws from the prior, each as a batch of one."""
        draws = np.random.default_rng(0).standard_normal((CONCAVITY_DRAWS, self.space.dim))
        return [self.space.values(z[None]) for z in [self.peak, *draws]]


def is_concave(curvatures: list[Array]) -> bool:
    """Whether none of the curvatures at the pilot's points is below zero, beyond rounding."""
    return not any(np.any(c < -ROUNDING * np.abs(c).max()) for c in curvatures)


def repeated(point: Values, count: int) -> Values:
    return {name: np.repeat(value, count, axis=0) for name, value in point.items()}
