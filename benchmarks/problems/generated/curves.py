"""Curve fits: periodic signals, sums of decays, and gradual steps."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import special, stats

from ..common import box
from .draws import SMALLEST_BASIN, draw_count, log_uniform, scale_prior
from .separable import Separable


def periodic(rng):
    """A sinusoid of unknown frequency, sampled unevenly, in one or more channels."""
    while True:
        model, noise = draw_periodic(rng)
        # Doubled, since a start with the wrong weights can slide out of the right frequency's peak.
        if narrowest_peak(model, noise) >= 2 * SMALLEST_BASIN:
            return model.solve(cells=(32, 4)[: len(model.priors)])[0]


def draw_periodic(rng):
    rows, channels = draw_count(rng, 15, 60), draw_count(rng, 1, 4)
    t = np.sort(rng.uniform(-0.5, 0.5, rows))
    highest, noise = log_uniform(rng, 8, 50), log_uniform(rng, 0.1, 10)

    def design(xp, frequency):
        phase = 2 * np.pi * frequency[..., None] * t
        return xp.stack([xp.sin(phase), xp.cos(phase), xp.ones_like(phase)], -1)

    # From a marginal detection, which rival frequencies share, to a clear one.
    amplitude = noise * log_uniform(rng, 2.5, 15) / np.sqrt(rows * channels)
    signal = design(np, np.array(rng.uniform(2, highest))) @ rng.normal(0, amplitude, (3, channels))
    y = signal + rng.normal(0, noise, signal.shape)
    priors = {"frequency": box(1, highest) if rng.random() < 0.6 else stats.loguniform(1, highest)}
    weight_sd = amplitude * log_uniform(rng, 1, 5)
    if rng.random() < 0.5:
        return Separable(design, y, weight_sd, priors, noise), noise
    return Separable(design, y, weight_sd, priors | {"noise": scale_prior(rng, noise)}), noise


def narrowest_peak(model, noise, steps=1500):
    """The least prior mass between troughs, among frequency peaks with 1% of the posterior."""
    frequency = model.priors["frequency"].ppf((np.arange(steps) + 0.5) / steps)
    values = (frequency, np.full(steps, noise))[: len(model.priors)]
    height = model.given(*values)[0]
    troughs = 1 + np.flatnonzero((height[1:-1] < height[:-2]) & (height[1:-1] < height[2:]))
    peaks = np.split(special.softmax(height), troughs)
    return min(len(peak) for peak in peaks if peak.sum() > 0.01) / steps


def decays(rng):
    """Two exponentials whose rates can swap, merge, or run off to the prior's edges."""
    rows, channels = draw_count(rng, 12, 40), draw_count(rng, 1, 5)
    t = np.geomspace(0.02, 6, rows) if rng.random() < 0.5 else np.linspace(0, 5, rows)
    has_baseline = rng.random() < 0.4

    def design(xp, first, second):
        columns = [xp.exp(-rate[..., None] * t) for rate in (first, second)]
        return xp.stack(columns + [xp.ones_like(columns[0])] * has_baseline, -1)

    slow, noise = log_uniform(rng, 0.2, 1), log_uniform(rng, 0.01, 0.15)
    x = design(np, np.array(slow), np.array(slow * log_uniform(rng, 2, 20)))
    y = x @ rng.uniform(0.3, 1.5, (x.shape[1], channels)) + rng.normal(0, noise, (rows, channels))
    prior = stats.loguniform(0.03, 50) if rng.random() < 0.6 else stats.lognorm(1.5, scale=1.5)
    model = Separable(design, y, log_uniform(rng, 1, 4), {"first": prior, "second": prior}, noise)
    problem, grid = model.solve()
    shares = grid.shares(np.log(grid.nodes[0] / grid.nodes[1]), gap=0.3)
    if not shares:
        return problem
    return dataclasses.replace(
        problem, shares=shares, mode_of=lambda xp, first, second, **_: (first > second) * 1
    )


def smooth_change(rng):
    """A step of unknown place and width, with or without a trend beneath it."""
    rows, channels = draw_count(rng, 20, 60), draw_count(rng, 1, 5)
    t, has_trend = np.linspace(0, 1, rows), rng.random() < 0.4

    def design(xp, place, width):
        step = xp.tanh((t - place[..., None]) / width[..., None])
        level = xp.ones_like(step)
        return xp.stack([step, level] + [level * (t - 0.5)] * has_trend, -1)

    x = design(np, np.array(rng.uniform(0.15, 0.85)), np.array(log_uniform(rng, 0.02, 0.15)))
    height = log_uniform(rng, 3, 30) / np.sqrt(rows * channels)
    y = x @ rng.normal(0, height, (x.shape[1], channels)) + rng.normal(size=(rows, channels))
    priors = {"place": box(0, 1), "width": stats.loguniform(0.015, 0.5)}
    return Separable(design, y, height * log_uniform(rng, 1, 5), priors, 1.0).solve((12, 3))[0]
