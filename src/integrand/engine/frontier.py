"""Follow the posterior along the coordinate that drives a flow, as down a funnel's neck.

A flow that is slightly off there misses the posterior altogether, and chains seldom get that far.
So the driver is held at a few far places, and at each a climb in the other coordinates finds the
posterior's own slice. Laplace's formula gives the slice's mass, as it does a hyperparameter's
marginal density (Tierney and Kadane 1986, JASA 81, 82).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from integrand.model.parameter import log_standard_normal
from integrand.model.space import MAP_STEP
from integrand.numerics.climb import HELD, Summits, climb
from integrand.numerics.mixture import Mixture
from integrand.records import Array
from integrand.run.target import Target

# The driver's base coordinate is held at these distances on either side, each for a band this wide.
BAND = 0.5
LEVELS = np.outer([-1, 1], np.arange(2.1, 4.2, BAND))
# A slice is sought where the log weights of a few draws spread over this many nats, at the
# innermost two such levels on each side.
TRIAL_DRAWS, SCATTERED, SLICES_PER_SIDE = 4, 5.0, 2
# A climb may end this many nats short, since the slice's draws are weighted.
NEAR_ENOUGH = 0.05
SLICE_DRAWS = 16
# No draw suggests more than this much mass for its band, which bounds the harm of a wild one.
MOST_MASS = 0.1


class Slices(NamedTuple):
    """Points that stand for the posterior's far slices."""

    points: Array
    log_density: Array
    masses: Array  # the share of the posterior that each stands for

    def missed_by(self, proposal: Mixture, log_integral: float, ceiling: float) -> float:
        """The mass of the points whose weights would be above the ceiling."""
        if len(self.points) == 0:
            return 0.0
        log_weight = self.log_density - proposal.log_density(self.points) - log_integral
        return float(self.masses @ (log_weight > np.log(ceiling)))


class _Straightened:
    """The target in the base coordinates of one flow."""

    def __init__(self, target: Target, flow: Mixture) -> None:
        self.target, self.flow, self.has_gradient = target, flow, target.has_gradient

    @property
    def precision(self) -> float:
        return self.target.precision

    def mapped(self, u: Array) -> tuple[Array, Array]:
        """The target's points, and the log determinant of the map to them."""
        x = self.flow.from_latent(np.zeros(len(u), int), u)
        return x, self.flow.log_stretch(x)

    def __call__(self, z: Array) -> Array:
        x, log_stretch = self.mapped(z)
        return np.fmax(self.target(x) + log_stretch, -np.inf)

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        steps = MAP_STEP * np.eye(z.shape[1] + 1, z.shape[1], -1)
        x, log_stretch = self.mapped(np.concatenate(z[:, None] + steps))
        x, log_stretch = x.reshape(len(z), *steps.shape), log_stretch.reshape(len(z), -1)
        log_density, gradient = self.target.with_gradient(x[:, 0])
        rises = ((x - x[:, :1]) @ gradient[:, :, None])[:, :, 0] + log_stretch - log_stretch[:, :1]
        return np.fmax(log_density + log_stretch[:, 0], -np.inf), rises[:, 1:] / MAP_STEP


def far_slices(
    target: Target, flows: Mixture, log_integral: float, rng: np.random.Generator
) -> Slices:
    """The slices along the main driver of the heaviest flow, where that flow is off."""
    none = Slices(np.empty((0, flows.dim)), np.empty(0), np.empty(0))
    drivers = flows.drivers
    heaviest = int(np.argmax(flows.weights * [len(axes) > 0 for axes in drivers]))
    if not drivers[heaviest]:
        return none
    surface = _Straightened(target, flows.select([heaviest]))
    is_free = np.arange(flows.dim) != np.bincount(drivers[heaviest]).argmax()
    if (tops := _tops(surface, is_free, rng)) is None or len(tops := tops[tops.arrived]) == 0:
        return none

    factors = tops.factors[:, is_free][:, :, is_free]
    noise = rng.standard_normal((len(tops), SLICE_DRAWS, flows.dim - 1))
    draws = np.repeat(tops.points[:, None], SLICE_DRAWS, axis=1)
    draws[:, :, is_free] += noise @ factors.mT
    log_source = log_standard_normal(noise).sum(2) - np.linalg.slogdet(factors)[1][:, None]
    points, log_stretch = surface.mapped(np.concatenate(draws))
    log_density = target(points)
    log_weight = log_density + log_stretch - log_source.ravel() - log_integral
    masses = np.minimum(BAND * np.exp(log_weight), MOST_MASS) / SLICE_DRAWS
    return Slices(*(column[masses > 0] for column in (points, log_density, masses)))


def _tops(surface: _Straightened, is_free: Array, rng: np.random.Generator) -> Summits | None:
    trials = rng.standard_normal((*LEVELS.shape, TRIAL_DRAWS, len(is_free)))
    trials[..., is_free.argmin()] = LEVELS[:, :, None]
    heights = surface(trials.reshape(-1, len(is_free))).reshape(trials.shape[:3])
    spread = np.ptp(heights - log_standard_normal(trials).sum(3), axis=2)
    is_off = np.isfinite(spread) & (spread > SCATTERED)
    is_off &= is_off.cumsum(1) <= SLICES_PER_SIDE
    if not is_off.any():
        return None
    trials, heights = trials[is_off], heights[is_off]
    best = np.arange(len(trials)), heights.argmax(1)
    frames = np.tile(np.diag(np.where(is_free, 1, HELD)), (len(trials), 1, 1))
    return climb(surface, trials[best], heights[best], frames, tolerance=NEAR_ENOUGH)
