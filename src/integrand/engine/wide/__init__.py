"""The stages of `fit` for models with gradients and many hundreds of parameters."""
