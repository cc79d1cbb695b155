"""Whether a summit is a smooth mode: its true Hessian if so, and otherwise what is wrong."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from integrand.errors import ModelError
from integrand.model.supports import Box
from integrand.numerics.climb import Summits, Surface, along, climb, rounding_noise
from integrand.numerics.curvature import measure
from integrand.records import Array
from integrand.run.target import Target

# Steps of a hundredth of a standard deviation give the Hessian itself, and not a secant.
FINE_DROP = 5e-5
# A Hessian is singular, or belongs to a kink, if its normal is this many times wider or narrower
# than the density around the mode.
MISFIT = 5.0
# A ridge this many times longer than it is wide has a Hessian that is singular to within rounding.
COLLINEAR = 1e7
# One standard deviation from a true mode, the density has fallen by far more than this.
LEAST_FALL = 1e-3
# The Hessian is measured again while Newton's step is longer than this many standard deviations.
SETTLED = 1e-4
MOST_MEASUREMENTS = 3
# Newton's steps hop across a kink, and never get shorter than this.
UNSETTLED = 0.02
# A fall of this many nats, within this many standard deviations, is an edge of the density.
CLIFF, BRINK = 1e4, 0.1
# Forward differences of the gradient, at this many standard deviations, give three digits.
FORWARD_STEP = 1e-3


@dataclass(frozen=True)
class Flaw:
    """Why a summit is no smooth mode, and the coordinates along which that shows."""

    axes: Array
    is_flat: bool


def sharpened(surface: Surface, summit: Summits, settled: float = SETTLED) -> Summits | Flaw:
    """One summit with its true Hessian, or what is wrong with it."""
    secant, peak = summit.factors[0], summit
    inflation = np.linalg.norm(secant, axis=1) * np.linalg.norm(np.linalg.inv(secant), axis=0)
    if inflation.max() > COLLINEAR:
        return _flat(surface, summit, np.flatnonzero(inflation > COLLINEAR / 10))
    if not summit.arrived[0]:
        return _rough(surface, summit)
    # At a bound or along a flat ridge, the density fails to fall on some side.
    rises = _rises(surface, summit, secant)
    if (is_level := rises.max(0) > -LEAST_FALL).any():
        return _flat(surface, summit, _leading_axes(secant, is_level))
    peak, noise = _newton_step(surface, peak)[0], rounding_noise(surface, peak.heights)[0]
    # A climber that takes differences can believe that it has arrived at the brink of a cliff.
    if rises.min() < -CLIFF:
        is_edge = _rises(surface, summit, _axis_steps(summit, BRINK)).min(0) < -CLIFF
        if is_edge.any():
            return Flaw(np.flatnonzero(is_edge), False)
    for _ in range(MOST_MEASUREMENTS):
        if peak.heights[0] < summit.heights[0] - CLIFF:
            return _rough(surface, summit)
        gradient = None
        if isinstance(surface, Target) and surface.has_hessian:
            gradient = surface.gradient_near(peak.points[0])
        peak, moved = _newton_step(
            surface, measure(surface, peak, drop=FINE_DROP, gradient=gradient)
        )
        if moved < settled:
            break
    if peak.heights[0] < summit.heights[0] - LEAST_FALL / 10 - 10 * noise or moved > UNSETTLED:
        return _rough(surface, summit)
    if not np.isfinite(peak.factors).all() or not np.isfinite(peak.heights[0]):
        return _flat(surface, summit, np.arange(len(secant)))
    directions, stretch, _ = np.linalg.svd(np.linalg.solve(secant, peak.factors[0]))
    if (misfit := np.abs(np.log(stretch)) > np.log(MISFIT)).any():
        axes = _leading_axes(secant @ directions, misfit)
        return _flat(surface, summit, axes) if stretch[0] > MISFIT else _rough(surface, summit)
    return peak


def lone_climb(surface: Target, starts: Array) -> tuple[Summits, bool]:
    """The highest summit uphill of the starts, and whether it proved to be a smooth mode.

    Beyond the climb, this costs a gradient a dimension and three more calls. The Hessian is by
    forward differences, and only the widest direction is tested for being level.
    """
    heights = surface(starts)
    if not np.isfinite(heights).all():
        where = surface.describe(starts[heights.argmin()])
        raise ModelError(
            f"The density is zero or NaN at the start {where}. Pass another as start=."
        )
    ends = climb(surface, starts, heights)
    if len(ends) == 0:
        raise ModelError("Every climb overflowed, so there may be no maximum. Use fit.")
    end = ends[ends.heights.argmax(0, keepdims=True)]
    frame, offsets = end.factors[0], FORWARD_STEP * np.eye(surface.dim + 1, surface.dim, -1)
    slopes = surface.with_gradient(end.points + offsets @ frame.T)[1] @ frame
    hessian = (slopes[0] - slopes[1:]) / FORWARD_STEP
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    if not (end.arrived[0] and values[0] > MISFIT**-4 and values[-1] < MISFIT**4):
        return end, False
    factor = frame @ (vectors / np.sqrt(values))
    directions, widths, _ = np.linalg.svd(factor)
    if _rises(surface, end, directions[:, :1] * widths[0]).max() > -LEAST_FALL:
        return end, False
    step = slopes[0] @ vectors / np.sqrt(values)
    point, height = end.points + factor @ step, end.heights + step @ step / 2
    return Summits(point, height, factor[None], end.arrived), True


def no_mode(surface: Target, what: str, point: Array, flaw: Flaw) -> ModelError:
    """An error that names the parameters at fault, and the way out."""
    space = surface.space
    is_bounded = np.zeros(space.dim, bool)
    for _, parameter, columns in space.blocks():
        is_bounded[columns] = not (isinstance(parameter.support, Box) and parameter.support.is_real)
    fault = (
        "its Hessian is singular" if flaw.is_flat else "it has an edge, a kink or no upper limit"
    )
    remedy = "Remove or fix what the data do not identify, or give it a more informative prior."
    if is_bounded[flaw.axes].any():
        fault = f"it peaks on a boundary, or {fault}"
        remedy = (
            "A boundary-avoiding prior (integrand.boundary_avoiding) keeps a mode inside, and a "
            "hierarchy needs its non-centred form or integrand.marginalize."
        )
    return ModelError(
        f"The {what} has no smooth mode. Near {surface.describe(point)}, {fault}, along "
        f"{', '.join(np.take(space.labels, flaw.axes[:5]))}. {remedy} fit needs no mode."
    )


def _rough(surface: Surface, summit: Summits) -> Flaw:
    """An edge or a kink, blamed on the coordinate along which a short step matters most."""
    changes = np.abs(_rises(surface, summit, _axis_steps(summit, np.sqrt(FINE_DROP)))).sum(0)
    return Flaw(changes.argmax(0, keepdims=True), False)


def _flat(surface: Surface, summit: Summits, suspects: Array) -> Flaw:
    """A flat direction, blamed on single coordinates if they are level by themselves."""
    widths = np.diag(np.linalg.norm(summit.factors[0], axis=1))
    is_level = _rises(surface, summit, widths).max(0) > -LEAST_FALL
    return Flaw(np.flatnonzero(is_level) if is_level.any() else suspects, True)


def _axis_steps(summit: Summits, length: float) -> Array:
    """A step along each coordinate, of this many standard deviations given the others."""
    widths = 1 / np.linalg.norm(np.linalg.inv(summit.factors[0]), axis=0)
    return np.diag(length * widths)


def _rises(surface: Surface, peak: Summits, columns: Array) -> Array:
    """How far the surface rises (2, d) at plus and minus each column."""
    offsets = np.vstack([columns.T, -columns.T])[None]
    return (along(surface, peak.points, offsets) - peak.heights[0]).reshape(2, -1)


def _leading_axes(factor: Array, columns: Array) -> Array:
    """The coordinates whose spread comes mostly from these columns of a factor."""
    shares = (factor[:, columns] ** 2).sum(1) / (factor**2).sum(1)
    return np.flatnonzero(shares >= 0.5 * np.nanmax(shares))


def _newton_step(surface: Surface, peak: Summits) -> tuple[Summits, float]:
    """One step, which places a mode more finely than a climb does, and its length."""
    factor = peak.factors[0]
    if surface.has_gradient:
        slopes = surface.with_gradient(peak.points)[1][0] @ factor
    else:
        step = max(1e-3, float(np.cbrt(rounding_noise(surface, peak.heights)[0])))
        slopes = np.subtract(*_rises(surface, peak, step * factor)) / (2 * step)
    slopes = np.where(np.abs(slopes) < 0.5, slopes, 0)
    moved = peak.points + factor @ slopes
    return Summits(moved, surface(moved), peak.factors, peak.arrived), float(np.abs(slopes).max())
