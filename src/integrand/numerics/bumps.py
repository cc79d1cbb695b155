"""Mixtures of plain normals, or of plain t distributions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import log_sum_exp
from integrand.records import Array


@dataclass(frozen=True)
class Bumps(Mixture):
    """A `Mixture` without the defensive tail: of t components, or normal ones at infinite `df`."""

    df: float = np.inf

    @classmethod
    def like(cls, mixture: Mixture, df: float = np.inf) -> Bumps:
        return cls(mixture.weights, mixture.means, mixture.factors, ((),) * len(mixture), df=df)

    @classmethod
    def normal(cls, mean: Array, factor: Array) -> Bumps:
        return cls.like(Mixture.single(mean, factor))

    def log_base(self, squared_radius: Array) -> Array:
        if np.isinf(self.df):
            return -(squared_radius + self.dim * np.log(2 * np.pi)) / 2
        half = (self.df + self.dim) / 2
        constant = special.gammaln(half) - special.gammaln(self.df / 2)
        constant -= self.dim / 2 * np.log(self.df * np.pi)
        return constant - half * np.log1p(squared_radius / self.df)

    def log_components(self, x: Array) -> Array:
        """Each component's own log density, as (k, n)."""
        return self.log_base(self.squared_distances(x)) - self.log_volumes[:, None]

    def log_density(self, x: Array) -> Array:
        return log_sum_exp(self.log_components(x) + np.log(self.weights)[:, None])

    def base_from_uniform(self, uniform: Array) -> Array:
        """Base points from uniform ones (n, d + 1), whose first column sets a t's radius."""
        if np.isinf(self.df):
            return special.ndtri(uniform[:, 1:])
        if self.dim == 1:
            return special.stdtrit(self.df, uniform[:, 1:])
        chi_squared = 2 * special.gammaincinv(self.df / 2, uniform[:, :1])
        return special.ndtri(uniform[:, 1:]) * np.sqrt(self.df / chi_squared)

    def from_uniform(self, uniform: Array) -> Array:
        totals = np.cumsum(self.weights)
        component = np.searchsorted(totals[:-1], uniform[:, 0])
        within = np.clip((totals[component] - uniform[:, 0]) / self.weights[component], 1e-12, 1)
        base = self.base_from_uniform(np.column_stack([within, uniform[:, 1:]]))
        return self.from_latent(component, base)

    def around_each(self, base: Array) -> Array:
        """The same base points (n, d) through every component, as (k n, d)."""
        return (self.means[:, None] + base @ self.factors.mT).reshape(-1, self.dim)
