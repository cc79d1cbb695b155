"""A joint density of a few latents that JAX cannot trace, differentiated by differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from integrand.latent.joint import Expansion, Joint
from integrand.latent.layout import Layout
from integrand.model.density import Density
from integrand.model.entries import named, shapes_of
from integrand.model.functions import MAX_BATCH
from integrand.model.parameter import Parameter
from integrand.model.space import Space
from integrand.records import Array

# A Hessian takes about twice the square of the number of latents in calls.
MOST_LATENTS = 20
# Steps are this share of a standard deviation. Extrapolation leaves an error of its fourth power.
STEP = 0.03
STEP_TRIES = 4


class DifferencedJoint(Joint):
    """The sum of some densities, over the latents' unconstrained coordinates."""

    batch, cost, is_exact = MAX_BATCH, 1, False

    def __init__(
        self,
        densities: Sequence[Density],
        parameters: Mapping[str, Parameter],
        latents: Mapping[str, Parameter],
    ) -> None:
        self._densities, self._names, self._space = densities, list(parameters), Space(latents)
        self._hyper_shapes = shapes_of({k: p for k, p in parameters.items() if k not in latents})
        self.layout, self.start = Layout.dense(self._space.dim), np.zeros(self._space.dim)

    def setting(self, hyper: Array) -> Any:
        return named(hyper[None], self._hyper_shapes)

    def by_block(self, setting: Any, points: Array) -> Array:
        values, total = self._space.transform(points)
        values |= {name: value.repeat(len(points), 0) for name, value in setting.items()}
        values = {name: values[name] for name in self._names}
        return sum((density(values, len(points)) for density in self._densities), total)[:, None]

    def expand(self, setting: Any, point: Array) -> Expansion:
        value = float(self.by_block(setting, point[None])[0, 0])

        def sides(offsets: Array) -> Array:
            points = point + np.vstack([offsets, -offsets])
            return self.by_block(setting, points).reshape(2, -1) - value

        widest = STEP * (1 + np.abs(point))
        steps = widest / 10
        for _ in range(STEP_TRIES):
            fall = np.nan_to_num(np.abs(sides(np.diag(steps)).sum(0)), nan=np.inf)
            change = np.clip(STEP / np.sqrt(fall), 1e-2, 1e2)
            steps = steps * change if np.all(fall > 0) else np.minimum(steps * change, widest)
            if np.all(np.abs(np.log(change)) < 1):
                break
        rows, columns, diagonal = self.layout.rows, self.layout.columns, self.layout.diagonal
        is_cross = rows != columns

        def differences(steps: Array) -> Array:
            axes = np.diag(steps)
            up, down = sides(axes[rows] + is_cross[:, None] * axes[columns])
            bend = -(up + down)
            bend = np.where(
                is_cross, (bend - bend[diagonal[rows]] - bend[diagonal[columns]]) / 2, bend
            )
            return np.append(
                (up - down)[diagonal] / (2 * steps), bend / (steps[rows] * steps[columns])
            )

        extrapolated = (4 * differences(steps) - differences(2 * steps)) / 3
        return Expansion(point, value, *np.split(extrapolated, [len(point)]))
