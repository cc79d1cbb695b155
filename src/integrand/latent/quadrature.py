"""Adaptive Gauss-Hermite quadrature over each small block (Liu and Pierce 1994, Biometrika 81)."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from integrand.latent.factors import BlockFactor
from integrand.latent.joint import Expansion, Joint
from integrand.records import Array

if TYPE_CHECKING:
    from integrand.latent.traced import TracedJoint

# Nodes for each axis, by the width of the blocks. Each rung has far less error than the one before.
LADDERS = {1: (9, 15, 25, 41, 67, 109), 2: (5, 9, 15, 25, 41), 3: (5, 7, 11, 15), 4: (3, 5, 7, 9)}
# The ladder ends when two rungs give log likelihoods this close.
AGREEMENT = 1e-3
MOST_POINTS = 50_000
MOST_NODES = 200  # Beyond this, the outer weights underflow.
FAR_NODE = 6.0


class Rule(NamedTuple):
    """A rule's result: each block's log ratio to Laplace's value."""

    nodes: int
    log_ratios: Array
    change: float = 0.0  # from the rung before


class Quadrature:
    """Product rules centred on a mode and scaled by its precision, for all blocks at once."""

    def __init__(self, joint: Joint, factor: BlockFactor, setting: Any, mode: Expansion) -> None:
        self.joint, self.factor, self.setting, self.mode = joint, factor, setting, mode
        self.peaks = joint.by_block(setting, mode.point[None])[0]

    def rule(self, nodes: int | None, finer_than: int = 0) -> Rule:
        """The rule with these nodes or, for None, with as many as its value needs to settle."""
        if nodes is not None:
            total = sum(shares.sum(0) for _, shares in self.shares(Rule(nodes, np.zeros(1))))
            return Rule(nodes, np.log(total))
        ladder = [n for n in LADDERS[self.factor.width] if n >= finer_than]
        if len(ladder) < 2:
            ladder = [finer_than, finer_than + finer_than // 4]
        found = self.rule(ladder[0])
        for count in ladder[1:]:
            finer = self.rule(count)
            found = finer._replace(change=float(np.sum(finer.log_ratios - found.log_ratios)))
            if not abs(found.change) > AGREEMENT:
                break
        return found

    def shares(self, rule: Rule) -> Iterator[tuple[Array, Array]]:
        """Batches of points (m, size), and the share (m, blocks) of each block's mass at each."""
        for nodes, points, offsets in self._batches(rule):
            shares = np.exp(self.joint.by_block(self.setting, points) + offsets)
            # Far nodes may overflow in the model, where the density is nothing.
            is_far = np.linalg.norm(nodes, axis=1, keepdims=True) > FAR_NODE
            yield points, np.where(np.isnan(shares) & is_far, 0.0, shares)

    def gradients(self, joint: TracedJoint, rule: Rule, hyper: Array) -> tuple[Array, Array, Array]:
        """The log ratios' gradients in the hyperparameters, the mode and the precision."""
        factor, shares_of = self.factor, joint.block_shares
        by_hyper = -shares_of(hyper, self.mode.point[None], -self.peaks[None])[1][0]
        by_mode, by_root = np.zeros(joint.layout.size), np.zeros(factor.root.shape)
        for nodes, points, offsets in self._batches(rule):
            _, hyper_slopes, slopes = map(np.nan_to_num, shares_of(hyper, points, offsets))
            by_hyper, by_mode = by_hyper + hyper_slopes.sum(0), by_mode + slopes.sum(0)
            by_root += np.tensordot(factor.in_blocks(slopes), nodes, 1)
        # The derivative of a Cholesky factor (Murray 2016, arXiv:1602.07527).
        upper = np.triu(np.einsum("bki,bkj->bij", factor.root, by_root))
        middle = (upper + np.triu(upper, 1).mT) / 2
        return by_hyper, by_mode, -joint.layout.multiplicity * factor.entries_of(middle)

    def _batches(self, rule: Rule) -> Iterator[tuple[Array, Array, Array]]:
        """Standard nodes, their points, and what turns the density there into a log share."""
        layout, (roots, weights) = self.joint.layout, special.roots_hermitenorm(rule.nodes)
        grid = np.array(list(itertools.product(range(rule.nodes), repeat=self.factor.width)))
        base = -self.peaks - rule.log_ratios
        for start in range(0, len(grid), self.joint.batch):
            nodes = roots[index := grid[start : start + self.joint.batch]]
            log_weights = np.log(weights[index] / weights.sum()).sum(1, keepdims=True)
            offsets = base + log_weights + 0.5 * np.dot(nodes**2, layout.is_filled.T)
            yield nodes, self.mode.point + self.factor.spread(nodes[:, layout.place]), offsets
