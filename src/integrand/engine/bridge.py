"""The sturdy route: long chains on the posterior, bridged to the proposal.

A bridge needs only that the two overlap, where importance sampling needs the proposal to cover every
tail. In return, the chains must be shown to have mixed.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from integrand.engine.adapt import Learner
from integrand.engine.estimate import REPLICATES, Sampler
from integrand.engine.goal import Goal
from integrand.engine.shapes import DEBUG
from integrand.numerics.moves import Chains
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import bridge_log_integral
from integrand.records import Array, Check, Outcome, Sample

CHAINS = 4 * REPLICATES
# Each run of the chains keeps this many states of each, evenly spaced, which bounds the memory.
STATES_KEPT = 128
# If chain means hold more of a variance than this, each chain has under ten effective draws.
UNMIXED = 0.1
HALVES_APART = 3.5
REFITS = 2


def bridge_route(learner: Learner, goal: Goal) -> Outcome:
    """Run chains for ever longer, until the goal is met or the budget ends."""
    target = learner.target
    target.enter("running chains")
    chains, stride = learner.chains(CHAINS), 1
    for _ in range(REFITS):
        points, log_density, _ = _run(
            chains, int(min(STATES_KEPT // 2, target.calls_left // (8 * CHAINS) + 4)), 1, tune=True
        )
        learner.pool.add_chains(points[len(points) // 3 :: 2], log_density[len(points) // 3 :: 2])
        learner.refit()
        library = np.concatenate(points[len(points) // 2 :: 8])
        chains = Chains(
            target,
            chains.points,
            chains.log_density,
            learner.proposal,
            library,
            learner.rng,
            log_sizes=chains.log_sizes,
        )
    # The proposal was fitted to these chains, so they must forget their past before they judge it.
    _run(chains, int(min(STATES_KEPT // 2, target.calls_left // (8 * CHAINS) + 1)), 1, tune=True)

    sampler, runs = Sampler(target, learner.proposal, learner.rng), []
    while True:
        kept = int(min(STATES_KEPT, max(target.calls_left // (CHAINS * (stride + 1)), 4)))
        runs.append(_run(chains, kept, stride, tune=False))
        points, log_density, log_guide = map(np.concatenate, zip(*runs, strict=True))
        drawn = sampler.grow_to(max(log_density.size, 0.3 * stride * log_density.size))
        outcome = _bridged(points, log_density, log_guide, drawn)
        if DEBUG:
            print(
                "bridge",
                target.calls,
                outcome.log_integral,
                outcome.error,
                outcome.ess,
                {k: c.figure for k, c in outcome.checks.items()},
            )
        is_done = not outcome.failures and goal.shortfall(outcome.error, outcome.ess) <= 1
        # The next run doubles the chains' length. Every other state is dropped to make room.
        if len(runs) > 1:
            runs, stride = [(points[1::2], log_density[1::2], log_guide[1::2])], 2 * stride
        if is_done or target.calls_left < CHAINS * (stride + 1) * STATES_KEPT / 4:
            return outcome


def _run(chains: Chains, kept: int, stride: int, *, tune: bool) -> tuple[Array, Array, Array]:
    states = []
    for _ in range(kept):
        for _ in range(stride):
            chains.step(tune=tune)
        states.append((chains.points.copy(), chains.log_density.copy(), chains.log_guide.copy()))
    points, log_density, log_guide = map(np.array, zip(*states, strict=True))
    return points, log_density, log_guide


def bridge(walked: Array, drawn: Sample) -> tuple[float, Array, Array]:
    """The log integral from log weights (steps, chains) at chain states, and at the draws.

    Also returns each chain's and each draw's first-order influence on it.
    """
    log_integral = bridge_log_integral(
        np.concatenate([walked.ravel(), drawn.log_weight]), walked.size
    )
    offset = np.log(walked.size / len(drawn.log_weight)) - log_integral
    on_chains, on_draws = special.expit(walked + offset), special.expit(drawn.log_weight + offset)
    slope = np.sum(on_chains * (1 - on_chains)) + np.sum(on_draws * (1 - on_draws))
    return log_integral, on_chains.sum(0) / slope, on_draws / slope


def _bridged(points: Array, log_density: Array, log_guide: Array, drawn: Sample) -> Outcome:
    walked, group = log_density - log_guide, np.arange(CHAINS) % REPLICATES
    log_integral, by_chain, by_draw = bridge(walked, drawn)
    error = np.hypot(error_of_sum(by_chain, group), error_of_sum(by_draw, drawn.replicate))
    half = len(walked) // 2
    (early, early_by_chain, _), (late, late_by_chain, _) = (
        bridge(w, drawn) for w in (walked[:half], walked[-half:])
    )
    drift = abs(late - early) / error_of_sum(late_by_chain - early_by_chain, group)

    traces = np.dstack([points, log_density])
    unmixed = float(np.max(traces.mean(0).var(0, ddof=1) / traces.var((0, 1))))
    remedy = "The chains have not mixed. Raise max_calls, or reparametrise the model."
    checks = {
        "chain_mixing": Check(
            unmixed, UNMIXED, "share of a variance that lies between chains", remedy
        ),
        "chain_drift": Check(
            float(drift), HALVES_APART, "errors between the chains' halves", remedy
        ),
    }
    sample = Sample(
        np.concatenate(points),
        log_density.ravel(),
        np.full(walked.size, log_integral),
        np.tile(group, len(walked)),
    )
    ess = min(CHAINS / unmixed, walked.size)
    return Outcome(
        "bridge sampling from Markov chains", log_integral, float(error), sample, ess, checks
    )
