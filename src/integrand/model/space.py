"""All of a model's parameters as one vector of standard coordinates."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from integrand.errors import OptionError
from integrand.model.entries import entry_names
from integrand.model.points import describe, require_known
from integrand.records import Array, Values

# Workers import this module, and would otherwise wait for SciPy.
if TYPE_CHECKING:
    from integrand.model.parameter import Parameter

# The variables in which a density is expressed. Its modes depend on that, unlike its integral.
Scale: TypeAlias = Literal["standard", "unconstrained", "natural"]

# Central differences of the maps, which are smooth and of unit scale, are best near eps^(1/3).
MAP_STEP = 1e-5
# Differences of a map that mixes more entries than this would cost more than most likelihoods.
MOST_DIFFERENCED = 150


class _Group(NamedTuple):
    """Parameters that one map serves, since a small batch costs the same at any width."""

    parameter: Parameter
    columns: slice | Array
    members: dict[str, Any]  # the index that picks each one from the values of `parameter`


class Space:
    """Maps points (n, dim) in standard coordinates to named values, and back."""

    def __init__(self, parameters: Mapping[str, Parameter], scale: Scale = "standard") -> None:
        self.parameters, self.scale = parameters, scale
        sizes = [parameter.support.size for parameter in parameters.values()]
        self._starts, self.dim = np.cumsum([0, *sizes]), sum(sizes)
        self.is_bare = self.mask(lambda parameter: not parameter.has_prior)

    def blocks(self) -> Iterator[tuple[str, Parameter, slice]]:
        for index, (name, parameter) in enumerate(self.parameters.items()):
            yield name, parameter, slice(self._starts[index], self._starts[index + 1])

    def mask(self, test: Callable[[Parameter], bool]) -> Array:
        """Which coordinates belong to parameters that pass a test."""
        return np.repeat([*map(test, self.parameters.values())], np.diff(self._starts)).astype(bool)

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of the free entry behind each coordinate."""
        return tuple(
            label
            for name, p in self.parameters.items()
            for label in np.take(entry_names(name, p.support.shape), p.support.free).tolist()
        )

    def transform(self, z: Array) -> tuple[Values, Array]:
        """The values, and the log of the declared priors times the Jacobian on `scale`."""
        values: dict[str, Any] = dict.fromkeys(self.parameters)
        log_weight = np.zeros(len(z))
        for parameter, columns, members in self._groups:
            x, terms = self._transform(parameter, z[:, columns])
            log_weight += terms.sum(1)
            for name, index in members.items():
                values[name] = x[index]
        return values, log_weight

    def values(self, z: Array) -> Values:
        with np.errstate(all="ignore"):
            return self.transform(z)[0]

    def invert(self, values: Values) -> Array:
        return np.hstack([p.invert(values[name]) for name, p in self.parameters.items()])

    def on_scale(self, z: Array) -> Array:
        """The same points in the unconstrained variables, or as the natural free entries."""
        pairs = zip(self.parameters.values(), self.values(z).values(), strict=True)
        if self.scale == "natural":
            return np.hstack([x.reshape(len(z), -1)[:, p.support.free] for p, x in pairs])
        return np.hstack([p.support.unconstrain(x) for p, x in pairs])

    def locate(self, point: Mapping[str, Any], default: Array) -> Array:
        """The coordinates of a user's point, with those of `default` for what it leaves out."""
        z = default.copy()
        require_known(point, self.parameters)
        # In the model's order, so that what is left out follows the values that it depends on.
        # Twice, since in a hierarchy a variable's coordinates may depend on a later scale.
        for name, _, columns in [*self.blocks()] * 2:
            if name in point:
                value = shaped(name, point[name], self.parameters[name])[None]
                z[columns] = self._place(name, value, z, columns)
                if not np.isfinite(z[columns]).all():
                    where = describe({name: point[name]})
                    raise OptionError(f"{where} is not strictly inside that parameter's support.")
        return z

    def pull_back(self, z: Array, gradients: Values) -> Array:
        """The gradient in z of the log weight plus a function that has these gradients."""
        total = np.empty_like(z)
        for parameter, columns, members in self._groups:
            block = z[:, columns]
            outer = np.concatenate([gradients[name].reshape(len(z), -1) for name in members], 1)
            if (slope := parameter.slope) is not None:
                total[:, columns] = outer * slope - block * parameter.has_prior
                continue
            if block.shape[1] > MOST_DIFFERENCED and (jacobian := parameter.jacobian) is not None:
                total[:, columns] = outer @ jacobian - block
                continue
            size, axis = block.shape[1], () if parameter.is_elementwise else 1
            slopes = []
            for step in MAP_STEP * (
                np.ones((1, size)) if parameter.is_elementwise else np.eye(size)
            ):
                x, terms = self._transform(parameter, np.concatenate([block + step, block - step]))
                x, terms = x.reshape(2, len(z), -1), terms.reshape(2, len(z), -1)
                rise, gain = x[0] - x[1], terms[0] - terms[1]
                slopes.append((outer * rise).sum(axis) + gain.sum(axis))
            total[:, columns] = np.column_stack(slopes) / (2 * MAP_STEP)
        return total

    @cached_property
    def _groups(self) -> list[_Group]:
        kinds: dict[object, list[tuple[str, Parameter, slice]]] = {}
        for name, parameter, columns in self.blocks():
            kinds.setdefault(parameter.joiner or name, []).append((name, parameter, columns))
        return [_grouped(blocks) for blocks in kinds.values()]

    def _place(self, name: str, value: Array, z: Array, columns: slice) -> Array:
        """The coordinates of one parameter's value (1, *shape), with the others at z."""
        return self.parameters[name].invert(value)[0]

    def _transform(self, parameter: Parameter, z: Array) -> tuple[Array, Array]:
        x, terms = parameter.transform(z)
        if self.scale == "standard" or (self.scale == "unconstrained" and not parameter.has_prior):
            return x, terms
        terms = parameter.log_prior(x)
        if self.scale == "unconstrained":
            jacobian = parameter.support.constrain(parameter.support.unconstrain(x))[1]
            terms = terms + (jacobian if parameter.is_elementwise else jacobian.sum(1)[:, None])
        return x, terms


def _grouped(blocks: list[tuple[str, Parameter, slice]]) -> _Group:
    name, first, columns = blocks[0]
    if len(blocks) == 1 or first.joiner is None:
        return _Group(first, columns, {name: ...})
    members: dict[str, Any] = {}
    start = 0
    for name, parameter, _ in blocks:
        size, shape = parameter.support.size, parameter.support.shape
        inside = (
            slice(start, start + size)
            if len(shape) == 1
            else start + np.arange(size).reshape(shape)
        )
        members[name], start = (slice(None), inside if shape else start), start + size
    joined = first.joiner([parameter for _, parameter, _ in blocks])
    if blocks[-1][2].stop == columns.start + start:  # A slice saves a copy of each batch.
        return _Group(joined, slice(columns.start, columns.start + start), members)
    return _Group(joined, np.r_[tuple(columns for _, _, columns in blocks)], members)


def shaped(name: str, value: Any, parameter: Parameter) -> Array:
    """A user's value for a parameter, as a float array of its shape."""
    try:
        return np.broadcast_to(np.asarray(value, dtype=float), parameter.support.shape).copy()
    except (TypeError, ValueError):
        shape = parameter.support.shape
        raise OptionError(f"{name!r} takes numbers of shape {shape}, not {value!r}.") from None
