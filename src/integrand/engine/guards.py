"""The parts of the proposal that no fit may drop, and where fitting starts from."""

from __future__ import annotations

import numpy as np

from integrand.engine.explore import Survey, unexplained
from integrand.engine.search import as_mixture
from integrand.engine.shapes import Shapes
from integrand.numerics.clusters import fit_normal
from integrand.numerics.mixture import Mixture
from integrand.records import Array

# The shares of the peaks, the unbent lumps and the prior. Together they cost under 7% of the draws.
GUARD_SHARES = (0.025, 0.03, 0.01)
PATCH_SHARE = 0.03
PATCH_COMPONENTS = 4
# Laplace masses are raised to these powers for a guard, for scouting and for a doubtful posterior.
GUARD_POWER, SCOUT_POWER, DOUBTFUL_POWER = 0.3, 0.4, 0.7


def guarded(core: Mixture, shapes: Shapes, survey: Survey, patches: list[Mixture]) -> Mixture:
    guards = [as_mixture(survey.search.relevant, GUARD_POWER), shapes.lumps, survey.source]
    shares = [1.0, *GUARD_SHARES] + [PATCH_SHARE] * len(patches)
    return Mixture.join([core, *guards, *patches], shares)


def first_shapes(survey: Survey) -> Shapes:
    """A normal at each peak, and one for the particles near each mode that the peaks leave out."""
    search, cloud = survey.search, survey.cloud
    laplace = as_mixture(search.relevant, 1.0 if cloud is None else DOUBTFUL_POWER)
    shapes = Shapes(laplace, laplace, laplace, as_mixture(search.relevant, SCOUT_POWER), laplace)
    if cloud is None or len(rows := unexplained(search, cloud.points, cloud.log_density)) == 0:
        return shapes
    home = as_mixture(search.modes).responsibilities(cloud.points[rows]).argmax(0)
    for k in np.flatnonzero(np.bincount(home) > 2 + laplace.dim / 2):
        stray = cloud.points[rows[home == k]]
        shapes = shapes.plus(
            normal_around(stray, laplace), min(len(stray) / len(cloud.points), 0.9)
        )
    return shapes


def normal_around(points: Array, lumps: Mixture) -> Mixture:
    return fit_normal(points, np.ones(len(points)), np.linalg.norm(lumps.factors, axis=2).max(0))


def patch_over(
    points: Array, log_posterior: Array, lumps: Mixture, rng: np.random.Generator
) -> Mixture:
    """Normals on a few of the points, about as dense as the normalised posterior is there.

    Few points have no shape of their own, so each borrows that of its nearest lump.
    """
    rows = rng.permutation(len(points))[:PATCH_COMPONENTS]
    nearest = lumps.responsibilities(points[rows]).argmax(0)
    log_volume = np.log(PATCH_SHARE) - log_posterior[rows] - lumps.dim / 2 * np.log(2 * np.pi)
    shrink = np.exp(np.fmin(log_volume - lumps.log_volumes[nearest], 0) / lumps.dim)
    factors = lumps.factors[nearest] * np.maximum(shrink, 1e-6)[:, None, None]
    return Mixture.of_normals(np.ones(len(rows)), points[rows], factors)
