"""The integrals of Bayesian work, each with a checked error."""

from integrand.adapters import *
from integrand.adapters.jax import from_jax
from integrand.api.compare import compare
from integrand.api.fit import fit
from integrand.api.named import *
from integrand.api.named import find_modes, smc
from integrand.api.result import Result
from integrand.errors import (
    AccuracyWarning,
    ImproperPriorError,
    IntegrandError,
    ModelError,
    UnreliableError,
)
from integrand.latent import *
from integrand.model.model import Model
from integrand.model.supports import (
    correlation,
    covariance,
    interval,
    ordered,
    positive,
    real,
    simplex,
)
from integrand.model.univariate import periodic
from integrand.records import Estimate

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "Estimate",
    "ImproperPriorError",
    "IntegrandError",
    "Model",
    "ModelError",
    "Result",
    "UnreliableError",
    "compare",
    "correlation",
    "covariance",
    "find_modes",
    "fit",
    "from_jax",
    "interval",
    "ordered",
    "periodic",
    "positive",
    "real",
    "simplex",
    "smc",
]
