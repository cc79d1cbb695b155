"""Independent replicates of particles that climb one ladder of temperatures."""

from __future__ import annotations

import numpy as np

from integrand.engine.reference import first_draws
from integrand.engine.temper import Rung, chains_on, moves_per_rung, temper
from integrand.errors import UnreliableError
from integrand.numerics.mixture import Mixture
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import log_mean_exp, normalised, resample
from integrand.records import Array, Outcome, Sample
from integrand.run.sanity import check_undefined
from integrand.run.target import Target

REPLICATES = 32
# Rungs are closer, and chains longer, than for exploring, since the evidence depends on them.
SURVIVAL = 0.6
EXTRA_MOVES = 2
PILOT_PARTICLES = 1024
# By default a replicate is as large as this share of the budget allows, within these sizes.
BUDGET_SHARE = 0.4
FEWEST_PARTICLES, USUAL_PARTICLES = 16, 256
VALID_AT_START = 8


class Population:
    """Particles on source^(1 - power) times target^power.

    A pilot run chooses the `ladder` and the moves. They are then frozen, so that each replicate's
    estimate of the integral is unbiased (Del Moral, Doucet and Jasra 2006, JRSS B 68, 411).
    By default, the size leaves room for a ladder that is `growth` times longer.
    """

    def __init__(
        self,
        target: Target,
        source: Mixture,
        size: int | None,
        rng: np.random.Generator,
        growth: int = 1,
    ) -> None:
        self.target, self.source, self.rng = target, source, rng
        target.enter("choosing a ladder")
        pilot = first_draws(target, source, PILOT_PARTICLES, np.empty((0, target.dim)), rng)
        self.ladder = temper(target, source, *pilot, PILOT_PARTICLES, rng, SURVIVAL).ladder
        self.moves = EXTRA_MOVES + moves_per_rung(target.dim)
        cost = REPLICATES * (1 + self.moves * len(self.ladder))
        affordable = min(BUDGET_SHARE * target.calls_left / cost, USUAL_PARTICLES) / growth
        self.size = size or max(int(affordable), FEWEST_PARTICLES)
        if cost * self.size > target.calls_left:
            raise UnreliableError(
                f"The ladder of {len(self.ladder)} rungs needs {cost * self.size:,} calls, and "
                f"{target.calls_left:,.0f} are left. Raise max_calls, or use fit."
            )

        target.enter("tempering")
        # Each replicate starts with enough draws to hold valid ones, where few of the prior's are.
        each = max(self.size, int(VALID_AT_START / np.isfinite(pilot[1]).mean()))
        self.points = source.from_uniform(rng.random((REPLICATES * each, target.dim + 1)))
        self.log_density, self.power = target(self.points), 0.0
        self.log_integrals = np.zeros(REPLICATES)

    @property
    def log_ratio(self) -> Array:
        """The log of target over source, as (replicates, particles)."""
        return (self.log_density - self.source.log_density(self.points)).reshape(REPLICATES, -1)

    def advance(self, rung: Rung) -> None:
        """Reweight, resample and move each replicate."""
        gains = (rung.power - self.power) * self.log_ratio
        self.log_integrals += [log_mean_exp(row) for row in gains]
        picks = [resample(np.nan_to_num(normalised(row)), self.size, self.rng) for row in gains]
        rows = (np.array(picks) + gains.shape[1] * np.arange(REPLICATES)[:, None]).ravel()
        chains = chains_on(
            rung, self.target, self.source, self.points[rows], self.log_density[rows], self.rng
        )
        for _ in range(self.moves):
            chains.step(tune=False)
        self.points, self.log_density, self.power = chains.points, chains.log_density, rung.power

    def outcome(self, method: str) -> Outcome:
        """The product of the rungs' mean weights, with an error from how the replicates differ."""
        replicate = np.repeat(np.arange(REPLICATES), self.size)
        sample = Sample(self.points, self.log_density, self.log_integrals[replicate], replicate)
        weights = normalised(sample.log_weight)
        centred = self.points - weights @ self.points
        ess = np.min(
            weights @ centred**2 / error_of_sum(weights[:, None] * centred, replicate) ** 2
        )
        return Outcome(
            method,
            log_mean_exp(self.log_integrals),
            float(error_of_sum(weights, replicate)),
            sample,
            float(min(ess, len(weights))),
            {},
            notes=check_undefined(self.target, sample, self.rng),
        )
