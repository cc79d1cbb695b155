"""Fit a normal to the bulk of the posterior, from gradients at the normal's own draws.

In many dimensions the bulk lies far from the mode, and Laplace's normal can be many nats off. The
best normal has a mean gradient of zero, and the mean curvature for its precision (Opper and
Archambeau 2009, Neural Computation 21, 786). Draws come in opposite pairs, whose sum shows the
first and whose difference shows the second.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, stats

from integrand.engine.wide.frame import Frame
from integrand.records import Array

PAIRS, FINAL_PAIRS = 32, 128
FEWEST_PAIRS = 8
MOST_STEPS = 40
SMALLEST_RATE = 0.01
# A step that promises fewer nats than this, beyond its own noise, is not worth taking.
LITTLE_GAIN = 0.03
# Below this variance of the log weights, a sample is cheaper than a better normal.
GOOD_ENOUGH = 0.6
MOST_TURNS = 6
# Turning goes on while it removes at least this share of the variance.
PROGRESS = 0.4
# Curvatures measured at draws are noisy, so one step widens an axis at most this many times.
MOST_WIDENING = 2.0
# A curvature at a summit is exact, but a flat direction must still get a finite width.
FLATTEST = 1e-14
# The step of a difference of gradients, in widths, in double and in single precision.
DIFFERENCE, ROUGH_DIFFERENCE = 1e-3, 0.1


@dataclass(frozen=True)
class Fitted:
    """A normal, how well it fits, and the step towards a better one."""

    frame: Frame
    bound: float = -np.inf  # the mean log weight, which is below the log integral
    noise: float = 0.0  # the bound's standard error
    variance: float = np.inf  # of the log weights
    shift: Array | float = 0.0
    log_widths: Array | float = -1.0  # A normal with too few valid draws shrinks.
    promise: float = np.inf  # the nats that the step should gain, beyond its noise

    def stepped(self, rate: float) -> Frame:
        ones = rate * np.ones(len(self.frame.mean))
        return self.frame.moved(ones * self.shift).stretched(np.exp(ones * self.log_widths))


def laplace_frame(frame: Frame) -> Frame:
    """The normal that matches the curvature at the frame's mean. Its axes stay near the frame's."""
    target, dim = frame.target, len(frame.mean)
    step = DIFFERENCE if target.precision < 1e-10 else ROUGH_DIFFERENCE
    gradients = target.with_gradient(
        frame.mean + step * np.vstack([0 * frame.mean, frame.factor.T])
    )
    hessian = (gradients[1][0] - gradients[1][1:]) @ frame.factor / step
    # Unit diagonals keep the eigenvalues accurate when the parameters' scales differ.
    scales = np.maximum(np.abs(np.nan_to_num(hessian.diagonal())), FLATTEST) ** -0.5
    widths, axes = _widths_and_axes(scales[:, None] * hessian * scales, FLATTEST)
    return frame.stretched(scales).stretched(widths, axes).stretched(np.ones(dim), axes.T)


def fit_normal(frame: Frame, rng: np.random.Generator) -> Fitted:
    """Correct the mean and the widths, and then turn the axes for as long as that pays."""
    best = _corrected(frame, rng)
    for _ in range(MOST_TURNS):
        if best.variance < GOOD_ENOUGH or not np.isfinite(best.bound):
            break
        before, turned = best, _corrected(_turned(best.frame, rng), rng)
        best = max(before, turned, key=lambda fitted: fitted.bound)
        # A normal's bound falls short by half of the variance.
        if 2 * (best.bound - before.bound) < PROGRESS * before.variance:
            break
    return best


def _corrected(frame: Frame, rng: np.random.Generator) -> Fitted:
    best, rate = _measured(frame, PAIRS, rng), 1.0
    for _ in range(MOST_STEPS):
        if best.promise < LITTLE_GAIN or rate < SMALLEST_RATE:
            break
        trial = _measured(best.stepped(rate), PAIRS, rng)
        if trial.bound >= best.bound - 3 * min(best.noise, trial.noise):
            best, rate = trial, min(2 * rate, 1)
        else:
            rate /= 4
    if best.variance < GOOD_ENOUGH / 2:
        return best
    # The noise of the last step stays in the normal, so that step gets more draws.
    best = _measured(best.frame, FINAL_PAIRS, rng)
    trial = _measured(best.stepped(rate), FINAL_PAIRS // 2, rng)
    return trial if trial.bound >= best.bound - 3 * best.noise else best


def _measured(frame: Frame, pairs: int, rng: np.random.Generator) -> Fitted:
    u = rng.standard_normal((pairs, len(frame.mean)))
    log_weight, even, odd, valid = _at_pairs(frame, u)
    if (count := int(valid.sum())) < FEWEST_PAIRS:
        return Fitted(frame)
    u, log_weight, even, odd = u[valid], log_weight[:, valid], even[valid], odd[valid]
    curvature = np.maximum(1 + _shrunk_slopes(u, -odd), MOST_WIDENING**-2)
    slope, log_widths = even.mean(0), -np.log(curvature) / 2
    clear = (slope**2 - 2 * even.var(0) / count) / curvature
    fitted = Fitted(
        frame,
        bound=float(log_weight.mean() + np.log(count / pairs) / 2),
        noise=float(log_weight.mean(0).std() / np.sqrt(count)),
        variance=float(log_weight.var()),
        shift=slope / np.maximum(curvature, 1),
        log_widths=log_widths,
    )
    promise = clear.sum() / 2 + log_widths @ log_widths
    return replace(fitted, promise=float(promise)) if np.isfinite(promise) else Fitted(frame)


def _at_pairs(frame: Frame, u: Array) -> tuple[Array, Array, Array, Array]:
    """Log weights (2, n), the even and odd parts of their gradients, and which pairs are valid."""
    log_weight, slopes = frame.excess(np.vstack([u, -u]))
    log_weight, (ahead, behind) = log_weight.reshape(2, -1), np.split(slopes, 2)
    is_valid = np.isfinite(log_weight[0] + log_weight[1])
    return log_weight, (ahead + behind) / 2, (ahead - behind) / 2, is_valid


def _shrunk_slopes(x: Array, y: Array) -> Array:
    """The slope of each column of y on that of x, drawn to their mean as far as it is noise."""
    squares = (x**2).sum(0)
    slopes = (x * y).sum(0) / squares
    noise = ((y - slopes * x) ** 2).mean(0) / squares + np.finfo(float).tiny
    apart = slopes - np.median(slopes)
    # The second share keeps a slope that stands three errors out, among many that are only noise.
    kept = np.fmax(1 - 1 / np.mean(apart**2 / noise), 1 - 9 * noise / apart**2)
    return slopes - apart * (1 - np.clip(np.nan_to_num(kept), 0, 1))


def _turned(frame: Frame, rng: np.random.Generator) -> Frame:
    """The frame on the axes of the mean curvature, from secants right across the bulk."""
    dim = len(frame.mean)
    u = np.sqrt(dim) * stats.ortho_group.rvs(dim, random_state=rng)
    _, _, odd, valid = _at_pairs(frame, u)
    hessian = np.eye(dim) - u[valid].T @ odd[valid] / dim
    widths, axes = _widths_and_axes(hessian, MOST_WIDENING**-6)
    return frame.stretched(widths, axes)


def _widths_and_axes(hessian: Array, flattest: float) -> tuple[Array, Array]:
    both = np.where(np.isfinite(hessian + hessian.T), hessian + hessian.T, 0)
    curvatures, axes = linalg.eigh(both / 2, driver="evd")
    return np.maximum(np.abs(curvatures), flattest) ** -0.5, axes
