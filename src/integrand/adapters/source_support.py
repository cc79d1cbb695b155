"""Supports whose entries restrict each other, mapped by their own library."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from integrand.adapters.source import FACTOR, Compiler, Site, Source, Tensors, total
from integrand.model.space import MAP_STEP
from integrand.model.supports import Support
from integrand.records import Array


class SourceSupport(Support):
    """A set such as the Cholesky factors or the vectors that sum to zero, by the library's map."""

    def __init__(self, source: Source, name: str) -> None:
        self.source, self.name, self.compiler = source, name, Compiler(source)
        self.shape, self.free_shape = source.shapes[name], source.variables[name].free_shape

    @property
    def size(self) -> int:
        return math.prod(self.free_shape)

    @cached_property
    def free(self) -> Array:  # type: ignore[override]
        """The first entries that can move independently of those before them."""
        point = np.cos(np.arange(1.0, self.size + 1)) / 2
        steps = MAP_STEP * np.eye(self.size)
        change = self.constrain(point + steps)[0] - self.constrain(point - steps)[0]
        chosen: list[int] = []
        rest = change.reshape(self.size, -1) / (2 * MAP_STEP)
        for entry in range(rest.shape[1]):
            if len(chosen) < self.size and (length := np.linalg.norm(rest[:, entry])) > 1e-8:
                rest = rest - np.outer(rest[:, entry], rest[:, entry] @ rest) / length**2
                chosen.append(entry)
        return np.array(chosen)

    def constrain(self, u: Array) -> tuple[Array, Array]:
        def constrain(inputs: Tensors) -> Tensors:
            x, log_jacobian = self._site().constrain(inputs["u"])
            return {"x": x, FACTOR: total(self.source.xp, [log_jacobian])}

        inputs = {"u": u.reshape(len(u), *self.free_shape)}
        found = self.compiler.run("constrain", constrain, inputs, len(u))
        return found["x"], found[FACTOR][:, None]

    def unconstrain(self, x: Array) -> Array:
        def unconstrain(inputs: Tensors) -> Tensors:
            return {"u": self._site().unconstrain(inputs["x"])}

        found = self.compiler.run("unconstrain", unconstrain, {"x": x}, len(x))
        return found["u"].reshape(len(x), self.size)

    def _site(self) -> Site:
        sites = {}

        def choose(site: Site) -> Any:
            sites[site.name] = site
            free_shape = self.source.variables[site.name].free_shape
            return site.constrain(self.source.xp.zeros(free_shape, dtype="float64"))[0]

        self.source.walk(choose)
        return sites[self.name]
