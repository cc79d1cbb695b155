"""Hamiltonian chains that advance together, where the target is near a standard normal.

The leapfrog's drift is the sine of an angle and its kick the tangent of half of it. That makes it
exact for a standard normal, as the splitting of Shahbaba et al. (2014, Statistics and Computing 24,
339) is, so the number of steps follows the departure from normality and not the dimension.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from integrand.numerics.limited_memory import WithGradient, dot
from integrand.records import Array

# From the log of the target over the normal: the log of the chains' goal over the normal, and the
# derivative of that.
Tilt: TypeAlias = Callable[[Array], tuple[Array, Array]]

# A quarter turn carries a standard normal to an independent draw.
QUARTER_TURN = np.pi / 2
# A trajectory whose energy rises by this many nats has met a place too narrow for its step.
DIVERGENT = 30.0


def to_the_power(power: float) -> Tilt:
    """The goal that lies this far along the geometric path from the normal to the target."""
    return lambda log_ratio: (power * log_ratio, np.full(len(log_ratio), power))


class Move(NamedTuple):
    """What became of each chain's trajectory."""

    taken: Array
    chance: Array
    diverged: Array


class Hamiltonian:
    """Chains on a goal between a standard normal and a target.

    `excess` gives the log of the target over the normal, and its gradient.
    """

    def __init__(
        self, excess: WithGradient, points: Array, tilt: Tilt, rng: np.random.Generator
    ) -> None:
        self.excess, self.tilt, self.rng, self.points = excess, tilt, rng, points.copy()
        self.log_ratio, self.slope = excess(points)

    def move(
        self, leaps: int, angles: Array, rows: Array | None = None, lenience: float = 0.0
    ) -> Move:
        """One trajectory of each chain in `rows`, in leaps of its own angle.

        `lenience` forgives an error in energy of that share of the height gained. It lets a chain
        fall in from far away, and is not valid for sampling.
        """
        rows = np.arange(len(self.points)) if rows is None else rows
        points, log_ratio, slope = self.points[rows], self.log_ratio[rows], self.slope[rows]
        drift, kick = np.sin(angles)[:, None], np.tan(angles / 2)[:, None]
        momenta = self.rng.standard_normal(points.shape)
        start, force = self._height_and_force(points, log_ratio, slope)
        energy, diverged = dot(momenta, momenta) / 2 - start, np.zeros(len(rows), bool)
        for _ in range(leaps):
            momenta += kick * force
            points = points + drift * momenta
            log_ratio, slope = self.excess(points)
            height, force = self._height_and_force(points, log_ratio, slope)
            momenta += kick * force
            error = dot(momenta, momenta) / 2 - height - energy
            diverged |= (error > DIVERGENT) & np.isfinite(log_ratio)
        error -= lenience * np.maximum(height - start, 0)
        chance = np.nan_to_num(np.exp(-np.maximum(error, 0)))
        taken = self.rng.random(len(rows)) < chance
        moved = rows[taken]
        self.points[moved], self.log_ratio[moved] = points[taken], log_ratio[taken]
        self.slope[moved] = slope[taken]
        return Move(taken, chance, diverged)

    def turn(self, leaps: int) -> Move:
        """A trajectory of about a quarter turn. Its length varies, so that none resonates."""
        jitter = self.rng.uniform(0.8, 1.2, len(self.points))
        return self.move(leaps, jitter * QUARTER_TURN / leaps)

    def _height_and_force(
        self, points: Array, log_ratio: Array, slope: Array
    ) -> tuple[Array, Array]:
        tilted, derivative = self.tilt(log_ratio)
        return tilted - dot(points, points) / 2, derivative[:, None] * slope - points
