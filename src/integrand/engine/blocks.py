"""Choose the blocks of coordinates that the sturdy route moves, and learn a guide for each.

A component that the data barely show, such as a faint signal, spreads over its prior in ripples and
thin sheets. A few dimensions can be tiled finely enough to follow those.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special, stats
from scipy.spatial import KDTree

from integrand.engine.adapt import Learner
from integrand.engine.folding.exchange import components
from integrand.engine.folding.folded import Folded
from integrand.engine.search import as_mixture
from integrand.numerics.followers import Followers
from integrand.numerics.sweeps import Block
from integrand.numerics.weights import resample, weighted_quantile
from integrand.records import Array
from integrand.run.target import Target

# Tiles cannot follow a shape in more dimensions, and more blocks would each get too few steps.
LARGEST_BLOCK, MOST_BLOCKS = 12, 8
# A guide is fitted to this many states, of which each run of the chains replaces this share.
REMEMBERED, RENEWED = 5000, 0.3
# The first of them are the pool's, with weights raised to this power to keep their variety.
POOL_POWER = 0.7
# Every guide also covers the peaks, light ones too: this many draws from them are evaluated, and
# those are kept that are as dense as all but this share of the posterior.
PEAK_DRAWS, ATYPICAL, MOST_FROM_PEAKS = 4000, 0.02, 800
PEAK_POWER, PEAK_WIDTH = 0.3, 0.7
# A coordinate is wide if it has kept this share of its prior's spread. That is measured out to this
# normal score, which a few lost chains do not move. A component strays if wide along all ripples.
WIDE, BULK = 0.25, 1.5
# Of the points of a stray's guide, the first share is spread along its ripples as the prior is, to
# enter those that no chain has. The second is spread in every wide coordinate, to reach far sheets.
RIPPLE_SHARE, PRIOR_SHARE = 0.3, 0.1


class Blocks:
    """A block for each component, with the parameters that they share, or one for a small model.

    A slow, strong signal can hide behind an offset. No tiles follow that sheet far, so a component
    that strays gets a second block, in which such coordinates follow it.
    """

    def __init__(self, learner: Learner) -> None:
        target, pool = learner.target, learner.pool.weighted()
        self._learner, self.rng, self._table = learner, learner.rng, _component_table(target)
        self._states = pool.points[resample(pool.weights**POOL_POWER, REMEMBERED, self.rng)]
        self.cover_peaks()
        # Folding relabels components, so a ripple in one counts for all.
        self._is_fine, table = np.isin(np.arange(target.dim), learner.survey.rippling), self._table
        self._is_fine[table] = self._is_fine[table].any(0)

        shared = np.setdiff1d(np.arange(target.dim), table)
        candidates = shared if len(table) > 1 else np.flatnonzero(~self._is_wide)
        may_stray = self._straying(self._states.std(0) > WIDE)
        self._followers = self._followers_among(candidates, target) if may_stray.any() else None
        if len(shared) + table.shape[1] > LARGEST_BLOCK:
            shared = shared[:0]
        apart = self._followers.axes if self._followers else shared[:0]
        self._axes = [np.setdiff1d(np.append(shared, own), apart) for own in table]

    @property
    def strays(self) -> Array:
        """Which components stray, among the states that are remembered."""
        return self._straying(self._is_wide)

    def cover_peaks(self) -> None:
        """Take in the peaks that the search holds now."""
        self._from_peaks = _near_peaks(self._learner) if len(self._table) else self._states[:0]

    def remember(self, states: Array) -> None:
        """Take in states (steps, chains, d) of the chains."""
        new = self.rng.permutation(np.concatenate(states))[: int(RENEWED * REMEMBERED)]
        self._states = np.vstack([new, self.rng.permutation(self._states)[len(new) :]])

    def fitted(self) -> list[Block]:
        seen, blocks = np.vstack([self._states, self._from_peaks]), []
        is_wide = self._is_wide
        for axes, own, strays in zip(self._axes, self._table, self._straying(is_wide), strict=True):
            wide = own[is_wide[own]]
            points = self._spread(seen, wide) if strays else self.rng.permutation(seen)
            blocks.append(replace(Block.fitted(axes, points, self._is_fine), roams=bool(strays)))
            if strays and self._followers:
                blocks.append(blocks[-1].followed_by(self._followers))
        if self._followers:
            blocks.append(Block.fitted(self._followers.axes, points, self._is_fine))
        return blocks

    def _spread(self, seen: Array, wide: Array) -> Array:
        """The points in random order, with some moved to where a stray could be."""
        points, lots = self.rng.permutation(seen), self.rng.random(len(seen))
        fine, rows = wide[self._is_fine[wide]], np.flatnonzero(lots < RIPPLE_SHARE)
        places = self.rng.standard_normal((len(rows), len(fine)))
        # The nearest state shows what suits a place, such as how faint a signal there must be.
        points[rows] = seen[KDTree(seen[:, fine]).query(places)[1]]
        points[rows[:, None], fine] = places
        rows = np.flatnonzero(lots > 1 - PRIOR_SHARE)
        points[rows[:, None], wide] = self.rng.standard_normal((len(rows), len(wide)))
        return points

    @property
    def _is_wide(self) -> Array:
        low, high = np.quantile(self._states, special.ndtr([-BULK, BULK]), axis=0)
        return (high - low > 2 * BULK * WIDE) & ~self._learner.target.space.is_bare

    def _straying(self, is_wide: Array) -> Array:
        is_fine = self._is_fine[self._table]
        return np.asarray(is_fine.any(1) & (is_wide[self._table] | ~is_fine).all(1))

    def _followers_among(self, axes: Array, target: Target) -> Followers | None:
        spread = stats.iqr(self._states, axis=0, scale="normal")
        return Followers.among(axes, target, self._states[0], spread)


def _component_table(target: Target) -> Array:
    """The coordinates (k, m) of each component. A small model without any is one component."""
    labels = target.labels if isinstance(target, Folded) else None
    tables = [labels.exchange.columns] if labels else components(target.space)
    for table in [*tables, np.arange(target.dim)[None]]:
        if len(table) <= MOST_BLOCKS and 1 < table.shape[1] <= LARGEST_BLOCK:
            return table
    return np.empty((0, 0), int)


def _near_peaks(learner: Learner) -> Array:
    peaks, pool = as_mixture(learner.survey.search.relevant, PEAK_POWER), learner.pool.weighted()
    count = int(min(PEAK_DRAWS, learner.target.calls_left // 16)) + 1
    noise = PEAK_WIDTH * learner.rng.standard_normal((count, peaks.dim))
    points = peaks.from_latent(resample(peaks.weights, count, learner.rng), noise)
    typical = weighted_quantile(pool.log_density, pool.weights, np.array(ATYPICAL))
    return points[learner.target(points) > typical][:MOST_FROM_PEAKS]
