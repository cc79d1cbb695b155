"""The optimal bridge between a user's posterior draws and a proposal fitted to others of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from integrand.errors import OptionError
from integrand.numerics import clusters
from integrand.numerics.autocorrelation import (
    effective_draws,
    error_of_total,
    normal_scores,
    split_r_hat,
)
from integrand.numerics.bumps import Bumps
from integrand.numerics.mixture import Mixture
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.sobol import SobolReplicates
from integrand.numerics.weights import effective_size, log_weights
from integrand.records import Array, Check, Outcome, Sample
from integrand.run.target import Target

METHOD = "bridge sampling"
FEWEST_DRAWS_A_CHAIN = 8
# The bridge starts from this many thinned draws and this many points of the proposal. Both grow
# until the error is as small as wanted, or the draws and the proposal's allowance are used up.
FIRST_DRAWS = 1024
FIRST_PROPOSED, MOST_PROPOSED = 2048, 2**15
GROWTH = 4
WANTED_ERROR = 0.004
REPLICATES = 32
# Evenly spread points count as at most this many independent ones each, so that the chains still
# speak for the tails. At 30, errors on skewed posteriors were a quarter too small.
MOST_WORTH = 8.0
# Vehtari et al. (2021) ask for 1.01 of estimates. The error is measured anyway, so this need only
# catch chains that have not converged.
R_HAT_LIMIT = 1.05
FEWEST_EFFECTIVE = 50
# Draws are of another density if a moment is off by this many errors, and this many deviations.
MISMATCH_ERRORS = 5.0
MISMATCH_SIZE = 0.1
MOST_SPLITS = 5
SPLIT_POINTS = 4096
# A split must raise the mean log density of unseen draws by this much.
SPLIT_GAIN = 0.02
SEGMENTS = 32


class _Span(NamedTuple):
    """A solved bridge, and each point's chance of having come from the other side."""

    log_integral: float
    error: float
    on_chains: Array
    on_draws: Array


def bridge(target: Target, points: Array, rng: np.random.Generator) -> Outcome:
    """The estimate of Meng and Wong (1996, Statistica Sinica 6, 831) from draws (chains, n, d).

    The first half of each chain fits the proposal, and the second is evaluated, as in Overstall
    and Forster (2010, Computational Statistics and Data Analysis 54, 3269). Each side is weighted
    by its effective size.
    """
    target.enter("bridging")
    (chains, length, dim), scores = points.shape, normal_scores(points)
    ess, half = float(effective_draws(scores).min()), length // 2
    proposal, sobol = (
        Bumps.like(_fitted(points[:, :half])),
        SobolReplicates(dim + 1, REPLICATES, rng),
    )
    heights = np.full((chains, length), np.nan)
    drawn = Sample(np.empty((0, dim)), np.empty(0), np.empty(0), np.empty(0, int))
    stride = int(np.clip(chains * half / min(FIRST_DRAWS, target.calls_left / 4), 1, half // 4))
    size = int(min(FIRST_PROPOSED, target.calls_left / 4))
    while True:
        kept = points[:, half::stride]
        log_density = _evaluated(target, kept, heights[:, half::stride])
        walked = log_density - proposal.log_density(kept.reshape(-1, dim)).reshape(chains, -1)
        drawn = _extended(drawn, size, target, proposal, sobol)
        even = _solved(walked, drawn, 1.0)
        span = _solved(walked, drawn, _worth(even, drawn))
        size, stride = GROWTH * size, max(stride // GROWTH, 1)
        if span.error < WANTED_ERROR or size > min(MOST_PROPOSED, target.calls_left / 4):
            break
    mismatch = _mismatch(kept, log_density.ravel(), even.on_chains, drawn, even.on_draws)

    unconverged = "The chains have not converged. Run them for longer, or use fit."
    foreign = "The draws are not from this model's posterior. Check the model, or use fit."
    overlap = min(
        effective_size(even.on_chains.ravel()),
        effective_size(even.on_draws),
        2 * even.on_draws.sum(),
    )
    checks = {
        "r_hat": Check(float(split_r_hat(scores).max()), R_HAT_LIMIT, "split R-hat", unconverged),
        "effective_draws": Check(
            1 / ess, 1 / FEWEST_EFFECTIVE, "one over the effective number of draws", unconverged
        ),
        "overlap": Check(
            float(np.divide(1, overlap)),
            1 / FEWEST_EFFECTIVE,
            "one over the number of points that carry the bridge",
            foreign,
        ),
        "same_posterior": Check(
            mismatch, MISMATCH_ERRORS, "errors between the draws' moments and the model's", foreign
        ),
    }
    count = chains * length
    sample = Sample(
        points.reshape(count, dim),
        heights.ravel(),
        np.full(count, span.log_integral),
        np.arange(count) * min(SEGMENTS, count) // count,
    )
    return Outcome(METHOD, span.log_integral, span.error, sample, ess, checks)


def _evaluated(target: Target, draws: Array, heights: Array) -> Array:
    """The log densities of draws, filled in where they are still NaN."""
    missing = np.isnan(heights)
    heights[missing] = target(draws[missing])
    if (is_zero := heights == -np.inf).any():
        raise OptionError(
            f"The density is zero or NaN at the draw {target.describe(draws[is_zero][0])}, so "
            "these are not draws from this model's posterior."
        )
    return heights.copy()


def _extended(
    old: Sample, size: int, target: Target, proposal: Bumps, sobol: SobolReplicates
) -> Sample:
    """More points of the proposal, in mirrored pairs, which cancel a posterior's skew."""
    uniform = sobol.take(max((size - len(old.points)) // (2 * REPLICATES), 1))
    mirrored = np.column_stack([uniform[:, 0], 1 - uniform[:, 1:]])
    new = proposal.from_uniform(np.vstack([uniform, mirrored]))
    points, log_density = np.vstack([old.points, new]), np.append(old.log_density, target(new))
    log_weight = log_weights(log_density, proposal.log_density(points))
    return Sample(points, log_density, log_weight, np.arange(len(points)) % REPLICATES)


def _solved(walked: Array, drawn: Sample, worth: float) -> _Span:
    """The optimal bridge, if a point of the proposal is worth this many draws of the chains."""
    log_odds = np.log(walked.size / (worth * len(drawn.points)))
    centre = np.median(walked)

    def chances(shift: float) -> tuple[Array, Array]:
        offset = log_odds - shift
        return special.expit(centre - walked - offset), special.expit(
            drawn.log_weight - centre + offset
        )

    def surplus(shift: float) -> float:
        on_chains, on_draws = chances(shift)
        return float(worth * on_draws.sum() - on_chains.sum() + np.finfo(float).tiny)

    top = max(walked.max(), drawn.log_weight.max())
    shift = optimize.brentq(surplus, walked.min() - centre - 800, top - centre + 50, maxiter=999)
    on_chains, on_draws = chances(shift)
    slope = np.sum(on_chains * (1 - on_chains)) + worth * np.sum(on_draws * (1 - on_draws))
    spread = np.hypot(
        error_of_total(on_chains[..., None])[0], worth * error_of_sum(on_draws, drawn.replicate)
    )
    return _Span(float(centre + shift), float(np.fmin(spread / slope, np.inf)), on_chains, on_draws)


def _worth(span: _Span, drawn: Sample) -> float:
    """How many draws of the chains a point of the proposal is worth."""
    gain = (
        span.on_draws.size * span.on_draws.var() / error_of_sum(span.on_draws, drawn.replicate) ** 2
    )
    memory = span.on_chains.size / effective_draws(span.on_chains[..., None])[0]
    return float(np.clip(np.nan_to_num(gain * memory), 1, MOST_WORTH))


def _fitted(points: Array) -> Mixture:
    """A normal, split into more for as long as that predicts held-out draws better."""
    dim = points.shape[2]
    flat = points.reshape(-1, dim)
    best = clusters.fit_normal(flat, np.ones(len(flat)), np.ones(dim))
    # Whole stretches are held out, since neighbouring draws are alike.
    train, test = (
        part.reshape(-1, dim)[:: 1 + len(flat) // SPLIT_POINTS]
        for part in np.split(points, [2 * points.shape[1] // 3], axis=1)
    )
    weights = np.ones(len(train))
    for _ in range(MOST_SPLITS):
        halves = clusters.split(best, train, weights)
        if len(halves) == len(best):
            break
        for _ in range(2):
            halves = clusters.pruned(clusters.update(halves, train, weights, 5))
        if not np.mean(halves.log_density(test) - best.log_density(test)) > SPLIT_GAIN:
            break
        best = halves
    return best


def _mismatch(
    kept: Array, log_density: Array, on_chains: Array, drawn: Sample, on_draws: Array
) -> float:
    """How far apart two samples of the bridge's own density are, in errors.

    Weighted by these chances, the chains and the proposal's draws have one distribution, if and
    only if the chains sample the model's posterior.
    """
    own = np.column_stack([kept.reshape(on_chains.size, -1), log_density])
    centre, scale = np.median(own, axis=0), np.maximum(own.std(0), 1e-6)

    def features(columns: Array) -> Array:
        bounded = np.clip(np.nan_to_num((columns - centre) / scale), -3, 3)
        return np.hstack([bounded, np.abs(bounded)])

    first, second = features(own), features(np.column_stack([drawn.points, drawn.log_density]))
    first_weights, second_weights = on_chains.ravel() / on_chains.sum(), on_draws / on_draws.sum()
    first_mean, second_mean = first_weights @ first, second_weights @ second
    influence = (first_weights[:, None] * (first - first_mean)).reshape(*on_chains.shape, -1)
    error = np.hypot(
        error_of_total(influence),
        error_of_sum(second_weights[:, None] * (second - second_mean), drawn.replicate),
    )
    error = np.maximum(error, MISMATCH_SIZE / MISMATCH_ERRORS)
    return float(np.nan_to_num(np.abs(first_mean - second_mean) / error, nan=np.inf).max())
