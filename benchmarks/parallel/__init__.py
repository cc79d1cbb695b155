"""How well `fit` uses workers."""
