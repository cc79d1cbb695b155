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


@dataclass(frozen=True)
class Labelling:
    """A distribution over the labellings of a point, which favours those that resemble one peak.

    The peak's components choose in turn among the point's (Plackett 1975). The chances of a point's
    relabellings sum to one, so a symmetric density times its own chance keeps 1 / k! of the mass.
    """

    exchange: Exchange
    columns: Array  # (k, m), those of the exchange's by which components are told apart
    means: Array  # (k, m)
    widths: Array  # (k, m)

    @classmethod
    def around(cls, peak: Summits, exchange: Exchange, angles: Array) -> Labelling | None:
        """The labelling that follows a peak, or None if its components are all alike."""
        # An angle's distances are cut by its edge, so it is used only if there is nothing else.
        is_angle = np.isin(exchange.columns, angles).any(0)
        columns = exchange.columns[:, ~is_angle | is_angle.all()]
        means, widths = peak.points[0][columns], np.linalg.norm(peak.factors[0], axis=1)[columns]
        if np.linalg.norm((means - means[:, None]) / widths[:, None], axis=2).max() < APART:
            return None
        # The narrowest components choose first, since a vague one could take any other's place.
        order = np.argsort(np.log(widths).sum(1))
        return cls(exchange, columns, means[order], STRETCH * widths[order])

    @property
    def copies(self) -> int:
        return math.factorial(len(self.columns))

    @property
    def drivers(self) -> Array:
        return np.empty(0, int)

    def forward(self, x: Array) -> tuple[Array, Array]:
        """As a layer, it spreads a proposal for the favoured labelling evenly over them all."""
        u, log_jacobian = self.exchange.relabel(x.T, self.orders(x.T))
        return u.T, log_jacobian - math.log(self.copies)

    def inverse(self, u: Array) -> Array:
        """A draw in another labelling than the favoured one is lost, and becomes NaN."""
        x = self.exchange.relabel(u.T, self.exchange.arbitrary_orders(u.T))[0]
        return np.where(np.all(np.diff(self.orders(u.T)) > 0, axis=1), x.T, np.nan)

    def log_chance(self, z: Array) -> Array:
        return np.trace(self._log_choices(self._offsets(z)), axis1=1, axis2=2)

    def gradient(self, z: Array) -> Array:
        offsets, gradient = self._offsets(z), np.zeros(z.shape)
        surplus = np.exp(self._log_choices(offsets)) - np.eye(len(self.means))
        gradient[:, self.columns] = (surplus[..., None] * offsets / self.widths[:, None]).sum(1)
        return gradient

    def orders(self, z: Array, rng: np.random.Generator | None = None) -> Array:
        """A labelling (n, k) of each point: a draw, or with no `rng` the greedy choice."""
        fits = -(self._offsets(z) ** 2).sum(3) / 2
        fits += 0 if rng is None else rng.gumbel(size=fits.shape)
        orders = np.empty(fits.shape[:2], int)
        for slot in range(len(self.means)):
            orders[:, slot] = fits[:, slot].argmax(1)
            fits[np.arange(len(z)), :, orders[:, slot]] = -np.inf
        return orders

    def _offsets(self, z: Array) -> Array:
        """From each of the peak's components to each of the point's, as (n, k, k, m)."""
        return (z[:, None, self.columns] - self.means[:, None]) / self.widths[:, None]

    def _log_choices(self, offsets: Array) -> Array:
        is_taken = np.tri(len(self.means), k=-1, dtype=bool)
        return special.log_softmax(np.where(is_taken, -np.inf, -(offsets**2).sum(3) / 2), axis=2)
