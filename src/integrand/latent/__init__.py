"""Integrate out latent parameters: a `Model` in, a smaller `Model` out."""

from integrand.latent.marginal import marginalize
from integrand.latent.priors import ar1_logpdf, car_logpdf, iid_logpdf, random_walk_logpdf

__all__ = ["ar1_logpdf", "car_logpdf", "iid_logpdf", "marginalize", "random_walk_logpdf"]
