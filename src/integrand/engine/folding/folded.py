"""A posterior with its repeats folded away, and the way back."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import permutations

import numpy as np

from integrand.engine.folding.angles import Turning, turning_for, wrapping_axes
from integrand.engine.folding.exchange import find_exchange
from integrand.engine.folding.labels import Labelling
from integrand.numerics.climb import Summits
from integrand.numerics.mixture import Affine, Layer, Mixture
from integrand.records import Array, Outcome
from integrand.run.target import Target

# With more labellings than this, a result lists only one of each mode.
MOST_COPIES = 120
# A peak's pieces are sought among this many draws, this many times as wide as it is.
PIECE_DRAWS, REACH, MOST_PIECES = 64, 1.3, 4
# This many draws are relabelled, and the least covered few are worth a call.
TWINNED, MOST_TWINS = 2000, 32
# A point that keeps its labelling comes back from the turning this exactly.
SAME_PLACE = 1e-6


class Folded(Target):
    """A density with the same integral as `whole`, in which each repeated mode appears once.

    Every point is evaluated under an arbitrary labelling, which its own digits choose. So all
    labellings are sampled evenly, and the integral does not rest on the symmetry being exact.
    """

    def __init__(self, whole: Target, turning: Turning, labels: Labelling | None) -> None:
        vars(self).update(vars(whole))
        self.whole, self.turning, self.labels, self.has_hessian = whole, turning, labels, False
        self.copies = labels.copies if labels else 1

    def __call__(self, z: Array) -> Array:
        points, log_factor, _ = self._unfold(z)
        return np.fmax(self.whole(points) + log_factor, -np.inf)

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        points, log_factor = self._unturn(z)
        log_density, gradient = self.whole.with_gradient(points)
        gradient += self.labels.gradient(points) if self.labels else 0
        gradient = self.turning.pull_back(z.T, points.T, gradient.T).T
        return np.fmax(log_density + log_factor, -np.inf), np.nan_to_num(
            gradient, posinf=0, neginf=0
        )

    def fold(
        self, points: Array, log_density: Array, rng: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """Points of the whole with their log densities, as those of this target."""
        if self.labels:
            points, log_jacobian = self.labels.favoured(points, rng)
            log_density = log_density - log_jacobian
        z = self.turning.forward(points.T)[0].T
        return z, np.fmax(log_density + self._unturn(z)[1], -np.inf)

    def relabelled(
        self, z: Array, log_density: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The points in freshly drawn labellings, and the densities that symmetry implies."""
        points, log_factor = self._unturn(z)
        return self.fold(points, log_density - log_factor, rng)

    def pieces(self, peaks: Summits, rng: np.random.Generator) -> Array:
        """A point of each piece of these peaks of the whole. The fold may cut a peak in several."""
        points = peaks.points
        if self.labels:
            noise = REACH * rng.standard_normal((len(peaks), PIECE_DRAWS, self.dim))
            noise[:, 0] = 0
            draws = points[:, None] + noise @ peaks.factors.mT
            orders = self.labels.orders(np.concatenate(draws)).reshape(*draws.shape[:2], -1)
            firsts = [np.unique(own, axis=0, return_index=True)[1] for own in orders]
            points = np.vstack(
                [own[np.sort(rows)[:MOST_PIECES]] for own, rows in zip(draws, firsts, strict=True)]
            )
        return self.fold(points, np.zeros(len(points)))[0]

    def twins(self, proposal: Mixture, rng: np.random.Generator) -> Array:
        """Other labellings of a proposal's typical draws, of those that it covers least."""
        if not self.labels:
            return np.empty((0, self.dim))
        z = proposal.draw(TWINNED, rng)
        log_cover = proposal.log_density(z)
        twins = self.relabelled(z, log_cover, rng)[0]
        rows = ~np.isclose(twins, z, atol=SAME_PLACE).all(1)
        rows &= log_cover > np.nanquantile(log_cover, 0.3)
        if len(twins := twins[rows]) == 0:
            return twins
        return twins[np.argsort(proposal.log_density(twins) - log_cover[rows])[:MOST_TWINS]]

    def unfolded(self, outcome: Outcome) -> Outcome:
        """An outcome of this target, as one of the whole."""
        points, log_factor, orders = self._unfold(outcome.sample.points)
        log_density = np.fmax(outcome.sample.log_density - log_factor, -np.inf)
        outcome = replace(
            outcome, sample=replace(outcome.sample, points=points, log_density=log_density)
        )
        if outcome.mode_index is None:
            return outcome
        outer = (self.labels, self.turning) if self.labels else (self.turning,)
        places = self._unturn(outcome.mode_points)[0]
        outcome = replace(outcome, mode_points=places, proposal=_behind(outcome.proposal, outer))
        if not self.labels:
            return outcome
        if self.copies > MOST_COPIES:
            note = f"Each mode stands for the {self.copies:,} orders of its components."
            return replace(outcome, notes=(*outcome.notes, note))
        every = np.array([*permutations(range(orders.shape[1]))])
        digits = orders.shape[1] ** every[-1]
        copy = np.searchsorted(every @ digits, orders @ digits)
        copies = np.tile(places, (len(every), 1)), np.repeat(every, len(places), axis=0)
        return replace(
            outcome,
            mode_points=self.labels.exchange.relabel(*copies)[0],
            mode_index=copy * len(places) + outcome.mode_index,
        )

    def _unturn(self, z: Array) -> tuple[Array, Array]:
        """The points with their angles as declared, and the log of this density over the whole."""
        points, axes = self.turning.inverse(z.T).T, self.turning.axes
        log_factor = (points[:, axes] ** 2 - z[:, axes] ** 2).sum(1) / 2
        if self.labels:
            log_factor += self.labels.log_chance(points) + math.log(self.copies)
        return points, log_factor

    def _unfold(self, z: Array) -> tuple[Array, Array, Array]:
        """The same, under each point's arbitrary labelling, which is returned too."""
        points, log_factor = self._unturn(z)
        if not self.labels:
            return points, log_factor, np.zeros((len(z), 1), int)
        orders = self.labels.exchange.arbitrary_orders(points)
        points, log_jacobian = self.labels.exchange.relabel(points, orders)
        return points, log_factor + log_jacobian, orders


def folded(
    target: Target, peaks: Summits, rng: np.random.Generator, *, ripples: bool
) -> Folded | None:
    """The fold that suits these peaks, the heaviest first, or None if there is nothing to fold."""
    angles = wrapping_axes(target, peaks.points[0])
    labels = None
    if exchange := find_exchange(target, peaks[:1], rng):
        labels = Labelling.around(peaks[:1], exchange, angles, has_strays=ripples)
    if labels:
        orders, factors = labels.orders(peaks.points), peaks.factors.copy()
        factors[:, labels.exchange.columns] = np.take_along_axis(
            factors[:, labels.exchange.columns], orders[:, :, None, None], 1
        )
        peaks = replace(peaks, points=labels.favoured(peaks.points)[0], factors=factors)
    turning = turning_for(angles, peaks)
    return Folded(target, turning, labels) if labels or len(turning.axes) else None


def _behind(proposal: Mixture, outer: tuple[Layer, ...]) -> Mixture:
    """The mixture whose draws go on through these layers."""
    parts = zip(proposal.means, proposal.factors, proposal.layers, strict=True)
    return replace(
        proposal,
        means=np.zeros_like(proposal.means),
        factors=np.broadcast_to(np.eye(proposal.dim), proposal.factors.shape),
        layers=tuple(
            (*outer, Affine(mean[:, None], factor), *rest) for mean, factor, rest in parts
        ),
    )
