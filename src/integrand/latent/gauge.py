"""Measure, at given hyperparameters, the inner approximation's bias and the latents' moments.

Small blocks are integrated by a finer rule. For other models, Laplace's value is the limit of the
true one as the density is cooled, so the bias is an integral over temperature (Gelman and Meng
1998, Stat. Sci. 13, 163), and its gradient is a posterior mean by Fisher's identity.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from integrand.latent.chains import Chains, Turn
from integrand.latent.inner import Inner, Solution
from integrand.latent.joint import CALL_OVERHEAD
from integrand.records import Array

# Radau's rule on (0, 1]. The integrand is nearly constant, and the last node also gives the draws.
TEMPERATURES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
WEIGHTS = np.array([(16 - 6**0.5) / 36, (16 + 6**0.5) / 36, 1 / 9])
# Half of its difference from the straight line through the outer nodes: a generous bound.
_FIRST = 0.5 / (1 - TEMPERATURES[0])
DOUBT_WEIGHTS = (WEIGHTS - [_FIRST, 0.0, 1 - _FIRST]) / 2
TURNS = (3, 3, 5)
# The cubic term of the density is measured at this share of a twin's offset.
NEAR = 0.25
POWERS = 4


class Reading(NamedTuple):
    """An unbiased reading, but for `doubt`, whose mean over readings bounds what bias is left."""

    bias: float  # the true log integral, less the approximation
    doubt: float
    gradient: Array  # of the bias, in the hyperparameters' entries
    centre: Array  # the latents at the mode, as declared
    moments: Array  # (POWERS, size), about the centre


class Gauge:
    """Takes readings of an inner problem under the rule with the given nodes."""

    def __init__(self, inner: Inner, nodes: int | None) -> None:
        self.inner, self.nodes = inner, nodes
        self.chains = [Chains(inner, temperature) for temperature in TEMPERATURES]
        self.is_sampled = not inner.joint.layout.has_small_blocks

    @property
    def work(self) -> float:
        """About how many numbers the chains have handled."""
        joint = self.inner.joint
        each = joint.cost + CALL_OVERHEAD / joint.batch
        return each * sum(chains.evaluations for chains in self.chains)

    @property
    def rejected(self) -> float:
        """The largest share of moves that the chains have refused at one temperature."""
        return max(float(np.mean(chains.rejections or [0])) for chains in self.chains)

    def read(self, solution: Solution, rng: np.random.Generator) -> Reading:
        centre = self.inner.traced.natural(solution.mode.point[None])[0]
        if self.is_sampled:
            return self._by_chains(solution, centre, rng)
        return self._by_quadrature(solution, centre)

    def draw(self, solution: Solution, rng: np.random.Generator) -> Array:
        """One draw of the latents, as declared."""
        offset = self.chains[-1].run(solution, 1, 1, rng)[0].offset
        return self.inner.traced.natural(solution.mode.point + offset)[0]

    def _by_quadrature(self, solution: Solution, centre: Array) -> Reading:
        inner, quadrature = self.inner, self.inner.quadrature(solution)
        fine = quadrature.rule(None, finer_than=self.nodes or 0)
        bias, gradient = 0.0, np.zeros(len(solution.hyper))
        if self.nodes is not None:
            own = inner.rule(solution, self.nodes)
            bias = inner.value(solution, fine) - inner.value(solution, own)
            gradient = inner.gradient(solution, fine) - inner.gradient(solution, own)
        moments = np.zeros((POWERS, len(centre)))
        for points, shares in quadrature.shares(fine):
            offsets = inner.traced.natural(points) - centre
            moments += _power_sums(offsets, shares[:, inner.joint.layout.block])
        return Reading(bias, abs(fine.change), gradient, centre, moments)

    def _by_chains(self, solution: Solution, centre: Array, rng: np.random.Generator) -> Reading:
        joint, slopes = self.inner.traced, []
        for chains, turns in zip(self.chains, TURNS, strict=True):
            states = chains.run(solution, joint.batch, turns, rng)
            drawn = Turn(*map(np.concatenate, zip(*states, strict=True)))
            slopes.append(self._slope(solution, drawn, chains.temperature))
        covariance = self.inner.factor.covariance()
        gradient = self._true_gradient(solution, drawn, covariance)
        gradient -= self.inner.gradient(solution, None)

        point, variance = solution.mode.point, covariance[joint.layout.diagonal]
        step = 1e-3 * np.sqrt(variance)
        stretch = np.subtract(*joint.natural(np.array([point + step, point - step]))) / (2 * step)
        moments = _power_sums(joint.natural(point + drawn.offset) - centre, 1.0)
        moments = (moments - _power_sums(stretch * drawn.twin, 1.0)) / len(drawn.twin)
        variance = variance * stretch**2
        moments[1::2] += variance, 3 * variance**2
        return Reading(WEIGHTS @ slopes, DOUBT_WEIGHTS @ slopes, gradient, centre, moments)

    def _slope(self, solution: Solution, drawn: Turn, temperature: float) -> float:
        """The derivative of the bias in the temperature."""
        mode, near = solution.mode, NEAR * drawn.twin

        def statistic(offset: Array) -> Array:
            value, gradient = self.inner.traced.with_gradient(solution.setting, mode.point + offset)
            return np.vecdot(offset, gradient) / 2 - (value - mode.value)

        # The odd part has mean zero at the twins, and nearly all of the variance at the draws.
        odd = (statistic(near) - statistic(-near)) / (2 * NEAR**3)
        own = np.vecdot(drawn.offset, drawn.gradient) / 2 - drawn.rise
        return float(np.mean(own - np.where(np.isfinite(odd), odd, 0))) / temperature**2

    def _true_gradient(self, solution: Solution, drawn: Turn, covariance: Array) -> Array:
        """The mean gradient in the hyperparameters, less the noise of its expansion at the twins."""
        joint, hyper, point = self.inner.traced, solution.hyper, solution.mode.point
        layout, twins = joint.layout, drawn.twin
        gradients = joint.hyper_gradient(hyper, np.vstack([point, point + drawn.offset]))
        products = sum(twin[layout.rows] * twin[layout.columns] for twin in twins) / len(twins)
        weights = -0.5 * layout.multiplicity * (products - covariance)
        quadratic = joint.pull_back(hyper, point, weights)[0] - gradients[0]
        return gradients[1:].mean(0) - joint.mixed(hyper, point, twins.mean(0)) - quadratic


def _power_sums(offsets: Array, weights: Array | float) -> Array:
    sums, terms = [], np.where(weights == 0, 0, weights * offsets)
    for _ in range(POWERS):
        sums.append(terms.sum(0))
        terms = terms * offsets
    return np.array(sums)
