"""Methods by name. Each gives its own value, with an error measured against `fit`."""

from integrand.api.named.annealing import smc
from integrand.api.named.bridging import bridge
from integrand.api.named.modes import bic, find_modes, maximum_likelihood

__all__ = ["bic", "bridge", "find_modes", "maximum_likelihood", "smc"]
