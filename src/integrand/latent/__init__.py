"""Integrate latent variables out: a `Model` in, a smaller `Model` out."""
