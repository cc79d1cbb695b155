"""Quantities whose mean is zero, and which follow the noise in a draw's measure of the bias.

Each is div(field) + field . grad(log density), which integration by parts shows to have mean zero
for any field (Mira, Solgi and Imparato 2013, Stat. Comput. 23, 653). A poor field costs precision,
and never truth.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import hermite_e, polynomial
from scipy import special

from integrand.latent.chains import States
from integrand.latent.inner import Inner, Solution
from integrand.records import Array

# A latent's field is the polynomial through these nodes, and is constant beyond the last.
NODES, NODE_WEIGHTS = special.roots_hermitenorm(7)
_HERMITE = hermite_e.hermevander(NODES, len(NODES))
_TO_HERMITE = np.linalg.inv(_HERMITE[:, :-1])
_TO_POWERS = np.linalg.inv(polynomial.polyvander(NODES, len(NODES) - 1))
# From a function's values at the nodes: its integral, and the field whose control cancels it under
# a standard normal.
_INTEGRAL = _HERMITE[:, 1:] / np.arange(1, len(NODES) + 1) @ _TO_HERMITE
_CANCELLING = _HERMITE[:, :-2] @ _TO_HERMITE[1:]
# Each pass gains one order in the distance from normality.
PASSES = 4
# Forces beyond this are far out on a wall, and would wreck a polynomial.
STRONGEST = 8.0
# Latents are moved along their own axes in at most this many groups.
MOST_GROUPS = 4
# The density's own gradient, as a field, cancels the cubic term with this coefficient.
CUBIC_SHARE = 1 / 6
COLUMNS = 5


class Fields:
    """For each latent and each coupled pair, the field that suits one temperature.

    They are in units of the standard deviations, so they also serve at hyperparameters nearby.
    `shift` is the way from the mode to the mean, to first order.
    """

    def __init__(
        self, inner: Inner, solution: Solution, variance: Array, shift: Array, temperature: float
    ) -> None:
        joint, self.layout = inner.traced, inner.joint.layout
        scale, times = np.sqrt(temperature * variance), self.layout.product(solution.mode.precision)
        forces, groups = np.zeros((len(NODES), len(scale))), joint.colours % MOST_GROUPS
        for group in range(groups.max() + 1):
            offsets = NODES[:, None] * scale * (groups == group)
            gradients = joint.with_gradient(solution.setting, solution.mode.point + offsets)[1]
            forces += np.where(groups == group, gradients + times(offsets.T).T, 0)
        forces = _tamed(forces * scale / temperature)

        def from_others(means: Array) -> Array:
            return inner.factor.solve(means / scale) * temperature / scale - means

        # The latents' own axes explain only part of how far their means lie from the mode.
        own_push = _TO_POWERS[2] @ forces
        unexplained = temperature * shift / scale - from_others(own_push) - own_push
        # Poisson's equation for each latent, with the others replaced by their means.
        rises, field, tilt = _INTEGRAL @ forces, CUBIC_SHARE * forces, np.zeros(len(scale))
        measured = NODES[:, None] * forces / 2 - rises
        for done in range(PASSES):
            logs = np.log(NODE_WEIGHTS)[:, None] + (rises + tilt * NODES[:, None]) * (done > 0)
            masses = special.softmax(logs, axis=0)
            tilt, drift = (from_others((masses * each).sum(0)) for each in (forces, field))
            tilt, drift = tilt + unexplained, drift + unexplained / 2
            field = _tamed(_CANCELLING @ (measured + (forces + tilt) * field + drift * forces))
        share = CUBIC_SHARE if joint.has_cheap_hessian else 0.0
        self._powers = _TO_POWERS @ (field - share * forces)
        # The constant field of `whole_field_controls` supplies this part, with what the rest adds.
        self._powers[0] -= own_push * (1 / 2 - share)
        self._slopes = polynomial.polyder(self._powers)
        pairs = self._is_pair = self.layout.rows != self.layout.columns
        self._ends = first, second = self.layout.rows[pairs], self.layout.columns[pairs]
        own, other = _TO_HERMITE[2] @ field, _TO_HERMITE[2] @ forces
        self._couplings = own[first] * other[second] + own[second] * other[first]

    def controls(self, drawn: States, covariance: Array) -> list[Array]:
        """Three controls for each draw. `covariance` is that of the tempered normal."""
        scale, (first, second) = np.sqrt(covariance[self.layout.diagonal]), self._ends
        z, pull = drawn.offset / scale, drawn.echo / scale
        inside = z.clip(NODES[0], NODES[-1])
        field, slope = (polynomial.polyval(inside, c, False) for c in (self._powers, self._slopes))
        singles = (slope * (inside == z) - pull * field).sum(1)

        # What that leaves is mostly the product of two neighbours' squares.
        correlations = covariance[self._is_pair] / (scale[first] * scale[second])

        def paired(power: int, left: Array, right: Array) -> Array:
            entries = np.zeros(len(covariance))
            entries[self._is_pair] = self._couplings * correlations**power
            return np.vecdot(left, self.layout.product(entries)(right.T).T)

        squares = 2 * paired(1, 1 - pull * z, z * z - 1) + 4 * paired(2, z, z)
        return [singles, squares, 2 * self._couplings @ correlations**3 - paired(2, pull, z)]


def whole_field_controls(
    inner: Inner, solution: Solution, drawn: States, heat: float, weights: Array, shift: Array
) -> list[Array]:
    """The controls of two fields: the gradient of what the normal lacks, and a constant `shift`."""
    joint, points = inner.traced, solution.mode.point + drawn.offset
    if not joint.has_cheap_hessian:
        return [np.zeros(len(points)), drawn.gradient @ shift]
    bend = joint.layout.size - joint.weighted_precision(solution.setting, points, weights)
    return [
        np.vecdot(drawn.gradient, drawn.echo - drawn.offset) / heat - bend,
        drawn.gradient @ shift,
    ]


class Blend:
    """Least squares for the controls' coefficients. Only earlier draws count, so it has no bias."""

    def __init__(self) -> None:
        self._root: Array = np.zeros((1, COLUMNS + 1))
        self.freedom = 0

    @property
    def variance(self) -> float:
        """What the controls leave of one draw's variance."""
        return float(self._root[-1, -1] ** 2 / (self.freedom - COLUMNS))

    def mean(self, table: Array) -> float:
        """The mean of the last column, less what the others explain."""
        sizes = np.linalg.norm(self._root[:, :-1], axis=0)
        # A control that is mere rounding error, as where the density is normal, is left out.
        sizes[sizes <= 1e-9 * np.sqrt(self.freedom)] = np.inf
        coefficients = np.linalg.lstsq(self._root[:, :-1] / sizes, self._root[:, -1], 1e-7)[0]
        return float(table.mean(0) @ np.append(-coefficients / sizes, 1))

    def learn(self, table: Array) -> None:
        self._root = np.linalg.qr(np.vstack([self._root, table - table.mean(0)])).R
        self.freedom += len(table) - 1


def _tamed(values: Array) -> Array:
    return np.nan_to_num(values).clip(-STRONGEST, STRONGEST)
