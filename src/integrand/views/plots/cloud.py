"""Weighted points, and the smooth density of one of their entries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from integrand.records import Array

# An axis leaves out this share of the mass at each end, or more of a long tail.
TAIL = 0.001
CELLS = 1024
MOST_COUNTS = 100
BAR = (-0.3, -0.3, 0.3, 0.3), (0, 1, 1, 0)  # The corners of a bar of unit height.
# Finer detail than the usual smoothing leaves is kept where it exceeds this many standard errors.
SIGNIFICANT = 4.5
# The integral of the squared difference between unit normal kernels of widths one and two.
DETAIL_ROUGHNESS = 0.0663


@dataclass(frozen=True)
class Cloud:
    """Some entries of a posterior."""

    name: str  # what it is, for a legend
    entries: Array  # (n, k)
    weights: Array  # (n,), positive and summing to one
    ess: float  # infinite for a fine grid, which needs no smoothing
    _sorted: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False)

    def distribution(self, column: int) -> tuple[Array, Array]:
        """An entry's distinct values, and the share of the mass below the middle of each."""
        if column not in self._sorted:
            values, tie = np.unique(self.entries[:, column], return_inverse=True)
            masses = np.bincount(tie, self.weights)
            self._sorted[column] = values, np.cumsum(masses) - masses / 2
        return self._sorted[column]

    def is_count(self, column: int) -> bool:
        """Whether an entry takes a few whole values, as a deterministic quantity may."""
        values = self.entries[:, column]
        return bool(np.all(values == np.round(values)) and 0 < np.ptp(values) <= MOST_COUNTS)

    def quantiles(self, column: int, levels: Sequence[float]) -> Array:
        values, below = self.distribution(column)
        return np.interp(levels, below, values)

    def density(self, column: int, span: tuple[float, float]) -> tuple[Array, Array]:
        """A curve over the part of a span that the points reach, or a count's chances."""
        values, below = self.distribution(column)
        if self.is_count(column):
            chances = np.bincount(np.searchsorted(values, self.entries[:, column]), self.weights)
            return np.add.outer(values, BAR[0]).ravel(), np.outer(chances, BAR[1]).ravel()
        if (low := max(span[0], values[0])) >= (high := min(span[1], values[-1])):
            return np.empty(0), np.empty(0)
        if np.isinf(self.ess):
            rows = (low <= values) & (values <= high)
            return values[rows], np.gradient(below, values)[rows]
        edges, step = np.linspace(low, high, CELLS + 1, retstep=True)
        # Silverman's (1986) rule, for the interquartile range.
        width = 0.8 * np.ptp(np.interp([0.25, 0.75], below, values)) / max(self.ess, 1) ** 0.2
        masses = np.diff(np.interp(edges, values, below))
        variances = np.histogram(self.entries[:, column], edges, weights=self.weights**2)[0]
        smooth = _smoothed(masses, variances, min(width / step, CELLS / 4), max(self.ess, 1))
        return edges[1:] - step / 2, smooth / step


def _smoothed(masses: Array, variances: Array, width: float, ess: float) -> Array:
    """A kernel estimate of this width in cells, with whatever finer detail is not noise.

    That keeps a narrow mode narrow beside a broad one. It is wavelet thresholding (Donoho et al.
    1996, Annals of Statistics 24, 508), with differences of normal kernels.
    """
    total = coarse = ndimage.gaussian_filter1d(masses, max(width, 1))
    while (width := width / 2) > 0.5:
        fine = ndimage.gaussian_filter1d(masses, width)
        # A cell's count is taken to be at least one point within the kernel.
        noise = np.maximum(coarse, 1 / (width * ess)) / ess
        # Where the points are heavier than most, fewer of them make a peak.
        noise = np.maximum(noise, ndimage.gaussian_filter1d(variances, 2 * width))
        is_real = (fine - coarse) ** 2 * width > SIGNIFICANT**2 * DETAIL_ROUGHNESS * noise
        near = ndimage.maximum_filter1d(is_real.astype(float), int(12 * width) + 1)
        total, coarse = total + ndimage.gaussian_filter1d(near, width) * (fine - coarse), fine
    return np.maximum(total, 0)


def span_of(clouds: Sequence[Cloud], column: int) -> tuple[float, float]:
    """Limits that hold the central 95% of each cloud, and nearly all of a light-tailed one."""
    seen = np.concatenate([cloud.entries[:, column] for cloud in clouds])
    if clouds[0].is_count(column):
        return seen.min() - 0.5, seen.max() + 0.5
    first, low, high, last = np.transpose(
        [cloud.quantiles(column, [TAIL, 0.025, 0.975, 1 - TAIL]) for cloud in clouds]
    )
    reach = np.where(high > low, (high - low) / 2, np.inf)
    start, end = np.maximum(first, low - reach).min(), np.minimum(last, high + reach).max()
    if start == end:  # One point holds all of the weight.
        start, end = seen.min(), seen.max()
    return float(start), float(end)
