"""Surfaces that are averaged over a few fixed draws, for posteriors with no useful summit.

The density of a hierarchy grows without end in the neck of its funnel, where there may be no mass.
The mean log density over a cloud of points, plus the log of the cloud's volume, does not
(Giordano, Ingram and Broderick 2024, JMLR 25, 18).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from integrand.engine.wide.frame import Frame
from integrand.numerics.limited_memory import WithGradient, ascend, dot
from integrand.records import Array
from integrand.run.target import Target

PAIRS = 4
ITERATIONS, ITERATIONS_TO_CONFIRM = 400, 150
# The cloud starts at the best of these widths. One that starts in a neck would crawl out of it.
FIRST_WIDTHS = (1.0, 0.1, 0.01, 0.001)


def mean_field(
    target: Target, start: Array, known: Frame | None, rng: np.random.Generator
) -> tuple[Frame, float] | None:
    """The normal with independent coordinates that has the most mass beneath the density.

    Also returns a rough log of that mass. It is None if the climb ends within a `known` normal.
    """
    signs = rng.choice([-1.0, 1.0], (PAIRS, target.dim))
    signs = np.vstack([signs, -signs])

    def bound(parameters: Array) -> tuple[Array, Array]:
        mean, log_widths = np.split(parameters[0], 2)
        offsets = np.exp(log_widths) * signs
        heights, slopes = target.with_gradient(mean + offsets)
        gradient = np.concatenate([slopes.mean(0), (slopes * offsets).mean(0) + 1])
        return np.array([heights.mean() + log_widths.sum()]), gradient[None]

    clouds = [np.concatenate([start, np.full(target.dim, np.log(w))]) for w in FIRST_WIDTHS]
    first = max(clouds, key=lambda cloud: bound(cloud[None])[0][0])
    is_home = None if known is None else _is_within(known)
    iterations = ITERATIONS if known is None else ITERATIONS_TO_CONFIRM
    ends = ascend(bound, first[None], iterations, reach=1.0, is_home=is_home)
    if is_home is not None and is_home(ends.points)[0]:
        return None
    mean, log_widths = np.split(ends.points[0], 2)
    log_mass = ends.heights[0] + target.dim / 2 * np.log(2 * np.pi * np.e)
    return Frame.along_axes(target, mean, np.exp(log_widths)), float(log_mass)


def _is_within(known: Frame) -> Callable[[Array], Array]:
    whitener, spreads = np.linalg.inv(known.factor), np.linalg.norm(known.factor, axis=1)

    def is_within(parameters: Array) -> Array:
        mean, log_widths = np.split(parameters, 2, axis=1)
        u = (mean - known.mean) @ whitener.T
        return (dot(u, u) < len(spreads) / 4) & (np.mean(log_widths - np.log(spreads), 1) < 0.1)

    return is_within


def blurred(frame: Frame, rng: np.random.Generator) -> WithGradient:
    """The mean of the surface at two opposite draws of the frame's normal about each point."""
    offset = rng.standard_normal(len(frame.mean))

    def surface(u: Array) -> tuple[Array, Array]:
        heights, slopes = frame.with_gradient(np.vstack([u + offset, u - offset]))
        return heights.reshape(2, -1).mean(0), slopes.reshape(2, *u.shape).mean(0)

    return surface
