"""Each latent's posterior mean, spread and quantiles, from its first four moments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from integrand.engine.nested.correction import Readings, jackknife_error, shifted
from integrand.records import Array

# Latents are summarised this many at a time, which bounds the work arrays.
PIECE = 2**14


@dataclass(frozen=True)
class Marginals:
    """The latents' moments at each reading, and the weights that average them."""

    centre: Array
    scale: Array
    moments: tuple[Array, ...]  # each (4, size), about the centre and in units of the scale
    shares: Array
    doubt: float  # the share of the mass that the inner rule may have misplaced

    @classmethod
    def of(cls, readings: Readings, shares: Array, doubt: float) -> Marginals:
        return cls(readings.centre, readings.scale, tuple(readings.moments), shares, doubt)

    def figures(self, entries: slice, levels: Array) -> tuple[Array, Array]:
        """Rows for the mean, the standard deviation and each quantile, and their errors."""
        start, stop, _ = entries.indices(len(self.centre))
        pieces = [slice(at, min(at + PIECE, stop)) for at in range(start, stop, PIECE)]
        values, errors = zip(*(self._piece(piece, levels) for piece in pieces), strict=True)
        return np.hstack(values), np.hstack(errors)

    def _piece(self, entries: slice, levels: Array) -> tuple[Array, Array]:
        """Quantiles follow Cornish and Fisher (1938), and the last term counts as an error."""
        raw = np.tensordot(self.shares, [moments[:, entries] for moments in self.moments], 1)
        mean = raw[:, 0]
        _, variance, third, fourth = shifted(raw.swapaxes(0, 1), -mean)
        sd = np.sqrt(variance)
        skew, excess = third / (variance * sd), fourth / variance**2 - 3
        z = special.ndtri(levels)[:, None, None]
        tails, bend = excess * (z**3 - 3 * z) / 24, -(skew**2) * (2 * z**3 - 5 * z) / 36
        quantiles = mean + sd * (z + skew * (z * z - 1) / 6 + tails + bend)
        figures = np.concatenate([[mean, sd], quantiles]).swapaxes(0, 1)
        error = np.hypot(jackknife_error(figures), self.doubt * sd[0])
        # The terms of the next order are about this large, and do not vanish where these two do.
        beyond = np.abs(skew[0]) * (np.abs(excess[0]) + skew[0] ** 2) * (1 + z[:, 0] ** 4 / 8) / 24
        error[2:] = np.hypot(error[2:], sd[0] * np.hypot((tails + bend)[:, 0], beyond))
        value = figures[0] * self.scale[entries]
        value[np.arange(len(value)) != 1] += self.centre[entries]
        return value, np.nan_to_num(error * self.scale[entries], nan=np.inf, posinf=np.inf)
