"""Methods by name. Each gives its own value, with an error measured against `fit`."""

from integrand.api.named.annealing import smc, thermodynamic
from integrand.api.named.bridging import bridge
from integrand.api.named.grids import quadrature
from integrand.api.named.laplacian import laplace
from integrand.api.named.modes import bic, find_modes, maximum_likelihood
from integrand.api.named.normals import expectation_propagation, variational
from integrand.api.named.survey import compare_methods
from integrand.api.named.weighting import importance
from integrand.model.avoiding import boundary_avoiding
from integrand.model.sites import glm

__all__ = [
    "bic",
    "boundary_avoiding",
    "bridge",
    "compare_methods",
    "expectation_propagation",
    "find_modes",
    "glm",
    "importance",
    "laplace",
    "maximum_likelihood",
    "quadrature",
    "smc",
    "thermodynamic",
    "variational",
]
