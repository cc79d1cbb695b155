"""The modes of a posterior density on a chosen scale."""

from __future__ import annotations

import numpy as np

from integrand.engine.explore import explore
from integrand.engine.search import Search
from integrand.errors import ModelError
from integrand.model.space import Scale, point_of
from integrand.numerics.climb import Summits, rounding_noise
from integrand.numerics.curvature import measure
from integrand.records import Array, Mode
from integrand.run.target import Target

# Steps of a hundredth of a standard deviation give the Hessian itself, and not a secant.
FINE_DROP = 5e-5
# A Hessian is singular if its normal is this many times wider than the density around the mode.
SINGULAR = 5.0
NEWTON_STEPS = 2


def find_modes(
    target: Target, scale: Scale, n_starts: int | None, hints: Array, rng: np.random.Generator
) -> list[Mode]:
    """The modes on `scale`, the heaviest first.

    The climbs run in standard coordinates, since a mode does not depend on the optimiser's
    variables. The curvature is then carried over to `scale`.
    """
    if target.dim == 0:
        height = float(target(np.empty((1, 0)))[0])
        return [Mode({}, height, height, np.empty((0, 0)), scale, ())]
    found, surface = explore(target, n_starts, hints, rng).search.relevant, target.on_scale(scale)
    search = Search(surface)
    search.climb_from(found.points, surface(found.points))
    peaks = search.peaks[np.argsort(-search.peaks.heights)]
    modes = [_as_mode(surface, peaks[k : k + 1]) for k in range(len(peaks))]
    if len(modes) == 0 or isinstance(modes[0], str):
        where = f"Near {target.describe(peaks.points[0])}, {modes[0]}" if modes else "It overflows."
        raise ModelError(
            f"The density has no smooth mode on the {scale} scale. {where} Use fit, which needs no "
            "mode, or a prior that vanishes at the bound, or a non-centred parametrisation."
        )
    return sorted((m for m in modes if isinstance(m, Mode)), key=lambda mode: -mode.log_mass)


def _as_mode(surface: Target, peak: Summits) -> Mode | str:
    """The mode at a summit, or what is wrong with it."""
    labels, space = surface.space.labels, surface.space
    if not peak.arrived[0]:
        return "it has an edge, a kink or no upper limit."
    secant = peak
    for _ in range(NEWTON_STEPS):
        gradient = surface.gradient_near(peak.points[0]) if surface.has_hessian else None
        peak = measure(surface, peak, drop=FINE_DROP, gradient=gradient)
        peak = _newton_step(surface, peak)
    point, factor = peak.points[0], peak.factors[0]
    offsets = 1e-4 * factor.T
    up, down = np.split(space.on_scale(point + np.vstack([offsets, -offsets])), 2)
    carried = (up - down).T / 2e-4

    # At a bound or along a flat ridge, the density fails to fall on some side.
    sides = (
        surface(point + np.vstack([secant.factors[0].T, -secant.factors[0].T])) - peak.heights[0]
    )
    stretch = np.linalg.norm(np.linalg.solve(secant.factors[0], factor), axis=1)
    flat = (sides.reshape(2, -1).max(0) > -1e-3) | ~(stretch < SINGULAR)
    if flat.any() or not np.isfinite(np.linalg.slogdet(carried)[1]):
        loadings = np.abs(secant.factors[0]) / np.linalg.norm(secant.factors[0], axis=1)[:, None]
        return f"it lies on a bound, or its Hessian is singular, along {labels[loadings[:, flat.argmax()].argmax()]}."
    log_mass = Summits(peak.points, peak.heights, carried[None], peak.arrived).log_masses[0]
    values = point_of(space.values(peak.points), 0)
    return Mode(
        values, float(peak.heights[0]), float(log_mass), carried @ carried.T, space.scale, labels
    )


def _newton_step(surface: Target, peak: Summits) -> Summits:
    """One step by central differences, which places a mode more finely than a climb does."""
    point, factor = peak.points[0], peak.factors[0]
    step = max(1e-3, float(np.cbrt(rounding_noise(surface, peak.heights)[0])))
    up, down = np.split(surface(point + step * np.vstack([factor.T, -factor.T])), 2)
    slopes = (up - down) / (2 * step)
    moved = (point + factor @ np.where(np.abs(slopes) < 0.5, slopes, 0))[None]
    return Summits(moved, surface(moved), peak.factors, peak.arrived)
