"""Normal approximations that are fitted to the mass, and not to a mode."""

from __future__ import annotations

import numbers
from typing import get_args

from integrand.api.named.measure import Reference, measured, require_usable
from integrand.api.named.searching import lumps_of, unbounded_chart
from integrand.api.options import require_choice
from integrand.api.result import Result
from integrand.api.running import Seed, Start, running
from integrand.errors import OptionError
from integrand.methods import propagation
from integrand.methods import variational as variational_method
from integrand.methods.variational import Family
from integrand.model.model import Model
from integrand.run.executors import Workers


def variational(
    model: Model,
    *,
    family: Family = "full-rank",
    start: Start = None,
    n_starts: int | None = None,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> Result:
    """The normal on the unconstrained scale that maximises the evidence lower bound.

    Its `log_integral` is that bound, the ELBO. A `"mean-field"` normal has independent entries. It
    starts at the heaviest mode, has no step size, and stops when fresh draws cannot raise the
    bound. For `check`, see `laplace`. The other arguments are those of `fit`.
    """
    require_usable(model, check, n_starts=n_starts)
    require_choice(get_args(Family), family=family)
    with running(model, rng, progress, max_calls, max_seconds, workers) as run:
        found = lumps_of(run, start, n_starts)
        own = variational_method.variational(
            run.target, unbounded_chart(model), found[:1], family, run.rng
        )
        return measured(run, own, check, run.hints(start))


def expectation_propagation(
    model: Model,
    *,
    damping: float = 0.2,
    check: Reference = True,
    rng: Seed = None,
    progress: bool = True,
    max_calls: int | None = None,
    max_seconds: float | None = None,
    workers: Workers = None,
) -> Result:
    """Expectation propagation (Minka 2001, UAI 17, 362), for a `glm` with normal priors.

    `damping` is the share of each site that an update leaves as it was. It rises by itself if the
    sweeps oscillate. One evaluation of all sites counts as a call. For `check`, see `laplace`. The
    other arguments are those of `fit`.
    """
    require_usable(model, check)
    if not (isinstance(damping, numbers.Real) and 0 <= float(damping) < 1):
        raise OptionError(f"damping must be at least 0 and below 1, not {damping!r}.")
    with running(model, rng, progress, max_calls, max_seconds, workers, takes_wide=True) as run:
        own = propagation.expectation_propagation(run.target, damping, run.rng)
        return measured(run, own, check)
