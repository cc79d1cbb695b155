"""The masses, means and variances of many densities on the line, all on grids of one size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from integrand.errors import UnreliableError
from integrand.records import Array

# A grid covers its density down to this many nats below the top. A normal falls that far within 7.1
# standard deviations, so the first window has room for a guess that is somewhat off.
DEPTH = 25.0
REACH = 9.0
FEWEST_INTERVALS, MOST_INTERVALS = 32, 1024
FIRST_GRID = np.linspace(-0.5, 0.5, FEWEST_INTERVALS + 1)
MOST_ZOOMS = 40
BISECTIONS = 24
# The densities are evaluated in parts of about this many entries, which stay in the cache.
PART_ENTRIES = 2**16


@dataclass(frozen=True)
class _Windows:
    """An interval for each density. A place is a share of its span, from its middle."""

    log_densities: Callable[[Array], Array]
    low: Array
    high: Array

    def points(self, places: Array) -> Array:
        return (self.low + self.high) / 2 + places * (self.high - self.low)

    def heights(self, places: Array) -> Array:
        """The log densities (places, n) at the same places in every window."""
        middle, span = self.points(np.zeros(1)), self.high - self.low
        heights, size = np.empty((len(places), len(span))), max(PART_ENTRIES // len(span), 1)
        for start in range(0, len(places), size):
            part = slice(start, start + size)
            points = middle + places[part, None] * span
            # Rounding must not carry an end over a cliff.
            points[places[part] == -0.5], points[places[part] == 0.5] = self.low, self.high
            heights[part] = self.log_densities(points)
        return heights


def line_moments(
    log_densities: Callable[[Array], Array], centres: Array, spreads: Array, allowed: float
) -> tuple[Array, Array, Array]:
    """The log mass, mean and variance of each of n densities, by the trapezoid rule.

    `log_densities` takes points (m, n). `centres` and `spreads` guess where the mass is. The grids
    are halved until no log mass changes by more than `allowed`.
    """
    reach = REACH * spreads
    windows, heights = _on_the_mass(_Windows(log_densities, centres - reach, centres + reach))
    top, intervals = heights.max(0), FEWEST_INTERVALS
    heights[[0, -1]] -= np.log(2)
    coarse = _power_sums(FIRST_GRID[::2], heights[::2], top)
    sums = coarse + _power_sums(FIRST_GRID[1::2], heights[1::2], top)
    while np.abs(np.log(2 * coarse[0] / sums[0])).max() >= allowed and intervals < MOST_INTERVALS:
        coarse, midpoints = sums, (np.arange(intervals) + 0.5) / intervals - 0.5
        for places in midpoints.reshape(-1, FEWEST_INTERVALS):
            heights = windows.heights(places)
            before, top = top, np.maximum(top, heights.max(0))
            coarse, sums = coarse * np.exp(before - top), sums * np.exp(before - top)
            sums += _power_sums(places, heights, top)
        intervals *= 2
    span, (mean, square) = windows.high - windows.low, sums[1:] / sums[0]
    log_masses = top + np.log(sums[0] * span / intervals)
    return log_masses, windows.points(mean), (square - mean**2) * span**2


def _power_sums(places: Array, heights: Array, top: Array) -> Array:
    """Sums (3, n) of the densities over their tops, times one, the place and its square."""
    powers, size = np.vander(places, 3, increasing=True).T, PART_ENTRIES // len(places)
    parts = (slice(start, start + size) for start in range(0, len(top), size))
    return np.hstack([powers @ np.exp(heights[:, part] - top[part]) for part in parts])


def _on_the_mass(windows: _Windows) -> tuple[_Windows, Array]:
    """Windows that hold each density's mass, and the heights on their first grid.

    A grid zooms in or out until it resolves the ends, so a density may be far narrower than was
    guessed, or far away. An end at which the density drops to zero is then placed exactly.
    """
    count = FEWEST_INTERVALS
    for _ in range(MOST_ZOOMS):
        heights = windows.heights(FIRST_GRID)
        has_mass = heights >= heights.max(0) - DEPTH
        first, last = has_mass.argmax(0), count - has_mass[::-1].argmax(0)
        if not np.any((first == 0) | (last == count) | (last - first < count / 4)):
            break
        windows = replace(
            windows,
            low=windows.points(np.where(first == 0, -1.5, (first - 1.5) / count - 0.5)),
            high=windows.points(np.where(last == count, 1.5, (last + 1.5) / count - 0.5)),
        )
    else:
        raise UnreliableError(
            "A site's likelihood is zero, infinite or NaN wherever its predictor was tried. Check "
            "the data, or use fit."
        )
    beyond = np.array([first - 1, last + 1])
    if not (is_cliff := np.take_along_axis(heights, beyond, 0) == -np.inf).any():
        return windows, heights
    inner, outer = windows.points(FIRST_GRID[[first, last]]), windows.points(FIRST_GRID[beyond])
    for _ in range(BISECTIONS):
        middle = (inner + outer) / 2
        is_zero = windows.log_densities(middle) == -np.inf
        inner, outer = np.where(is_zero, inner, middle), np.where(is_zero & is_cliff, middle, outer)
    windows = _Windows(windows.log_densities, *np.where(is_cliff, inner, outer))
    return windows, windows.heights(FIRST_GRID)
