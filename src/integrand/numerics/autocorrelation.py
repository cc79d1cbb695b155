"""Diagnostics of traces (chains, draws, k), after Vehtari et al. (2021, Bayesian Analysis 16)."""

from __future__ import annotations

import numpy as np
from scipy import fft, special

from integrand.records import Array


def _halved(traces: Array) -> Array:
    half = traces.shape[1] // 2
    return np.concatenate([traces[:, :half], traces[:, -half:]])


def _variances(traces: Array) -> tuple[Array, Array]:
    """The variance within chains, and an estimate of the whole that includes their differences."""
    return traces.var(1, ddof=1).mean(0), traces.var(1).mean(0) + traces.mean(1).var(0, ddof=1)


def effective_draws(traces: Array) -> Array:
    """The number of independent draws that would give each mean as precisely.

    Autocorrelations are summed by the initial monotone sequence of Geyer (1992, Statistical
    Science 7, 473). The result is at most the number of draws.
    """
    traces = _halved(traces)
    chains, length = traces.shape[:2]
    within, whole = _variances(traces)
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(traces - traces.mean(1, keepdims=True), size, axis=1)
    covariances = fft.irfft((np.abs(spectrum) ** 2).mean(0), size, axis=0)[:length] / length
    correlations = 1 - (within - covariances) / np.maximum(whole, np.finfo(float).tiny)
    pairs = correlations[: length - length % 2].reshape(length // 2, 2, -1).sum(1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum(0) - 1
    return chains * length / np.maximum(time, 1)


def error_of_total(traces: Array) -> Array:
    """The standard error of the sum over all chains and draws."""
    count = traces.shape[0] * traces.shape[1]
    return count * traces.std((0, 1)) / np.sqrt(effective_draws(traces))


def normal_scores(traces: Array) -> Array:
    """Each value replaced by the normal quantile of its rank, which tames heavy tails."""
    columns = np.ascontiguousarray(traces.reshape(-1, traces.shape[2]).T)
    scores = np.empty_like(columns)
    for row, column in zip(scores, columns, strict=True):
        _, where, ties = np.unique(column, return_inverse=True, return_counts=True)
        row[:] = special.ndtri((np.cumsum(ties) - ties / 2) / len(column))[where]
    return scores.T.reshape(traces.shape)


def split_r_hat(scores: Array) -> Array:
    """The factor by which chains, or their halves, differ in place or in spread."""
    within, whole = _variances(_halved(np.concatenate([scores, np.abs(scores)], axis=2)))
    return np.sqrt(np.nan_to_num(whole / within, nan=np.inf)).reshape(2, -1).max(0)
