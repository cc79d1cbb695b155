"""Normalised log densities of the usual latent fields, written so that their Hessians are sparse.

Each takes NumPy or JAX arrays and returns one number. Leading axes are independent copies.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from integrand.errors import ModelError
from integrand.records import Array

# Up to this many areas, the determinant of a CAR field comes from its eigenvalues.
MOST_EIGENVALUES = 1500
# Beyond, it is interpolated in atanh(rho), where it is smooth, out to 1 - |rho| = 3e-8.
CAR_RANGE = 9.0
CAR_NODES = 112


def _namespace(*arrays: Any) -> Any:
    """jax.numpy if any of the arrays is JAX's, and otherwise NumPy."""
    spaces = (a.__array_namespace__() for a in arrays if hasattr(a, "__array_namespace__"))
    return next((space for space in spaces if space is not np), np)


def iid_logpdf(x: Any, sigma: Any) -> Any:
    """Independent normal effects with mean zero and standard deviation `sigma`."""
    xp = _namespace(x, sigma)
    return xp.sum(-0.5 * (xp.asarray(x) / sigma) ** 2 - xp.log(sigma) - 0.5 * math.log(2 * math.pi))


def ar1_logpdf(x: Any, sigma: Any, rho: Any) -> Any:
    """A stationary AR(1) series along the last axis, with mean zero.

    `sigma` is the standard deviation of the series, and `rho` the correlation of neighbours.
    """
    xp = _namespace(x, sigma, rho)
    x = _series(xp.asarray(x), 1)
    steps = iid_logpdf(x[..., 1:] - rho * x[..., :-1], sigma * xp.sqrt((1 - rho) * (1 + rho)))
    return iid_logpdf(x[..., :1], sigma) + steps


def random_walk_logpdf(x: Any, sigma: Any, *, initial_sigma: Any, order: int = 1) -> Any:
    """A walk along the last axis, whose differences of this order have standard deviation `sigma`.

    The first value, and the first difference of each lower order, have `initial_sigma`. That makes
    the prior proper, so that the model has an evidence.
    """
    if not (isinstance(order, int) and order > 0):
        raise ModelError(f"order must be a positive integer, not {order!r}.")
    x, total = _series(_namespace(x).asarray(x), order), 0.0
    for _ in range(order):
        total, x = total + iid_logpdf(x[..., :1], initial_sigma), x[..., 1:] - x[..., :-1]
    return total + iid_logpdf(x, sigma)


def car_logpdf(adjacency: Any) -> Callable[[Any, Any, Any], Any]:
    """The function `logpdf(x, sigma, rho)` of a proper conditional autoregression on a graph.

    The precision is (D - rho W) / sigma^2, for -1 < rho < 1 (Besag 1974, JRSS B 36, 192). W is the
    symmetric `adjacency` matrix, sparse or dense, and D holds its row sums. An area with no
    neighbours has standard deviation `sigma`. Call this once, outside the model.
    """
    weights = _checked_adjacency(adjacency)
    edges, degrees = sparse.triu(weights, format="coo"), weights.sum(1)
    degrees = np.where(degrees > 0, degrees, 1.0)
    scaling = sparse.diags_array(degrees**-0.5)
    log_determinant = _log_determinant((scaling @ weights @ scaling).tocsc())

    def logpdf(x: Any, sigma: Any, rho: Any) -> Any:
        xp = _namespace(x, sigma, rho)
        if (x := xp.asarray(x)).shape[-1:] != degrees.shape:
            raise ModelError(f"The graph has {len(degrees):,} areas, but x has shape {x.shape}.")
        neighbours = xp.sum(edges.data * (x[..., edges.row] * x[..., edges.col]))
        constant = x.size / len(degrees) * log_determinant(xp, rho) / 2
        return iid_logpdf(x, sigma / np.sqrt(degrees)) + rho * neighbours / sigma**2 + constant

    return logpdf


def _series(x: Any, shortest: int) -> Any:
    if x.ndim == 0 or x.shape[-1] < shortest:
        raise ModelError(f"x needs a last axis of length {shortest} or more, not shape {x.shape}.")
    return x


def _checked_adjacency(adjacency: Any) -> Any:
    if np.ndim(adjacency) != 2 or np.shape(adjacency)[0] != np.shape(adjacency)[1]:
        raise ModelError(f"adjacency must be a square matrix, not of shape {np.shape(adjacency)}.")
    weights = sparse.csr_array(adjacency, dtype=float)
    if not np.all(np.isfinite(weights.data) & (weights.data >= 0)) or weights.diagonal().any():
        raise ModelError("adjacency must have finite weights, none negative, and a zero diagonal.")
    if (weights != weights.T).nnz:
        raise ModelError("adjacency must be symmetric. List each pair of neighbours both ways.")
    return weights


def _log_determinant(matrix: Any) -> Callable[[Any, Any], Any]:
    """The function of rho that is log det(I - rho M), for M with eigenvalues in [-1, 1]."""
    if matrix.shape[0] <= MOST_EIGENVALUES:
        eigenvalues = np.linalg.eigvalsh(matrix.toarray()).clip(-1, 1)
        return lambda xp, rho: xp.sum(xp.log1p(-rho * eigenvalues))
    identity = sparse.eye_array(matrix.shape[0], format="csc")

    def exact(places: Array) -> Array:
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0}
        factors = (splu(identity - rho * matrix, **options) for rho in np.tanh(CAR_RANGE * places))
        return np.array([np.log(factor.U.diagonal()).sum() for factor in factors])

    series = np.polynomial.Chebyshev.interpolate(exact, CAR_NODES - 1)
    slopes = series.deriv()(np.array([-1.0, 1.0]))

    def interpolated(xp: Any, rho: Any) -> Any:
        place = xp.arctanh(rho) / CAR_RANGE
        inside = xp.clip(place, -1 + 1e-12, 1 - 1e-12)
        # Further out, only the eigenvalues at the ends matter, and they give a straight line.
        beyond = (place - inside) * xp.where(place > 0, slopes[1], slopes[0])
        return xp.sum(series.coef * xp.cos(np.arange(CAR_NODES) * xp.arccos(inside))) + beyond

    return interpolated
