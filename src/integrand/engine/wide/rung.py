"""Hamiltonian chains at one power of the path from the normal to the posterior."""

from __future__ import annotations

import math

import numpy as np

from integrand.engine.mixing import UNMIXED, between_chains
from integrand.engine.wide.frame import Frame
from integrand.numerics.autocorrelation import effective_draws
from integrand.numerics.hamiltonian import Hamiltonian, to_the_power
from integrand.records import Array, Sample

TUNING_TURNS = 10
# With fewer trajectories accepted, shorter leaps give more effective draws for each call.
ACCEPTANCE = 0.7
MOST_LEAPS = 32
# Leaps are made up to this many times shorter again, for as long as some trajectories diverge.
MOST_REFINEMENT = 4
FIRST_LENGTH = 48
# Chains that would not mix in this many trajectories are given up.
LONGEST_MIXING = 1024
# The share of the mass that may lie where trajectories diverge.
UNREACHED = 0.01


class Rung:
    """Chains and their record. Of their states, at most `most_kept` are kept, evenly spaced."""

    def __init__(
        self,
        frame: Frame,
        u: Array,
        power: float,
        rng: np.random.Generator,
        *,
        leaps: int = 2,
        most_kept: float = 0,
    ) -> None:
        self.frame, self.power, self.leaps, self.most_kept = frame, power, leaps, most_kept
        self.chains = Hamiltonian(frame.excess, u, to_the_power(power), rng)
        for _ in range(TUNING_TURNS):
            if self.chains.turn(self.leaps).chance.mean() < ACCEPTANCE:
                self.leaps = min(math.ceil(1.3 * self.leaps), MOST_LEAPS)
        self.forget()

    def __len__(self) -> int:
        return len(self._traces)

    def forget(self) -> None:
        self._traces: list[Array] = []  # the logs of the target over the normal, and of the normal
        self._states: list[Array] = []
        self._unmixed: Array | None = None
        self._stride, self._divergences = 1, 0

    def run(self, turns: int) -> None:
        chains, self._unmixed = self.chains, None
        for _ in range(turns):
            self._divergences += int(chains.turn(self.leaps).diverged.sum())
            if self.most_kept and len(self) % self._stride == 0:
                self._states.append(self.frame.points(chains.points))
                if len(self._states) * len(chains.points) > self.most_kept:
                    self._states, self._stride = self._states[::2], 2 * self._stride
            self._traces.append(np.c_[chains.log_ratio, self.frame.log_normal(chains.points)])

    def mix(self) -> bool:
        """Run afresh for ever longer, until the chains agree. Returns whether they came to."""
        length, most_leaps = FIRST_LENGTH, MOST_REFINEMENT * self.leaps
        while True:
            self.run(length)
            # A first run may be short for its purpose, and still show that the chains move freely.
            has_mixed = self.unmixed().max() < UNMIXED * (2 if length == FIRST_LENGTH else 1)
            is_smooth = self.unreached() <= UNREACHED / 2
            if has_mixed and is_smooth:
                return True
            leaps, length = (self.leaps, 2 * length) if is_smooth else (2 * self.leaps, length)
            cost = length * leaps * len(self.chains.points)
            if self.is_hopeless() or leaps > most_leaps or cost > self.frame.target.calls_left:
                return False
            self.leaps = leaps
            self.forget()

    def is_hopeless(self) -> bool:
        """At best, the variance between chains falls in proportion to their length."""
        return not self.unmixed().max() * min(len(self) / LONGEST_MIXING, 1) < UNMIXED

    @property
    def cost(self) -> int:
        """The calls of one turn."""
        return self.leaps * len(self.chains.points)

    @property
    def log_ratios(self) -> Array:
        """The log of the posterior over the normal, as (turns, chains)."""
        return np.array(self._traces)[:, :, 0]

    def unmixed(self) -> Array:
        """The share of the variance between chains: of each kept coordinate, and of two traces."""
        if self._unmixed is None:
            traces = filter(None, [self._states, self._traces])
            self._unmixed = np.concatenate([between_chains(np.array(trace)) for trace in traces])
        return self._unmixed

    def unreached(self) -> float:
        """The share of the mass that may lie in places too narrow to enter.

        That is how often chains knock at such places, times how long a visit would last.
        """
        rate = self._divergences / len(self._traces[0])
        return float(rate * self.unmixed().max())

    def effective_size(self) -> float:
        """That of the slowest coordinate."""
        traces = np.array(self._states).swapaxes(0, 1)
        parts = np.array_split(traces, 16, axis=2)  # This bounds the memory.
        return float(min(effective_draws(part).min() for part in parts))

    def sample(self, log_integral: float) -> Sample:
        points, log_density = np.concatenate(self._states), np.sum(self._traces[:: self._stride], 2)
        chain = np.arange(len(points)) % log_density.shape[1]
        return Sample(points, log_density.ravel(), np.full(len(points), log_integral), chain)
