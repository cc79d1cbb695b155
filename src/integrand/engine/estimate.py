"""Importance sampling from a frozen proposal, in independent replicates."""

from __future__ import annotations

import numpy as np

from integrand.numerics.mixture import Mixture
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.sobol import SobolReplicates
from integrand.numerics.weights import (
    effective_size,
    log_mean_exp,
    log_weights,
    normalised,
    pareto_k,
)
from integrand.records import Check, Sample
from integrand.run.target import Target

# With fewer, the error is so noisy that a run which stops when it looks small understates it.
REPLICATES = 64
# The tail shape beyond which a mean of weights cannot be trusted (Vehtari et al. 2024).
PARETO_LIMIT = 0.7
# If no draw holds this much of the integral, the weights have no tail to speak of, whatever shape
# is fitted to them. What that shape implies still goes into the error.
LIGHT_TAIL = 0.005
# No draw may carry more of the integral than this.
LARGEST_SHARE = 0.02
# Points are drawn in pieces of about this many entries, which bounds the work arrays.
PIECE_ENTRIES = 2**21
POOR_PROPOSAL = (
    "The proposal misses part of the posterior. Raise max_calls, or reparametrise the model."
)


class Sampler:
    """A sample from scrambled Sobol points, which can be extended."""

    def __init__(self, target: Target, proposal: Mixture, rng: np.random.Generator) -> None:
        self.target, self.proposal = target, proposal
        self._sobol = SobolReplicates(target.dim + 1, REPLICATES, rng)
        self.sample = Sample(np.empty((0, target.dim)), np.empty(0), np.empty(0), np.empty(0, int))

    def grow_to(self, size: float) -> Sample:
        """Extend the sample to about this size, as far as the budget allows."""
        old = self.sample
        each = int(np.ceil((size - len(old.points)) / REPLICATES))
        each = int(
            min(each, max(self.target.calls_left // REPLICATES, 0 if len(old.points) else 1))
        )
        parts = [(old.points, old.log_density, old.log_weight)]
        piece = max(1, PIECE_ENTRIES // (REPLICATES * self.target.dim))
        for done in range(0, each, piece):
            points = self.proposal.from_uniform(self._sobol.take(min(piece, each - done)))
            log_density = self.target(points)
            parts.append(
                (points, log_density, log_weights(log_density, self.proposal.log_density(points)))
            )
        points, log_density, log_weight = map(np.concatenate, zip(*parts, strict=True))
        self.sample = Sample(points, log_density, log_weight, np.arange(len(points)) % REPLICATES)
        return self.sample


def integral_of(sample: Sample) -> tuple[float, float, float]:
    """The log integral, its standard error, and the effective sample size."""
    weights = normalised(sample.log_weight)
    error = float(np.nan_to_num(error_of_sum(weights, sample.replicate), nan=np.inf, posinf=np.inf))
    return log_mean_exp(sample.log_weight), error, effective_size(weights)


def beyond_largest(checks: dict[str, Check]) -> float:
    """The share of the integral in weights larger than any drawn, by their fitted tail."""
    shape = float(np.clip(checks["pareto_k"].figure, 0, PARETO_LIMIT))
    return checks["largest_weight"].figure * shape / (1 - shape)


def weight_checks(sample: Sample) -> dict[str, Check]:
    weights = np.nan_to_num(normalised(sample.log_weight))
    is_light = weights.max() < LIGHT_TAIL
    return {
        "pareto_k": Check(
            pareto_k(weights),
            np.inf if is_light else PARETO_LIMIT,
            "tail shape of the weights",
            POOR_PROPOSAL,
        ),
        "largest_weight": Check(
            float(weights.max()) if weights.any() else 1.0,
            LARGEST_SHARE,
            "share of the integral that rests on one draw",
            POOR_PROPOSAL,
        ),
    }
