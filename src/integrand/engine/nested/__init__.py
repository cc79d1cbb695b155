"""`fit` for a model whose latents are integrated out: each call is costly and a little biased."""
