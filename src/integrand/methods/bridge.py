"""The optimal bridge between a user's posterior draws and a proposal fitted to others of them."""

from __future__ import annotations

import numpy as np
from scipy import special

from integrand.engine.bridge import bridge as solve_bridge
from integrand.engine.estimate import Sampler
from integrand.errors import OptionError
from integrand.numerics import clusters
from integrand.numerics.autocorrelation import (
    effective_draws,
    error_of_total,
    normal_scores,
    split_r_hat,
)
from integrand.numerics.mixture import Mixture
from integrand.numerics.replicates import error_of_sum
from integrand.numerics.weights import effective_size, log_weights
from integrand.records import Array, Check, Outcome, Sample
from integrand.run.target import Target

METHOD = "bridge sampling"
FEWEST_DRAWS_A_CHAIN = 8
# Draws are thinned until about this many are evaluated for each effective one.
DRAWS_PER_EFFECTIVE = 2
# Sobol points from the proposal are worth more than as many draws, so fewer are needed.
PROPOSAL_SHARE = 0.5
FEWEST_PROPOSED = 1024
# Vehtari et al. (2021) ask for 1.01 of estimates. The error is measured anyway, so this need only
# catch chains that have not converged.
R_HAT_LIMIT = 1.05
FEWEST_EFFECTIVE = 50
# Draws are of another density if a moment is off by this many errors, and this many deviations.
MISMATCH_ERRORS = 5.0
MISMATCH_SIZE = 0.1
MOST_SPLITS = 3
SPLIT_POINTS = 4096
# A split must raise the mean log density of unseen draws by this much.
SPLIT_GAIN = 0.02
SEGMENTS = 32


def bridge(target: Target, points: Array, rng: np.random.Generator) -> Outcome:
    """The estimate of Meng and Wong (1996, Statistica Sinica 6, 831) from draws (chains, n, d).

    The first half of each chain fits the proposal, and the second is evaluated, as in Overstall
    and Forster (2010, Computational Statistics and Data Analysis 54, 3269).
    """
    target.enter("bridging")
    (chains, length, dim), scores = points.shape, normal_scores(points)
    ess = float(effective_draws(scores).min())
    proposal = _fitted(points[:, : length // 2])

    affordable = min(target.calls_left / 4, max(DRAWS_PER_EFFECTIVE * ess / 2, FEWEST_PROPOSED))
    stride = int(np.clip(chains * length / 2 / affordable, 1, length // FEWEST_DRAWS_A_CHAIN))
    kept = points[:, length // 2 :: stride]
    flat = kept.reshape(-1, dim)
    log_density = target(flat)
    if not np.isfinite(log_density).all():
        where = target.describe(flat[log_density.argmin()])
        raise OptionError(
            f"The density is zero or NaN at the draw {where}, so these are not draws from this "
            "model's posterior."
        )
    walked = log_weights(log_density, proposal.log_density(flat)).reshape(chains, -1)
    drawn = Sampler(target, proposal, rng).grow_to(max(PROPOSAL_SHARE * len(flat), FEWEST_PROPOSED))
    log_integral = solve_bridge(walked.T, drawn)[0]

    # The chance that each point came from the side that it did not come from.
    offset = np.log(walked.size / len(drawn.points)) - log_integral
    on_chains, on_draws = special.expit(-walked - offset), special.expit(drawn.log_weight + offset)
    slope = np.sum(on_chains * (1 - on_chains)) + np.sum(on_draws * (1 - on_draws))
    spread = np.hypot(
        error_of_total(on_chains[..., None])[0], error_of_sum(on_draws, drawn.replicate)
    )
    mismatch = _mismatch(kept, log_density, on_chains, drawn, on_draws)

    unconverged = "The chains have not converged. Run them for longer, or use fit."
    foreign = "The draws are not from this model's posterior. Check the model, or use fit."
    overlap = min(effective_size(on_chains.ravel()), effective_size(on_draws), 4 * slope)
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
    everything = np.full((chains, length), np.nan)
    everything[:, length // 2 :: stride] = log_density.reshape(chains, -1)
    size = chains * length
    sample = Sample(
        points.reshape(size, dim),
        everything.ravel(),
        np.full(size, log_integral),
        np.arange(size) * min(SEGMENTS, size) // size,
    )
    error = float(np.nan_to_num(spread / slope, nan=np.inf, posinf=np.inf))
    return Outcome(METHOD, log_integral, error, sample, ess, checks)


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
