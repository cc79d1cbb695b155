"""Centre effects that a model builds from standard normal offsets, as far as the data warrant.

The data see `intercept + slope @ offsets`, where the other variables set the intercept and the
slope: a scale, say, or a Cholesky factor. If the data pin that down, the offsets lie on a thin,
curved sheet. So each block of them is standardised by its conditional posterior, with the
likelihood taken as normal in the effects (Tan 2021, JRSS B 83, 30).

Here a stack of small matrices has shape (rows, columns, blocks, points).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from integrand.adapters.hierarchy import Hierarchy
from integrand.adapters.source import SLOPE, Compiler, Tensors, total
from integrand.model.joint import Chart
from integrand.model.parameter import Parameter
from integrand.records import Array, Values


class Effects(NamedTuple):
    """An array that is affine in a variable's offsets, block by block."""

    place: int  # among the variable's `candidates`
    rows: Array  # the entries of each block of the array, (size, blocks)
    columns: Array  # the offsets that they depend on

    def probes(self) -> Array:
        """Offsets that show the map: zeros, and then a one in each place of every block."""
        probes = np.zeros((len(self.columns) + 1, self.columns.size))
        np.put_along_axis(probes[1:], self.columns, 1, axis=1)
        return probes

    def affine_map(self, found: Array) -> tuple[Array, Array]:
        """The intercept and the slope, from the array at the probes, (probe, point, entry)."""
        blocks = found[:, :, self.rows].transpose(2, 0, 3, 1)
        return blocks[:, :1], blocks[:, 1:] - blocks[:, :1]


@dataclass(frozen=True)
class Pinning:
    """A normal stand-in for the likelihood of some effects: exp(pull'x - x' precision x / 2)."""

    effects: Effects
    precision: Array
    pull: Array
    prior_precision: float = 1.0  # zero centres the effects wholly


class Conditional:
    """The normal posterior of the offsets, given the other variables at a batch of points."""

    def __init__(self, pinning: Pinning, found: Array) -> None:
        self.pinning, self.columns = pinning, pinning.effects.columns
        intercept, slope = pinning.effects.affine_map(found)
        self.eye = np.eye(len(slope))[..., None, None]
        self.residual = pinning.pull - times(pinning.precision, intercept)
        self.weighted = times(pinning.precision, slope)
        precision = pinning.prior_precision * self.eye + times(_t(slope), self.weighted)
        root = _inverse_cholesky(precision)
        mean = times(_t(root), times(root, times(_t(slope), self.residual)))
        # Where this overflows, the offsets stay as they are, so that no mass is lost.
        self.is_sound = np.isfinite(root + mean).all((0, 1)) & (np.diagonal(root) > 0).all(-1)
        self.root = np.where(self.is_sound, root, self.eye)
        self.mean = np.where(self.is_sound, mean, 0.0)

    def offsets(self, z: Array) -> tuple[Array, Array]:
        """The offsets of standard coordinates, and the log of the factor that this map adds."""
        z = self._blocks(z)
        w = self.mean + times(_t(self.root), z)
        log_jacobian = np.log(np.diagonal(self.root)).sum((0, 2))
        return self._entries(w), log_jacobian + (z**2 - w**2).sum((0, 1, 2)) / 2

    def standardised(self, offsets: Array) -> Array:
        z = self._blocks(offsets) - self.mean
        for k in reversed(range(len(z))):
            z[k] /= self.root[k, k]
            z[:k] -= self.root[k, :k, None] * z[k]
        return self._entries(z)

    def pull_back(self, z: Array, gradient: Array) -> tuple[Array, Array]:
        """Gradients of the log factor plus a function of the offsets: in z, and in `found`.

        The Cholesky factor's part follows Murray (2016, arXiv:1602.07527).
        """
        z, root = self._blocks(z), self.root
        in_z = times(root, self._blocks(gradient) - self.mean - times(_t(root), z))
        in_shift = times(_t(root), in_z)
        lower = z * _t(in_z) * (np.tri(len(z))[..., None, None] - self.eye / 2) + self.eye / 2
        in_precision = -in_shift * _t(self.mean) - times(_t(root), times(lower, root))
        in_slope = times(self.weighted, in_precision + _t(in_precision))
        in_slope += self.residual * _t(in_shift)
        in_first = -times(self.weighted, in_shift) - in_slope.sum(1, keepdims=True)
        blocks = np.where(self.is_sound, np.concatenate([in_first, in_slope], axis=1), 0.0)
        in_found = np.empty((len(z) + 1, z.shape[-1], self.columns.size))
        in_found[:, :, self.pinning.effects.rows] = blocks.transpose(1, 3, 0, 2)
        return self._entries(in_z + z), in_found

    def _blocks(self, x: Array) -> Array:
        return x.reshape(len(x), -1).T[self.columns][:, None]

    def _entries(self, blocks: Array) -> Array:
        entries = np.empty((self.columns.size, blocks.shape[-1]))
        entries[self.columns] = blocks[:, 0]
        return entries.T


class Recentred(Chart):
    """A hierarchy, some of whose base variables are standardised given the rest and the data.

    No variable's effects may depend on another of these variables.
    """

    def __init__(self, hierarchy: Hierarchy, pinnings: Mapping[str, Pinning]) -> None:
        self.hierarchy, self.pinnings = hierarchy, pinnings
        self.compiler = Compiler(hierarchy.source)
        probes = {name: pinning.effects.probes() for name, pinning in pinnings.items()}
        self._depth = max(map(len, probes.values()))
        self._probes = {
            name: np.resize(rows, (self._depth, *self.base[name].support.shape))
            for name, rows in probes.items()
        }

    @property
    def base(self) -> Mapping[str, Parameter]:
        return self.hierarchy.base

    def forward(self, base: Values, count: int) -> tuple[Values, Array]:
        inner, log_factor = self._inner(base, self._conditionals(base, count))
        values, own = self.hierarchy.forward(inner, count)
        return values, own + log_factor

    def inverse(self, values: Values, count: int) -> Values:
        base = self.hierarchy.inverse(values, count)
        for name, conditional in self._conditionals(base, count).items():
            base[name] = conditional.standardised(base[name]).reshape(base[name].shape)
        return base

    def log_prior(self, base: Values, values: Values, count: int) -> Array:
        return self.hierarchy.log_prior(base, values, count)

    def pull_back(self, base: Values, gradients: Values, count: int) -> Values:
        conditionals, slopes = self._conditionals(base, count), {}
        found = self.hierarchy.pull_back(self._inner(base, conditionals)[0], gradients, count)
        for name, conditional in conditionals.items():
            in_z, in_found = conditional.pull_back(base[name], found[name])
            found[name] = in_z.reshape(base[name].shape)
            padded = np.pad(in_found, [(0, self._depth - len(in_found)), (0, 0), (0, 0)])
            slopes[SLOPE + name] = padded.reshape(self._depth * count, -1)
        inputs = self._at_probes(base, count) | slopes
        rest = self.compiler.run("pull_back", self._gradient, inputs, self._depth * count)
        return found | {
            name: found[name] + part.reshape(self._depth, *found[name].shape).sum(0)
            for name, part in rest.items()
        }

    def _conditionals(self, base: Values, count: int) -> dict[str, Conditional]:
        inputs = self._at_probes(base, count)
        found = self.compiler.run("effects", self._effects, inputs, self._depth * count)
        return {
            name: Conditional(
                pinning, found[name].reshape(self._depth, count, -1)[: len(pinning.pull) + 1]
            )
            for name, pinning in self.pinnings.items()
        }

    def _inner(self, base: Values, conditionals: Mapping[str, Conditional]) -> tuple[Values, Array]:
        """The hierarchy's own base variables, and the log factor of the map to them."""
        inner, log_factor = dict(base), np.zeros(())
        for name, conditional in conditionals.items():
            offsets, term = conditional.offsets(base[name])
            inner[name], log_factor = offsets.reshape(base[name].shape), log_factor + term
        return inner, log_factor

    def _at_probes(self, base: Values, count: int) -> Values:
        return {
            name: np.repeat(self._probes[name], count, axis=0)
            if name in self._probes
            else np.concatenate([value] * self._depth)
            for name, value in base.items()
        }

    def _effects(self, base: Tensors) -> Tensors:
        found = candidates(self.hierarchy, base, list(self.pinnings))
        return {name: found[name][p.effects.place] for name, p in self.pinnings.items()}

    def _gradient(self, inputs: Tensors) -> Tensors:
        source = self.hierarchy.source

        def linearised(inputs: Tensors) -> Any:
            effects = self._effects(inputs).items()
            return total(source.xp, [x * inputs[SLOPE + name] for name, x in effects])

        others = [name for name in self.base if name not in self.pinnings]
        return source.differentiate(linearised, inputs, others)[1]


def candidates(hierarchy: Hierarchy, base: Tensors, names: list[str]) -> dict[str, list[Any]]:
    """For each variable, the flat arrays of its size on the way from it to the likelihood."""
    values = hierarchy.values(base)
    sizes = {name: hierarchy.base[name].support.size for name in names}
    found = hierarchy.source.intermediates(values, set(sizes.values()))
    return {name: [x.ravel() for x in [values[name], *found[sizes[name]]]] for name in names}


def times(a: Array, b: Array) -> Array:
    """Products of small matrices. NumPy's own would spend its time between them."""
    return a * b if len(b) == 1 else np.einsum("ik...,kj...->ij...", a, b)


def _t(a: Array) -> Array:
    return a.swapaxes(0, 1)


def _inverse_cholesky(a: Array) -> Array:
    """The inverse of each lower Cholesky factor, by elimination. It is NaN where there is none."""
    rest, inverse = a.copy(), np.zeros(a.shape) + np.eye(len(a))[..., None, None]
    for k in range(len(a)):
        pivot = np.sqrt(rest[k, k])
        inverse[k] /= pivot
        row = rest[k] / pivot
        inverse[k + 1 :] -= row[k + 1 :, None] * inverse[k]
        rest[k + 1 :] -= row[k + 1 :, None] * row
    return inverse
