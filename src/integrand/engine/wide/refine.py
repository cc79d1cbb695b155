"""Spend more calls on one expectation, in blocks, since a large sample would not fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from integrand.engine.estimate import Sampler, integral_of
from integrand.engine.expectation import Basis, Figures, better_of
from integrand.engine.wide import pipeline
from integrand.engine.wide.audit import CHAINS
from integrand.engine.wide.frame import Frame
from integrand.engine.wide.rung import Rung
from integrand.numerics.weights import normalised, resample
from integrand.records import Outcome, Sample
from integrand.run.target import Target

BLOCK = 4096
# The goal is given up if it would take more than this many times the calls that are left.
OUT_OF_REACH = 2.0


def refined_in_blocks(
    target: Target,
    outcome: Outcome,
    first: Figures,
    tolerance: float,
    figures_of: Callable[[Sample, Basis], Figures],
    rng: np.random.Generator,
) -> Figures:
    """The mean of the figures of new samples, until its errors meet the tolerance or cannot."""
    target.enter("refining")
    blocks, first_call = [], target.calls
    for sample, ess in _samples(target, outcome, rng):
        blocks.append(
            figures_of(sample, Basis(normalised(sample.log_weight), sample.replicate, ess, 0))
        )
        value, error, concentration = np.swapaxes(blocks, 0, 1)
        error = np.linalg.norm(error, axis=0) / len(blocks)
        shortfall = np.max(error[np.isfinite(error)] / tolerance, initial=0) ** 2
        spent = target.calls - first_call
        needed = max((shortfall - 1) / OUT_OF_REACH, 2 / len(blocks)) * spent
        if shortfall <= 1 or needed > target.calls_left:
            break
    return better_of(Figures(value.mean(0), error, concentration.mean(0) / len(blocks)), first)


def _samples(
    target: Target, outcome: Outcome, rng: np.random.Generator
) -> Iterator[tuple[Sample, float]]:
    """Samples without end, by the outcome's own route, each with its effective size."""
    proposal = outcome.proposal
    while outcome.method == pipeline.METHOD:
        sample = Sampler(target, proposal, rng).grow_to(BLOCK)
        yield sample, integral_of(sample)[2]
    frame = Frame(target, proposal.means[0], proposal.factors[0], proposal.log_volumes[0])
    starts = outcome.sample.points[resample(normalised(outcome.sample.log_weight), CHAINS, rng)]
    # Blocks are all but independent if each is as long as the run that was shown to have mixed.
    turns = max(BLOCK, len(outcome.sample.points)) // CHAINS
    rung = Rung(frame, frame.locate(starts), 1.0, rng, most_kept=BLOCK)
    while True:
        rung.forget()
        rung.run(turns)
        yield rung.sample(0.0), rung.effective_size()
