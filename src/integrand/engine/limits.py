"""How many free parameters each route of `fit` takes."""

# The main route holds a dense matrix for each climber and component, and without gradients a
# Hessian costs the dimension squared.
MAX_DIMENSION = 300
# The wide route holds a few dense matrices, whose factorisations cost the dimension cubed.
MAX_WIDE_DIMENSION = 3000
