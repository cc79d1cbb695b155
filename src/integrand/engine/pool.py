"""Recent points of every origin, weighted as one sample of the posterior."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import bridge_log_integral, log_sum_exp, normalised
from integrand.records import Array

# Older batches came from worse proposals, and would cost more to weigh than they add.
BATCHES_KEPT = 4
# One point or chain in this many is never trained on, so that candidates are judged fairly.
HOLD_OUT_EVERY = 5


@dataclass
class _Batch:
    points: Array
    log_density: Array
    held_out: Array
    source: Mixture | None  # None for states of chains, which stand for the posterior itself
    log_sources: dict[int, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Weighted:
    points: Array
    log_density: Array
    weights: Array
    held_out: Array
    log_integral: float

    def __getitem__(self, rows: Array) -> Weighted:
        return Weighted(
            self.points[rows],
            self.log_density[rows],
            self.weights[rows],
            self.held_out[rows],
            self.log_integral,
        )


class Pool:
    """Weighs each point against all sources together (Veach and Guibas 1995)."""

    def __init__(self) -> None:
        self._batches: dict[int, _Batch] = {}
        self._added = 0
        self._weighted: Weighted | None = None

    def add_draws(
        self, points: Array, log_density: Array, source: Mixture, log_source: Array
    ) -> None:
        held_out = np.arange(len(points)) % HOLD_OUT_EVERY == 0
        self._add(_Batch(points, log_density, held_out, source, {self._added: log_source}))

    def add_chains(self, points: Array, log_density: Array) -> None:
        """Add states (steps, chains, d) and their log densities (steps, chains)."""
        held_out = np.tile(np.arange(points.shape[1]) % HOLD_OUT_EVERY == 0, len(points))
        self._add(_Batch(np.concatenate(points), log_density.ravel(), held_out, None))

    def _add(self, batch: _Batch) -> None:
        self._batches[self._added] = batch
        self._batches.pop(self._added - BATCHES_KEPT, None)
        self._added, self._weighted = self._added + 1, None

    def weighted(self) -> Weighted:
        self._weighted = self._weighted or self._weigh()
        return self._weighted

    def _weigh(self) -> Weighted:
        batches = list(self._batches.values())
        points, log_density, held_out = (
            np.concatenate([getattr(batch, name) for batch in batches])
            for name in ("points", "log_density", "held_out")
        )
        terms, drawn = [], 0
        for key, origin in self._batches.items():
            if origin.source is not None:
                for batch in batches:
                    if key not in batch.log_sources:
                        batch.log_sources[key] = origin.source.log_density(batch.points)
                drawn += len(origin.points)
                terms.append(
                    np.concatenate([b.log_sources[key] for b in batches])
                    + np.log(len(origin.points))
                )
        if not terms:
            return Weighted(
                points, log_density, np.full(len(points), 1 / len(points)), held_out, np.nan
            )
        log_weight = log_density - log_sum_exp(np.array(terms))
        log_weight[np.isnan(log_weight)] = -np.inf
        log_integral = float(log_sum_exp(log_weight))
        if walked := len(points) - drawn:
            log_integral = bridge_log_integral(
                np.minimum(log_weight, 1e300) + np.log(drawn), walked
            )
            log_weight = -np.logaddexp(log_integral - log_weight, np.log(walked))
        return Weighted(points, log_density, normalised(log_weight), held_out, log_integral)
