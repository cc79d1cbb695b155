"""A model's densities, integrated over its latents, as densities of the other parameters."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from integrand.errors import ModelError
from integrand.latent.differenced import MOST_LATENTS, DifferencedJoint
from integrand.latent.inner import Inner, NoModeError, Solution
from integrand.latent.joint import Joint
from integrand.latent.layout import MOST_DENSE, TooDense
from integrand.model.density import Density
from integrand.model.entries import join_entries, named, shapes_of
from integrand.model.model import Model
from integrand.model.parameter import Bare, Parameter
from integrand.model.points import describe
from integrand.model.space import Space
from integrand.model.supports import Box
from integrand.model.univariate import Normal
from integrand.records import Array, Values

# A model with no mode at its first few points is mistaken. Later, a search has only strayed far.
FIRST_FAILURES = 4
# An optimiser that gains less than this is near a summit, where a second mode would matter.
NEAR_SUMMIT = 0.5


class Integral:
    """The integral of some densities of a model over its latents. Pickles leave out its state."""

    def __init__(self, full: Model, latent: list[str], densities: list[Density]) -> None:
        self.parameters, self.densities = full.parameters, densities
        self.latents = {k: p for k, p in full.parameters.items() if k in latent}
        self.hypers = {k: p for k, p in full.parameters.items() if k not in latent}
        self.size = sum(p.support.size for p in self.latents.values())
        self.untraceable = [name for name, p in self.latents.items() if not _is_traceable(p)]
        self.is_traced = not self.untraceable and all(d.as_jax() is not None for d in densities)
        self.forget()

    def forget(self) -> None:
        """Drop what earlier calls left behind, apart from the analysis and the compiled code."""
        self.failures: list[NoModeError] = []
        self._best = self._probed = -np.inf
        if "inner" in vars(self):
            self.inner.forget()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "inner"}

    @cached_property
    def inner(self) -> Inner:
        try:
            return Inner(self._joint(), self._describe, self._label)
        except TooDense:
            raise ModelError(
                f"The Hessian of these {self.size:,} latents, or its factor, is too dense for "
                f"memory. A dense one is limited to {MOST_DENSE:,} latents. A term that mixes them "
                "all is the usual cause, such as a mean, a cumulative sum, a recurrence or a dense "
                "matrix. Write the prior on the states themselves, as integrand.ar1_logpdf does."
            ) from None

    def entries(self, values: Values, count: int) -> Array:
        return join_entries({k: values[k] for k in self.hypers}) if values else np.empty((count, 0))

    def evaluate(
        self, hyper: Array, nodes: int | None, with_gradient: bool
    ) -> tuple[float, Array | float]:
        """The log integral and perhaps its gradient. Both are NaN where there is no mode."""
        inner = self.inner
        try:
            solution = inner.solve(hyper)
        except NoModeError as failure:
            self.failures = [*self.failures[-FIRST_FAILURES:], failure]
            if self._best == -np.inf and len(self.failures) >= FIRST_FAILURES:
                raise self.failures[0] from None
            return np.nan, np.nan
        self._watch(solution)
        rule = inner.rule(solution, nodes)
        return inner.value(solution, rule), inner.gradient(solution, rule) if with_gradient else 0.0

    def _watch(self, solution: Solution) -> None:
        """Look for a second mode whenever the calls settle on a new summit."""
        gain, self._best = solution.laplace - self._best, max(self._best, solution.laplace)
        if abs(gain) < NEAR_SUMMIT and solution.laplace > self._probed + 10 * NEAR_SUMMIT:
            self.inner.require_regular(solution)
            self._probed = solution.laplace

    def _joint(self) -> Joint:
        if self.is_traced:
            from integrand.latent.traced import TracedJoint

            functions = [f for d in self.densities if (f := d.as_jax()) is not None]
            return TracedJoint(functions, self.hypers, self.latents)
        if self.size <= MOST_LATENTS:
            return DifferencedJoint(self.densities, self.parameters, self.latents)
        remedy = (
            f"Declare {self.untraceable} as real, positive or interval, with their density in "
            "log_prior."
            if self.untraceable
            else "Write it with from_jax, from_numpyro or from_pymc."
        )
        raise ModelError(
            f"JAX cannot trace this model, so it may have at most {MOST_LATENTS} latents, and it "
            f"has {self.size:,}. {remedy}"
        )

    def _describe(self, hyper: Array) -> str:
        return describe(named(hyper, shapes_of(self.hypers)))

    def _label(self, index: int) -> str:
        return Space(self.latents).labels[index]


def _is_traceable(parameter: Parameter) -> bool:
    is_bare_box = isinstance(parameter, Bare) and isinstance(parameter.support, Box)
    return is_bare_box or isinstance(parameter, Normal)


class Marginal(Density):
    """The log of an `Integral`, perhaps divided by another."""

    is_batched = False
    is_costly = True  # Searches for a maximum climb once, unless they are asked for more.

    def __init__(
        self, role: str, integral: Integral, nodes: int | None, divisor: Marginal | None = None
    ) -> None:
        self.role, self.integral, self.nodes, self.divisor = role, integral, nodes, divisor
        self.has_gradient = integral.is_traced

    def __call__(self, values: Values, count: int) -> Array:
        return self._evaluate(values, count, False)[0]

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        found, gradients = self._evaluate(values, count, True)
        return found, named(gradients, shapes_of(self.integral.hypers))

    def _evaluate(self, values: Values, count: int, with_gradient: bool) -> tuple[Array, Array]:
        entries = self.integral.entries(values, count)
        found, gradients = np.empty(count), np.empty(entries.shape)
        with np.errstate(all="ignore"):
            for row, hyper in enumerate(entries):
                found[row], gradients[row] = self.integral.evaluate(
                    hyper, self.nodes, with_gradient
                )
        if self.divisor is None:
            return found, gradients
        try:
            mass, slopes = self.divisor._evaluate(values, count, with_gradient)
        except NoModeError as failure:
            raise ModelError(
                "log_prior alone cannot be integrated over the latents, so their prior cannot be "
                "told from that of the other bare parameters. Move an improper prior of the "
                f"latents into log_likelihood. {failure}"
            ) from None
        return found - mass, gradients - slopes
