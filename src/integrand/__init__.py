"""The integrals of Bayesian work, each with a checked error."""

import importlib
from typing import TYPE_CHECKING, Any

from integrand.errors import (
    AccuracyWarning,
    ImproperPriorError,
    IntegrandError,
    ModelError,
    UnreliableError,
)

if TYPE_CHECKING:
    from integrand.adapters.jax import from_jax
    from integrand.adapters.numpyro import from_numpyro
    from integrand.adapters.prior_transform import from_prior_transform
    from integrand.adapters.pymc import from_pymc
    from integrand.api.compare import compare
    from integrand.api.fit import fit
    from integrand.api.named import (
        bic,
        boundary_avoiding,
        bridge,
        compare_methods,
        expectation_propagation,
        find_modes,
        glm,
        importance,
        laplace,
        maximum_likelihood,
        quadrature,
        smc,
        thermodynamic,
        variational,
    )
    from integrand.api.plotting import plot_comparison
    from integrand.api.priors.averaging import average
    from integrand.api.priors.sensitivity import sensitivity
    from integrand.api.result import Result
    from integrand.api.saving import load
    from integrand.latent import ar1_logpdf, car_logpdf, iid_logpdf, marginalize, random_walk_logpdf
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
    "ar1_logpdf",
    "average",
    "bic",
    "boundary_avoiding",
    "bridge",
    "car_logpdf",
    "compare",
    "compare_methods",
    "correlation",
    "covariance",
    "expectation_propagation",
    "find_modes",
    "fit",
    "from_jax",
    "from_numpyro",
    "from_prior_transform",
    "from_pymc",
    "glm",
    "iid_logpdf",
    "importance",
    "interval",
    "laplace",
    "load",
    "marginalize",
    "maximum_likelihood",
    "ordered",
    "periodic",
    "plot_comparison",
    "positive",
    "quadrature",
    "random_walk_logpdf",
    "real",
    "sensitivity",
    "simplex",
    "smc",
    "thermodynamic",
    "variational",
]

# These, and the named methods, load on first use. So a worker process starts without SciPy.
_HOMES = {
    "Estimate": "records",
    "Model": "model.model",
    "Result": "api.result",
    "ar1_logpdf": "latent",
    "average": "api.priors.averaging",
    "car_logpdf": "latent",
    "compare": "api.compare",
    "correlation": "model.supports",
    "covariance": "model.supports",
    "fit": "api.fit",
    "from_jax": "adapters.jax",
    "from_numpyro": "adapters.numpyro",
    "from_prior_transform": "adapters.prior_transform",
    "from_pymc": "adapters.pymc",
    "iid_logpdf": "latent",
    "interval": "model.supports",
    "load": "api.saving",
    "marginalize": "latent",
    "ordered": "model.supports",
    "periodic": "model.univariate",
    "plot_comparison": "api.plotting",
    "positive": "model.supports",
    "random_walk_logpdf": "latent",
    "real": "model.supports",
    "sensitivity": "api.priors.sensitivity",
    "simplex": "model.supports",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'integrand' has no attribute {name!r}")
    return getattr(importlib.import_module(f"integrand.{_HOMES.get(name, 'api.named')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
