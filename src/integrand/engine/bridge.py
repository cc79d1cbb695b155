"""The sturdy route: long chains on the posterior, bridged to the proposal.

A bridge needs only that the two overlap, where importance sampling needs the proposal to cover
every tail. In return, the chains must be shown to have mixed.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from integrand.engine.adapt import Learner
from integrand.engine.audit import LOWEST_CEILING
from integrand.engine.estimate import REPLICATES, Sampler
from integrand.engine.goal import Goal
from integrand.engine.recall import Sightings
from integrand.numerics.moves import Chains, States
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import bridge_log_integral
from integrand.records import Array, Check, Outcome, Sample

METHOD = "bridge sampling from Markov chains"
CHAINS = 4 * REPLICATES
# Each run of the chains keeps this many states of each, evenly spaced, which bounds the memory.
STATES_KEPT = 128
# If chain means hold more of a variance than this, each chain has under ten effective draws.
UNMIXED = 0.1
DRIFT_ALLOWED = 3.5
# Chains start from a poor proposal's points, which lack about this share of the mass, in the tails.
# The lack fades as the variance between chains does.
FIRST_DEFICIT = 0.08
# The proposal is refitted after each trial run whose chains are more unmixed than this.
SLOW = 0.3
MOST_REFITS = 7
SETTLING_STEPS = 96


def bridge_route(learner: Learner, sightings: Sightings, goal: Goal) -> Outcome:
    """Run chains for ever longer, until the goal is met or the budget ends."""
    target = learner.target
    target.enter("running chains")
    pool = learner.pool.weighted()
    # Some chains start wherever mass may have been lost. If they neither leave nor are joined,
    # the check of their mixing fails.
    suspects = sightings.with_starved(
        sightings.overlooked(learner.proposal, pool, LOWEST_CEILING), pool
    )
    chains = learner.chains(CHAINS, (np.tile(suspects[0], (4, 1)), np.tile(suspects[1], 4)))
    # A better proposal mixes faster, and costs far less than long chains under a poor one. The last
    # trial also lets the chains forget the states to which the proposal was fitted.
    for refits in range(MOST_REFITS + 1):
        steps = int(np.clip(target.calls_left // (8 * CHAINS), 4, SETTLING_STEPS))
        trial = chains.run(steps // 2, 2)
        if refits == MOST_REFITS or steps < SETTLING_STEPS or (refits and _unmixed(trial) < SLOW):
            break
        chains = _refitted(learner, chains, trial)
    return _run_until_done(learner, chains, goal)


def _run_until_done(learner: Learner, chains: Chains, goal: Goal) -> Outcome:
    target, first_call = learner.target, learner.target.calls
    sampler, runs, stride = Sampler(target, learner.proposal, learner.rng), [], 1
    while True:
        kept = int(np.clip(target.calls_left // (CHAINS * (stride + 1)), 4, STATES_KEPT))
        runs.append(chains.run(kept, stride, tune=False))
        states = States(*map(np.concatenate, zip(*runs, strict=True)))
        outcome = _bridged(states, sampler.grow_to(max(1, 0.3 * stride) * states.log_density.size))
        # The next run doubles the chains' length. Every other state is dropped to make room.
        if len(runs) > 1:
            runs, stride = [States(*(trace[1::2] for trace in states))], 2 * stride
        target.report(outcome.error, 0)
        is_done = not outcome.failures and goal.shortfall(outcome.error, outcome.ess) <= 1
        # At best, the variance between chains falls in proportion to their length.
        spent = target.calls - first_call
        is_hopeless = outcome.checks["chain_mixing"].figure * spent > UNMIXED * (
            spent + target.calls_left
        )
        if is_done or is_hopeless or target.calls_left < CHAINS * (stride + 1) * STATES_KEPT / 4:
            return outcome


def _refitted(learner: Learner, chains: Chains, states: States) -> Chains:
    """The same chains, under a proposal that is refitted to their states."""
    points, log_density, _ = (trace[len(trace) // 3 :] for trace in states)
    learner.pool.add_chains(points, log_density)
    learner.scout()
    learner.refit(thorough=True)
    library = np.concatenate(points[::4])
    return Chains(
        learner.target,
        chains.points,
        chains.log_density,
        learner.proposal,
        library,
        learner.rng,
        log_sizes=chains.log_sizes,
    )


def _unmixed(states: States) -> float:
    """The largest share of the variance of a coordinate, or of the density, between chains."""
    return float(np.max(between_chains(np.dstack([states.points, states.log_density]))))


def between_chains(traces: Array) -> Array:
    """The share of the variance of each trace (steps, chains, k) that lies between chains."""
    return traces.mean(0).var(0, ddof=1) / traces.var((0, 1))


def chain_checks(unmixed: float, drift: float, remedy: str) -> dict[str, Check]:
    return {
        "chain_mixing": Check(
            unmixed, UNMIXED, "share of a variance that lies between chains", remedy
        ),
        "chain_drift": Check(
            drift, DRIFT_ALLOWED, "errors between the chains' first quarter and last half", remedy
        ),
    }


def bridge(walked: Array, drawn: Array) -> tuple[float, Array, Array]:
    """The log integral from log weights (steps, chains) at chain states, and at the draws.

    Also returns each chain's and each draw's first-order influence on it.
    """
    log_integral = bridge_log_integral(np.concatenate([walked.ravel(), drawn]), walked.size)
    offset = np.log(walked.size / len(drawn)) - log_integral
    on_chains, on_draws = special.expit(walked + offset), special.expit(drawn + offset)
    slope = np.sum(on_chains * (1 - on_chains)) + np.sum(on_draws * (1 - on_draws))
    return log_integral, on_chains.sum(0) / slope, on_draws / slope


def _bridged(states: States, drawn: Sample) -> Outcome:
    points, log_density, log_guide = states
    walked, group = log_density - log_guide, np.arange(CHAINS) % REPLICATES
    log_integral, by_chain, by_draw = bridge(walked, drawn.log_weight)
    error = np.hypot(error_of_sum(by_chain, group), error_of_sum(by_draw, drawn.replicate))
    half = len(walked) // 2
    (early, early_by_chain, _), (late, late_by_chain, _) = (
        bridge(w, drawn.log_weight) for w in (walked[: half // 2], walked[-half:])
    )
    drift = abs(late - early) / error_of_sum(late_by_chain - early_by_chain, group)
    # Chains that are still spreading into the tails have further to go than they have come.
    unmixed = _unmixed(states)
    unseen = float(np.hypot(max(late - early, 0), FIRST_DEFICIT * unmixed))
    error = np.hypot(error, unseen)

    remedy = "The chains have not mixed. Raise max_calls, or reparametrise the model."
    checks = chain_checks(unmixed, float(drift), remedy)
    sample = Sample(
        np.concatenate(points),
        log_density.ravel(),
        np.full(walked.size, log_integral),
        np.tile(group, len(walked)),
    )
    ess = min(CHAINS / unmixed, walked.size)
    return Outcome(METHOD, log_integral, float(error), sample, ess, checks, unseen_mass=unseen)
