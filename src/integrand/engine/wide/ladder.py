"""Hamiltonian chains on the posterior, joined to the normal by a ladder of bridges.

The rungs are powers of the geometric path between the two (Gelman and Meng 1998, Statistical
Science 13, 163). The cost grows with the variance of the log weights, where that of importance
sampling grows with its exponential.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from integrand.engine.goal import Goal
from integrand.engine.mixing import DRIFT_ALLOWED, UNMIXED, chain_checks
from integrand.engine.wide.frame import Frame
from integrand.engine.wide.rung import LONGEST_MIXING, UNREACHED, Rung
from integrand.engine.wide.search import Survey
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import bridge
from integrand.records import Array, Check, Outcome

METHOD = "bridge sampling from Hamiltonian chains"
# One bridge spans this variance of the log weights. A wider one has too little overlap.
SPAN = 8.0
MOST_BRIDGES = 24
# A bridge with a larger error than this rests on too few points for its error to be known.
WEAKEST_BRIDGE = 0.2
# The sample holds about this many numbers at most, unless the goal needs more.
MOST_ENTRIES = 2**25
# The chains grow by a factor within these, so that neither a step nor its overshoot is wasteful.
LEAST_GROWTH, MOST_GROWTH = 1.15, 3.0


class Ladder:
    """Independent draws of the normal, and chains at each higher power."""

    def __init__(self, top: Rung, rng: np.random.Generator) -> None:
        self.frame, self.rng, self.rungs = top.frame, rng, [top]
        self.count = len(top.chains.points)
        self.drawn = np.empty((0, self.count))

    def draw(self, turns: int) -> Array:
        """Add rows of draws of the normal, and return the last."""
        frame, rows = self.frame, [self.drawn.ravel()]
        for part in np.array_split(np.arange(turns), math.ceil(turns / 8)):
            u = self.rng.standard_normal((len(part) * self.count, len(frame.mean)))
            rows.append(frame.target(frame.points(u)) - frame.log_normal(u))
        self.drawn = np.concatenate(rows).reshape(-1, self.count)
        return u[-self.count :]

    def build(self, u: Array) -> bool:
        """Add the rungs between the ends, given the last draws. Returns whether they all mixed."""
        top, finite = self.rungs[-1], self.drawn[np.isfinite(self.drawn)]
        # The rise of the mean log weight along the path is the integral of its variance.
        rise = np.median(top.log_ratios) - np.median(finite) if len(finite) else np.inf
        bridges = math.ceil(np.sqrt(np.clip(rise / SPAN, 1, MOST_BRIDGES**2)))
        # Half of the chains start from each end, so a rung with two phases does not mix.
        from_below = (np.arange(self.count) % 2 == 0) & np.isfinite(self.drawn[-1])
        starts = np.where(from_below[:, None], u, top.chains.points)
        for power in np.arange(1, bridges) / bridges:
            rung = Rung(self.frame, starts, power, self.rng, leaps=max(2, top.leaps // 2))
            self.rungs.insert(-1, rung)
            if not rung.mix():
                return False
        return True

    def integral(self, start: float = 0, stop: float = 1) -> tuple[float, Array]:
        """The log integral from this part of each chain, and the influences (bridges, chains)."""
        parts = [r.log_ratios[int(start * len(r)) : int(stop * len(r))] for r in self.rungs]
        gaps = np.diff([0, *(rung.power for rung in self.rungs)])
        total, influences = 0.0, []
        for gap, (below, above) in zip(gaps, itertools.pairwise([self.drawn, *parts]), strict=True):
            step, by_chain, by_draw = bridge(gap * above, gap * below.ravel())
            total += step
            influences.append(by_chain + by_draw.reshape(below.shape).sum(0))
        return total, np.array(influences)


def ladder_route(survey: Survey, u: Array, goal: Goal, rng: np.random.Generator) -> Outcome:
    """Run chains from these points for ever longer, until the goal is met or the budget ends."""
    frame = survey.best.frame
    target = frame.target
    target.enter("running chains")
    top = Rung(frame, u, 1.0, rng, most_kept=max(MOST_ENTRIES / target.dim, 4 * goal.ess))
    has_mixed, ladder = top.mix(), Ladder(top, rng)
    last_draws = ladder.draw(len(top) if has_mixed else 1)
    has_mixed = has_mixed and ladder.build(last_draws)
    while True:
        outcome = _outcome(ladder, survey.modes)
        target.report(outcome.error, 0)
        if not has_mixed or not _extended(ladder, outcome, goal):
            return outcome


def _extended(ladder: Ladder, outcome: Outcome, goal: Goal) -> bool:
    """Lengthen whatever falls short, if anything does and the budget allows it."""
    checks, top = outcome.checks, ladder.rungs[-1]
    if not outcome.failures and goal.shortfall(outcome.error, outcome.ess) <= 1:
        return False
    unmixed = [rung.unmixed().max() / UNMIXED for rung in ladder.rungs]
    if not checks["divergence"].passed or any(r.is_hopeless() for r in ladder.rungs):
        return False
    if not checks["bridge_overlap"].passed and len(ladder.drawn) > LONGEST_MIXING / 4:
        return False
    shared = max(
        (outcome.error / min(goal.tolerance, WEAKEST_BRIDGE)) ** 2,
        2 * (checks["chain_drift"].figure > DRIFT_ALLOWED),
    )
    needs = np.maximum([0, *unmixed], shared)
    needs[-1] = max(needs[-1], goal.ess / outcome.ess)
    growth = np.where(needs > 1, np.clip(1.05 * needs, LEAST_GROWTH, MOST_GROWTH), 1)
    turns = (growth - 1) * [len(ladder.drawn), *map(len, ladder.rungs)]
    cost = turns @ [ladder.count, *(rung.cost for rung in ladder.rungs)]
    turns = (turns * min(1, top.frame.target.calls_left / max(cost, 1))).astype(int)
    if turns[0]:
        ladder.draw(turns[0])
    for rung, more in zip(ladder.rungs, turns[1:], strict=True):
        rung.run(more)
    return bool(turns.any())


def _outcome(ladder: Ladder, modes: int) -> Outcome:
    top, chain = ladder.rungs[-1], np.arange(ladder.count)
    log_integral, influences = ladder.integral()
    (early, early_influences), (late, late_influences) = (
        ladder.integral(*part) for part in [(0, 0.25), (0.5, 1)]
    )
    drift = abs(late - early) / error_of_sum((late_influences - early_influences).sum(0), chain)
    unreached = max(rung.unreached() for rung in ladder.rungs)
    unmixed = [rung.unmixed() for rung in ladder.rungs]
    remedy = _remedy(top.frame, unmixed[-1], modes)
    checks = chain_checks(float(max(map(np.max, unmixed))), float(drift), remedy) | {
        "divergence": Check(
            unreached, UNREACHED, "share of the mass that may be too narrow to enter", remedy
        ),
        "bridge_overlap": Check(
            float(error_of_sum(influences.T, chain).max()),
            WEAKEST_BRIDGE,
            "error of the weakest bridge",
            remedy,
        ),
    }
    error = float(np.hypot(error_of_sum(influences.sum(0), chain), unreached))
    sample, ess = top.sample(log_integral), top.effective_size()
    return Outcome(METHOD, log_integral, error, sample, ess, checks, unseen_mass=unreached)


def _remedy(frame: Frame, unmixed: Array, modes: int) -> str:
    """The likely cause of chains that disagree."""
    labels = frame.target.space.labels
    slowest = labels[unmixed[: len(labels)].argmax()]
    funnel = (
        "name any random effects, states or fields in integrand.marginalize, and fit that, or "
        "else reparametrise the model."
    )
    if modes > 1:
        return (
            f"The search found at least {modes} modes with mass, and with {len(labels):,} "
            f"parameters fit takes only one. The chains differ most in {slowest}. Break any "
            "symmetry by a constraint, or fit each mode under priors that exclude the others. If "
            f"they lie along a funnel, {funnel}"
        )
    return (
        "The posterior has a funnel, a heavy tail or a second mode, and the chains differ most in "
        f"{slowest}. For a funnel, {funnel}"
    )
