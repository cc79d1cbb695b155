"""A joint density that JAX can trace, with its exact derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from integrand.latent.joint import CALL_OVERHEAD, Expansion, Joint
from integrand.latent.program import Program
from integrand.latent.structure import plan_for
from integrand.model.entries import named, shapes_of
from integrand.model.parameter import Parameter
from integrand.model.supports import Box
from integrand.model.univariate import Normal
from integrand.records import Array

LARGEST_BATCH = 32
FEW_COLOURS = 32
FEW_PAIRS = 3
# Products with the Hessian are taken in groups whose work arrays have about this many entries.
PRODUCT_ENTRIES = 2**23
# Latents are kept off exactly zero. There, JAX gives a false slope to smooth functions that are
# written with abs and maximum, such as NumPyro's Bernoulli density.
NUDGE = 1e-30


class TracedJoint(Joint):
    """The sum of some JAX densities, and of the latents' declared priors and Jacobians."""

    is_exact = True

    def __init__(
        self,
        densities: Sequence[Callable[[Mapping[str, Any]], Any]],
        hypers: Mapping[str, Parameter],
        latents: Mapping[str, Parameter],
    ) -> None:
        hyper_shapes, latent_shapes = shapes_of(hypers), shapes_of(latents)

        def log_density(hyper: Any, latent: Any) -> Any:
            point, total = named(hyper, hyper_shapes), jnp.zeros(())
            for name, coordinates in named(latent, latent_shapes).items():
                point[name], log_weight = _constrained(latents[name], coordinates)
                total += log_weight
            return sum((density(point) for density in densities), total)

        self.latents = latents
        self.start = np.concatenate(
            [
                p.mean.ravel() if isinstance(p, Normal) else np.zeros(p.support.size)
                for p in latents.values()
            ]
        ).astype(float)
        n_hyper = sum(map(math.prod, hyper_shapes.values()))
        with jax.enable_x64(True):
            program = self._program = Program(log_density, n_hyper, len(self.start))
            plan = self._plan = plan_for(program)
            colours = self.colours = plan.colours
            self.layout = plan.layout
            tables: dict[str, Any] = {
                "colours": colours,
                "slots": plan.slots,
                "blocks": plan.blocks,
            }
            if plan.slots is None:
                tables["entries"] = colours[self.layout.columns], self.layout.rows
            if self.layout.has_small_blocks:
                tables["block"] = self.layout.block
            self._constants = jax.device_put((program.data, tables))
        self.cost = len(self.start) + sum(term.aval.size for term in program.terms)
        self.batch = int(np.clip(4 * CALL_OVERHEAD // self.cost, 1, LARGEST_BATCH))
        self.has_cheap_hessian = plan.pairs is not None or colours.max() < FEW_COLOURS
        self._nudge = NUDGE * np.random.default_rng(0).uniform(1, 2, len(self.start))
        self._compiled: dict[str, Any] = {}

    def setting(self, hyper: Array) -> Any:
        return self._call(self._setting, hyper)

    def expand(self, setting: Any, point: Array) -> Expansion:
        point = point + self._nudge
        value, gradient, precision = map(np.asarray, self._call(self._expand, setting, point))
        return Expansion(point, float(value), gradient, precision)

    def by_block(self, setting: Any, points: Array) -> Array:
        return self._batched(self._by_block, setting, points)[0]

    def with_gradient(self, setting: Any, points: Array) -> list[Array]:
        """The density at each point, and its gradient in the latents."""
        return self._batched(self._with_gradient, setting, points)

    def weighted_precision(self, setting: Any, points: Array, weights: Array) -> Array:
        """weights @ precision at each point."""
        if self.batch == 1:
            return np.array([weights @ self.expand(setting, point).precision for point in points])
        return self._batched(self._precisions, setting, points)[0] @ weights

    def hyper_gradient(self, hyper: Array, points: Array) -> Array:
        """The gradient in the hyperparameters at each point."""
        return self._batched(self._hyper_gradient, hyper, points)[0]

    def block_shares(self, hyper: Array, points: Array, offsets: Array) -> list[Array]:
        """exp(by_block + offsets), and the gradients of its sum in hyperparameters and latents."""
        return self._batched(self._block_shares, hyper, points, offsets)

    def pull_back(self, hyper: Array, point: Array, weights: Array) -> list[Array]:
        """Gradients in hyperparameters and latents of the density plus weights @ precision."""
        return list(map(np.asarray, self._call(self._pull_back, hyper, point, weights)))

    def mixed(self, hyper: Array, point: Array, direction: Array) -> Array:
        """The gradient in the hyperparameters of the density's slope along a direction."""
        return np.asarray(self._call(self._mixed, hyper, point, direction))

    def natural(self, points: Array) -> Array:
        """The latents' entries as declared, from their coordinates (m, size)."""
        edges = np.cumsum([p.support.size for p in self.latents.values()])
        parts = zip(self.latents.values(), np.split(points, edges[:-1], axis=1), strict=True)
        return np.hstack([p.support.constrain(u)[0].reshape(u.shape) for p, u in parts])

    def _call(self, kernel: Any, *arguments: Any, in_axes: Any = None) -> Any:
        if kernel.__name__ not in self._compiled:
            function = kernel if in_axes is None else jax.vmap(kernel, in_axes)
            self._compiled[kernel.__name__] = jax.jit(function)
        with jax.enable_x64(True):
            return self._compiled[kernel.__name__](self._constants, *arguments)

    def _batched(self, kernel: Any, shared: Any, *columns: Array) -> list[Array]:
        """A kernel over rows, padded to the one batch size that is compiled."""
        count, parts = len(columns[0]), []
        if self.batch == 1:
            parts = [self._call(kernel, shared, *row) for row in zip(*columns, strict=True)]
            return [np.array(outputs) for outputs in zip(*parts, strict=True)]
        for start in range(0, count, self.batch):
            rows = np.minimum(np.arange(start, start + self.batch), count - 1)
            in_axes = (None, None, *[0] * len(columns))
            parts.append(self._call(kernel, shared, *(c[rows] for c in columns), in_axes=in_axes))
        return [np.concatenate(outputs)[:count] for outputs in zip(*parts, strict=True)]

    # The rest is traced. The constants are arguments, so that XLA does not copy them.

    def _setting(self, constants: Any, hyper: Any) -> list[Any]:
        return self._program.setting(constants[0], hyper)

    def _value(self, constants: Any, setting: Any, point: Any) -> Any:
        return self._program.run([*constants[0], *setting], point, [self._program.result])[0]

    def _with_gradient(self, constants: Any, setting: Any, point: Any) -> Any:
        return jax.value_and_grad(self._value, 2)(constants, setting, point)

    def _expand(self, constants: Any, setting: Any, point: Any) -> Any:
        arguments = constants, setting, point
        return *self._with_gradient(*arguments), self._precision(*arguments)

    def _precisions(self, constants: Any, setting: Any, point: Any) -> Any:
        return (self._precision(constants, setting, point),)

    def _hyper_gradient(self, constants: Any, hyper: Any, point: Any) -> Any:
        return (
            jax.grad(lambda h: self._value(constants, self._setting(constants, h), point))(hyper),
        )

    def _pull_back(self, constants: Any, hyper: Any, point: Any, weights: Any) -> Any:
        def total(hyper: Any, point: Any) -> Any:
            arguments = constants, self._setting(constants, hyper), point
            return self._value(*arguments) + weights @ self._precision(*arguments)

        return jax.grad(total, (0, 1))(hyper, point)

    def _mixed(self, constants: Any, hyper: Any, point: Any, direction: Any) -> Any:
        return _along(partial(self._hyper_gradient, constants, hyper), direction)(point)[0]

    def _by_block(self, constants: Any, setting: Any, point: Any) -> Any:
        program, fixed, tables = self._program, [*constants[0], *setting], constants[1]
        values = [point, *program.run(fixed, point, program.terms)]
        blocks, total = [tables["block"], *tables["blocks"]], jnp.zeros(len(self.layout.is_filled))
        for weight, value, block in zip(program.weights(fixed), values, blocks, strict=True):
            total = total.at[block].add(_weighted(weight, value).ravel(), mode="drop")
        return (total,)

    def _block_shares(self, constants: Any, hyper: Any, point: Any, offsets: Any) -> Any:
        def total(hyper: Any, point: Any) -> tuple[Any, Any]:
            values = self._by_block(constants, self._setting(constants, hyper), point)[0]
            shares = jnp.exp(values + offsets)
            return shares.sum(), shares

        gradients, shares = jax.grad(total, (0, 1), has_aux=True)(hyper, point)
        return shares, *gradients

    def _precision(self, constants: Any, setting: Any, point: Any) -> Any:
        program, plan, tables = self._program, self._plan, constants[1]
        fixed = [*constants[0], *setting]

        def seed(colour: Any) -> Any:
            return (tables["colours"] == colour).astype(float)

        if plan.pairs is None or plan.slots is None:
            gradient = jax.grad(partial(self._value, constants, setting))
            count, at_once = plan.colours.max() + 1, max(1, PRODUCT_ENTRIES // self.cost)

            def product(colour: Any) -> Any:
                return _along(gradient, seed(colour))(point)

            if count <= at_once:
                return -jax.vmap(product)(jnp.arange(count))[tables["entries"]]
            products = jax.lax.map(jax.checkpoint(product), jnp.arange(count), batch_size=at_once)
            return -products[tables["entries"]]

        def second(one: Any, other: Any) -> Any:
            terms = partial(program.run, fixed, outputs=program.terms)
            return _along(_along(terms, seed(one)), seed(other))(point)

        total, weights = jnp.zeros(len(self.layout.rows)), program.weights(fixed)[1:]
        # XLA is slow to sum over a short leading axis, so a few pairs are written out one by one.
        batches: list[tuple[Any, Any]]
        if plan.pairs.shape[1] <= FEW_PAIRS:
            batches = [(second(*pair), k) for k, pair in enumerate(plan.pairs.T)]
        else:
            batches = [(jax.vmap(second)(*plan.pairs), slice(None))]
        for seconds, rows in batches:
            for term, value in enumerate(seconds):
                if np.any(plan.slots[term][rows] < len(total)):
                    slots, value = tables["slots"][term][rows], _weighted(weights[term], value)
                    total = total.at[slots.ravel()].add(-value.ravel(), mode="drop")
        return total


def _along(function: Callable[[Any], Any], direction: Any) -> Callable[[Any], Any]:
    """The directional derivative of a function."""
    return lambda point: jax.jvp(function, (point,), (direction,))[1]


def _weighted(weight: Any, value: Any) -> Any:
    """The product, in which an entry that is masked out counts for nothing even if it is NaN."""
    return weight * jnp.where((weight == 0) & ~jnp.isfinite(value), 0.0, value)


def _constrained(parameter: Parameter, u: Any) -> tuple[Any, Any]:
    """A latent's values, and the log of its declared prior or of its Jacobian."""
    if isinstance(parameter, Normal):
        constant = np.log(np.sqrt(2 * np.pi) * parameter.sd).sum()
        return u, -0.5 * jnp.sum(((u - parameter.mean) / parameter.sd) ** 2) - constant
    box = parameter.support
    assert isinstance(box, Box)
    if box.is_real:
        return u, 0.0
    below, above = np.isfinite(box.low), np.isfinite(box.high)
    both, one = below & above, below ^ above
    anchor = np.select([below, above], [box.low, box.high])
    width, rise = np.where(both, box.high - box.low, 1.0), jnp.exp(u * one)
    offset = jnp.where(both, width * jax.nn.sigmoid(u), jnp.where(below, rise, -rise))
    logistic = np.log(width) + jax.nn.log_sigmoid(u) + jax.nn.log_sigmoid(-u)
    return jnp.where(below | above, anchor + offset, u), jnp.where(both, logistic, u * one).sum()
