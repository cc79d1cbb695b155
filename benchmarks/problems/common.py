"""The format of a problem with a known answer, and the pieces that problems share.

Each likelihood takes an array namespace (`numpy` or `jax.numpy`) and the parameters by name. It
accepts leading batch axes, so one definition serves the scalar, vectorized and JAX interfaces.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import integrate, stats

DATA = Path(__file__).parent / "data"
LOG_2PI = np.log(2 * np.pi)


@dataclass(frozen=True)
class Problem:
    """A likelihood, its priors, and the true log evidence."""

    kind: str  # "regular": one smooth bump. "hard": everything else.
    priors: dict[
        str, Any
    ]  # a frozen scipy.stats distribution; an int n is n reals under `log_prior`
    log_likelihood: Callable[..., Any]
    log_evidence: float
    source: str
    log_prior: Callable[..., Any] | None = (
        None  # the int blocks' normalised density, given the rest
    )
    # Exact posterior means of whole parameters, where they are known and the variance is finite.
    means: dict[str, Any] = field(default_factory=dict)
    # Well separated modes: the mass of each, and a function like the likelihood that gives the
    # index of the mode to which each point belongs.
    shares: tuple[float, ...] = ()
    mode_of: Callable[..., Any] | None = None
    # Whether those are one mode of an angle, which the ends of its prior cut in two.
    wraps: bool = False


def normal(xp, x, loc, scale):
    return -0.5 * ((x - loc) / scale) ** 2 - xp.log(scale) - 0.5 * LOG_2PI


def box(low, high, dim=None):
    return stats.uniform(low if dim is None else np.full(dim, float(low)), high - low)


def log_trapezoid(log_f, *axes):
    """The log integral of exp(log_f) over a product grid."""
    top = log_f.max()
    total = np.exp(log_f - top)
    for axis in reversed(axes):
        total = integrate.trapezoid(total, axis, axis=-1)
    return float(np.log(total) + top)


def log_linear_evidence(x, y, prior_sd, noise_sd):
    """log N(y; 0, prior_sd^2 x x' + noise_sd^2 I) for an array of noise_sd."""
    u, s, _ = np.linalg.svd(x, full_matrices=False)
    along = u.T @ y
    across = np.sum((y - u @ along) ** 2)
    var = (prior_sd * s) ** 2 + noise_sd[:, None] ** 2
    return -0.5 * (
        np.sum(along**2 / var + np.log(var), 1) + across / noise_sd**2 + len(y) * LOG_2PI
    ) - (len(y) - len(s)) * np.log(noise_sd)
