"""Laplace's approximation: a normal or a t at each mode (Gelman et al. 2013, section 13.3)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from integrand.engine.approximation import Approximation
from integrand.engine.modes import Modes
from integrand.engine.search import as_mixture
from integrand.numerics.bumps import Bumps
from integrand.numerics.climb import Summits, climb
from integrand.numerics.curvature import measure
from integrand.numerics.weights import log_sum_exp, normalised
from integrand.records import Array, Outcome
from integrand.run.charted import charted
from integrand.run.target import Target

MOST_ADDED = 12
# Each component brings this many points for fitting the weights, from a t that reaches the tails.
FIT_POINTS = 256
FIT_POINTS_PER_DIMENSION = 16
FIT_DF = 5.0
# Refining ends at this relative squared misfit, or when components stop lowering it by a twentieth.
CLOSE_ENOUGH = 1e-4
WORTHWHILE = 0.95
IDLE_ADDITIONS = 2
# Where the mixture is within this share of the density, the residual is taken to be that share.
RESIDUAL_FLOOR = 1e-3


def laplace(
    target: Target, modes: Modes, df: float, refine: bool, rng: np.random.Generator
) -> Outcome:
    """The mixture with the density's height and curvature at each mode, and its integral."""
    peaks, bumps = modes.peaks, Bumps.like(as_mixture(modes.peaks), df)
    log_integral = float(
        log_sum_exp(peaks.heights + bumps.log_volumes) - bumps.log_base(np.zeros(1))[0]
    )
    method = f"Laplace approximation on the {modes.scale} scale"
    if np.isfinite(df):
        method += f", with t({df:g}) tails"
    if refine:
        target.enter("refining")
        bumps, log_integral = _refined(
            charted(target, modes.chart), peaks, bumps, log_integral, rng
        )
        method += f", refined to {len(bumps)} components"
    outcome = Approximation(modes.chart, bumps).outcome(method, log_integral, rng)
    return replace(outcome, notes=(*modes.notes, *outcome.notes))


@dataclass
class _Residual:
    """The log of how far a density exceeds a mixture."""

    target: Target
    bumps: Bumps
    log_integral: float
    has_gradient = False

    @property
    def precision(self) -> float:
        return self.target.precision

    def given(self, points: Array, log_density: Array) -> Array:
        share = np.exp(self.log_integral + self.bumps.log_density(points) - log_density)
        return log_density + np.log(np.fmax(1 - share, RESIDUAL_FLOOR))

    def __call__(self, z: Array) -> Array:
        return self.given(z, self.target(z)) if len(z) else np.empty(0)

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        raise NotImplementedError


def _refined(
    target: Target, peaks: Summits, bumps: Bumps, log_integral: float, rng: np.random.Generator
) -> tuple[Bumps, float]:
    """Add components at the summits of the residual (Bornkamp 2011, JCGS 20, 656).

    Those lie at the saddles between modes and in the tails. All weights are then fitted again, by
    least squares relative to the density of the points.
    """
    size = FIT_POINTS + FIT_POINTS_PER_DIMENSION * target.dim
    points, log_density = np.empty((0, target.dim)), np.empty(0)
    new, misfit, idle = peaks, np.inf, 0
    peaks = peaks[:0]
    for _ in range(MOST_ADDED + 1):
        fresh = np.vstack(
            [
                Bumps.like(as_mixture(new[k : k + 1]), FIT_DF).draw(size, rng)
                for k in range(len(new))
            ]
        )
        points, log_density = np.vstack([points, fresh]), np.append(log_density, target(fresh))
        peaks += new
        equal = as_mixture(peaks, 0.0)
        log_design = Bumps.like(equal, FIT_DF).log_density(points)
        candidates = Bumps.like(equal, bumps.df)
        log_wanted = log_density - log_design
        wanted = np.exp(log_wanted - log_wanted.max())
        masses, distance = optimize.nnls(
            np.exp(candidates.log_components(points) - log_design).T, wanted
        )
        if not masses.any():
            break
        used = np.flatnonzero(masses)
        bumps = Bumps.like(candidates.select(used).with_weights(masses[used]), bumps.df)
        log_integral = float(log_wanted.max() + np.log(masses.sum()))

        before, misfit = misfit, distance**2 / (wanted @ wanted)
        idle = idle + 1 if misfit > WORTHWHILE * before else 0
        if misfit < CLOSE_ENOUGH or idle == IDLE_ADDITIONS:
            break
        residual = _Residual(target, bumps, log_integral)
        heights = residual.given(points, log_density)
        start = normalised(heights - log_design / 2).argmax(0, keepdims=True)
        nearest = bumps.factors[bumps.responsibilities(points[start]).argmax(0)]
        new = climb(residual, points[start], heights[start], nearest)
        if len(new) == 0 or not np.isfinite((new := measure(residual, new)).log_masses[0]):
            break
    return bumps, log_integral
