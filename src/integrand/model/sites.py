"""Likelihoods that are a product of factors, each of which sees one linear predictor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from integrand.errors import ModelError
from integrand.model.density import Density
from integrand.model.entries import join_entries, split_entries
from integrand.model.model import Model
from integrand.records import Array, Values

# Central differences in a predictor are best near eps^(1/3) of its scale.
PREDICTOR_STEP = 1e-5
# A batch goes in parts of about this many predictors, which bounds the memory and is faster too.
MOST_PREDICTORS = 2**17


class Sites(Density):
    """The sum of a function's terms at the predictors `design @ entries`."""

    role, has_gradient = "log_likelihood", True

    def __init__(self, function: Callable[[Array], Any], design: Array, scales: Array) -> None:
        self.function, self.design, self.scales = function, design, scales

    def terms(self, predictors: Array) -> Array:
        """Each site's log likelihood, at predictors (n, sites)."""
        terms = np.asarray(self.function(predictors.copy()), dtype=float)
        if terms.shape != predictors.shape:
            raise ModelError(
                f"log_likelihood returned shape {terms.shape} for predictors of shape "
                f"{predictors.shape}. In glm it returns a term for each predictor, with no sum."
            )
        return terms

    def __call__(self, values: Values, count: int) -> Array:
        return np.concatenate([self.terms(part).sum(1) for part in self._predictors(values)])

    def with_gradient(self, values: Values, count: int) -> tuple[Array, Values]:
        totals, gradients = [], []
        for predictors in self._predictors(values):
            step = PREDICTOR_STEP * np.maximum(self.scales, 1e-3 * np.abs(predictors))
            slopes = (self.terms(predictors + step) - self.terms(predictors - step)) / (2 * step)
            totals.append(self.terms(predictors).sum(1))
            gradients.append(slopes @ self.design)
        return np.concatenate(totals), split_entries(np.concatenate(gradients), values)

    def _predictors(self, values: Values) -> Iterator[Array]:
        entries, size = join_entries(values), max(MOST_PREDICTORS // len(self.design), 1)
        return (entries[at : at + size] @ self.design.T for at in range(0, len(entries), size))


def glm(
    log_likelihood: Callable[[Array], Any], parameters: Mapping[str, Any], design: Any = None
) -> Model:
    """A `Model` whose likelihood factors over linear predictors. It suits every method.

    Parameters
    ----------
    log_likelihood
        Maps predictors (..., n) to the log likelihood of each of the n observations, in the same
        shape. Each term depends on its own predictor alone.
    parameters
        As for `Model`. `expectation_propagation` needs normal priors, which may be multivariate.
    design
        The matrix (n, m) that gives the predictors from all m entries of the parameters, in order.
        Without it, the entries are the predictors, as in a Gaussian process.
    """
    if not callable(log_likelihood):
        raise ModelError(f"log_likelihood must be a function, not {log_likelihood!r}.")
    declared = Model(lambda: 0.0, parameters)
    if not declared.parameters:
        raise ModelError("glm needs at least one parameter.")
    space = declared.space()
    probes = join_entries(space.values(np.vstack([np.zeros(space.dim), np.eye(space.dim)])))
    size = probes.shape[1]
    matrix = np.eye(size) if design is None else np.array(design, dtype=float)
    if matrix.ndim != 2 or matrix.shape[1] != size or len(matrix) == 0:
        raise ModelError(
            f"design must have shape (n, {size}), a column an entry, not {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ModelError("design holds NaN or infinite values. Check the data for missing ones.")
    spread = np.linalg.norm((probes[1:] - probes[0]) @ matrix.T, axis=0)
    sites = Sites(log_likelihood, matrix, np.where(spread > 0, np.minimum(spread, 1), 1))
    _require_separate(sites, matrix @ probes[0])
    return Model(sites, declared.parameters)


def _require_separate(sites: Sites, usual: Array) -> None:
    """Moving half of the predictors must leave the other terms as they were."""
    bits = np.arange(len(usual)) >> np.arange(len(usual).bit_length())[:, None] & 1
    moved = np.vstack([bits, 1 - bits]).astype(bool)
    with np.errstate(all="ignore"):
        base, terms = sites.terms(usual[None]), sites.terms(usual + sites.scales * moved)
    if not np.all(np.isclose(terms, base, equal_nan=True) | moved):
        raise ModelError(
            "A term of log_likelihood depends on other predictors than its own, so the likelihood "
            "does not factor. Write it as a Model."
        )
