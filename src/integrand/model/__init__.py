"""Parameters, their priors and supports, and the functions of a model."""
