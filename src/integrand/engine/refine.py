"""Spend more calls on one expectation, in the places where it lies."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from integrand.engine.estimate import Sampler
from integrand.engine.expectation import MANY_CARRIERS, Basis, Figures, better_of
from integrand.engine.goal import OVERSHOOT, SMALLEST_ESS, Goal
from integrand.engine.pipeline import integrate
from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import effective_size, normalised, resample
from integrand.records import Array, Sample, Values
from integrand.run.target import Target

# A rare event is sought among draws that are spread this many times wider than the posterior.
WIDENINGS = np.array([1.0, 2, 4, 8, 16, 64])
DRAWS_EACH = 512
HINTS = 4
FIRST_SIZE = 4096
# Each entry in a tail costs a small fit. They stop at this share of the calls, to leave a sample.
AIMING_SHARE = 0.5
ROUGH = Goal(0.05, SMALLEST_ESS)


def proposal_for(
    target: Target,
    proposal: Mixture,
    log_size: Callable[[Values, int], Array],
    rng: np.random.Generator,
) -> Mixture | None:
    """A proposal for the posterior times the size of a function, if that is anywhere above zero.

    That product is the best proposal for the function's mean (Hesterberg 1995, Technometrics 37).
    """
    latent = (
        rng.standard_normal((len(WIDENINGS), DRAWS_EACH, target.dim)) * WIDENINGS[:, None, None]
    )
    latent = np.concatenate(latent)
    points = np.nan_to_num(
        proposal.from_latent(resample(proposal.weights, len(latent), rng), latent)
    )
    promise = log_size(target.space.values(points), len(points)) + proposal.log_density(points)
    promise = np.where(np.isfinite(promise), promise, -np.inf).reshape(len(WIDENINGS), -1)
    best = np.argsort(-promise)[:, : 2 * HINTS] + DRAWS_EACH * np.arange(len(WIDENINGS))[:, None]
    points, tilted = points[best.ravel()], target.tilted(log_size)
    heights = tilted(points)
    hints = points[np.argsort(-heights)[: min(HINTS, np.isfinite(heights).sum())]]
    outcome = integrate(tilted, ROUGH, rng, hints) if len(hints) else None
    return None if outcome is None or outcome.failures else outcome.proposal


def refined(
    target: Target,
    proposal: Mixture,
    first: Figures,
    tolerance: float,
    figures_of: Callable[[Sample, Basis], Figures],
    log_size_of: Callable[[int], Callable[[Values, int], Array]],
    rng: np.random.Generator,
) -> Figures:
    """Figures from a new sample, which grows until their errors meet the tolerance or calls end."""
    target.enter("refining")
    in_tail = np.flatnonzero(
        (first.error > tolerance) & (first.concentration > 0.5 / MANY_CARRIERS)
    )
    aimed, hopeful = [], np.ones(len(first.error), bool)
    reserve = (1 - AIMING_SHARE) * target.calls_left
    for k in in_tail[np.argsort(-first.error[in_tail], kind="stable")].tolist():
        may_aim = target.calls_left > reserve
        if may_aim and (part := proposal_for(target, proposal, log_size_of(k), rng)) is not None:
            aimed.append(part)
        else:
            hopeful[k] = False
    mixture = Mixture.join([proposal, *aimed], [max(len(aimed), 1)] + [1] * len(aimed))
    sampler, size = Sampler(target, mixture, rng), float(FIRST_SIZE * (1 + len(aimed) // 4))
    while True:
        before, sample = len(sampler.sample.points), sampler.grow_to(size)
        weights = normalised(sample.log_weight)
        figures = figures_of(sample, Basis(weights, sample.replicate, effective_size(weights), 0.0))
        shortfall = np.max(figures.error[hopeful] / tolerance, initial=0) ** 2
        if shortfall <= 1 or len(weights) == before:
            return better_of(figures, first)
        size = len(weights) * min(OVERSHOOT * shortfall, 8)
