"""Each latent's posterior mean, spread and quantiles, from its conditional moments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from integrand.engine.nested.correction import jackknife_error
from integrand.engine.nested.readings import Readings, shifted
from integrand.records import Array

# Latents are summarised in pieces of about this many moments, which bounds the work arrays.
PIECE_ENTRIES = 2**20
NEWTON_STEPS = 6
# A mixture is needed where the hyperparameters make a latent's tails this much heavier.
HEAVY_TAILS = 0.03
# Misplacing a share of the mass moves a quantile by up to about this many standard deviations
# for each unit of it.
LOST_WEIGHT = 4.0


@dataclass(frozen=True)
class Marginals:
    """The latents' first four moments at each reading, and the weights that average them."""

    centre: Array
    scale: Array
    moments: tuple[Array, ...]  # each (4, size), about the centre and in units of the scale
    shares: Array
    doubt: float  # the error of the posterior as a whole, in standard deviations
    is_sharp: bool  # whether a single reading has enough draws to give a distribution

    @classmethod
    def of(cls, readings: Readings, shares: Array, doubt: float) -> Marginals:
        moments, is_sharp = tuple(readings.moments), readings.gauge.is_sharp
        return cls(readings.centre, readings.scale, moments, shares, doubt, is_sharp)

    def figures(self, entries: slice, levels: Array) -> tuple[Array, Array]:
        """Rows for the mean, the standard deviation and each quantile, and their errors."""
        (start, stop, _), step = (
            entries.indices(len(self.centre)),
            PIECE_ENTRIES // len(self.moments),
        )
        pieces = [slice(at, min(at + step, stop)) for at in range(start, stop, step)]
        values, errors = zip(*(self._piece(piece, levels) for piece in pieces), strict=True)
        return np.hstack(values), np.hstack(errors)

    def _piece(self, entries: slice, levels: Array) -> tuple[Array, Array]:
        each = np.stack([moments[:, entries] for moments in self.moments], axis=1, dtype=float)
        mean, sd, skew, excess = _shape(self.shares @ each)
        values, errors = [mean[0], sd[0]], [jackknife_error(mean), jackknife_error(sd)]
        mixed, parts, lost = np.empty(0, int), each[:, :, :0], np.zeros(0)
        if self.is_sharp and len(levels):
            parts = np.array(_shape(each))
            # Noise can give a reading moments that no distribution has. A normal then stands in.
            is_lost = ~(parts[3] >= parts[2] ** 2 - 2) | np.isnan(parts[1])
            parts[1:] = np.where(is_lost, np.multiply.outer([1, 0, 0], sd[:1]), parts[1:])
            lost = np.abs(self.shares[0]) @ is_lost
            is_heavy = np.abs(excess[0] - self.shares[0] @ parts[3]) > HEAVY_TAILS
            mixed = np.flatnonzero(is_heavy & np.isfinite(parts).all((0, 1)))
        for level in levels:
            z = special.ndtri(level)
            offset, doubt = _cornish_fisher(z, skew, excess)
            quantile = mean + sd * offset
            value, error = quantile[0], np.hypot(jackknife_error(quantile), (sd * doubt)[0])
            if len(mixed):
                start = (mean + sd * z)[0, mixed]
                better, own = self._mixture_quantile(parts[:, :, mixed], level, start, sd[0, mixed])
                own = np.hypot(own, LOST_WEIGHT * lost[mixed] * sd[0, mixed])
                is_better = own < error[mixed]
                value[mixed[is_better]], error[mixed[is_better]] = better[is_better], own[is_better]
            values, errors = [*values, value], [*errors, error]
        scale = self.scale[entries]
        placed = values * scale + np.outer(np.arange(len(values)) != 1, self.centre[entries])
        total = np.hypot(errors, self.doubt * sd[0]) * scale
        return placed, np.nan_to_num(total, nan=np.inf, posinf=np.inf)

    def _mixture_quantile(
        self, parts: Array, level: float, place: Array, width: Array
    ) -> tuple[Array, Array]:
        """A quantile of the mixture of each reading's Edgeworth (1905) series, and its error."""
        mean, sd, skew, excess = parts
        for _ in range(NEWTON_STEPS):
            z = (place - mean) / sd
            square, normal = z * z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            last = excess * (square - 3) / 24 + skew**2 * (square * (square - 10) + 15) / 72
            below = special.ndtr(z) - normal * (skew * (square - 1) / 6 + z * last)
            density = self.shares[0] @ (normal * (1 + skew * z * (square - 3) / 6) / sd)
            step = np.clip((level - self.shares[0] @ below) / np.abs(density), -width, width)
            place = place + step
        doubt = self.shares[0] @ (normal * np.hypot(z * last, _next_order(z, skew, excess)))
        return place, np.hypot(
            np.hypot(jackknife_error(self.shares @ below), doubt) / density, step
        )


def _shape(raw: Array) -> tuple[Array, Array, Array, Array]:
    """The mean, standard deviation, skewness and excess kurtosis, from the first four moments."""
    _, variance, third, fourth = shifted(raw, -raw[0])
    sd = np.sqrt(variance)
    return raw[0], sd, third / (variance * sd), fourth / variance**2 - 3


def _cornish_fisher(z: Array, skew: Array, excess: Array) -> tuple[Array, Array]:
    """A standardised quantile (Cornish and Fisher 1938), whose last term counts as its error."""
    last = excess * (z**3 - 3 * z) / 24 - skew**2 * (2 * z**3 - 5 * z) / 36
    return z + skew * (z * z - 1) / 6 + last, np.hypot(last, _next_order(z, skew, excess))


def _next_order(z: Array, skew: Array, excess: Array) -> Array:
    """About how large the terms left out are. They do not vanish where the last term does."""
    return np.abs(skew) * (np.abs(excess) + skew**2) * (1 + (z * z) ** 2 / 8) / 24
