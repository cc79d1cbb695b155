"""Measure, at given hyperparameters, the inner approximation's bias and the latents' moments.

Small blocks are integrated by a finer rule. For other models, Laplace's value is the limit of the
true one as the density is cooled, so the bias is an integral over temperature (Gelman and Meng
1998, Stat. Sci. 13, 163), and its gradient is a posterior mean by Fisher's identity. Control
variates take out nearly all of the noise, so a few draws are enough.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from integrand.latent.chains import Chains, States
from integrand.latent.controls import Blend, Fields, whole_field_controls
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
MOST_TURNS = 32  # over all temperatures, since a run keeps its draws
# The controls' coefficients are first learnt from a few short runs at each temperature.
PILOT_RUNS, PILOT_TURNS = 3, 4
# A large model's fields serve for this many readings, since its posterior is narrow.
FIELD_LIFE = 16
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


class Gauge(ABC):
    """Takes readings of an inner problem."""

    inner: Inner
    is_sampled = False  # whether readings are noisy
    is_sharp = True  # whether one reading's moments describe a distribution
    work = 0.0  # about how many numbers the sampling has handled
    rejected = 0.0  # the largest share of moves that the chains have refused at one temperature

    @abstractmethod
    def read(self, solution: Solution, rng: np.random.Generator) -> Reading:
        """A reading at the solution's hyperparameters."""

    def aim(self, noise: float, work: float) -> None:  # noqa: B027
        """Try to give later readings this standard deviation, at no more than this work each."""


def gauge_for(inner: Inner, nodes: int | None) -> Gauge:
    """The gauge of the approximation with these nodes."""
    is_grouped = inner.joint.layout.has_small_blocks
    return QuadratureGauge(inner, nodes) if is_grouped else ChainGauge(inner)


class QuadratureGauge(Gauge):
    """Compares a rule with one that has settled."""

    def __init__(self, inner: Inner, nodes: int | None) -> None:
        self.inner, self.nodes = inner, nodes

    def read(self, solution: Solution, rng: np.random.Generator) -> Reading:
        inner, quadrature = self.inner, self.inner.quadrature(solution)
        centre = inner.traced.natural(solution.mode.point[None])[0]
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


class ChainGauge(Gauge):
    """Measures the bias of Laplace's value from exact draws at a few temperatures."""

    is_sampled = True

    def __init__(self, inner: Inner) -> None:
        self.inner, self.chains = inner, [Chains(inner, heat) for heat in TEMPERATURES]
        self._turns = TURNS if inner.traced.has_cheap_hessian else MORE_TURNS
        self._fewest_turns = self._turns
        self.is_sharp = inner.joint.batch * self._turns[-1] >= SHARP_DRAWS
        self._blend, self._count = Blend(), 0
        self._fields: list[Fields] = []

    def read(self, solution: Solution, rng: np.random.Generator) -> Reading:
        inner, joint, factor = self.inner, self.inner.traced, self.inner.factor
        covariance, centre = factor.covariance(), joint.natural(solution.mode.point[None])[0]
        weights = joint.layout.multiplicity * covariance
        shift = -factor.solve(joint.pull_back(solution.hyper, solution.mode.point, weights)[1]) / 2
        if joint.batch > 1 or self._count % FIELD_LIFE == 0:
            variance = covariance[joint.layout.diagonal]
            self._fields = [Fields(inner, solution, variance, shift, t) for t in TEMPERATURES]

        def tabulated(level: int, turns: int) -> tuple[Array, States]:
            """A row for each draw: its controls, and then its measure of the bias's slope."""
            heat = TEMPERATURES[level]
            drawn = self.chains[level].run(solution, joint.batch, turns, rng)
            columns = [
                *whole_field_controls(inner, solution, drawn, heat, weights, shift),
                *self._fields[level].controls(drawn, heat * covariance),
                (np.vecdot(drawn.offset, drawn.gradient) / 2 - drawn.rise) / heat,
            ]
            return np.column_stack(columns) / heat, drawn

        if self._count == 0:
            for level in [*range(len(TEMPERATURES))] * -(-PILOT_RUNS // joint.batch):
                self._blend.learn(tabulated(level, PILOT_TURNS)[0])
        slopes, self._count = [], self._count + 1
        for level, turns in enumerate(self._turns):
            table, drawn = tabulated(level, turns)
            slopes.append(self._blend.mean(table))
            self._blend.learn(table)
        evaluations = sum(chains.evaluations for chains in self.chains)
        self.work = evaluations * self._work_a_step
        self.rejected = max(float(np.mean(chains.rejections)) for chains in self.chains)
        gradient = self._bias_gradient(solution, drawn.offset, drawn.echo)
        moments = self._moments(solution, centre, drawn.offset, drawn.echo, covariance)
        return Reading(WEIGHTS @ slopes, DOUBT_WEIGHTS @ slopes, gradient, centre, moments)

    def aim(self, noise: float, work: float) -> None:
        if self._count == 0:
            return
        joint = self.inner.joint
        a_turn = self._work_a_step * np.mean([chains.steps for chains in self.chains])
        wanted = self._blend.variance / (joint.batch * noise**2)
        # Longer runs waste less on warming up. Each temperature's share of them is its weight.
        turns = WEIGHTS * min(wanted, work / (joint.batch * a_turn), MOST_TURNS)
        self._turns = np.maximum(self._fewest_turns, np.round(turns)).astype(int).tolist()

    @property
    def _work_a_step(self) -> float:
        return self.inner.joint.cost + CALL_OVERHEAD / self.inner.joint.batch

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
