"""Find interchangeable components, such as those of a mixture, and give each point one labelling."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from integrand.model.space import Space
from integrand.model.supports import Simplex
from integrand.numerics.climb import Summits, rounding_noise
from integrand.records import Array
from integrand.run.target import Target

MOST_COMPONENTS = 24
# A symmetry must hold at this many relabellings of points near a peak, to this many nats.
TRIALS = 6
SAME_HEIGHT = 1e-7
# A relabelled simplex must survive the trip through standard coordinates this exactly.
ROUND_TRIP = 1e-9
# Folding pays only if two components of the peak are this many of their widths apart.
APART = 4.0
# A peak's widths are stretched this much, so that its own tails keep its labelling.
STRETCH = 1.5


@dataclass(frozen=True)
class Exchange:
    """The coordinates of each component, and the simplices that have an entry for each."""

    columns: Array  # (k, m)
    simplices: tuple[str, ...]
    space: Space
    natural: Space

    def relabel(self, z: Array, orders: Array) -> tuple[Array, Array]:
        """Points (n, d) whose component i is their old `orders[:, i]`, and the log Jacobians."""
        moved = z.copy()
        moved[:, self.columns] = np.take_along_axis(z[:, self.columns], orders[:, :, None], 1)
        if not self.simplices:
            return moved, np.zeros(len(z))
        values, log_weight = self.space.transform(moved)
        wanted = {name: np.take_along_axis(values[name], orders, 1) for name in self.simplices}
        before, inverted = (
            log_weight - self.natural.transform(moved)[1],
            self.space.invert(values | wanted),
        )
        for name, _, columns in self.space.blocks():
            if name in wanted:
                moved[:, columns] = inverted[:, columns]
        values, log_weight = self.space.transform(moved)
        log_jacobian = before - log_weight + self.natural.transform(moved)[1]
        is_exact = np.isfinite(log_jacobian)
        for name, entries in wanted.items():
            is_exact &= np.isclose(values[name], entries, rtol=ROUND_TRIP, atol=0).all(1)
        return np.where(is_exact[:, None], moved, z), np.where(is_exact, log_jacobian, 0)


def find_exchange(target: Target, peak: Summits, rng: np.random.Generator) -> Exchange | None:
    """The first guess from the parameters' names and shapes that the density bears out."""
    natural = target.model.space("natural")
    for columns, simplices in _guesses(target.space):
        exchange, count = Exchange(columns, simplices, target.space, natural), len(columns)
        points = peak.points + rng.standard_normal((TRIALS, target.dim)) @ peak.factors[0].T
        orders = rng.permuted(np.tile(np.arange(count), (TRIALS, 1)), axis=1)
        points[0], orders[0] = peak.points[0], np.roll(np.arange(count), 1)
        if _holds(target, exchange, points[:1], orders[:1], peak.heights) and _holds(
            target, exchange, points, orders, target(points)
        ):
            return exchange
    return None


def _holds(target: Target, exchange: Exchange, z: Array, orders: Array, heights: Array) -> bool:
    moved, log_jacobian = exchange.relabel(z, orders)
    allowed = SAME_HEIGHT + 100 * np.nan_to_num(rounding_noise(target, heights), posinf=0)
    found = target(moved) + log_jacobian
    return bool(np.all((found == heights) | (np.abs(found - heights) < allowed)))


def _guesses(space: Space) -> Iterator[tuple[Array, tuple[str, ...]]]:
    """Components may be the rows or columns of arrays, or numbered scalars such as `mu1`, `mu2`."""
    arrays, numbered, simplices = [], defaultdict(list), defaultdict(list)
    for name, parameter, columns in space.blocks():
        support, coordinates = space.parameters[name].support, np.arange(space.dim)[columns]
        if isinstance(support, Simplex):
            simplices[support.shape[0]].append(name)
        elif support.shape == ():
            numbered[re.sub(r"\d+", "", name)].append(coordinates[0])
        elif parameter.support.size == np.prod(support.shape):
            arrays.append(coordinates.reshape(support.shape))
    arrays += [np.array(group) for group in numbered.values() if len(group) > 1]
    lengths = {length for array in arrays for length in array.shape if length <= MOST_COMPONENTS}
    for count in sorted(lengths - {1}, reverse=True):
        exact = [np.moveaxis(a, a.shape.index(count), 0) for a in arrays if count in a.shape]
        flat = [a for a in arrays if a.ndim == 1 and a.size > count and a.size % count == 0]
        for parts in [exact, exact + flat][: 1 + bool(flat)]:
            yield np.hstack([a.reshape(count, -1) for a in parts]), tuple(simplices[count])


@dataclass(frozen=True)
class Labelling:
    """A distribution over the labellings of a point, which favours those that resemble one peak.

    The peak's components choose in turn among the point's (Plackett 1975). The chances of a point's
    relabellings sum to one, so a symmetric density times its own chance keeps 1 / k! of the mass.
    """

    columns: Array  # (k, m)
    means: Array  # (k, m)
    widths: Array  # (k, m)

    @classmethod
    def around(cls, peak: Summits, columns: Array) -> Labelling:
        widths = STRETCH * np.linalg.norm(peak.factors[0], axis=1)[columns]
        # The narrowest components choose first, since a vague one could take any other's place.
        order = np.argsort(np.log(widths).sum(1))
        return cls(columns, peak.points[0][columns[order]], widths[order])

    @property
    def is_distinct(self) -> bool:
        offsets = (self.means[None] - self.means[:, None]) / self.widths[:, None]
        return bool(np.linalg.norm(offsets, axis=2).max() > APART / STRETCH)

    def log_chance(self, z: Array) -> Array:
        return np.trace(self._log_choices(self._offsets(z)), axis1=1, axis2=2)

    def gradient(self, z: Array) -> Array:
        offsets, gradient = self._offsets(z), np.zeros(z.shape)
        surplus = np.exp(self._log_choices(offsets)) - np.eye(len(self.means))
        gradient[:, self.columns] = (surplus[..., None] * offsets / self.widths[:, None]).sum(1)
        return gradient

    def orders(self, z: Array, rng: np.random.Generator | None = None) -> Array:
        """A labelling (n, k) of each point: a draw, or with no `rng` the greedy choice."""
        fits = -(self._offsets(z) ** 2).sum(3) / 2
        fits += 0 if rng is None else rng.gumbel(size=fits.shape)
        orders = np.empty(fits.shape[:2], int)
        for slot in range(len(self.means)):
            orders[:, slot] = fits[:, slot].argmax(1)
            fits[np.arange(len(z)), :, orders[:, slot]] = -np.inf
        return orders

    def _offsets(self, z: Array) -> Array:
        """From each of the peak's components to each of the point's, as (n, k, k, m)."""
        return (z[:, None, self.columns] - self.means[:, None]) / self.widths[:, None]

    def _log_choices(self, offsets: Array) -> Array:
        is_taken = np.tri(len(self.means), k=-1, dtype=bool)
        return special.log_softmax(np.where(is_taken, -np.inf, -(offsets**2).sum(3) / 2), axis=2)
