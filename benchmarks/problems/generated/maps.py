"""Invertible maps that push one normalised density to another."""

from __future__ import annotations

import numpy as np

from .densities import Density
from .draws import log_uniform, rotation


def affine(base, matrix, shift=0.0):
    """The density of `z @ matrix + shift`."""
    inverse, log_volume = np.linalg.inv(matrix), np.linalg.slogdet(matrix)[1]
    return Density(
        base.dim,
        lambda xp, x: base.log_density(xp, (x - shift) @ inverse) - log_volume,
        lambda rng, n: base.sample(rng, n) @ matrix + shift,
        None if base.mean is None else base.mean @ matrix + shift,
    )


def correlate(rng, base, most_stretch):
    """Rotate, stretch the axes by unequal factors, and rotate again."""
    stretch = log_uniform(rng, 1, most_stretch) ** rng.random(base.dim)
    return affine(base, rotation(rng, base.dim) * stretch @ rotation(rng, base.dim))


def shear(base, count, offset, mean_offset=None):
    """Add `offset(xp, first count axes)` to the other axes.

    Volume is preserved, so a single mode stays single, however curved its ridge becomes.
    """

    def move(xp, x, sign):
        head = x[..., :count]
        return xp.concatenate([head, x[..., count:] + sign * offset(xp, head)], -1)

    known = base.mean is not None and mean_offset is not None
    return Density(
        base.dim,
        lambda xp, x: base.log_density(xp, move(xp, x, -1)),
        lambda rng, n: move(np, base.sample(rng, n), 1),
        base.mean + np.concatenate([np.zeros(count), mean_offset]) if known else None,
    )


def random_coupling(rng, base):
    """One layer of a normalising flow: a rotation, then a shear by a small tanh network."""
    count, hidden = base.dim // 2, 3
    inner = rng.normal(size=(count, hidden)) * rng.uniform(0.4, 1) / np.sqrt(count)
    bias = rng.normal(size=hidden)
    outer = rng.normal(size=(hidden, base.dim - count)) * rng.uniform(0.7, 2) / count**0.25
    turned = affine(base, rotation(rng, base.dim))
    return shear(turned, count, lambda xp, head: xp.tanh(head @ inner + bias) @ outer)
