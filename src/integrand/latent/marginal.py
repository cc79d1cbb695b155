"""`marginalize`: a smaller model, with its latent parameters integrated out."""

from __future__ import annotations

import copy
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from integrand.errors import AccuracyWarning, ModelError, OptionError
from integrand.latent.integral import Integral, Marginal
from integrand.latent.layout import LARGEST_BLOCK
from integrand.latent.quadrature import AGREEMENT, MOST_NODES, MOST_POINTS
from integrand.model.model import Model
from integrand.model.points import describe
from integrand.records import Array, Values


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
        found, inner = super().log_likelihood(**values), self.integral.inner
        with np.errstate(all="ignore"):
            inner.require_regular(inner.solve(self._hyper(values)))
        self.warn_if_unsettled(values, stacklevel=2)
        return found

    def warn_if_unsettled(self, point: Mapping[str, Any], stacklevel: int) -> bool:
        """Warn if quadrature ran out of nodes at a point, whose height has no error to show it."""
        inner = self.integral.inner
        if self.nodes is not None or not inner.joint.layout.has_small_blocks:
            return False
        with np.errstate(all="ignore"):
            rule = inner.quadrature(inner.solve(self._hyper(point))).rule(None)
        if is_unsettled := not abs(rule.change) <= AGREEMENT:
            warnings.warn(
                f"The quadrature over the latents has not settled at {describe(point)}: its last "
                f"step, to {rule.nodes} nodes, moved the log likelihood by {abs(rule.change):.2g}. "
                "It may be off by that much or more, and any maximum with it. Smooth any kink or "
                "step in the latents' density, or use fit, whose error includes this.",
                AccuracyWarning,
                stacklevel=stacklevel + 1,
            )
        return is_unsettled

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

    def _hyper(self, point: Mapping[str, Any]) -> Array:
        return self.integral.entries({k: v[None] for k, v in self._checked(point).items()}, 1)[0]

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
