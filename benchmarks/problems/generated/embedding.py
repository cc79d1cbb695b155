"""Turn a normalised density into a problem: likelihood = constant * density / prior.

The posterior is then the density itself, and the evidence is the constant.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from ..common import Problem, normal
from .draws import log_uniform, pick

# Bounded priors end at least this many standard deviations from the mean. The slowest tails
# that they are used with are exponential, and lose about 1e-7 of their mass an axis there.
MARGIN = 16


@dataclass(frozen=True)
class Block:
    """One named parameter. It is `centre + width * u`, or the exponential of that."""

    prior: Any
    log_prior: Callable[[Any, Any], Any]  # of each element, in an array namespace
    centre: np.ndarray
    width: np.ndarray
    exponential: bool = False

    def from_standard(self, u):
        linear = self.centre + self.width * u
        return np.exp(linear) if self.exponential else linear

    def to_standard(self, xp, x):
        return ((xp.log(x) if self.exponential else x) - self.centre) / self.width

    def log_jacobian_and_prior(self, xp, x):
        stretch = np.log(self.width) + (xp.log(x) if self.exponential else 0)
        return xp.sum(stretch + self.log_prior(xp, x), -1)


def draw_units(rng, size):
    return log_uniform(rng, 0.01, 100) * log_uniform(rng, 0.3, 3, size)


def uniform_block(rng, size):
    width = draw_units(rng, size)
    below, above = MARGIN * width * log_uniform(rng, 1, 8, (2, size))
    centre = width * rng.normal(0, 30, size)
    span = below + above
    return Block(stats.uniform(centre - below, span), lambda xp, x: -np.log(span), centre, width)


def normal_block(rng, size):
    scale = draw_units(rng, size)
    return Block(
        stats.norm(np.zeros(size), scale),
        lambda xp, x: normal(xp, x, 0.0, scale),
        scale * rng.normal(0, rng.uniform(0.3, 1.3), size),
        scale / log_uniform(rng, 4, 200),
    )


def cauchy_block(rng, size):
    scale = draw_units(rng, size)
    return Block(
        stats.cauchy(np.zeros(size), scale),
        lambda xp, x: -xp.log1p((x / scale) ** 2) - np.log(np.pi * scale),
        scale * rng.normal(size=size),
        scale / log_uniform(rng, 2, 50),
    )


def gamma_block(rng, size):
    shape, scale = rng.uniform(1, 5), draw_units(rng, size)
    constant = special.gammaln(shape) + shape * np.log(scale)
    centre = scale * special.gammaincinv(shape, rng.uniform(0.05, 0.95, size))
    return Block(
        stats.gamma(shape, scale=scale),
        lambda xp, x: (shape - 1) * xp.log(x) - x / scale - constant,
        centre,
        centre / (MARGIN * log_uniform(rng, 1, 5)),
    )


def half_cauchy_block(rng, size):
    scale = draw_units(rng, size)
    return Block(
        stats.halfcauchy(scale=scale),
        lambda xp, x: -xp.log1p((x / scale) ** 2) - np.log(np.pi * scale / 2),
        np.log(scale) + rng.normal(size=size),
        log_uniform(rng, 0.05, 0.6, size),
        exponential=True,
    )


def log_uniform_block(rng, size):
    centre, width = np.log(draw_units(rng, size)), log_uniform(rng, 0.03, 0.25, size)
    below, above = MARGIN * width + rng.uniform(0, 3, (2, size))
    return Block(
        stats.loguniform(np.exp(centre - below), np.exp(centre + above)),
        lambda xp, x: -xp.log(x) - np.log(below + above),
        centre,
        width,
        exponential=True,
    )


LIGHT_TAILS = (
    *(uniform_block, normal_block) * 2,
    cauchy_block,
    gamma_block,
    half_cauchy_block,
    log_uniform_block,
)
# A prior with lighter tails than the posterior would need a likelihood that explodes far out.
HEAVY_TAILS = (cauchy_block,)
FULL_SUPPORT = (normal_block, cauchy_block)


class Embedding:
    """A density, standardised and split among up to three parameters with priors of their own."""

    def __init__(self, rng, density, block_makers):
        self.density = density
        pilot = density.sample(rng, 2000)
        if block_makers is LIGHT_TAILS:
            self.location, self.spread = pilot.mean(0), pilot.std(0)
        else:
            self.location, self.spread = np.median(pilot, 0), stats.iqr(pilot, 0) / 1.35
        groups = np.array_split(np.arange(density.dim), min(density.dim, rng.integers(1, 4)))
        self.axes = dict(zip("abc", groups, strict=False))
        self.blocks = {
            name: pick(rng, *block_makers)(rng, len(axes)) for name, axes in self.axes.items()
        }
        self.log_evidence = rng.uniform(-300, 50)

    def parameters(self, points):
        """The named parameters at these points of the density."""
        u = (points - self.location) / self.spread
        return {name: b.from_standard(u[..., self.axes[name]]) for name, b in self.blocks.items()}

    def log_likelihood(self, xp, **parameters):
        pairs = [(block, parameters[name]) for name, block in self.blocks.items()]
        u = xp.concatenate([block.to_standard(xp, x) for block, x in pairs], -1)
        return (
            self.density.log_density(xp, self.location + self.spread * u)
            + (self.log_evidence + np.log(self.spread).sum())
            - sum(block.log_jacobian_and_prior(xp, x) for block, x in pairs)
        )

    def problem(self, kind):
        means = {} if self.density.mean is None else self.parameters(self.density.mean)
        return Problem(
            kind,
            {name: block.prior for name, block in self.blocks.items()},
            self.log_likelihood,
            self.log_evidence,
            "normalised",
            means={name: mean for name, mean in means.items() if not self.blocks[name].exponential},
        )
