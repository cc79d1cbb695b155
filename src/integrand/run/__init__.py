"""The one place that calls a model: counts, budgets, bad values, workers, checkpoints, progress."""
