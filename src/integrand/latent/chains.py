"""Draws of the latents from their exact density, given the hyperparameters.

The sampler is split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal 2014, Stat. Comput.
24, 339), in which Laplace's normal moves exactly. A quarter turn then gives a nearly independent
draw in a few steps, even among many thousands of latents.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from integrand.latent.inner import Inner, Solution
from integrand.records import Array

REJECTIONS_WANTED = 0.12
FIRST_STEPS = 4
MOST_STEPS = 48
# Each turn forgets nearly all of the start. Batched chains are cheap, and further from normal.
WARM_UP = 2
BATCHED_WARM_UP = 5


class States(NamedTuple):
    """A row for each chain."""

    offset: Array  # from the mode
    echo: Array  # minus a Newton step with the mode's precision: the offset, if all were normal
    rise: Array  # the log density, less that at the mode
    gradient: Array


class Chains:
    """Samples the density to the power 1 / temperature. It tunes its steps between runs."""

    def __init__(self, inner: Inner, temperature: float = 1.0) -> None:
        self.inner, self.temperature = inner, temperature
        self.steps: float = FIRST_STEPS
        self.rejections: list[float] = []
        self.evaluations = 0

    def run(self, solution: Solution, count: int, turns: int, rng: np.random.Generator) -> States:
        """The states of `count` chains from the mode, after each turn past the warm-up."""
        warm_up = WARM_UP if self.inner.joint.batch == 1 else BATCHED_WARM_UP
        while True:
            states, rejected = self._run(solution, count, warm_up + turns, rng)
            is_lost = rejected > 3 * REJECTIONS_WANTED and self.steps < MOST_STEPS
            self._tune(rejected)
            # Only the first runs may be repeated: later, that would select among the draws.
            if self.rejections or not is_lost:
                self.rejections.append(rejected)
                return States(*map(np.concatenate, zip(*states[warm_up:], strict=True)))

    def draw(self, solution: Solution, rng: np.random.Generator) -> Array:
        """One draw of the latents, as declared."""
        offset = self.run(solution, 1, 1, rng).offset
        return self.inner.traced.natural(solution.mode.point + offset)[0]

    def _run(
        self, solution: Solution, count: int, turns: int, rng: np.random.Generator
    ) -> tuple[list[States], float]:
        zeros = np.zeros((count, len(solution.mode.point)))
        states, errors = [States(zeros, zeros, np.zeros(count), zeros)], []
        for turn in range(turns):
            moved, energy_error = self._quarter_turn(solution, states[-1], rng)
            # Leaving the mode changes the energy by an amount that grows with the size.
            leniency = 0.0 if turn else 0.01 * zeros.shape[1]
            refused = np.flatnonzero(~(energy_error < leniency + rng.exponential(size=count)))
            for new, old in zip(moved, states[-1], strict=True):
                new[refused] = old[refused]
            states.append(moved)
            errors.append(np.abs(energy_error))
        # In equilibrium, this is the mean chance of a rejection.
        return states[1:], float(np.mean(np.nan_to_num(np.tanh(np.array(errors[1:]) / 2), nan=1)))

    def _quarter_turn(
        self, solution: Solution, start: States, rng: np.random.Generator
    ) -> tuple[States, Array]:
        """The state at the end, and the change in energy."""
        joint, factor, mode = self.inner.traced, self.inner.factor, solution.mode
        offset, echo, rise, gradient = start
        standard, heat = rng.standard_normal(offset.shape), self.temperature
        before = 0.5 * np.vecdot(standard, standard) - rise / heat
        velocity = math.sqrt(heat) * factor.spread(standard)
        steps = math.floor(self.steps + rng.random())
        angle = math.pi / 2 / steps
        cosine, sine = math.cos(angle), math.sin(angle)
        for step in range(steps):
            velocity += (angle if step else angle / 2) * (offset - echo)
            offset, velocity = cosine * offset + sine * velocity, cosine * velocity - sine * offset
            value, gradient = joint.with_gradient(solution.setting, mode.point + offset)
            rise, echo = value - mode.value, -factor.solve_rows(gradient)
        velocity += angle / 2 * (offset - echo)
        self.evaluations += steps * len(offset)
        momentum = joint.layout.product(mode.precision)(velocity.T).T
        after = (0.5 * np.vecdot(velocity, momentum) - rise) / heat
        return States(offset, echo, rise, gradient), after - before

    def _tune(self, rejected: float) -> None:
        """The error in energy, and so the share rejected, falls as the square of the step."""
        change = np.clip(math.sqrt(rejected / REJECTIONS_WANTED), 0.5, 4)
        rate = max(0.2, 1 / (1 + len(self.rejections)))
        self.steps = float(np.clip(self.steps * (1 + rate * (change - 1)), 1, MOST_STEPS))
