"""The proposal: a mixture whose components are maps of one heavy-tailed base distribution."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from integrand.numerics.sobol import sobol
from integrand.numerics.weights import log_sum_exp
from integrand.records import Array

# The base is a standard normal, with this share of a t. That bounds the weights of any posterior
# with lighter tails, and costs a normal one at most this share of its draws.
TAIL_SHARE = 0.1
TAIL_DF = 4.0
# Work arrays of about this many entries stay in the processor's cache.
CHUNK_ENTRIES = 2**17


class Layer(Protocol):
    """An invertible map of points (d, n), with the coordinates on the first axis for speed."""

    @property
    def drivers(self) -> Array:
        """The coordinates that bend or scale others, each once for every one that it drives."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        """The points nearer the base, and the log determinant of the Jacobian."""

    def inverse(self, u: Array) -> Array: ...


@dataclass(frozen=True)
class Affine:
    """The layer whose inverse is `mean + factor u`."""

    mean: Array  # (d, 1)
    factor: Array  # (d, d)

    @property
    def drivers(self) -> Array:
        return np.empty(0, int)

    def forward(self, x: Array) -> tuple[Array, Array]:
        log_determinant = np.full(x.shape[1], -np.linalg.slogdet(self.factor)[1])
        return np.linalg.solve(self.factor, x - self.mean), log_determinant

    def inverse(self, u: Array) -> Array:
        return self.factor @ u + self.mean


def tail_spread(dim: int) -> float:
    """The t part's degrees of freedom times its squared scale.

    Few dimensions can afford a wider t, and need one: there a plain t is too like the normal.
    """
    return TAIL_DF * (1 + 0.8 / dim**0.5) ** 2


def _log_base_parts(squared_radius: Array, dim: int, tail_share: float) -> Array:
    """The log densities of the base's normal part and its t part, each with its share."""
    half, spread = (TAIL_DF + dim) / 2, tail_spread(dim)
    t_constant = math.lgamma(half) - math.lgamma(TAIL_DF / 2) - dim / 2 * math.log(math.pi)
    t_constant += math.log(tail_share) + TAIL_DF / 2 * math.log(spread)
    normal, t = parts = np.empty((2, *squared_radius.shape))
    np.multiply(squared_radius, -0.5, normal)
    normal += math.log1p(-tail_share) - dim / 2 * math.log(2 * math.pi)
    np.multiply(np.log(spread + squared_radius, t), -half, t)
    t += t_constant
    return parts


@dataclass(frozen=True)
class Mixture:
    """Component k draws a base point u, undoes `layers[k]`, and gives `mean + factor u`."""

    weights: Array  # (k,), summing to one
    means: Array  # (k, d)
    factors: Array  # (k, d, d)
    layers: tuple[tuple[Layer, ...], ...]
    tail_share: float = TAIL_SHARE

    @classmethod
    def of_normals(cls, weights: Array, means: Array, factors: Array) -> Mixture:
        return cls(weights / weights.sum(), means, factors, ((),) * len(means))

    @classmethod
    def single(cls, mean: Array, factor: Array, layers: tuple[Layer, ...] = ()) -> Mixture:
        return cls(np.ones(1), mean[None], factor[None], (layers,))

    @classmethod
    def join(cls, parts: Sequence[Mixture], shares: Sequence[float] | Array) -> Mixture:
        weights = np.concatenate([p.weights * s for p, s in zip(parts, shares, strict=True)])
        return cls(
            weights / weights.sum(),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.factors for part in parts]),
            sum((part.layers for part in parts), ()),
        )

    def select(self, indices: Array | list[int]) -> Mixture:
        weights, layers = self.weights[indices], tuple(self.layers[k] for k in indices)
        return Mixture(weights / weights.sum(), self.means[indices], self.factors[indices], layers)

    def with_weights(self, weights: Array) -> Mixture:
        return replace(self, weights=weights / weights.sum())

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return int(self.means.shape[1])

    @property
    def drivers(self) -> list[list[int]]:
        """Those of all the layers of each component."""
        return [[axis for layer in layers for axis in layer.drivers] for layers in self.layers]

    @cached_property
    def whiteners(self) -> Array:
        return np.linalg.inv(self.factors)

    @cached_property
    def _all_whiteners(self) -> Array:
        """Every affine map in one matrix, since one large product is faster than many small."""
        shifts = -self.whiteners @ self.means[:, :, None]
        return np.dstack([self.whiteners, shifts]).reshape(-1, self.dim + 1)

    @cached_property
    def _log_scales(self) -> Array:
        return (np.log(self.weights) - self.log_volumes)[:, None]

    @cached_property
    def _bent(self) -> list[int]:
        return [k for k, layers in enumerate(self.layers) if layers]

    @cached_property
    def log_volumes(self) -> Array:
        return np.linalg.slogdet(self.factors)[1]

    def whiten(self, x: Array) -> Array:
        """Points (n, d) in each component's affine frame, as (k, d, n)."""
        lifted = np.hstack([x, np.ones((len(x), 1))])
        return (self._all_whiteners @ lifted.T).reshape(len(self), self.dim, len(x))

    def squared_distances(self, x: Array) -> Array:
        """The squared Mahalanobis distance of each point from each component, as (k, n)."""
        whitened = (self.whiten(part) for part in self._chunks(x))
        return np.hstack([np.einsum("kdn,kdn->kn", u, u) for u in whitened])

    def to_latent(self, x: Array) -> tuple[Array, Array]:
        """Base points (k, d, n), and each component's weighted density in two parts (2k, n)."""
        u = self.whiten(x)
        log_scales = np.repeat(self._log_scales, len(x), axis=1)
        for k in self._bent:
            part = u[k]
            for layer in self.layers[k]:
                part, log_determinant = layer.forward(part)
                log_scales[k] += log_determinant
            u[k] = part
        terms = _log_base_parts(np.einsum("kdn,kdn->kn", u, u), self.dim, self.tail_share)
        terms += log_scales
        # fmax turns the NaN of a point so far out that a layer overflowed into zero density.
        return u, np.fmax(terms, -np.inf, out=terms).reshape(2 * len(self), len(x))

    def from_latent(self, component: Array, u: Array) -> Array:
        """Points (n, d) from base points (n, d), each through its own component."""
        x = np.empty_like(u)
        if len(u) * self.dim**2 < CHUNK_ENTRIES:
            # For few points, one product with every point's own factor beats a loop.
            u = u.copy()
            for k in self._bent:
                if len(rows := np.flatnonzero(component == k)):
                    u[rows] = self._undone(k, u[rows])
            return (self.factors[component] @ u[:, :, None])[:, :, 0] + self.means[component]
        for k in np.flatnonzero(np.bincount(component)).tolist():
            rows = component == k
            x[rows] = self._undone(k, u[rows]) @ self.factors[k].T + self.means[k]
        return x

    def _undone(self, component: int, u: Array) -> Array:
        part = u.T
        for layer in reversed(self.layers[component]):
            part = layer.inverse(part)
        return part.T

    def log_density(self, x: Array) -> Array:
        return np.concatenate([log_sum_exp(self.to_latent(part)[1]) for part in self._chunks(x)])

    def log_stretch(self, x: Array) -> Array:
        """The log determinant of the first component's map from the base, at the points x."""
        u, total = self.whiten(x)[0], np.full(len(x), self.log_volumes[0])
        for layer in self.layers[0]:
            u, log_determinant = layer.forward(u)
            total -= log_determinant
        return total

    def responsibilities(self, x: Array) -> Array:
        """The chance (k, n) that each point came from each component."""
        terms = np.hstack([self.to_latent(part)[1] for part in self._chunks(x)])
        both = np.exp(terms - terms.max(0))
        return np.nan_to_num((both[: len(self)] + both[len(self) :]) / both.sum(0))

    def from_uniform(self, uniform: Array) -> Array:
        """Draws from uniform points (n, d + 1), whose first column picks component and tail."""
        edges = np.concatenate([[0], np.cumsum(self.weights)])
        component = np.minimum(np.searchsorted(edges, uniform[:, 0], "right"), len(self)) - 1
        within = (uniform[:, 0] - edges[component]) / self.weights[component]
        u, heavy = special.ndtri(uniform[:, 1:]), within < self.tail_share
        chi_squared = 2 * special.gammaincinv(TAIL_DF / 2, within[heavy] / self.tail_share)
        u[heavy] *= np.sqrt(tail_spread(self.dim) / chi_squared)[:, None]
        return self.from_latent(component, u)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Evenly spread draws."""
        return self.from_uniform(sobol(count, self.dim + 1, rng))

    def _chunks(self, x: Array) -> Iterator[Array]:
        size = max(256, CHUNK_ENTRIES // (len(self) * self.dim))
        return (x[start : start + size] for start in range(0, len(x), size))
