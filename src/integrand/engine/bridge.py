"""The sturdy route: long chains on the posterior, bridged to the proposal.

A bridge needs only that the two overlap, where importance sampling needs the proposal to cover
every tail. In return, the chains must be shown to have mixed.
"""

from __future__ import annotations

import numpy as np

from integrand.engine.adapt import Learner
from integrand.engine.audit import LOWEST_CEILING
from integrand.engine.blocks import Blocks
from integrand.engine.estimate import REPLICATES, Sampler
from integrand.engine.folding.folded import Folded
from integrand.engine.goal import Goal
from integrand.engine.mixing import UNMIXED, between_chains, chain_checks
from integrand.engine.recall import Sightings
from integrand.numerics.autocorrelation import normal_scores
from integrand.numerics.moves import States
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.sweeps import LIBRARY_SIZE, Block, Sweeps
from integrand.numerics.weights import bridge
from integrand.records import Array, Outcome, Sample

METHOD = "bridge sampling from Markov chains"
CHAINS = 2 * REPLICATES
# Each run of the chains keeps this many states of each, evenly spaced. After this many runs, every
# other state is dropped and the runs grow twice as long, which bounds the memory.
STATES_KEPT, RUNS_KEPT, FIRST_STRIDE = 64, 4, 3
# Chains start from a poor proposal's points, which lack some of the tails. On problems with known
# answers, the lack was about this multiple of the variance between chains, and faded with it.
FIRST_DEFICIT = 0.2
# Where the likelihood ripples, some ripples have not been entered yet. On faint orbits, they held
# about this multiple of the normal scores' variance between chains, for each component that strays.
RIPPLED_DEFICIT = 0.4
# Chains that drift by this many errors were still warming up, and lose their first third.
WARMING = 2.0
# The proposal is drawn from this many times for each step of a chain.
DRAW_SHARE = 0.15
# The proposal is refitted after each trial run whose chains are more unmixed than this.
SLOW = 0.3
MOST_REFITS = 7
SETTLING_STEPS = 192
# A ripple that stands out only once other parameters give way escapes the scans. Chains enter it
# too seldom to weigh it, so this many of their highest states are climbed from after a trial.
CRESTS = 8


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
    start = learner.chains(CHAINS, (np.tile(suspects[0], (2, 1)), np.tile(suspects[1], 2)))
    blocks = Blocks(learner)
    whole = Block.whole(learner.proposal, start.library)
    # No other move leads from a mode to its copy under labels that are as likely.
    redraw = target.relabelled if isinstance(target, Folded) and target.labels else None
    chains = Sweeps(
        target, start.points, start.log_density, [whole, *blocks.fitted()], learner.rng, redraw
    )
    # A better proposal mixes faster, and costs far less than long chains under a poor one. The last
    # trial also lets the chains forget the states to which the proposal was fitted.
    for refits in range(MOST_REFITS + 1):
        steps = int(np.clip(target.calls_left // (8 * CHAINS), 4, SETTLING_STEPS))
        points, log_density = chains.run(steps // 2, 2)
        is_fast = refits and _unmixed_bulk(points, log_density) < SLOW
        if refits == MOST_REFITS or steps < SETTLING_STEPS or is_fast:
            break
        if learner.survey.rippling and learner.add_peaks(
            sightings.new_peaks(*_crests(points, log_density))
        ):
            blocks.cover_peaks()
        # Strays are moved by their own blocks, so then a third of these costly fits will do.
        is_due = refits % 3 == 0 or not blocks.strays.any()
        whole = _refitted(learner, points, log_density) if is_due else whole
        _retune(chains, whole, blocks, points)
    return _run_until_done(learner, chains, blocks, goal)


def _run_until_done(learner: Learner, chains: Sweeps, blocks: Blocks, goal: Goal) -> Outcome:
    target, proposal = learner.target, learner.proposal
    sampler, stride = Sampler(target, proposal, learner.rng), FIRST_STRIDE
    runs: list[States] = []
    while True:
        # The margin covers the proposal's draws, redrawn labels, and a last step that runs over.
        cost = CHAINS * ((1 + DRAW_SHARE) * stride + 2)
        kept = int(np.clip(target.calls_left // cost, 4, STATES_KEPT))
        points, log_density = chains.run(kept, stride, tune=False)
        log_guide = proposal.log_density(np.concatenate(points)).reshape(log_density.shape)
        runs.append(States(points, log_density, log_guide))
        states = States(*map(np.concatenate, zip(*runs, strict=True)))
        spent = len(states.points) * stride * CHAINS
        strays = max(blocks.strays.sum(), bool(learner.survey.rippling))
        outcome = _bridged(states, sampler.grow_to(DRAW_SHARE * spent), strays)
        target.report(outcome.error, 0)
        is_done = not outcome.failures and goal.shortfall(outcome.error, outcome.ess) <= 1
        # At best, the variance between chains falls in proportion to their length. One long
        # excursion can swell it for a while, so the bulk's has a say.
        unmixed = np.sqrt(outcome.checks["chain_mixing"].figure * CHAINS / outcome.ess)
        is_hopeless = not unmixed * spent <= UNMIXED * (spent + target.calls_left)
        if is_done or is_hopeless or target.calls_left < cost * STATES_KEPT / 4:
            return outcome
        if outcome.checks["chain_drift"].figure > WARMING and target.calls_left > spent / 2:
            runs = [States(*(trace[len(trace) // 3 :] for trace in states))]
        elif len(states.points) >= RUNS_KEPT * STATES_KEPT:
            runs, stride = [States(*(trace[1::2] for trace in states))], 2 * stride
        _retune(chains, chains.blocks[0], blocks, points)


def _crests(points: Array, log_density: Array) -> tuple[Array, Array]:
    """The highest state of each of the chains that have been highest."""
    chain = np.argsort(-log_density.max(0))[:CRESTS]
    step = log_density[:, chain].argmax(0)
    return points[step, chain], log_density[step, chain]


def _refitted(learner: Learner, points: Array, log_density: Array) -> Block:
    """The block of all coordinates, under a proposal that is refitted to the chains' states."""
    settled = slice(len(points) // 3, None)
    learner.pool.add_chains(points[settled], log_density[settled])
    learner.scout()
    learner.refit(thorough=True)
    library = learner.rng.permutation(np.concatenate(points[settled]))
    return Block.whole(learner.proposal, library[:LIBRARY_SIZE])


def _retune(chains: Sweeps, whole: Block, blocks: Blocks, points: Array) -> None:
    """Fit the blocks to the latest states, and share the steps out by what was slow among them.

    Runs grow ever longer, so this adaptation diminishes (Roberts and Rosenthal 2007).
    """
    chains.favour(between_chains(points))
    blocks.remember(points)
    chains.use([whole, *blocks.fitted()])


def _unmixed(points: Array, log_density: Array) -> float:
    """The largest share of the variance of a coordinate, or of the density, between chains."""
    return float(np.max(between_chains(np.dstack([points, log_density]))))


def _unmixed_bulk(points: Array, log_density: Array) -> float:
    """The same of their normal scores, which no single excursion sways (Vehtari et al. 2021)."""
    return float(between_chains(normal_scores(np.dstack([points, log_density]))).max())


def _bridged(states: States, drawn: Sample, strays: int) -> Outcome:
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
    unmixed, in_bulk = _unmixed(points, log_density), _unmixed_bulk(points, log_density)
    deficit = RIPPLED_DEFICIT * strays * in_bulk if strays else FIRST_DEFICIT * unmixed
    unseen = float(np.hypot(max(late - early, 0), deficit))
    error = np.hypot(error, unseen)

    remedy = "The chains have not mixed. Raise max_calls, or reparametrise the model."
    checks = chain_checks(unmixed, float(drift), remedy)
    sample = Sample(
        np.concatenate(points),
        log_density.ravel(),
        np.full(walked.size, log_integral),
        np.tile(group, len(walked)),
    )
    ess = min(CHAINS / in_bulk, walked.size)
    return Outcome(METHOD, log_integral, float(error), sample, ess, checks, unseen_mass=unseen)
