"""Methods that travel from a simple distribution to the posterior."""

from __future__ import annotations

from integrand.api.named.measure import Reference, measured, require_usable
from integrand.api.result import Result
from integrand.api.running import Seed, require_count, running
from integrand.methods import smc as smc_method
from integrand.model.model import Model


def smc(
    model: Model,
    *,
    n_particles: int = 256,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
) -> Result:
    """Tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006, JRSS B 68, 411)."""
    require_usable(model, check)
    require_count(n_particles=n_particles)
    with running(model, rng, progress, max_calls) as run:
        return measured(run, smc_method.smc(run.target, n_particles, run.rng), check)
