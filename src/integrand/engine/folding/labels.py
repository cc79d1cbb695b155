"""Share each point out among its labellings, so that one copy of a symmetric posterior remains."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from integrand.engine.folding.exchange import Exchange
from integrand.numerics.climb import Summits
from integrand.records import Array

# Folding pays only if two components of the peak are this many of their widths apart.
APART = 4.0
# A peak's widths are stretched this much, so that its own tails keep its labelling.
STRETCH = 1.5
# Where the likelihood ripples, a peak's component may be absent from much of the posterior. One
# that is then less dense than this, against a prior's one, is taken to resemble none of them.
STRAY_DENSITY = 0.1
TIE_BREAK = 1e-6


@dataclass(frozen=True)
class Labelling:
    """A distribution over the labellings of a point, which favours those that resemble one peak.

    The peak's components choose in turn among the point's (Plackett 1975). The chances of a point's
    relabellings sum to one, so a symmetric density times its own chance keeps 1 / k! of the mass.
    If there may be strays, each leaves to those after it the components that they fit better.
    """

    exchange: Exchange
    columns: Array  # (k, m), those of the exchange's by which components are told apart
    means: Array  # (k, m)
    widths: Array  # (k, m)
    has_strays: bool = False

    @classmethod
    def around(
        cls, peak: Summits, exchange: Exchange, angles: Array, *, has_strays: bool
    ) -> Labelling | None:
        """The labelling that follows a peak, or None if its components are all alike."""
        # An angle's distances are cut by its edge, so it is used only if there is nothing else.
        is_angle = np.isin(exchange.columns, angles).any(0)
        columns = exchange.columns[:, ~is_angle | is_angle.all()]
        means, widths = peak.points[0][columns], np.linalg.norm(peak.factors[0], axis=1)[columns]
        if np.linalg.norm((means - means[:, None]) / widths[:, None], axis=2).max() < APART:
            return None
        # The narrowest components choose first, since a vague one could take any other's place.
        order = np.argsort(np.log(widths).sum(1))
        return cls(exchange, columns, means[order], STRETCH * widths[order], has_strays)

    @property
    def copies(self) -> int:
        return math.factorial(len(self.columns))

    @property
    def drivers(self) -> Array:
        return np.empty(0, int)

    def forward(self, x: Array) -> tuple[Array, Array]:
        """As a layer, it spreads a proposal for the favoured labelling evenly over them all."""
        u, log_jacobian = self.favoured(x.T)
        return u.T, log_jacobian - math.log(self.copies)

    def inverse(self, u: Array) -> Array:
        """A draw in another labelling than the favoured one is lost, and becomes NaN."""
        x = self.exchange.relabel(u.T, self.exchange.arbitrary_orders(u.T))[0]
        return np.where(np.all(np.diff(self.orders(u.T)) > 0, axis=1), x.T, np.nan)

    def favoured(self, z: Array, rng: np.random.Generator | None = None) -> tuple[Array, Array]:
        """The points in the labellings that `orders` gives, and the log Jacobians."""
        return self.exchange.relabel(z, self.orders(z, rng))

    def log_chance(self, z: Array) -> Array:
        return np.trace(self._log_choices(self._fits(z)), axis1=1, axis2=2)

    def gradient(self, z: Array) -> Array:
        fits, gradient = self._fits(z), np.zeros(z.shape)
        by_claim = np.eye(len(self.means)) - np.exp(self._log_choices(fits))
        by_fit, rivals = by_claim.copy(), self._rivals(fits)
        if self.has_strays:
            for slot in range(len(self.means) - 1):
                shares = np.exp(fits[:, slot + 1 :] - rivals[:, [slot]])
                by_fit[:, slot + 1 :] -= by_claim[:, [slot]] * shares
            by_fit *= 1 - STRAY_DENSITY * np.exp(-fits)
        slopes = -self._offsets(z) / self.widths[:, None]
        gradient[:, self.columns] = (by_fit[..., None] * slopes).sum(1)
        return gradient

    def orders(self, z: Array, rng: np.random.Generator | None = None) -> Array:
        """A labelling (n, k) of each point: a draw, or with no `rng` the greedy choice."""
        fits = self._fits(z)
        claims = fits - self._rivals(fits) + (0 if rng is None else rng.gumbel(size=fits.shape))
        # Strays tie, and exactly one labelling must be the greedy choice.
        claims += TIE_BREAK * z[:, None, self.columns[:, 0]]
        orders = np.empty(claims.shape[:2], int)
        for slot in range(len(self.means)):
            orders[:, slot] = claims[:, slot].argmax(1)
            claims[np.arange(len(z)), :, orders[:, slot]] = -np.inf
        return orders

    def _offsets(self, z: Array) -> Array:
        """From each of the peak's components to each of the point's, as (n, k, k, m)."""
        return (z[:, None, self.columns] - self.means[:, None]) / self.widths[:, None]

    def _fits(self, z: Array) -> Array:
        """The log density (n, k, k) of each of the point's components under each of the peak's."""
        normal = -(self._offsets(z) ** 2).sum(3) / 2 - np.log(self.widths).sum(1)[:, None]
        return np.logaddexp(normal, math.log(STRAY_DENSITY)) if self.has_strays else normal

    def _log_choices(self, fits: Array) -> Array:
        is_taken = np.tri(len(self.means), k=-1, dtype=bool)
        return special.log_softmax(np.where(is_taken, -np.inf, fits - self._rivals(fits)), axis=2)

    def _rivals(self, fits: Array) -> Array:
        """The total fit of the components that choose later, if there may be strays.

        Without that floor, a narrow rival's vast distances would decide every choice.
        """
        rivals = np.zeros(fits.shape)
        if self.has_strays:
            rivals[:, :-1] = np.logaddexp.accumulate(fits[:, :0:-1], axis=1)[:, ::-1]
        return rivals
