"""Priors that vanish on the boundary, so that a posterior mode cannot lie there."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from integrand.errors import ModelError
from integrand.model.continuous import from_frozen
from integrand.model.declare import as_parameter
from integrand.model.parameter import Parameter
from integrand.model.supports import Box, Correlation, Covariance, Support
from integrand.records import Array


class DeterminantWeighted(Parameter):
    """Correlation matrices with a density in proportion to the determinant.

    This is LKJ(2) of Lewandowski, Kurowicka and Joe (2009), whose partial correlations are
    independent betas on (-1, 1).
    """

    support: Correlation

    def __init__(self, support: Correlation) -> None:
        self.support = support
        shapes = 1 + (support.shape[0] - support.columns) / 2
        self.partials = from_frozen(stats.beta(shapes, shapes, loc=-1, scale=2))
        self.log_constant = np.sum((2 * shapes - 1) * np.log(2) + special.betaln(shapes, shapes))

    def transform(self, z: Array) -> tuple[Array, Array]:
        partials, log_weight = self.partials.transform(z)
        return self.support.constrain(np.arctanh(partials))[0], log_weight

    def invert(self, x: Array) -> Array:
        return self.partials.invert(np.tanh(self.support.unconstrain(x)))

    def log_prior(self, x: Array) -> Array:
        sign, log_determinant = np.linalg.slogdet(x)
        return np.where(sign > 0, log_determinant - self.log_constant, -np.inf)[:, None]


def boundary_avoiding(support: Support, scale: Any = None) -> Parameter:
    """A proper prior whose density falls linearly to zero at the boundary of a support.

    These are the priors of Gelman et al. (2013, Bayesian Data Analysis, section 13.2). They move a
    mode off the boundary by about one standard error, and otherwise say little.

    | Support | Prior |
    | --- | --- |
    | `positive()` | Gamma with shape 2 and mean `scale` |
    | `interval(low, high)`, such as a correlation's | Beta(2, 2) |
    | `correlation(n)` | LKJ(2) |
    | `covariance(n)` | Wishart(n + 3) with mean `scale**2` times the identity |

    `scale` is a generous guess at the standard deviation, in its own units. An evidence depends on
    it, as on any prior.
    """
    is_interval = isinstance(support, Box) and np.isfinite([support.low, support.high]).all()
    is_scale = isinstance(support, Box) and np.all(
        np.isfinite(support.low) & np.isinf(support.high)
    )
    if is_interval or isinstance(support, Correlation):
        if scale is not None:
            raise ModelError("A bounded support needs no scale. Leave it out.")
    elif not (is_scale or isinstance(support, Covariance)):
        raise ModelError(
            "boundary_avoiding takes positive(), interval(low, high), correlation(n) or "
            "covariance(n)."
        )
    elif scale is None or not np.all(np.greater(scale, 0) & np.isfinite(scale)):
        raise ModelError(
            f"scale must be positive, a generous guess at the standard deviation, not {scale}."
        )
    if isinstance(support, Correlation):
        return DeterminantWeighted(support)
    if isinstance(support, Box):
        if is_interval:
            return from_frozen(stats.beta(2, 2, support.low, support.high - support.low))
        return from_frozen(stats.gamma(2, support.low, np.divide(scale, 2)))
    size = support.shape[0]
    variances = np.broadcast_to(np.square(scale), size)
    return as_parameter("covariance", stats.wishart(size + 3, np.diag(variances) / (size + 3)))
