"""Normalised densities with exact samplers: the raw material of the synthetic families."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..common import normal


@dataclass(frozen=True)
class Density:
    dim: int
    log_density: Callable[[Any, Any], Any]  # (xp, points) -> log density
    sample: Callable[[np.random.Generator, int], np.ndarray]
    mean: np.ndarray | None  # None where unknown, or where the fourth moment is infinite


def log_sum_exp(xp, terms):
    top = xp.max(terms, -1)
    return top + xp.log(xp.sum(xp.exp(terms - top[..., None]), -1))


def standard_normal(dim):
    return Density(
        dim,
        lambda xp, x: xp.sum(normal(xp, x, 0.0, 1.0), -1),
        lambda rng, n: rng.normal(size=(n, dim)),
        np.zeros(dim),
    )


def split_normal(left, right):
    """Each axis is a normal with one width below zero and another above."""
    constant = np.log(np.sqrt(2 / np.pi) / (left + right)).sum()

    def log_density(xp, x):
        return constant - 0.5 * xp.sum((x / xp.where(x < 0, left, right)) ** 2, -1)

    def sample(rng, n):
        below = rng.random((n, len(left))) < left / (left + right)
        return np.abs(rng.normal(size=below.shape)) * np.where(below, -left, right)

    return Density(len(left), log_density, sample, np.sqrt(2 / np.pi) * (right - left))


def logit_beta(a, b):
    """Each axis has exponential tails, of rate a on the left and b on the right."""
    constant = special.betaln(a, b).sum()

    def log_density(xp, x):
        return xp.sum(a * x - (a + b) * xp.logaddexp(0.0, x), -1) - constant

    def sample(rng, n):
        return np.log(rng.gamma(a, size=(n, len(a))) / rng.gamma(b, size=(n, len(a))))

    return Density(len(a), log_density, sample, special.digamma(a) - special.digamma(b))


def student(dim, df):
    power = (df + dim) / 2
    constant = special.gammaln(power) - special.gammaln(df / 2) - dim / 2 * np.log(df * np.pi)
    return Density(
        dim,
        lambda xp, x: constant - power * xp.log1p(xp.sum(x**2, -1) / df),
        lambda rng, n: rng.normal(size=(n, dim)) / np.sqrt(rng.chisquare(df, (n, 1)) / df),
        np.zeros(dim) if df > 4 else None,
    )


def normal_tail(edges):
    """Each axis is a standard normal with nothing below its edge."""
    log_kept = special.log_ndtr(-edges)

    def log_density(xp, x):
        return xp.sum(xp.where(x >= edges, normal(xp, x, 0.0, 1.0) - log_kept, -xp.inf), -1)

    def sample(rng, n):
        return -special.ndtri(rng.random((n, len(edges))) * np.exp(log_kept))

    return Density(len(edges), log_density, sample, np.exp(normal(np, edges, 0.0, 1.0) - log_kept))


def neal_funnel(dim, depth):
    """The first axis, times `depth`, is the log width of the others."""

    def width(xp, x):
        # Any width leaves the density normalised. The clip keeps far prior draws from overflowing.
        return xp.exp(xp.clip(depth * x[..., :1], -30, 30))

    def log_density(xp, x):
        return normal(xp, x[..., 0], 0.0, 1.0) + xp.sum(normal(xp, x[..., 1:], 0, width(xp, x)), -1)

    def sample(rng, n):
        x = rng.normal(size=(n, dim))
        x[:, 1:] *= width(np, x)
        return x

    return Density(dim, log_density, sample, np.zeros(dim))


def independent(*parts):
    """The parts side by side. Parts with no axes are dropped."""
    parts = [part for part in parts if part.dim]
    ends = np.cumsum([part.dim for part in parts]).tolist()

    def log_density(xp, x):
        return sum(
            p.log_density(xp, x[..., end - p.dim : end])
            for p, end in zip(parts, ends, strict=False)
        )

    known = all(part.mean is not None for part in parts)
    return Density(
        ends[-1],
        log_density,
        lambda rng, n: np.hstack([part.sample(rng, n) for part in parts]),
        np.concatenate([part.mean for part in parts]) if known else None,
    )


@dataclass(frozen=True)
class Mixture:
    parts: list[Density]
    weights: np.ndarray

    def log_terms(self, xp, x):
        return xp.stack([p.log_density(xp, x) for p in self.parts], -1) + np.log(self.weights)

    def dominant(self, xp, x):
        return xp.argmax(self.log_terms(xp, x), -1)

    def log_density(self, xp, x):
        return log_sum_exp(xp, self.log_terms(xp, x))

    @property
    def mean(self):
        return self.weights @ np.array([part.mean for part in self.parts])
