"""Find interchangeable components, such as those of a mixture."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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
# The digits of a coordinate beyond this one have nothing to do with the density.
SCRAMBLE = 1e7 * np.pi


@dataclass(frozen=True)
class Exchange:
    """The coordinates of each component, and the simplices that have an entry for each."""

    columns: Array  # (k, m)
    simplices: tuple[str, ...]
    space: Space
    natural: Space

    def arbitrary_orders(self, z: Array) -> Array:
        """Orders (n, k) that are as good as random, though each point always gets the same."""
        return np.argsort(SCRAMBLE * z[:, self.columns].sum(2) % 1)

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


def alike(space: Space) -> list[Array]:
    """Groups of two or more coordinates that have the same prior, the smallest groups first."""
    values, groups = space.values(np.outer([-1, 1], np.ones(space.dim))), defaultdict(list)
    for name, coordinates in _plain_blocks(space):
        for axis, quantiles in zip(coordinates.flat, values[name].reshape(2, -1).T, strict=True):
            groups[tuple(quantiles)].append(axis)
    return sorted((np.array(group) for group in groups.values() if len(group) > 1), key=len)


def _plain_blocks(space: Space) -> Iterator[tuple[str, Array]]:
    """The parameters that have one coordinate for each entry, and those coordinates."""
    for name, _, columns in space.blocks():
        shape, coordinates = space.parameters[name].support.shape, np.arange(space.dim)[columns]
        if len(coordinates) == np.prod(shape):
            yield name, coordinates.reshape(shape)


def components(space: Space) -> list[Array]:
    """Tables (k, m) of the coordinates of k things, by the axes of arrays and by numbered scalars
    such as `mu1` and `mu2`. The longest come first."""
    arrays, numbered = [], defaultdict(list)
    for name, coordinates in _plain_blocks(space):
        if coordinates.ndim:
            arrays.append(coordinates)
        else:
            numbered[re.sub(r"\d+", "", name)].append(coordinates)
    arrays += [np.array(group) for group in numbered.values() if len(group) > 1]
    return [
        _table([np.moveaxis(a, a.shape.index(count), 0) for a in arrays if count in a.shape], count)
        for count in _lengths(arrays)
    ]


def _lengths(arrays: list[Array]) -> list[int]:
    lengths = {n for array in arrays for n in array.shape if 1 < n <= MOST_COMPONENTS}
    return sorted(lengths, reverse=True)


def _table(parts: list[Array], count: int) -> Array:
    return np.hstack([part.reshape(count, -1) for part in parts])


def _guesses(space: Space) -> Iterator[tuple[Array, tuple[str, ...]]]:
    """Tables of each component's coordinates, with the simplices of the same length.

    Besides those that names and shapes suggest, components may lie among the coordinates that share
    a prior, one component or one kind of parameter after another.
    """
    named, groups, tried = components(space), alike(space), set()
    for count in _lengths([table[:, 0] for table in named] + groups):
        tables = [table for table in named if len(table) == count]
        if whole := [group for group in groups if len(group) % count == 0]:
            tables += [_table(whole, count), _table([g.reshape(-1, count).T for g in whole], count)]
        simplices = tuple(
            name
            for name, parameter in space.parameters.items()
            if isinstance(parameter.support, Simplex) and parameter.support.shape == (count,)
        )
        for columns in tables:
            if (key := frozenset(map(tuple, columns.T))) not in tried:
                tried.add(key)
                yield columns, simplices
