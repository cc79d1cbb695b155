"""`marginalize`: a smaller model, with its latent parameters integrated out."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from integrand.errors import ModelError, OptionError
from integrand.latent.differenced import MOST_LATENTS, DifferencedJoint
from integrand.latent.inner import Inner, NoModeError, Solution
from integrand.latent.joint import Joint
from integrand.latent.layout import LARGEST_BLOCK, MOST_DENSE, TooDense
from integrand.latent.quadrature import MOST_NODES, MOST_POINTS
from integrand.model.density import Density, join_entries, split_entries
from integrand.model.model import Model
from integrand.model.parameter import Bare, Parameter
from integrand.model.space import Space, describe, point_of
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
            self.inner.history.clear()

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
            self.inner.require_one_mode(solution)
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
        like = {k: np.empty((0, *p.support.shape)) for k, p in self.hypers.items()}
        return describe(point_of(split_entries(hyper[None], like), 0) if like else {})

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
        return found, split_entries(gradients, {k: values[k] for k in self.integral.hypers})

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


class MarginalModel(Model):
    """What `marginalize` returns. `origin` is the user's model, and `full` its declared form."""

    likelihood: Marginal

    def __init__(self, origin: Model, latent: list[str], nodes: int | None) -> None:
        self.origin, self.latent, self.nodes = origin, latent, nodes
        full = self.full = origin.declared(bare=latent)
        priors = [] if full.prior is None else [full.prior]
        self.integral = Integral(full, latent, [full.likelihood, *priors])
        self.prior_integral = Integral(full, latent, priors)
        # Integrated over the latents, `log_prior` is the prior of the other bare parameters.
        has_bare = any(name not in latent for name in full.bare_names)
        mass = Marginal("log_prior", self.prior_integral, None)
        divisor = mass if priors and (has_bare or full.prior_is_conditioned) else None
        likelihood = Marginal("log_likelihood", self.integral, nodes, divisor)
        super().__init__(likelihood, self.integral.hypers, log_prior=divisor if has_bare else None)
        self.prior_is_conditioned = full.prior_is_conditioned and has_bare
        self.fixed, self.context, self.normalisation = full.fixed, full.context, full.normalisation
        if (known := self.normalisation) and full.prior_is_conditioned and not has_bare:
            self.normalisation = replace(known, constrained=())  # The divisor has normalised it.
        self._check_nodes()

    def fix(self, /, **values: Any) -> Model:
        return self.remade(lambda origin: origin.fix(**self._checked(values)))

    def remade(self, change: Callable[[Model], Model]) -> Model:
        """The same latents, integrated out of a changed form of the user's model."""
        return MarginalModel(change(self.origin), self.latent, self.nodes)

    def log_likelihood(self, /, **values: Any) -> float:
        """The approximate log marginal likelihood at one point."""
        found, point = super().log_likelihood(**values), self._checked(values)
        hyper = self.integral.entries({name: value[None] for name, value in point.items()}, 1)[0]
        with np.errstate(all="ignore"):
            self.integral.inner.require_one_mode(self.integral.inner.solve(hyper))
        return found

    def pointwise(self, values: Values, count: int) -> Values:
        return self.origin.pointwise(values, count)

    def forget(self) -> None:
        """Start afresh, so that a seed gives the same run whatever came before it."""
        self.integral.forget()
        self.prior_integral.forget()

    def plain(self) -> MarginalModel:
        """The same model under Laplace's approximation alone. It shares the compiled code."""
        plain = copy.copy(self)
        plain.likelihood = copy.copy(self.likelihood)
        plain.nodes = plain.likelihood.nodes = 1
        return plain

    def _check_nodes(self) -> None:
        layout = self.integral.inner.joint.layout
        if self.nodes is None or self.nodes == 1:
            return
        if not layout.has_small_blocks:
            raise OptionError(
                f"nodes={self.nodes} needs latents that fall into independent groups of at most "
                f"{LARGEST_BLOCK}, and these are coupled more widely. Leave nodes out: fit "
                "corrects the bias of Laplace's approximation by itself."
            )
        width = layout.is_filled.shape[1]
        if self.nodes > (most := min(MOST_NODES, math.floor(MOST_POINTS ** (1 / width)))):
            raise OptionError(f"With groups of {width}, nodes may be at most {most}.")

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, with {', '.join(self.latent)} integrated out>"


def marginalize(model: Model, latent: str | Iterable[str], *, nodes: int | None = None) -> Model:
    """A smaller model, with the named parameters integrated out by nested Laplace approximation.

    The sparsity of their Hessian is found from the model's code. Latents that fall into small
    independent groups are integrated by adaptive Gauss-Hermite quadrature. `fit` on the result
    corrects the remaining bias, and also returns the latents' posterior. The approach is that of
    Rue, Martino and Chopin (2009, JRSS B 71, 319).

    Parameters
    ----------
    model
        A model from JAX, NumPyro or PyMC. Any other may have up to 20 latents.
    latent
        The name of a parameter, or several names.
    nodes
        The quadrature nodes on each axis of a group. 1 is plain Laplace. By default, nodes are
        added until the log likelihood settles.

    Raises
    ------
    ModelError
        If the Hessian is too dense for memory. Later calls raise it if the latents have no mode,
        or a second one.
    """
    if not isinstance(model, Model):
        raise ModelError(f"Expected a Model, such as from_jax(log_likelihood, ...), not {model!r}.")
    is_names = isinstance(latent, Iterable) and not isinstance(latent, str)
    names = list(latent) if is_names else [latent]
    if not names or not all(isinstance(name, str) and name in model.parameters for name in names):
        raise ModelError(
            f"latent must name some of the parameters {list(model.parameters)}, not {latent!r}."
        )
    if nodes is not None and not (isinstance(nodes, numbers.Integral) and nodes > 0):
        raise OptionError(f"nodes must be a positive integer or None, not {nodes!r}.")
    if isinstance(model, MarginalModel):
        names, model = [*model.latent, *names], model.origin
    chosen = [name for name in model.parameters if name in names]
    return MarginalModel(model, chosen, nodes)
