"""Priors with dependent entries, each built from independent variables."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from integrand.model.continuous import from_frozen
from integrand.model.parameter import Parameter, log_standard_normal
from integrand.model.supports import SMALLEST, Covariance, Simplex, cholesky_or_nan
from integrand.model.univariate import Normal
from integrand.records import Array


class _Assembled(Parameter):
    """A one-to-one function of a vector of independent `parts`."""

    parts: Parameter
    frozen: Any

    @abstractmethod
    def assemble(self, parts: Array) -> Array: ...

    @abstractmethod
    def disassemble(self, x: Array) -> Array: ...

    def transform(self, z: Array) -> tuple[Array, Array]:
        parts, log_weight = self.parts.transform(z)
        return self.assemble(parts), log_weight

    def invert(self, x: Array) -> Array:
        return self.parts.invert(self.disassemble(x))

    def log_prior(self, x: Array) -> Array:
        return np.reshape(self.frozen.logpdf(x), (len(x), 1))


class MultivariateNormal(_Assembled):
    def __init__(self, frozen: Any) -> None:
        self.frozen, self.mean, self.lower = frozen, frozen.mean, np.linalg.cholesky(frozen.cov)
        self.parts = Normal(np.zeros(frozen.dim), np.ones(frozen.dim))
        self.support = self.parts.support

    @property
    def jacobian(self) -> Array:
        return self.lower

    def assemble(self, parts: Array) -> Array:
        return self.mean + parts @ self.lower.T

    def disassemble(self, x: Array) -> Array:
        return linalg.solve_triangular(self.lower, (x - self.mean).T, lower=True).T


class MultivariateT(_Assembled):
    """Each whitened entry, given those before it, is a t with one more degree of freedom."""

    def __init__(self, frozen: Any) -> None:
        self.frozen, self.lower = frozen, np.linalg.cholesky(frozen.shape)
        self.dfs = frozen.df + np.arange(frozen.dim)
        self.parts = from_frozen(stats.t(self.dfs))
        self.support = self.parts.support

    def assemble(self, parts: Array) -> Array:
        growth = 1 + parts**2 / self.dfs
        spread = self.frozen.df * np.cumprod(growth, axis=1) / growth
        return self.frozen.loc + (parts * np.sqrt(spread / self.dfs)) @ self.lower.T

    def disassemble(self, x: Array) -> Array:
        white = linalg.solve_triangular(self.lower, (x - self.frozen.loc).T, lower=True).T
        before = np.cumsum(np.pad(white[:, :-1] ** 2, [(0, 0), (1, 0)]), axis=1)
        return white / np.sqrt((self.frozen.df + before) / self.dfs)


class Dirichlet(Parameter):
    """A stick, broken at beta-distributed fractions of what is left."""

    def __init__(self, frozen: Any) -> None:
        self.alpha = frozen.alpha
        rest = np.cumsum(self.alpha[::-1])[-2::-1]
        # Both sides of a break have a quantile, since 1 - fraction would round small shares away.
        self.taken = from_frozen(stats.beta(self.alpha[:-1], rest))
        self.left = from_frozen(stats.beta(rest, self.alpha[:-1]))
        self.support = Simplex(len(self.alpha))

    def transform(self, z: Array) -> tuple[Array, Array]:
        (taken, taken_weight), (left, left_weight) = (
            self.taken.transform(z),
            self.left.transform(-z),
        )
        small = taken < 0.5
        taken, left = np.where(small, taken, 1 - left), np.where(small, 1 - taken, left)
        ones = np.ones((len(z), 1))
        x = np.hstack([taken, ones]) * np.hstack([ones, np.cumprod(left, axis=1)])
        return np.maximum(x, SMALLEST), np.where(small, taken_weight, left_weight)

    def invert(self, x: Array) -> Array:
        stick = np.cumsum(x[:, ::-1], axis=1)[:, ::-1]
        taken, left = x[:, :-1] / stick[:, :-1], stick[:, 1:] / stick[:, :-1]
        return np.where(taken < 0.5, self.taken.invert(taken), -self.left.invert(left))

    def log_prior(self, x: Array) -> Array:
        constant = special.gammaln(self.alpha.sum()) - special.gammaln(self.alpha).sum()
        return constant + np.log(x) @ (self.alpha[:, None] - 1)


class Wishart(Parameter):
    """Bartlett's decomposition: chi variables on a triangle's diagonal, and normal ones below."""

    support: Covariance

    def __init__(self, frozen: Any, *, inverse: bool) -> None:
        self.frozen, self.inverse, self.support = frozen, inverse, Covariance(frozen.dim)
        self.lower = np.linalg.cholesky(np.linalg.inv(frozen.scale) if inverse else frozen.scale)
        self.diagonal = from_frozen(stats.chi(frozen.df - np.arange(frozen.dim)))

    def transform(self, z: Array) -> tuple[Array, Array]:
        entries, log_weight, chi = z.copy(), log_standard_normal(z), self.support.on_diagonal
        entries[:, chi], log_weight[:, chi] = self.diagonal.transform(z[:, chi])
        factor = self.lower @ self.support.triangle(entries)
        if self.inverse:
            factor = np.linalg.inv(factor).mT
        return factor @ factor.mT, log_weight

    def invert(self, x: Array) -> Array:
        factor = np.linalg.inv(self.lower) @ cholesky_or_nan(
            np.linalg.inv(x) if self.inverse else x
        )
        z, chi = factor[:, self.support.rows, self.support.columns], self.support.on_diagonal
        z[:, chi] = self.diagonal.invert(z[:, chi])
        return z

    def log_prior(self, x: Array) -> Array:
        lower, log_density = cholesky_or_nan(x), np.full(len(x), -np.inf)
        valid = np.isfinite(lower[:, 0, 0])
        log_density[valid] = self._log_constant + self._log_kernel(lower[valid])
        return log_density[:, None]

    def _log_kernel(self, lower: Array) -> Array:
        """From Cholesky factors, since SciPy's density raises if a matrix is all but singular."""
        df, size = self.frozen.df, self.frozen.dim
        if self.inverse:
            power, white = -df - size - 1, np.linalg.solve(lower, np.linalg.inv(self.lower).T)
        else:
            power, white = df - size - 1, np.linalg.solve(self.lower, lower)
        return power * np.log(np.linalg.diagonal(lower)).sum(1) - (white**2).sum((1, 2)) / 2

    @cached_property
    def _log_constant(self) -> float:
        scale = self.frozen.scale
        return self.frozen.logpdf(scale) - self._log_kernel(cholesky_or_nan(scale[None]))[0]
