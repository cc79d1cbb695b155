"""Find the effects that a model builds from normal offsets, and read how the data pin them.

No way of writing them is assumed. Any array on the way to the likelihood is tried, if it has an
entry for each offset and is affine in them, with a slope that other variables set.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import sparse

from integrand.adapters.hierarchy import Hierarchy
from integrand.adapters.offsets import Conditional, Effects, Pinning, Recentred, candidates
from integrand.adapters.pilot import STEP, Pilot, is_concave, repeated
from integrand.adapters.source import Compiler, Tensors
from integrand.model.joint import Chart
from integrand.model.space import Space
from integrand.records import Array, Values

# The work at each point grows as the cube of a block's size.
LARGEST_BLOCK = 20
# Arrays are the same if they differ by less than this share of the largest entry.
SAME = 1e-9
# A slope that is nearer to singular than this cannot be inverted reliably.
WORST_CONDITION = 1e8
# Candidates are compared at this many pairs of points, this many prior deviations from the peak.
TRIAL_PAIRS, TRIAL_SPREAD = 4, 0.5
# If the best gains fewer nats than this at those points, the offsets are as good as they are.
LEAST_GAIN = 1.0


class _Candidate(NamedTuple):
    effects: Effects
    drivers: set[str]  # the other variables that move them


def recentred(hierarchy: Hierarchy, pilot: Pilot) -> Chart:
    """The chart in which the effects that the data pin down are centred."""
    names = [
        name
        for name in hierarchy.exact
        if hierarchy.variables[name].is_normal
        and 1 < hierarchy.base[name].support.size < pilot.space.dim
        and name not in hierarchy.readings
    ]
    survey = _Survey(hierarchy, names)
    waiting = {name: found for name in names if (found := survey.candidates_of(name))}
    pinnings: dict[str, Pinning] = {}
    while waiting:
        name, found = waiting.popitem()
        found = [one for one in found if one.drivers.isdisjoint(pinnings)]
        # Effects that involve other offsets would keep those from being centred.
        found = [one for one in found if one.drivers.isdisjoint(waiting)] or found
        if found and (best := _best(survey, pilot, name, found)):
            pinnings[name], drivers = best
            waiting = {other: rest for other, rest in waiting.items() if other not in drivers}
    return Recentred(hierarchy, pinnings) if pinnings else hierarchy


class _Survey:
    """Every array that might be the effects of some offsets. It never calls the likelihood."""

    def __init__(self, hierarchy: Hierarchy, names: list[str]) -> None:
        self.hierarchy, self.names, self.space = hierarchy, names, Space(hierarchy.base)
        self._compiler = Compiler(hierarchy.source)

    def arrays(self, name: str, base: Values) -> list[Array]:
        def every(base: Tensors) -> Tensors:
            found = candidates(self.hierarchy, base, self.names)
            return {f"{k}/{name}": x for name in found for k, x in enumerate(found[name])}

        found = self._compiler.run("candidates", every, base, len(base[name]))
        return [np.array(x, float) for key, x in found.items() if key.partition("/")[2] == name]

    def at_offsets(self, name: str, base: Values, offsets: Array) -> list[Array]:
        """The arrays (row of offsets, point, entry)."""
        count, shape = len(base[name]), base[name].shape[1:]
        tiled = {key: np.concatenate([value] * len(offsets)) for key, value in base.items()}
        tiled[name] = np.repeat(offsets, count, axis=0).reshape(-1, *shape)
        return [x.reshape(len(offsets), count, -1) for x in self.arrays(name, tiled)]

    def candidates_of(self, name: str) -> list[_Candidate]:
        rng, size = np.random.default_rng(0), self.hierarchy.base[name].support.size
        blocks = {other: columns for other, _, columns in self.space.blocks() if other != name}
        # One point, and then one more for each other variable, with that variable moved.
        z = np.tile(rng.uniform(-0.5, 0.5, self.space.dim), (len(blocks) + 1, 1))
        for row, columns in enumerate(blocks.values(), 1):
            z[row, columns] += rng.uniform(0.2, 0.4, columns.stop - columns.start)
        trial = rng.uniform(-1, 1, size)
        lines = self.at_offsets(name, self.space.values(z), np.array([0 * trial, trial]))
        units = self.at_offsets(name, self.space.values(z[:1]), np.eye(size))
        found = []
        for place, ((zero, end), unit) in enumerate(zip(lines, units, strict=True)):
            slope, rise, tiny = (unit[:, 0] - zero[0]).T, end - zero, SAME * np.abs(end).max()
            is_affine = np.abs(slope @ trial - rise[0]).max() <= tiny
            has_funnel = np.abs(rise - rise[0]).max() > tiny
            if is_affine and has_funnel and (effects := _in_blocks(place, np.abs(slope) > tiny)):
                is_moved = np.abs(end[1:] - end[0]).max(1) > tiny
                found.append(_Candidate(effects, set(np.array([*blocks])[is_moved].tolist())))
        return found


def _in_blocks(place: int, links: Array) -> Effects | None:
    """The effects, if the links from offsets to entries fall into equal, small, square blocks."""
    graph = sparse.block_array([[None, sparse.csr_array(links)], [sparse.csr_array(links.T), None]])
    count, labels = sparse.csgraph.connected_components(graph)
    sides = labels.reshape(2, -1)
    sizes = {size for side in sides for size in np.bincount(side, minlength=count).tolist()}
    if len(sizes) > 1 or max(sizes) > LARGEST_BLOCK:
        return None
    rows, columns = (np.argsort(side, kind="stable").reshape(count, -1).T for side in sides)
    return Effects(place, rows, columns)


def _best(
    survey: _Survey, pilot: Pilot, name: str, found: list[_Candidate]
) -> tuple[Pinning, set[str]] | None:
    """The candidate whose pinning best follows the ridge as its drivers move, if that is a gain."""
    hierarchy = survey.hierarchy
    bases = [hierarchy.inverse(point, 1) for point in pilot.points]
    bends = [_bend(hierarchy, pilot, name, base) for base in bases]
    trials = _near(survey.space, bases[0], set().union(*(one.drivers for one in found)))
    count = len(trials[name])

    def heights(offsets: Array) -> Array:
        base = trials | {name: offsets.reshape(trials[name].shape)}
        values, log_factor = hierarchy.forward(base, count)
        return pilot(values, count) + log_factor - (offsets**2).sum(1) / 2

    best, most = None, LEAST_GAIN
    for effects, drivers in found:
        at_peak, at_trials = (
            survey.at_offsets(name, base, effects.probes())[effects.place]
            for base in (bases[0], trials)
        )
        if (pinning := _read(effects, at_peak, bases[0][name].ravel(), bends)) is None:
            continue
        following, staying = (
            Conditional(pinning, x).offsets(np.zeros((count, effects.columns.size)))[0]
            for x in (at_trials, at_peak.repeat(count, axis=1))
        )
        gains = heights(following) - heights(staying)
        if (gain := np.where(np.isfinite(gains), gains, 0).mean()) > most:
            best, most = (pinning, drivers), gain
    return best


def _near(space: Space, base: Values, moved: Collection[str]) -> Values:
    """Pairs of base points on either side of one, with only some of the variables moved."""
    steps = TRIAL_SPREAD * np.random.default_rng(0).standard_normal((TRIAL_PAIRS, space.dim))
    around = space.values(space.invert(base) + np.vstack([steps, -steps]))
    return repeated(base, 2 * TRIAL_PAIRS) | {name: around[name] for name in moved}


def _bend(hierarchy: Hierarchy, pilot: Pilot, name: str, base: Values) -> tuple[Array, Array]:
    """The gradient and the curvature in some offsets of all but their own prior."""
    size, shape = base[name].size, base[name].shape[1:]
    offsets = base[name].ravel() + STEP * np.vstack([np.eye(size), -np.eye(size)])
    base = repeated(base, 2 * size) | {name: offsets.reshape(-1, *shape)}
    gradients = pilot.with_gradient(hierarchy.forward(base, 2 * size)[0], 2 * size)[1]
    up, down = hierarchy.pull_back(base, gradients, 2 * size)[name].reshape(2, size, size)
    curvature = (down - up) / (2 * STEP)
    return (up + down).diagonal() / 2, (curvature + curvature.T) / 2


def _read(
    effects: Effects, found: Array, offsets: Array, bends: list[tuple[Array, Array]]
) -> Pinning | None:
    """The stand-in for the likelihood about the peak. Here blocks are the first axis."""
    columns = effects.columns.T
    intercept, slope = (x[..., 0].transpose(2, 0, 1) for x in effects.affine_map(found))
    blocks = [curvature[columns[:, :, None], columns[:, None]] for _, curvature in bends]
    is_finite = np.isfinite(slope + intercept + blocks[0]).all()
    if not is_finite or not np.linalg.cond(slope).max() < WORST_CONDITION:
        return None
    inverse, values = np.linalg.inv(slope), intercept + slope @ offsets[columns, None]
    finite = [block for block in blocks if np.isfinite(block).all()]
    if is_concave([np.linalg.eigvalsh(block) for block in finite]):
        precision, prior_precision = inverse.mT @ blocks[0] @ inverse, 1.0
        pull = precision @ values + inverse.mT @ bends[0][0][columns, None]
    else:  # Centred wholly, and as wide as the prior, so that the search can reach other modes.
        precision, prior_precision = inverse.mT @ inverse, 0.0
        pull = precision @ values
    precision, pull = (x.transpose(1, 2, 0)[..., None] for x in (precision, pull))
    return Pinning(effects, precision, pull, prior_precision)
