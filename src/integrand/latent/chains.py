"""Exact draws of the latents, each beside a twin from their normal approximation.

The sampler is split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal 2014, Stat. Comput.
24, 339), in which the normal part moves exactly. After a quarter turn, a normal density would put
the point at its first momentum. That momentum is the twin: its moments are known, and it differs
little from the draw, so a few pairs measure what many draws alone would.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from integrand.latent.inner import Inner, Solution
from integrand.records import Array

# A rejection parts the twins, which costs more than the further steps that avoid it.
REJECTIONS_WANTED = 0.04
FIRST_STEPS = 4
MOST_STEPS = 48
# Each turn forgets nearly all of the start. Batched chains are cheap, and further from normal.
WARM_UP = 2
BATCHED_WARM_UP = 5


class Turn(NamedTuple):
    """Where each chain is, as offsets (chains, size) from the mode."""

    offset: Array
    rise: Array  # the log density, less that at the mode
    gradient: Array
    twin: Array


class Chains:
    """Samples the density to the power 1 / temperature. It tunes its steps between runs."""

    def __init__(self, inner: Inner, temperature: float = 1.0) -> None:
        self.inner, self.temperature = inner, temperature
        self.steps: float = FIRST_STEPS
        self.rejections: list[float] = []
        self.evaluations = 0

    def run(
        self, solution: Solution, count: int, turns: int, rng: np.random.Generator
    ) -> list[Turn]:
        """`count` chains from the mode, and their states after each turn past the warm-up."""
        factor, size = self.inner.factor, len(solution.mode.point)
        warm_up = WARM_UP if self.inner.joint.batch == 1 else BATCHED_WARM_UP
        zeros = np.zeros((count, size))
        state, kept, chances = [zeros, zeros, zeros, np.zeros(count), zeros], [], []
        for turn in range(warm_up + turns):
            momentum = rng.standard_normal((count, size))
            moved, energy_error = self._quarter_turn(solution, state, momentum, rng)
            # Leaving the mode changes the energy by an amount that grows with the size.
            leniency = 1e-3 * size if turn < warm_up else 0.0
            chance = np.nan_to_num(np.exp(np.minimum(leniency - energy_error, 0)))
            refused = np.flatnonzero(rng.random(count) >= chance)
            for new, old in zip(moved, state, strict=True):
                new[refused] = old[refused]
            state = moved
            if turn >= warm_up:
                twin = math.sqrt(self.temperature) * factor.spread(momentum)
                kept.append(Turn(state[2], state[3], state[4], twin))
                chances.append(np.minimum(np.nan_to_num(np.abs(energy_error), nan=2), 2) / 2)
        self._tune(float(np.mean(chances)))
        return kept

    def _quarter_turn(
        self, solution: Solution, state: list[Array], momentum: Array, rng: np.random.Generator
    ) -> tuple[list[Array], Array]:
        """The state at the end, and the change in energy. Positions are whitened."""
        joint, factor, mode = self.inner.traced, self.inner.factor, solution.mode
        position, force, offset, rise, gradient = state
        before = 0.5 * np.vecdot(momentum, momentum) - rise / self.temperature
        steps, width = math.floor(self.steps + rng.random()), math.sqrt(self.temperature)
        angle = math.pi / 2 / steps
        cosine, sine = math.cos(angle), math.sin(angle)
        for step in range(steps):
            momentum = momentum + (angle if step else angle / 2) * force
            position, momentum = (
                cosine * position + sine * momentum,
                cosine * momentum - sine * position,
            )
            offset = width * factor.spread(position)
            value, gradient = joint.with_gradient(solution.setting, mode.point + offset)
            rise, force = value - mode.value, factor.gather(gradient) / width + position
        momentum = momentum + angle / 2 * force
        self.evaluations += steps * len(position)
        after = 0.5 * np.vecdot(momentum, momentum) - rise / self.temperature
        return [position, force, offset, rise, gradient], after - before

    def _tune(self, rejected: float) -> None:
        """The error in energy, and so the share rejected, falls as the square of the step."""
        self.rejections.append(rejected)
        change = np.clip(math.sqrt(rejected / REJECTIONS_WANTED), 0.5, 4)
        rate = max(0.2, 1 / len(self.rejections))
        self.steps = float(np.clip(self.steps * (1 + rate * (change - 1)), 1, MOST_STEPS))
