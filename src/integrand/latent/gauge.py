"""Measure, at given hyperparameters, the inner approximation's bias and the latents' moments.

Small blocks are integrated by a finer rule. For other models, Laplace's value is the limit of the
true one as the density is cooled, so the bias is an integral over temperature (Gelman and Meng
1998, Stat. Sci. 13, 163), and its gradient is a posterior mean by Fisher's identity. Control
variates from integration by parts (Mira, Solgi and Imparato 2013, Stat. Comput. 23, 653) take out
all of the noise that a normal density would give, so a few draws are enough.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from integrand.latent.chains import Chains
from integrand.latent.inner import Inner, Solution
from integrand.latent.joint import CALL_OVERHEAD
from integrand.records import Array

# Radau's rule on (0, 1]. The integrand is nearly constant, and the last node also gives the draws.
TEMPERATURES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
WEIGHTS = np.array([(16 - 6**0.5) / 36, (16 + 6**0.5) / 36, 1 / 9])
# Its error, of degree five, is taken as a quarter of what the term of degree two adds.
_FIRST = 0.5 / (1 - TEMPERATURES[0])
DOUBT_WEIGHTS = (WEIGHTS - [_FIRST, 0.0, 1 - _FIRST]) / 4
TURNS = (2, 2, 4)
# Without a cheap Hessian the bias has no control variate, and more draws make up for that.
MORE_TURNS = (12, 12, 12)
POWERS = 4
# With fewer draws, a reading's moments mean something only in an average.
SHARP_DRAWS = 40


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
        self._turns = TURNS if inner.traced.has_cheap_hessian else MORE_TURNS
        self.is_sharp = not self.is_sampled or inner.joint.batch * self._turns[-1] >= SHARP_DRAWS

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
        offset = self.chains[-1].run(solution, 1, 1, rng).offset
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
        joint, factor, slopes = self.inner.traced, self.inner.factor, []
        covariance = factor.covariance()
        weights = joint.layout.multiplicity * covariance
        # How the trace of the covariance times the precision changes with the latents.
        tilt = factor.solve(joint.pull_back(solution.hyper, solution.mode.point, weights)[1])
        for chains, turns in zip(self.chains, self._turns, strict=True):
            drawn = chains.run(solution, joint.batch, turns, rng)
            terms = (np.vecdot(drawn.offset, drawn.gradient) / 2 - drawn.rise) / chains.temperature
            if joint.has_cheap_hessian:
                points = solution.mode.point + drawn.offset
                bend = joint.layout.size - joint.weighted_precision(
                    solution.setting, points, weights
                )
                # This has mean zero, and is three times the density's cubic term to first order.
                cubic = np.vecdot(drawn.position - drawn.force, drawn.force) - bend
                terms -= (cubic + drawn.gradient @ tilt) / 6
            slopes.append(terms.mean() / chains.temperature)
        # Where the density is normal, a Newton step back to the mode equals the offset.
        echo = drawn.offset - factor.spread(drawn.force)
        gradient = self._bias_gradient(solution, drawn.offset, echo)
        moments = self._moments(solution, centre, drawn.offset, echo, covariance)
        return Reading(WEIGHTS @ slopes, DOUBT_WEIGHTS @ slopes, gradient, centre, moments)

    def _bias_gradient(self, solution: Solution, offsets: Array, echoes: Array) -> Array:
        """The mean gradient in the hyperparameters, less its expansion, whose mean is Laplace's."""
        joint, hyper, point = self.inner.traced, solution.hyper, solution.mode.point
        rows, columns = joint.layout.rows, joint.layout.columns
        pairs = zip(offsets, echoes, strict=True)
        products = sum(a[rows] * b[columns] + b[rows] * a[columns] for a, b in pairs)
        weights = -joint.layout.multiplicity * products / (4 * len(offsets))
        by_hyper, by_mode = joint.pull_back(hyper, point, weights)
        moved = joint.mixed(hyper, point, self.inner.factor.solve(by_mode) + echoes.mean(0))
        return joint.hyper_gradient(hyper, point + offsets).mean(0) - by_hyper - moved

    def _moments(
        self, solution: Solution, centre: Array, offsets: Array, echoes: Array, covariance: Array
    ) -> Array:
        joint, point = self.inner.traced, solution.mode.point
        variance = covariance[joint.layout.diagonal]
        step = 1e-3 * np.sqrt(variance)
        stretch = np.subtract(*joint.natural(np.array([point + step, point - step]))) / (2 * step)
        moments = _power_sums(joint.natural(point + offsets) - centre, 1 / len(offsets))
        # Each of these has mean zero, and is nearly the deviation of its power of the offset.
        square = offsets * offsets
        controls = [
            echoes,
            offsets * echoes - variance,
            square * echoes + 2 * variance * (echoes - offsets),
            (square + 3 * variance) * offsets * echoes - 3 * variance * (square + variance),
        ]
        return moments - [stretch ** (k + 1) * each.mean(0) for k, each in enumerate(controls)]


def _power_sums(offsets: Array, weights: Array | float) -> Array:
    sums, terms = [], np.where(weights == 0, 0, weights * offsets)
    for _ in range(POWERS):
        sums.append(terms.sum(0))
        terms = terms * offsets
    return np.array(sums)
