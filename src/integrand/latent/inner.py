"""The integral over the latents at given hyperparameters, and its exact gradient.

Laplace's approximation is differentiated by the adjoint method, with the inverse of the Hessian
needed on its own pattern only (Kristensen et al. 2016, J. Stat. Softw. 70, 5).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from integrand.errors import ModelError
from integrand.latent.factors import BlockFactor, factor_for
from integrand.latent.joint import Expansion, Joint
from integrand.latent.newton import NoMode, find_mode
from integrand.latent.quadrature import Quadrature, Rule
from integrand.latent.regularity import find_second_mode, has_corner
from integrand.records import Array

if TYPE_CHECKING:
    from integrand.latent.traced import TracedJoint


MOST_HISTORY = 12
# Shorter secants are lost in the tolerance of the modes, and further guesses overshoot.
SHORTEST_SECANT = 1e-3
FURTHEST_GUESS = 2.0


class NoModeError(ModelError):
    """The latents have no mode at some hyperparameters."""


class Solution(NamedTuple):
    """The latents' mode. It is valid until the next one is found, since they share a factor."""

    hyper: Array
    setting: Any
    mode: Expansion
    laplace: float


class Inner:
    """Solves one inner problem after another, each from the modes of the last few."""

    def __init__(
        self, joint: Joint, describe: Callable[[Array], str], label: Callable[[int], str]
    ) -> None:
        self.joint, self.factor = joint, factor_for(joint.layout)
        self._describe, self._label = describe, label
        self.history: list[tuple[Array, Array]] = []  # recent hyperparameters and their modes

    @property
    def traced(self) -> TracedJoint:
        return cast("TracedJoint", self.joint)

    def forget(self) -> None:
        self.history.clear()
        self.factor.forget()

    def solve(self, hyper: Array) -> Solution:
        joint, setting = self.joint, self.joint.setting(hyper)
        for start in [*self._guesses(hyper), joint.start]:
            try:
                mode = find_mode(joint, self.factor, setting, start)
            except NoMode as failure:
                reason = str(failure)
            else:
                kept = min(len(hyper) + 1, MOST_HISTORY)
                self.history = [*self.history[-kept:], (hyper, mode.point)]
                volume = joint.layout.size * np.log(2 * np.pi) - self.factor.log_determinant
                return Solution(hyper, setting, mode, mode.value + volume / 2)
        raise NoModeError(
            f"The latents have no mode at {self._describe(hyper)}: {reason}. Give each latent a "
            "proper, smooth prior, and check the data for missing values."
        )

    def _guesses(self, hyper: Array) -> list[Array]:
        """The nearest known mode, moved along the secants to the others if that is no long way."""
        if not self.history:
            return []
        hypers, modes = zip(*self.history, strict=True)
        offsets = np.array(hypers) - hyper
        nearest = int(np.vecdot(offsets, offsets).argmin())
        secants = offsets - offsets[nearest]
        # A secant errs by about the square of its length, which is the penalty for using it.
        penalties = np.diag(np.vecdot(secants, secants) + SHORTEST_SECANT**2)
        if not np.abs(offsets[nearest]).sum() < FURTHEST_GUESS or not np.isfinite(penalties).all():
            return [modes[nearest]]
        wanted = np.append(-offsets[nearest], np.zeros(len(modes)))
        shares = np.linalg.lstsq(np.vstack([secants.T, penalties]), wanted)[0]
        shares[nearest] = 0
        shares[nearest] = 1 - shares.sum()
        return [shares @ np.array(modes)]

    def require_regular(self, solution: Solution) -> None:
        """Raise `ModelError` if there is a second mode or, beyond quadrature's reach, a corner."""
        joint, about = self.joint, (self.factor, solution.setting, solution.mode)
        if joint.is_exact and not joint.layout.has_small_blocks and has_corner(joint, *about):
            raise ModelError(
                f"The latents' density is not smooth at {self._describe(solution.hyper)}: it has a "
                "kink, a step or a wall within their mass, as from abs, maximum or where. Smooth "
                "it, as with logaddexp or sigmoid, or declare the bound as the latent's support."
            )
        if (other := find_second_mode(joint, *about)) is not None:
            worst = int(np.abs(other.point - solution.mode.point).argmax())
            raise ModelError(
                f"The latents have a second mode at {self._describe(solution.hyper)}. The two "
                f"differ most in {self._label(worst)}, and their log densities are "
                f"{solution.mode.value:.6g} and {other.value:.6g}. An expansion about one mode "
                "would miss the other. Remove the symmetry, or leave those parameters to fit."
            )

    def quadrature(self, solution: Solution) -> Quadrature:
        assert isinstance(self.factor, BlockFactor)
        return Quadrature(self.joint, self.factor, solution.setting, solution.mode)

    def rule(self, solution: Solution, nodes: int | None) -> Rule | None:
        """The quadrature that improves on Laplace's value, if one was asked for and applies."""
        if nodes == 1 or not self.joint.layout.has_small_blocks:
            return None
        return self.quadrature(solution).rule(nodes)

    def value(self, solution: Solution, rule: Rule | None) -> float:
        return solution.laplace + (0.0 if rule is None else float(rule.log_ratios.sum()))

    def gradient(self, solution: Solution, rule: Rule | None) -> Array:
        """The gradient of `value` in the hyperparameters' entries."""
        joint, hyper, point = self.traced, solution.hyper, solution.mode.point
        weights = -0.5 * joint.layout.multiplicity * self.factor.covariance()
        extra: tuple[Any, ...] = (0.0, 0.0, 0.0)
        if rule is not None:
            extra = self.quadrature(solution).gradients(joint, rule, hyper)
        by_hyper, by_mode = joint.pull_back(hyper, point, weights + extra[2])
        # The mode moves with the hyperparameters so as to keep the latents' gradient at zero.
        moved = joint.mixed(hyper, point, self.factor.solve(by_mode + extra[1]))
        return by_hyper + extra[0] + moved
