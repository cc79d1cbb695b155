"""Builders of a `Model` from other libraries. Each library is imported on first use."""

from integrand.adapters.numpyro import from_numpyro
from integrand.adapters.prior_transform import from_prior_transform
from integrand.adapters.pymc import from_pymc

__all__ = ["from_numpyro", "from_prior_transform", "from_pymc"]
