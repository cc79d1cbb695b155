"""Metropolis-within-Gibbs chains, which move one block of coordinates at a time (Tierney 1994).

A guide for all coordinates must be right in all of them at once, so its faults multiply. Those of
the blocks' guides only add.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from integrand.numerics import clusters
from integrand.numerics.followers import Followers
from integrand.numerics.marginals import Marginals, fit_ranks, unchanged
from integrand.numerics.mixture import Mixture
from integrand.numerics.moves import MOVE_SHARES, Chains, LogDensity
from integrand.records import Array

# From states and their log densities: a Gibbs step's draws, and the log densities that it expects.
Redraw: TypeAlias = Callable[[Array, Array, np.random.Generator], tuple[Array, Array]]

# In few dimensions a guide can be close, so independent draws are worth more.
BLOCK_MOVE_SHARES = np.array([0.35, 0.05, 0.15, 0.45])
# Moves with followers cost several calls, so they are the long ones.
FOLLOWED_MOVE_SHARES = np.array([0.3, 0.0, 0.0, 0.7])
# A block's guide is split into at most two to this power of tiles. A poor tile only wastes draws,
# so it needs fewer points than one of a proposal.
SPLITS, EM_STEPS, POINTS_PER_PARAMETER = 5, 6, 1.5
# Chains leave a place as fast as the guide favours it, so the light tiles' weights are raised.
TILE_POWER = 0.5
# This share of a guide is the product of the marginals, which reaches what no chain has seen.
UNTILED_SHARE = 0.15
FARTHEST_RANK = 6.0
LIBRARY_SIZE = 512
# A block takes this many steps in a row, since each change of block costs an evaluation of a guide.
VISIT_STEPS = 4
# A component in another's place cannot jump to its own peaks. Chains would stay so for thousands of
# steps, unless their labels are redrawn about once for each round of the blocks.
REDRAW_STEPS = 8 * VISIT_STEPS
# Every block keeps the first share of the calls. Those that roam keep the second between them,
# since their long jumps are too rare for one run to measure.
LEAST_SHARE, ROAMING_SHARE = 0.04, 0.65


@dataclass(frozen=True)
class Block:
    """Some coordinates, a chart of them, and what shapes the moves in that chart."""

    axes: Array
    chart: Marginals
    guide: Mixture
    library: Array
    move_shares: Array
    followers: Followers | None = None
    roams: bool = False

    @classmethod
    def whole(cls, guide: Mixture, library: Array) -> Block:
        return cls(np.arange(guide.dim), unchanged(guide.dim), guide, library, MOVE_SHARES)

    @classmethod
    def fitted(cls, axes: Array, points: Array, is_fine: Array) -> Block:
        """Tiles over the normal scores of points (n, d), which are in random order.

        The scores of the coordinates that `is_fine` marks follow every ripple of their marginals.
        """
        chart = fit_ranks(points[:, axes].T, is_fine[axes])
        scores = chart.forward(points[:, axes].T)[0].T.clip(-FARTHEST_RANK, FARTHEST_RANK)
        weights, untiled = np.ones(len(points)), Mixture.single(0.0 * axes, np.eye(len(axes)))
        tiles = clusters.fit_normal(scores, weights, np.ones(len(axes)))
        for _ in range(SPLITS):
            tiles = clusters.split(tiles, scores, weights, POINTS_PER_PARAMETER)
            tiles = clusters.pruned(clusters.update(tiles, scores, weights, EM_STEPS))
        parts = [tiles.with_weights(tiles.weights**TILE_POWER), untiled]
        guide = Mixture.join(parts, [1 - UNTILED_SHARE, UNTILED_SHARE])
        return cls(axes, chart, guide, scores[:LIBRARY_SIZE], BLOCK_MOVE_SHARES)

    def followed_by(self, followers: Followers) -> Block:
        return replace(self, followers=followers, move_shares=FOLLOWED_MOVE_SHARES)


class Sweeps:
    """Chains that visit the `blocks` in turn, and now and then take the step `redraw`."""

    def __init__(
        self,
        log_target: LogDensity,
        points: Array,
        log_density: Array,
        blocks: list[Block],
        rng: np.random.Generator,
        redraw: Redraw | None = None,
    ) -> None:
        self.log_target, self.rng, self.redraw = log_target, rng, redraw
        self.points, self.log_density = points.copy(), log_density.copy()
        self.blocks: list[Block] = []
        self.use(blocks)

    def use(self, blocks: list[Block]) -> None:
        """Take these blocks. What was tuned is kept if they are as many as before."""
        if (count := len(blocks)) != len(self.blocks):
            self.shares = np.full(count, 1 / count)
            self._log_sizes: list[Array | None] = [None] * count
            self._calls, self._jumps = np.zeros(count), np.zeros((count, self.points.shape[1]))
        self.blocks = blocks

    def run(self, kept: int, stride: int = 1, *, tune: bool = True) -> tuple[Array, Array]:
        """The points and log densities after every `stride` calls of each chain, `kept` times."""
        self._calls[:], self._jumps[:], current, steps = 0, 0, -1, 0
        states: list[tuple[Array, Array]] = []
        while len(states) < kept:
            if self.redraw and steps % REDRAW_STEPS == 0:
                self._try(*self.redraw(self.points, self.log_density, self.rng))
                current = -1
            if (
                steps % VISIT_STEPS == 0
                and (due := np.argmin(self._calls / self.shares)) != current
            ):
                current, chains = int(due), self._chains_on(int(due))
            self._step(current, chains, tune)
            owed, steps = min(int(self._calls.sum()) // stride, kept) - len(states), steps + 1
            states += [(self.points.copy(), self.log_density.copy()) for _ in range(owed)]
        points, log_density = map(np.array, zip(*states, strict=True))
        return points, log_density

    def favour(self, slowness: Array) -> None:
        """Give more calls to the blocks that last moved the coordinates that are slow to mix."""
        rates = self._jumps / np.maximum(self._calls, 1)[:, None]
        worth = rates @ np.nan_to_num(slowness**2 / (self.shares @ rates + 1e-300)) + 1e-300
        shares = self.shares * np.sqrt(worth)
        roams = np.array([block.roams for block in self.blocks])
        least = np.maximum(LEAST_SHARE, ROAMING_SHARE * roams / max(roams.sum(), 1))
        shares = np.maximum(shares / shares.sum(), least)
        self.shares = shares / shares.sum()

    def _try(self, points: Array, expected: Array) -> None:
        """A Gibbs step's draws. They are all taken if their densities are as it expected."""
        found = self.log_target(points)
        taken = -self.rng.standard_exponential(len(points)) < found - expected
        self.points[taken], self.log_density[taken] = points[taken], found[taken]

    def _chains_on(self, index: int) -> Chains:
        block, followers = self.blocks[index], self.blocks[index].followers

        def counted(points: Array) -> Array:
            self._calls[index] += len(points) / len(self.points)
            return self.log_target(points)

        if followers:
            distance = self.points[:, followers.axes] - followers.top(counted, self.points)

        def log_target(scores: Array) -> Array:
            own, points = block.chart.inverse(scores.T), self.points.copy()
            points[:, block.axes] = own.T
            if followers:
                points[:, followers.axes] = followers.top(counted, points) + distance
            self._proposed = points, counted(points)
            return self._proposed[1] - block.chart.forward(own)[1]

        scores, log_determinant = block.chart.forward(self.points[:, block.axes].T)
        return Chains(
            log_target,
            scores.T,
            self.log_density - log_determinant,
            block.guide,
            block.library,
            self.rng,
            log_sizes=self._log_sizes[index],
            move_shares=block.move_shares,
        )

    def _step(self, index: int, chains: Chains, tune: bool) -> None:
        taken = chains.step(tune=tune)
        points, log_density = (proposed[taken] for proposed in self._proposed)
        self._jumps[index] += ((points - self.points[taken]) ** 2).sum(0)
        self.points[taken], self.log_density[taken] = points, log_density
        self._log_sizes[index] = chains.log_sizes
