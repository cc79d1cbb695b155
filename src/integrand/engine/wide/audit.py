"""Look for mass that the normal misses, with chains that start well outside it.

In many dimensions a broad host, a heavy tail or another mode has a bulk of its own, which no draw
of the normal reaches and no climb stops in. A chain that comes from outside is caught there.
"""

from __future__ import annotations

import numpy as np

from integrand.engine.audit import Findings, findings_from
from integrand.engine.wide.frame import Frame
from integrand.engine.wide.normal import Fitted
from integrand.numerics.hamiltonian import QUARTER_TURN, Hamiltonian, to_the_power
from integrand.numerics.limited_memory import dot
from integrand.records import Array

CHAINS, INSIDE = 32, 4
# Chains start at draws that are this many times too wide. At the widest, the density of a normal
# peak has fallen below that of an equally heavy host a thousand times broader.
WIDENINGS = np.array([1.5, 2.0, 3.0, 4.0])
LEAPS = 3
MOST_FALLS = 60
LENIENCE = 0.5
# A chain is in the bulk when its squared radius is within this many standard deviations of usual.
IN_BULK = 3.0
SETTLING_TURNS, WATCHED_TURNS = 2, 8


def fallen_in(frame: Frame, suspects: Array, rng: np.random.Generator) -> Array:
    """Where chains from outside and from the suspects end. Those that stay out are kept first."""
    frame.target.enter("auditing")
    dim = len(frame.mean)
    wide = np.resize(WIDENINGS, CHAINS)[:, None] * rng.standard_normal((CHAINS, dim))
    u = np.vstack([frame.locate(suspects), wide])
    chains = Hamiltonian(frame.excess, u, to_the_power(1.0), rng)
    angles, rows = np.full(len(u), QUARTER_TURN / LEAPS), np.arange(len(u))
    for _ in range(MOST_FALLS):
        if len(void := rows[~np.isfinite(chains.log_ratio[rows])]):
            chains.points[void] *= 0.7
            chains.log_ratio[void], chains.slope[void] = frame.excess(chains.points[void])
        taken = chains.move(LEAPS, angles[rows], rows, LENIENCE).taken
        angles[rows] = np.minimum(angles[rows] * np.where(taken, 1.5, 0.5), QUARTER_TURN / LEAPS)
        outside = np.abs(dot(chains.points, chains.points) - dim) / np.sqrt(2 * dim)
        if len(rows := rows[(outside[rows] > IN_BULK) | ~taken]) == 0:
            break
    # A suspect may lie apart in a single direction, which its radius does not show.
    priority = np.maximum(outside, IN_BULK) + chains.log_ratio.argsort().argsort() / len(u)
    priority[: len(suspects)] += 1
    # Some start at the normal's own draws, so that a bulk which caught all the others shows.
    inside = rng.standard_normal((INSIDE, dim))
    inside = inside[np.isfinite(frame.excess(inside)[0])]
    valid = np.flatnonzero(np.isfinite(chains.log_ratio))
    ends = np.vstack([inside, chains.points[valid[np.argsort(-priority[valid])]]])
    return np.resize(ends, (CHAINS, dim))


def audit(fitted: Fitted, u: Array, ceiling: float, rng: np.random.Generator) -> Findings | None:
    """Run chains on the posterior times its clipped weight. None if any was unable to go on."""
    frame, log_integral = fitted.frame, fitted.bound + fitted.variance / 2

    def pulled(log_ratio: Array) -> tuple[Array, Array]:
        log_weight = log_ratio - log_integral
        log_pull = np.clip(log_weight, 0, np.log(ceiling))
        return log_ratio + log_pull, 1.0 + (log_pull == log_weight)

    chains, states, is_free = Hamiltonian(frame.excess, u, pulled, rng), [], np.zeros(len(u), bool)
    for _ in range(SETTLING_TURNS + WATCHED_TURNS):
        move = chains.turn(LEAPS)
        if move.diverged.any():
            return None
        is_free |= move.taken
        states.append((chains.points.copy(), chains.log_ratio.copy()))
    u, log_ratio = map(np.concatenate, zip(*states[SETTLING_TURNS:], strict=True))
    pull = np.exp(pulled(log_ratio)[0] - log_ratio)
    findings = findings_from(frame.points(u), log_ratio + frame.log_normal(u), pull, ceiling)
    return findings if is_free.all() else None
