"""Readings of the inner bias and of the latents' moments, across the posterior."""

from __future__ import annotations

import math

import numpy as np

from integrand.engine.nested.surrogate import Surrogate
from integrand.latent.gauge import POWERS, Gauge
from integrand.model.entries import join_entries
from integrand.model.space import MAP_STEP
from integrand.records import Array
from integrand.run.target import Target


class Readings:
    """What the gauge has read at some standard points. Moments share the first point's centre."""

    def __init__(self, target: Target, gauge: Gauge, rng: np.random.Generator) -> None:
        self.target, self.gauge, self.rng = target, gauge, rng
        self.points: list[Array] = []
        self.biases: list[float] = []
        self.lacks: list[float] = []  # the true log density, less the one that was sampled
        self.sampled: Surrogate | None = None  # if it was not the target
        self.doubts: list[float] = []
        self.slopes: list[Array] = []
        self.moments: list[Array] = []

    def hyper(self, points: Array) -> Array:
        values = self.target.space.values(points)
        return join_entries(values) if values else points

    def true_density(self, points: Array) -> tuple[Array, Array]:
        """The target and its gradient, corrected by readings that are not kept."""
        heights, gradients = np.empty(len(points)), np.empty(points.shape)
        for row, point in enumerate(points):
            heights[[row]], gradients[[row]] = self.target.with_gradient(point[None])
            if np.isfinite(heights[row]):
                solution = self.gauge.inner.solve(self.hyper(point[None])[0])
                reading = self.gauge.read(solution, self.rng)
                heights[row] += reading.bias
                gradients[row] += self._pulled_back(point, reading.gradient)
        return heights, gradients

    def add(self, point: Array, *, probe: bool) -> None:
        ledger = self.target.ledger
        ledger.calls += 1
        ledger.progress.show(ledger.calls)
        solution = self.gauge.inner.solve(self.hyper(point[None])[0])
        if probe:
            self.gauge.inner.require_regular(solution)
        reading = self.gauge.read(solution, self.rng)
        if not self.points:
            self.centre, self.scale = reading.centre, np.sqrt(np.abs(reading.moments[1]))
        self.points.append(point)
        self.biases.append(reading.bias)
        self.doubts.append(reading.doubt)
        lack, slope = reading.bias, self._pulled_back(point, reading.gradient)
        if self.sampled is not None:
            own, copied = (each.with_gradient(point[None]) for each in (self.target, self.sampled))
            lack, slope = lack + (own[0] - copied[0])[0], slope + (own[1] - copied[1])[0]
        self.lacks.append(lack)
        self.slopes.append(slope)
        scaled = reading.moments / self.scale ** np.arange(1, POWERS + 1)[:, None]
        shift = (reading.centre - self.centre) / self.scale
        self.moments.append(shifted(scaled, shift).astype(np.float32))

    def _pulled_back(self, point: Array, gradient: Array) -> Array:
        if len(point) == 0:
            return point
        steps = MAP_STEP * np.eye(len(point))
        return (self.hyper(point + steps) - self.hyper(point - steps)) @ gradient / (2 * MAP_STEP)


def shifted(moments: Array, shift: Array) -> Array:
    """The first moments (k, ...) of a variable, after `shift` is added to it."""
    raw, powers = [1.0, *moments], [np.ones_like(shift)]
    for _ in moments:
        powers.append(powers[-1] * shift)
    return np.array(
        [
            sum(math.comb(k, j) * raw[j] * powers[k - j] for j in range(k + 1))
            for k in range(1, len(raw))
        ]
    )
