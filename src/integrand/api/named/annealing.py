"""Methods that travel from a simple distribution to the posterior."""

from __future__ import annotations

from typing import Literal

from integrand.api.named.measure import Reference, measured, require_usable
from integrand.api.options import require_choice
from integrand.api.result import Result
from integrand.api.running import Seed, Start, running
from integrand.engine.reference import reference as prior_like
from integrand.methods import smc as smc_method
from integrand.methods import thermodynamic as thermodynamic_method
from integrand.model.model import Model
from integrand.numerics.bumps import Bumps
from integrand.run.executors import Workers


def smc(
    model: Model,
    *,
    n_particles: int | None = None,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> Result:
    """Tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006, JRSS B 68, 411).

    It runs independent replicates of `n_particles` each, by default as many as the budget allows up
    to a few hundred. Their spread is the error of `estimates["unchecked"]`, which cannot show a
    mode that all of them lost. For `check`, see `laplace`. The other arguments are those of `fit`.
    """
    require_usable(model, check, n_particles=n_particles)
    with running(model, rng, progress, max_calls, max_seconds, workers) as run:
        return measured(run, smc_method.smc(run.target, n_particles, run.rng), check)


def thermodynamic(
    model: Model,
    *,
    reference: Literal["fitted", "prior"] = "fitted",
    n_particles: int | None = None,
    start: Start = None,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> Result:
    """Thermodynamic integration (Gelman and Meng 1998, Statistical Science 13, 163).

    The path starts from a mixture `"fitted"` as in `fit`, or from the `"prior"`, which takes many
    more rungs. A wide normal stands in for the prior of a bare parameter. The ladder adapts.
    `estimates["stepping_stone"]` comes from the same particles, and the error of
    `estimates["unchecked"]` is that of the sampling and the discretisation together. The other
    arguments are those of `smc` and `fit`.
    """
    require_usable(model, check, n_particles=n_particles)
    require_choice(("fitted", "prior"), reference=reference)
    with running(model, rng, progress, max_calls, max_seconds, workers) as run:
        target, hints = run.target, run.hints(start)
        if reference == "prior":
            source, label = Bumps.like(prior_like(target, run.rng)), "the prior"
            own = thermodynamic_method.thermodynamic(target, source, label, n_particles, run.rng)
        else:
            mixture = thermodynamic_method.fitted(target, hints, run.rng)
            own = thermodynamic_method.thermodynamic(
                target, mixture, "a fitted mixture", n_particles, run.rng
            )
        return measured(run, own, check, hints)
