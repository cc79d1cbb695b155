"""Recent points of every origin, weighted as one sample of the posterior."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from integrand.numerics.mixture import Mixture
from integrand.numerics.weights import bridge_log_integral, log_sum_exp, log_weights, normalised
from integrand.records import Array

# Older batches came from worse proposals, and would cost more to weigh than they add.
BATCHES_KEPT = 3
# One point or chain in this many is never trained on, so that candidates are judged fairly.
HOLD_OUT_EVERY = 5
COLUMNS = ("points", "log_density", "weights", "held_out")


@dataclass
class _Batch:
    points: Array
    log_density: Array
    held_out: Array
    stands_for: Array  # how many draws each point represents
    source: Mixture | None  # None for states of chains, which stand for the posterior itself
    log_sources: dict[int, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Weighted:
    """Points with their log densities and weights, and the log integral that they suggest."""

    points: Array
    log_density: Array
    weights: Array
    held_out: Array
    log_integral: float

    def __getitem__(self, rows: Array) -> Weighted:
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    def __add__(self, other: Weighted) -> Weighted:
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in COLUMNS
        }
        return replace(self, **joined)


class Pool:
    """Weighs each point against all sources together (Veach and Guibas 1995)."""

    def __init__(self) -> None:
        self._batches: dict[int, _Batch] = {}
        self._added = 0
        self._weighted: Weighted | None = None
        self._witnesses: list[Weighted] = []

    def add_draws(
        self,
        points: Array,
        log_density: Array,
        source: Mixture,
        log_source: Array,
        stands_for: Array | None = None,
    ) -> None:
        held_out = np.arange(len(points)) % HOLD_OUT_EVERY == 0
        stands_for = np.ones(len(points)) if stands_for is None else stands_for
        self._add(
            _Batch(points, log_density, held_out, stands_for, source, {self._added: log_source})
        )

    def add_chains(self, points: Array, log_density: Array) -> None:
        """Add states (steps, chains, d) and their log densities (steps, chains)."""
        held_out = np.tile(np.arange(points.shape[1]) % HOLD_OUT_EVERY == 0, len(points))
        flat = np.concatenate(points)
        # A point that is in several chains must not be both trained on and held out.
        _, first, copy_of = np.unique(flat.sum(1), return_index=True, return_inverse=True)
        self._add(
            _Batch(flat, log_density.ravel(), held_out[first][copy_of], np.ones(len(flat)), None)
        )

    def add_witnesses(self, points: Array, log_density: Array, masses: Array | None = None) -> None:
        """Add points that were chosen, not drawn. Their densities tell, and any masses given."""
        masses = np.zeros(len(points)) if masses is None else masses
        held_out = (np.arange(len(points)) % HOLD_OUT_EVERY == 0) & (masses > 0)
        batch = Weighted(points, log_density, masses, held_out, np.nan)[np.isfinite(log_density)]
        self._witnesses = [*self._witnesses, batch][-2 * BATCHES_KEPT :]

    def witnesses(self) -> Weighted:
        none = self.weighted()[np.empty(0, int)]
        return sum(self._witnesses, none)

    def weighted(self) -> Weighted:
        self._weighted = self._weighted or self._weigh()
        return self._weighted

    def _add(self, batch: _Batch) -> None:
        self._batches[self._added] = batch
        self._batches.pop(self._added - BATCHES_KEPT, None)
        self._added, self._weighted = self._added + 1, None

    def _weigh(self) -> Weighted:
        batches = list(self._batches.values())
        points = np.concatenate([batch.points for batch in batches])
        log_density = np.concatenate([batch.log_density for batch in batches])
        held_out = np.concatenate([batch.held_out for batch in batches])
        stands_for = np.concatenate([batch.stands_for for batch in batches])
        terms, walked = [], 0
        for key, origin in self._batches.items():
            if origin.source is None:
                walked += len(origin.points)
                continue
            for batch in batches:
                if key not in batch.log_sources:
                    batch.log_sources[key] = origin.source.log_density(batch.points)
            log_source = np.concatenate([batch.log_sources[key] for batch in batches])
            terms.append(log_source + np.log(origin.stands_for.sum()))
        log_weight = log_weights(log_density, log_sum_exp(np.array(terms))) + np.log(stands_for)
        log_integral = float(log_sum_exp(log_weight))
        if walked:
            log_integral = bridge_log_integral(log_weight + np.log(len(points) - walked), walked)
            log_weight = -np.logaddexp(log_integral - log_weight, np.log(walked))
        return Weighted(points, log_density, normalised(log_weight), held_out, log_integral)
