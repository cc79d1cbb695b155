"""Coordinates in which a log density is quadratic, such as an offset, and where they peak.

A move that keeps their distance from that peak is a shear. It keeps volume whatever the density is,
and it stays on the thin sheet where they cancel the other coordinates' effect.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.numerics.moves import LogDensity
from integrand.records import Array

# A coordinate is tried at these multiples of its spread, and is quadratic if the third difference
# is under this share of the second.
TRIALS, CUBIC_SHARE = np.array([-9.0, -3, 3, 9]), 0.02
# Each costs a call a move.
MOST_FOLLOWERS = 6
SLOPE_STEP = 1e-3
# Over more standard deviations than this, a prior's map may bend a step off the sheet. Chains could
# not leave such a place, so another step is taken.
LONG_STEP, MOST_STEPS = 30.0, 3


@dataclass(frozen=True)
class Followers:
    """The coordinates, a usual value of them, and a root of their covariance given the rest."""

    axes: Array
    anchor: Array
    factor: Array

    @classmethod
    def among(
        cls, axes: Array, log_target: LogDensity, point: Array, spread: Array
    ) -> Followers | None:
        """Those of the `axes` along which the density is quadratic, through a typical point."""
        if len(steps := np.diag(spread)[axes]) == 0:
            return None
        lines = log_target(point + np.concatenate(TRIALS[:, None, None] * steps))
        second = np.diff(lines.reshape(len(TRIALS), len(axes)), 2, axis=0)
        rows = np.flatnonzero(np.abs(second[1] - second[0]) < -CUBIC_SHARE * second.mean(0))
        if len(rows := rows[:MOST_FOLLOWERS]) == 0:
            return None
        steps = np.vstack([0 * spread, steps[rows]])
        table = log_target(point + np.concatenate(steps[:, None] + steps)).reshape(len(steps), -1)
        precision = (table[:1] + table[:, :1] - table - table[0, 0])[1:, 1:]
        values, vectors = np.linalg.eigh(np.nan_to_num(precision, posinf=0, neginf=0))
        if not values.min() > 0:
            return None
        return cls(axes[rows], point[axes[rows]], spread[axes[rows], None] * vectors / values**0.5)

    def top(self, log_target: LogDensity, points: Array) -> Array:
        """Where they peak, given the points' other coordinates, by Newton steps from the anchor."""
        tops, rows = np.tile(self.anchor, (len(points), 1)), np.arange(len(points))
        for _ in range(MOST_STEPS):
            step = self._step(log_target, points[rows], tops[rows])
            tops[rows] += step
            lengths = np.linalg.norm(np.linalg.solve(self.factor, step.T), axis=0)
            if len(rows := rows[lengths > LONG_STEP]) == 0:
                break
        return tops

    def _step(self, log_target: LogDensity, points: Array, starts: Array) -> Array:
        """One more call sets its length, since a noise level may scale the curvature."""
        trials = np.tile(points, (len(self.axes) + 1, 1, 1))
        trials[:, :, self.axes] = starts
        trials[1:, :, self.axes] += SLOPE_STEP * self.factor.T[:, None]
        heights = log_target(np.concatenate(trials)).reshape(len(trials), -1)
        slopes = np.nan_to_num((heights[1:] - heights[0]).T / SLOPE_STEP, posinf=0, neginf=0)
        step, promise = slopes @ self.factor.T, (slopes**2).sum(1)
        trials[0][:, self.axes] += step
        curvature = 2 * (1 - (log_target(trials[0]) - heights[0]) / promise)
        return step / np.where(curvature > 0, curvature, 1)[:, None]
