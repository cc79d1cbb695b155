"""Fit mixtures of normals to weighted points (n, d)."""

from __future__ import annotations

import numpy as np

from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import effective_size, normalised
from integrand.records import Array

# A component that holds less of the weight than this is dropped.
NEGLIGIBLE_SHARE = 1e-4
# A component is split only if each half would have this many points for each of its parameters.
POINTS_PER_PARAMETER = 4


def fit_normal(points: Array, weights: Array, fallback_sd: Array) -> Mixture:
    """One normal, with correlations shrunk so that few or repeated points give a usable one."""
    weights, dim = weights / weights.sum(), points.shape[1]
    mean, count = weights @ points, effective_size(weights)
    sd = np.sqrt(weights @ (points - mean) ** 2)
    sd = np.where(sd > 1e-14 * np.abs(mean), sd, fallback_sd)
    scaled = (points - mean) / sd * np.sqrt(weights)[:, None]
    shrinkage = np.clip((dim / count) ** 2, 1e-12, 1)
    correlation = (1 - shrinkage) * (scaled.T @ scaled)
    np.fill_diagonal(correlation, 1)
    return Mixture.single(mean, sd[:, None] * np.linalg.cholesky(correlation))


def update(mixture: Mixture, points: Array, weights: Array, iterations: int) -> Mixture:
    """Expectation-maximisation (Dempster, Laird and Rubin 1977), starting from `mixture`.

    Each component changes only as far as its points can support, so an exact Hessian survives a
    small sample.
    """
    white, current, dim = mixture.whiten(points), mixture, mixture.dim
    weights = weights / weights.sum()
    for _ in range(iterations if len(mixture) > 1 else 1):
        held = current.responsibilities(points) * weights if len(mixture) > 1 else weights[None]
        shares = held.sum(1) + 1e-300
        held = held / shares[:, None]
        counts = 1 / np.maximum((held**2).sum(1), 1e-300) * (shares > 1e-100) + 1e-3
        counts = np.minimum(counts, shares * effective_size(weights) * 10 + 1e-3)
        shift = (white @ held[:, :, None])[:, :, 0]
        scatter = (white * held[:, None, :]) @ white.mT - shift[:, :, None] * shift[:, None, :]
        trust = (counts / (counts + 1))[:, None]
        means = mixture.means + (mixture.factors @ (trust * shift)[:, :, None])[:, :, 0]
        factors = mixture.factors @ _denoised_root(scatter, counts, dim)
        current = Mixture.of_normals(shares, means, factors)
    return current


def pruned(mixture: Mixture) -> Mixture:
    return mixture.select(np.flatnonzero(mixture.weights > NEGLIGIBLE_SHARE))


def _denoised_root(scatter: Array, counts: Array, dim: int) -> Array:
    """Square roots of sample covariances, pulled to the identity by as much as noise explains.

    Noise alone spreads the log eigenvalues over 2 sqrt(d / n) (Marchenko and Pastur 1967).
    """
    values, vectors = np.linalg.eigh(scatter)
    prior_share = (dim / (counts + dim))[:, None]
    log_values = np.log((1 - prior_share) * np.maximum(values, 0) + prior_share / 2 + 1e-12)
    log_values -= np.log1p(-prior_share / 2)
    kept = np.sqrt(np.maximum(log_values**2 - 4 * (dim - 1) / counts[:, None], 0))
    return vectors * np.exp(np.sign(log_values) * kept / 2)[:, None, :]


def split(
    mixture: Mixture, points: Array, weights: Array, per_parameter: float = POINTS_PER_PARAMETER
) -> Mixture:
    """Halve each component that has enough points, along its least normal direction."""
    dim, held = mixture.dim, mixture.responsibilities(points) * weights
    needed = 2 * per_parameter * (dim + 1) * (dim + 2) / 2
    parts = []
    for k in range(len(mixture)):
        part = mixture.select([k])
        if effective_size(held[k]) >= needed:
            white = part.whiten(points)[0]
            squared = np.minimum((white**2).sum(0), 4 * (dim + 2))
            moments = (white * held[k] * squared) @ white.T / held[k].sum()
            values, vectors = np.linalg.eigh(moments)
            axis = vectors[:, np.abs(values - dim - 2).argmax()]
            # The halves of a normal have their means at 0.8, and 0.6 of its spread.
            offset = 0.8 * part.factors[0] @ axis
            factor = part.factors[0] - 0.5 * np.outer(offset, axis)
            means = part.means + np.array([offset, -offset])
            part = Mixture.of_normals(np.ones(2), means, np.array([factor, factor]))
        parts.append(part)
    return Mixture.join(parts, mixture.weights)


def stack(log_densities: Array, log_target: Array, weights: Array) -> Array:
    """The shares of k densities (k, n) whose mixture is nearest the target at weighted points.

    Nearness is the mean square root of target over mixture. Unlike the log likelihood of stacking
    (Yao et al. 2018), it punishes a thin tail, and unlike the weights' variance it is not too
    noisy.
    """
    top = log_densities.max(0)
    densities, shares = (
        np.exp(log_densities - top),
        np.full(len(log_densities), 1 / len(log_densities)),
    )
    weights = normalised(np.log(weights) + (log_target - top) / 2)
    for _ in range(40):
        shares = shares * (densities @ (weights / (shares @ densities + 1e-100) ** 1.5)) ** (2 / 3)
        shares /= shares.sum()
    return shares


def pooled(mixture: Mixture) -> Mixture:
    """The normal with the mixture's mean and covariance."""
    mean = mixture.weights @ mixture.means
    spans = np.concatenate([mixture.factors, (mixture.means - mean)[:, :, None]], axis=2)
    root = np.linalg.qr(
        np.hstack(list(spans * np.sqrt(mixture.weights)[:, None, None])).T, mode="reduced"
    )
    return Mixture.single(mean, root.R.T)
