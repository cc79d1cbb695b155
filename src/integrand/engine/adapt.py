"""Learn a proposal that resembles the posterior and forgets none of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine.explore import Survey, unexplained
from integrand.engine.goal import Goal
from integrand.engine.pool import Pool
from integrand.engine.regions import MOST_POINTS
from integrand.engine.search import as_mixture
from integrand.engine.shapes import DEBUG, Shapes, refit
from integrand.numerics.clusters import fit_normal
from integrand.numerics.mixture import TAIL_SHARE, Mixture
from integrand.numerics.moves import Chains
from integrand.numerics.weights import (
    effective_size,
    log_mean_exp,
    log_weights,
    normalised,
    resample,
)
from integrand.records import Array, Sample
from integrand.run.target import Target

FIRST_BATCH = 256
GROWTH = 1.6
LARGEST_BATCH = 300  # for each dimension; a fit can use no more
SCOUTING_SHARE = 0.35
PROBE_RANGE = (2.5, 4.2)
# Guards are components that no fit may drop: the peaks, the unbent regions, the prior, and what audits turned up.
GUARD_SHARES = (0.025, 0.03, 0.01)
PATCH_SHARE = 0.03
# Below this efficiency, weights teach too little, and chains supply training points too.
POOR = 0.04
# Unless a candidate matches the log density this closely, and so will soon be efficient.
CLOSE_MATCH = 0.8
# Below this efficiency, the costlier candidates are fitted too.
FAIR = 0.6
GOOD_MATCH = 0.3
# Learning stops once it has cost this share of what the final sample would.
WORTHWHILE = 0.6
PATCHES = 4
# After this many rounds with poor weights, learning gives way to the sturdy route.
FAIR_TRIAL = 6
MOST_ROUNDS = 12
TRAINING_CHAINS = 128


class Learner:
    """The proposal, and the points from which it is learned."""

    def __init__(self, target: Target, survey: Survey, rng: np.random.Generator) -> None:
        self.target, self.survey, self.rng, self.pool = target, survey, rng, Pool()
        self.patches: list[Mixture] = []
        # Hyperparameters tend to drive the rest: they have declared priors, and scales are bounded.
        space = target.space
        self._precedence = 0.5 * ~space.is_bare + 0.02 * space.mask(lambda p: p.slope is None)
        self.efficiency, self.batch_size, self.rounds = (
            0.0,
            max(FIRST_BATCH, 6 * target.dim * (1 + min(len(survey.search.relevant), 4))),
            0,
        )
        self.best_efficiency, self._largest_batch = (
            0.0,
            min(LARGEST_BATCH * (target.dim + 3), MOST_POINTS),
        )
        laplace = as_mixture(survey.search.relevant, 1.0 if survey.cloud is None else 0.7)
        self.shapes = Shapes(
            laplace, laplace, laplace, as_mixture(survey.search.relevant, 0.4), laplace
        )
        if (cloud := survey.cloud) is not None:
            self.pool.add_chains(cloud.points[None], cloud.log_density[None])
            stray = cloud.points[unexplained(survey.search, cloud.points, cloud.log_density)]
            home = (
                as_mixture(survey.search.modes).responsibilities(stray).argmax(0)
                if len(stray)
                else np.empty(0, int)
            )
            for k in np.flatnonzero(np.bincount(home) > 2 + target.dim / 2):
                share = np.count_nonzero(home == k) / len(cloud.points)
                self.shapes = self.shapes.plus(
                    self.normal_around(stray[home == k]), min(share, 0.9)
                )
        self.proposal = self._guarded(self.shapes.best)

    def normal_around(self, points: Array) -> Mixture:
        spread = np.linalg.norm(self.shapes.lumps.factors, axis=2).max(0)
        return fit_normal(points, np.ones(len(points)), spread)

    def add_lump(self, lump: Mixture, share: float) -> None:
        """Give newly found mass its own place in every candidate."""
        self.shapes = self.shapes.plus(lump, share)
        self.proposal = self._guarded(self.shapes.best)

    def patch(self, points: Array, log_density: Array) -> None:
        """Cover points that the proposal misses, for good."""
        points, first = np.unique(points, axis=0, return_index=True)
        self.pool.add_witnesses(points[::3], log_density[first][::3])
        rows, regions = self.rng.permutation(len(points))[:PATCHES], self.shapes.lumps
        # Few points have no shape of their own, so each borrows that of its nearest region. It
        # shrinks until it is about as dense as the posterior is there.
        nearest = regions.responsibilities(points[rows]).argmax(0)
        log_height = (
            log_density[first][rows] - self.pool.weighted().log_integral - np.log(PATCH_SHARE)
        )
        log_volume = -log_height - regions.dim / 2 * np.log(2 * np.pi)
        shrink = np.exp(np.fmin(log_volume - regions.log_volumes[nearest], 0) / regions.dim)
        factors = regions.factors[nearest] * np.maximum(shrink, 1e-6)[:, None, None]
        self.patches.append(Mixture.of_normals(np.ones(len(rows)), points[rows], factors))
        self.shapes = replace(
            self.shapes, balanced=Mixture.join([self.shapes.balanced, self.patches[-1]], [4, 1])
        )
        if len(points) > 2 * regions.dim + 8:
            self.add_lump(self.normal_around(points), PATCH_SHARE)
        self.proposal = self._guarded(self.shapes.best)

    def learn(self, goal: Goal, most_calls: float, *, insist: bool = False) -> None:
        """Draw and refit until further learning would cost more calls than it saves.

        With `insist`, it refits at least once.
        """
        self.target.enter("adapting")
        first_call, history = self.target.calls, []
        while True:
            self._draw(int(self.batch_size))
            spent, needed = self.target.calls - first_call, goal.draws_needed(self.efficiency)
            history.append(needed)
            if DEBUG:
                print(
                    f"round {self.rounds} size {int(self.batch_size)} eff {self.efficiency:.3f} calls {self.target.calls} K {len(self.proposal)}"
                )
            next_size = min(GROWTH * self.batch_size, self._largest_batch)
            is_stuck = (
                len(history) > 3 and needed > 0.8 * history[-3] and spent > WORTHWHILE / 3 * needed
            )
            if insist and len(history) == 1:
                self.refit()
                continue
            if (
                needed - goal.ess < 1.5 * next_size
                or spent + next_size / 2 > WORTHWHILE * needed
                or is_stuck
                or (len(history) >= FAIR_TRIAL and self.best_efficiency < POOR and self.shapes.mismatch > CLOSE_MATCH)
                or spent + 4 * next_size > most_calls
                or len(history) == MOST_ROUNDS
            ):
                return
            self.batch_size = int(next_size)
            if self.efficiency < POOR and self.rounds > 1 and self.shapes.mismatch > CLOSE_MATCH:
                self.walk(int(2 * next_size))
            self.refit()

    def absorb(self, sample: Sample) -> None:
        """Learn from a sample of the proposal that was not good enough. Its heavy points all stay."""
        weights = np.nan_to_num(normalised(sample.log_weight))
        self.efficiency = effective_size(weights) / len(weights)
        chance = np.minimum(1, self._largest_batch * np.maximum(weights, 0.5 / len(weights)))
        rows = self.rng.random(len(weights)) < chance
        points = sample.points[rows]
        self.pool.add_draws(
            points,
            sample.log_density[rows],
            self.proposal,
            self.proposal.log_density(points),
            1 / chance[rows],
        )
        self.refit()

    def refit(self) -> None:
        thorough = self.efficiency < FAIR and self.rounds > 1 and self.shapes.mismatch > GOOD_MATCH
        self._probe_flows()
        pool, modes = self.pool.weighted(), self.survey.search.modes
        self.shapes = refit(
            self.shapes,
            pool,
            self.pool.witnesses(self.target.dim),
            modes,
            self._precedence,
            thorough,
            self.rng,
        )
        self.proposal = self._guarded(self.shapes.best)

    def chains(self, count: int) -> Chains:
        """Chains on the posterior, started from the pool."""
        pool = self.pool.weighted()
        # Flattened weights keep some variety when a few points hold all of the weight.
        weights = (
            pool.weights if effective_size(pool.weights) > count / 4 else np.sqrt(pool.weights)
        )
        rows, library = resample(weights, count, self.rng), resample(weights, 512, self.rng)
        return Chains(
            self.target,
            pool.points[rows],
            pool.log_density[rows],
            self.proposal,
            pool.points[library],
            self.rng,
        )

    def walk(self, calls: int) -> None:
        """Add the states of short chains to the pool."""
        steps = max(8 + self.target.dim // 2, int(np.sqrt(calls) / 3))
        chains, states = self.chains(max(TRAINING_CHAINS, calls // steps)), []
        for step in range(steps):
            chains.step()
            if step >= steps // 3 and (steps - step) % 3 == 1:
                states.append((chains.points.copy(), chains.log_density.copy()))
        self.pool.add_chains(*map(np.array, zip(*states, strict=True)))

    def _probe_flows(self) -> None:
        """Evaluate points far along the coordinates that drive others, such as down a funnel's neck."""
        flows, rng = self.shapes.balanced, self.rng
        drivers = [
            np.concatenate([np.empty(0, int), *(layer.drivers for layer in bends)])
            for bends in flows.layers
        ]
        weights = flows.weights * [len(axes) > 0 for axes in drivers]
        if weights.any() and self.shapes.mismatch < CLOSE_MATCH:
            component = resample(weights, min(self.batch_size // 8, 16 * flows.dim), rng)
            latent, rows = (
                rng.standard_normal((len(component), flows.dim)),
                np.arange(len(component)),
            )
            axes = [drivers[k][rng.integers(len(drivers[k]))] for k in component]
            latent[rows, axes] = np.sign(latent[rows, axes]) * rng.uniform(*PROBE_RANGE, len(rows))
            points = flows.from_latent(component, latent)
            self.pool.add_witnesses(points, self.target(points))

    def _draw(self, count: int) -> None:
        """A batch with extra draws in tails and light regions, where a fit is most often wrong."""
        scout = replace(self._guarded(self.shapes.balanced), tail_share=SCOUTING_SHARE)
        points = scout.draw(count, self.rng)
        log_density, log_scout = self.target(points), scout.log_density(points)
        log_weight = log_weights(log_density, log_scout)
        log_own = log_weights(log_density, self.proposal.log_density(points)) - log_mean_exp(
            log_weight
        )
        # Far larger weights than the final sample will meet are the audit's business.
        second_moment = normalised(log_weight) @ np.exp(np.minimum(log_own, np.log(count)))
        self.efficiency = float(np.nan_to_num(min(1 / second_moment, 1 - TAIL_SHARE / 2)))
        self.pool.add_draws(points, log_density, scout, log_scout)
        self.best_efficiency = max(self.best_efficiency, self.efficiency)
        self.rounds += 1

    def _guarded(self, core: Mixture) -> Mixture:
        guards = [
            as_mixture(self.survey.search.relevant, 0.3),
            self.shapes.lumps,
            self.survey.source,
        ]
        shares = [1.0, *GUARD_SHARES] + [PATCH_SHARE] * len(self.patches)
        return Mixture.join([core, *guards, *self.patches], shares)
