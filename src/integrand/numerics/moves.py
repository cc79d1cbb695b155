"""Metropolis chains that advance together, one batch of evaluations a step."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from integrand.numerics.mixture import TAIL_DF, Mixture, tail_spread
from integrand.records import Array

LogDensity: TypeAlias = Callable[[Array], Array]
# The log density that the chains sample, from the points, the target there and the guide there.
LogGoal: TypeAlias = Callable[[Array, Array, Array], Array]

GUIDED, DIFFERENCE, COORDINATE, INDEPENDENT = range(4)
# Guided moves mix best when the guide is good. The next two work without it, and the last jumps
# between modes.
MOVE_SHARES = np.array([0.55, 0.2, 0.15, 0.1])
TARGET_ACCEPTANCE = 0.3
# Each step's size is drawn from within this many e-folds of the tuned size.
SIZE_SPREAD = 1.0


class States(NamedTuple):
    """Arrays whose first two axes are the step and the chain."""

    points: Array
    log_density: Array
    log_guide: Array


class Chains:
    """Chains on a goal, with moves shaped by a fixed `guide` and a fixed `library` of points.

    The guided move is a preconditioned Crank-Nicolson step (Cotter et al. 2013) in the base space
    of the guide. The difference move is differential evolution (ter Braak and Vrugt 2008).
    """

    def __init__(
        self,
        log_target: LogDensity,
        points: Array,
        log_density: Array,
        guide: Mixture,
        library: Array,
        rng: np.random.Generator,
        log_goal: LogGoal = lambda points, log_density, log_guide: log_density,
        log_sizes: Array | None = None,
        move_shares: Array = MOVE_SHARES,
    ) -> None:
        self._move_edges = np.cumsum(move_shares[:-1])
        self.log_target, self.log_goal, self.rng = log_target, log_goal, rng
        self.guide, self.library, self.spread = guide, library, library.std(0)
        self.points, self.log_density = points.copy(), log_density.copy()
        self.log_guide, self.part, self.latent = self._locate(points)
        self.height = log_goal(points, log_density, self.log_guide).copy()
        self._own_log_size = np.zeros(len(points))
        first = np.log([0.7, 1.0 / np.sqrt(guide.dim), 1.0])
        self.log_sizes = first if log_sizes is None else log_sizes.copy()

    def keep(self, rows: Array) -> None:
        """Replace the chains by copies of these ones."""
        for state in (
            self.points,
            self.log_density,
            self.log_guide,
            self.height,
            self.part,
            self.latent,
            self._own_log_size,
        ):
            state[:] = state[rows]

    def step(self, *, tune: bool = True, tune_each: bool = False) -> Array:
        """Offer each chain a move, and return which took it.

        Tuning each alone frees stuck ones, but is only roughly valid.
        """
        count = len(self.points)
        kind = self._move_edges.searchsorted(self.rng.random(count))
        jitter = self.rng.uniform(-SIZE_SPREAD, SIZE_SPREAD, count)
        own = np.where(kind == INDEPENDENT, 0, self._own_log_size)
        size = np.exp(np.append(self.log_sizes, SIZE_SPREAD)[kind] + jitter + own)
        proposed = self._propose(kind, size)
        log_density = self.log_target(proposed)
        log_guide, part, latent = self._locate(proposed)
        height = self.log_goal(proposed, log_density, log_guide)
        uses_guide = (kind == GUIDED) | (kind == INDEPENDENT)
        log_ratio = height - self.height - np.where(uses_guide, log_guide - self.log_guide, 0)
        taken = (-self.rng.standard_exponential(count) < log_ratio) & np.isfinite(log_guide)
        self.points[taken], self.log_density[taken] = proposed[taken], log_density[taken]
        self.log_guide[taken], self.height[taken] = log_guide[taken], height[taken]
        self.part[taken], self.latent[taken] = part[taken], latent[taken]
        if tune_each:
            change = np.where(kind == INDEPENDENT, 0, 0.7 * (taken - TARGET_ACCEPTANCE))
            self._own_log_size = np.minimum(self._own_log_size + change, 0.5)
        if tune:
            surplus = np.bincount(kind, taken - TARGET_ACCEPTANCE, 4) / (
                np.bincount(kind, None, 4) + 8
            )
            self.log_sizes = np.minimum(self.log_sizes + 2 * surplus[:3], [0.5, 0.0, 0.5])
        return taken

    def run(
        self, kept: int, stride: int = 1, *, tune: bool = True, tune_each: bool = False
    ) -> States:
        """Take `kept` times `stride` steps, and return the states after every `stride`."""
        states = []
        for _ in range(kept):
            for _ in range(stride):
                self.step(tune=tune, tune_each=tune_each)
            states.append((self.points.copy(), self.log_density.copy(), self.log_guide.copy()))
        return States(*map(np.array, zip(*states, strict=True)))

    def _locate(self, points: Array) -> tuple[Array, Array, Array]:
        """The guide's density, a draw of the part that made each point, and its base point."""
        latent, terms = self.guide.to_latent(points)
        top = terms.max(0)
        total = np.cumsum(np.exp(terms - top), axis=0)
        part = (total < self.rng.random(len(points)) * total[-1]).sum(0)
        return (
            top + np.log(total[-1]),
            part,
            latent[part % len(self.guide), :, np.arange(len(points))],
        )

    def _propose(self, kind: Array, size: Array) -> Array:
        rng, proposed, dim = self.rng, self.points.copy(), self.guide.dim

        rows = np.flatnonzero((kind == GUIDED) | (kind == INDEPENDENT))
        heavy, component = np.divmod(self.part[rows], len(self.guide))
        latent, step = self.latent[rows], np.minimum(size[rows], 1)
        # An independent move is a full step, within another component.
        fresh, edges = kind[rows] == INDEPENDENT, np.cumsum(self.guide.weights[:-1])
        component[fresh] = np.searchsorted(edges, rng.random(fresh.sum()))
        # The t part is a normal whose variance is drawn given the point.
        variance = (tail_spread(dim) + (latent**2).sum(1)) / rng.chisquare(TAIL_DF + dim, len(rows))
        noise = rng.standard_normal(latent.shape) * np.sqrt(np.where(heavy, variance, 1))[:, None]
        latent = np.sqrt(1 - step**2)[:, None] * latent + step[:, None] * noise
        proposed[rows] = self.guide.from_latent(component, latent)

        rows = np.flatnonzero(kind == DIFFERENCE)
        first, second = self.library[rng.integers(len(self.library), size=(2, len(rows)))]
        # A whole difference carries a chain from one mode to the like place in another.
        step = np.where(rng.random(len(rows)) < 0.1, 1, size[rows])
        proposed[rows] += step[:, None] * (first - second)

        rows = np.flatnonzero(kind == COORDINATE)
        axis = rng.integers(dim, size=len(rows))
        proposed[rows, axis] += size[rows] * self.spread[axis] * rng.standard_cauchy(len(rows))
        return proposed
