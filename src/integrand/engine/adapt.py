"""Learn a proposal that resembles the posterior and forgets none of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from integrand.engine import guards
from integrand.engine.explore import Survey
from integrand.engine.frontier import far_slices
from integrand.engine.goal import Goal
from integrand.engine.pool import Pool
from integrand.engine.regions import MOST_POINTS, Regions, has_laggard
from integrand.engine.search import as_mixture
from integrand.engine.shapes import refit
from integrand.numerics.climb import Summits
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

GROWTH = 1.6
LARGEST_BATCH = 300  # for each dimension; a fit can use no more
# While learning, this share of the draws comes from the heavy tails.
SCOUTING_SHARE = 0.35
# Flows are probed this many standard deviations along the coordinates that drive others.
PROBE_RANGE = (2.5, 4.2)
# Below the first efficiency, weights teach too little and chains supply training points too. Below
# the second, the costlier candidates are fitted too.
POOR, FAIR = 0.04, 0.6
# Neither is needed once a candidate is within this many nats of the log density, on average.
CLOSE_MATCH, GOOD_MATCH = 0.8, 0.3
# Learning stops once it has cost this share of what the final sample would.
WORTHWHILE = 0.6
# After the first number of rounds with poor weights, learning gives way to the sturdy route.
FAIR_TRIAL, MOST_ROUNDS = 6, 12
TRAINING_CHAINS = 128
MOST_REACHES = 3
# Enough of the next batch to learn them from.
NEW_PEAKS_SHARE = 0.2


class Learner:
    """The proposal, and the points from which it is learned."""

    def __init__(self, survey: Survey, rng: np.random.Generator) -> None:
        self.target, self.survey, self.rng, self.pool = survey.search.target, survey, rng, Pool()
        self.shapes = guards.first_shapes(survey)
        self.rounds, self.efficiency, self.best_efficiency = 0, 0.0, 0.0
        self._patches: list[Mixture] = []
        self._lags = False  # whether a promising mode is still poorly fitted
        self._has_news = False  # whether mass has turned up that no fit has seen yet
        dim, peaks = self.target.dim, len(survey.search.relevant)
        fewest = 128 if survey.cloud is None and dim <= 3 else 256
        self._batch_size = max(fewest, 6 * dim * (1 + min(peaks, 4)))
        self._largest_batch = min(LARGEST_BATCH * (dim + 3), MOST_POINTS)
        if survey.cloud is not None:
            self.pool.add_chains(survey.cloud.points[None], survey.cloud.log_density[None])
        self._rebuild()

    def learn(self, goal: Goal, most_calls: float) -> None:
        """Draw and refit until further learning would cost more calls than it saves."""
        self.target.enter("adapting")
        first_call, needs = self.target.calls, []
        while True:
            self.scout()
            spent, needed = self.target.calls - first_call, goal.draws_needed(self.efficiency)
            needs.append(needed)
            next_size = min(GROWTH * self._batch_size, self._largest_batch)
            must_go_on = self._has_news or (self._lags and spent + 4 * next_size < most_calls)
            if needed - goal.ess < next_size and not must_go_on:
                return
            if needed - goal.ess < 2.5 * next_size and not self._lags:
                # One more fit is worth having, but not a batch to test it: the sample will do that.
                self.refit()
                self.efficiency **= 0.5
                return
            is_costly = (
                spent + next_size / 2 > WORTHWHILE * needed or spent + 4 * next_size > most_calls
            )
            is_stuck = (
                len(needs) > 3 and needed > 0.8 * needs[-3] and 3 * spent > WORTHWHILE * needed
            )
            is_lost = self.shapes.mismatch > CLOSE_MATCH
            rounds_allowed = FAIR_TRIAL if is_lost and self.best_efficiency < POOR else MOST_ROUNDS
            if (is_costly or is_stuck or len(needs) >= rounds_allowed) and not must_go_on:
                return
            self._batch_size = int(next_size)
            if self.efficiency < POOR and self.rounds > 1 and is_lost:
                self._walk(2 * self._batch_size)
            self.refit()

    def refit(self, *, thorough: bool = False) -> None:
        thorough |= self.efficiency < FAIR and self.rounds > 1 and self.shapes.mismatch > GOOD_MATCH
        self._probe_flows()
        modes = self.survey.search.modes
        self.shapes = refit(self.shapes, self.pool, self.target.space, modes, thorough, self.rng)
        self._has_news = False
        self._rebuild()

    def reach_further(self, ceiling: float, allowed: float) -> float:
        """Refit until the proposal meets the far slices, and return what it still misses."""
        self.target.enter("adapting")
        for refits_left in reversed(range(MOST_REACHES + 1)):
            log_integral = self.pool.weighted().log_integral
            slices = far_slices(self.target, self.shapes.best, log_integral, self.rng)
            missed = slices.missed_by(self.proposal, log_integral, ceiling)
            if missed <= allowed or not refits_left:
                break
            self.pool.add_witnesses(*slices)
            self.refit()
        return missed

    def add_peaks(self, peaks: Summits) -> bool:
        """Give newly found peaks their own place in every candidate, and say if there are any."""
        if len(peaks):
            lumps = as_mixture(peaks, guards.GUARD_POWER)
            self.shapes, self._has_news = self.shapes.plus(lumps, NEW_PEAKS_SHARE), True
            self._rebuild()
        return len(peaks) > 0

    def patch(self, points: Array, log_density: Array) -> None:
        """Cover points that the proposal misses, for good."""
        points, first = np.unique(points, axis=0, return_index=True)
        log_density, lumps = log_density[first], self.shapes.lumps
        self.pool.add_witnesses(points[::3], log_density[::3])
        patch = guards.patch_over(
            points, log_density - self.pool.weighted().log_integral, lumps, self.rng
        )
        self._patches.append(patch)
        self.shapes = replace(
            self.shapes, balanced=Mixture.join([self.shapes.balanced, patch], [4, 1])
        )
        if len(points) > 2 * lumps.dim + 8:
            self.shapes = self.shapes.plus(guards.normal_around(points, lumps), guards.PATCH_SHARE)
        self._has_news = True
        self._rebuild()

    def absorb(self, sample: Sample) -> None:
        """Learn from a sample that was not good enough. Its heavy points all stay."""
        weights = np.nan_to_num(normalised(sample.log_weight))
        self.efficiency = effective_size(weights) / len(weights)
        chance = np.minimum(1, self._largest_batch * np.maximum(weights, 0.5 / len(weights)))
        rows = self.rng.random(len(weights)) < chance
        points, log_density = sample.points[rows], sample.log_density[rows]
        log_proposal = self.proposal.log_density(points)
        self.pool.add_draws(points, log_density, self.proposal, log_proposal, 1 / chance[rows])
        self.refit()

    def chains(self, count: int, also: tuple[Array, Array] | None = None) -> Chains:
        """Chains on the posterior, from the pool and from any other points with their densities."""
        pool = self.pool.weighted()
        # Flattened weights keep some variety when a few points hold all of the weight.
        weights = pool.weights ** (1 if effective_size(pool.weights) > count / 4 else 0.5)
        rows, library = resample(weights, count, self.rng), resample(weights, 512, self.rng)
        points, log_density = pool.points[rows], pool.log_density[rows]
        if also is not None:
            points[: len(also[0])], log_density[: len(also[0])] = also
        return Chains(
            self.target, points, log_density, self.proposal, pool.points[library], self.rng
        )

    def _rebuild(self) -> None:
        self.proposal = guards.guarded(self.shapes.best, self.shapes, self.survey, self._patches)

    def scout(self) -> None:
        """A batch with extra draws in tails and light regions, where a fit is most often wrong."""
        scout = guards.guarded(self.shapes.balanced, self.shapes, self.survey, self._patches)
        scout = replace(scout, tail_share=SCOUTING_SHARE)
        points = scout.draw(self._batch_size, self.rng)
        log_density, log_scout = self.target(points), scout.log_density(points)
        self.pool.add_draws(points, log_density, scout, log_scout)

        log_weight = log_weights(log_density, log_scout)
        log_own = log_weights(log_density, self.proposal.log_density(points))
        # Far larger weights than the final sample will meet are the audit's business.
        own = np.minimum(np.exp(log_own - log_mean_exp(log_weight)), len(points))
        efficiency = np.nan_to_num(1 / (normalised(log_weight) @ own))
        self.efficiency = min(float(efficiency), 1 - TAIL_SHARE / 2)
        self.best_efficiency = max(self.best_efficiency, self.efficiency)
        self.rounds += 1
        regions = Regions.around(self.survey.search.modes, self.shapes.lumps)
        self._lags = self.rounds < MOST_ROUNDS and has_laggard(regions, points, log_weight)

    def _walk(self, calls: int) -> None:
        """Add the states of short chains to the pool."""
        steps = max(8 + self.target.dim // 2, int(np.sqrt(calls) / 3))
        states = self.chains(max(TRAINING_CHAINS, calls // steps)).run(steps // 3, 3)
        kept = slice(len(states.points) // 3, None)
        self.pool.add_chains(states.points[kept], states.log_density[kept])

    def _probe_flows(self) -> None:
        """Evaluate points far along the coordinates that drive others, as down a funnel's neck."""
        flows, rng = self.shapes.balanced, self.rng
        drivers = flows.drivers
        weights = flows.weights * [len(axes) > 0 for axes in drivers]
        if weights.any() and self.shapes.mismatch < CLOSE_MATCH:
            component = resample(weights, min(self._batch_size // 8, 16 * flows.dim), rng)
            count = len(component)
            latent = rng.standard_normal((count, flows.dim))
            where = np.arange(count), [drivers[k][rng.integers(len(drivers[k]))] for k in component]
            latent[where] = np.sign(latent[where]) * rng.uniform(*PROBE_RANGE, count)
            points = flows.from_latent(component, latent)
            self.pool.add_witnesses(points, self.target(points))
