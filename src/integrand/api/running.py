"""What every method does before and after its own work."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from integrand.api.options import require_positive
from integrand.engine.limits import MAX_DIMENSION, MAX_WIDE_DIMENSION
from integrand.errors import ModelError, OptionError, UnreliableError
from integrand.latent.marginal import MarginalModel
from integrand.model.joint import JointSpace
from integrand.model.model import Model
from integrand.records import Array
from integrand.run.clock import Clock
from integrand.run.executors import Workers, executor_for
from integrand.run.pool import Pool
from integrand.run.progress import Progress
from integrand.run.target import OutOfCalls, Target

Seed: TypeAlias = (
    int
    | Sequence[int]
    | np.random.SeedSequence
    | np.random.BitGenerator
    | np.random.Generator
    | None
)
Start: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

MAX_CALLS = 2_000_000
# Finite, since an infinite budget would lift the limit in seconds.
UNLIMITED_CALLS = 2**53


@dataclass(frozen=True)
class Run:
    """A counted target, and the random numbers that `seed` repeats."""

    target: Target
    rng: np.random.Generator
    seed: int

    def hints(self, start: Start) -> Array:
        """The user's starting points. What one leaves out is taken from the middle of its prior."""
        points = [] if start is None else [start] if isinstance(start, Mapping) else start
        if not (isinstance(points, Sequence) and all(isinstance(p, Mapping) for p in points)):
            raise OptionError(
                "start must map parameter names to values, or be a list of such maps."
            )
        middle = np.zeros(self.target.dim)
        return np.reshape(
            [self.target.space.locate(p, middle) for p in points], (len(points), len(middle))
        )


def _as_seed(rng: Seed) -> int:
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise OptionError(
            f"rng must be a non-negative integer, a NumPy generator or None, not {rng!r}."
        ) from None
    return int(rng if isinstance(rng, numbers.Integral) else generator.integers(2**63))


def _require_within_limit(target: Target, takes_wide: bool) -> None:
    remedy = "Name its random effects, states or fields in integrand.marginalize, and fit that."
    if target.dim > MAX_WIDE_DIMENSION:
        limit = f"the limit is {MAX_WIDE_DIMENSION:,}"
    elif target.dim <= MAX_DIMENSION:
        return
    elif isinstance(target.model, MarginalModel):
        limit = f"the limit is {MAX_DIMENSION} beside the latent ones"
    elif not target.has_gradient:
        limit = f"the limit is {MAX_DIMENSION} without a gradient"
        remedy += f" Or give it a gradient, with which fit takes {MAX_WIDE_DIMENSION:,}."
    elif not takes_wide:
        limit = f"the limit is {MAX_DIMENSION} for this method"
        remedy = f"Use integrand.fit, which takes {MAX_WIDE_DIMENSION:,} with a gradient."
    else:
        return
    raise ModelError(f"The model has {target.dim:,} free parameters, and {limit}. {remedy}")


@contextmanager
def running(
    model: Model,
    rng: Seed,
    progress: bool,
    max_calls: float | None,
    max_seconds: float | None = None,
    workers: Workers = None,
    *,
    takes_wide: bool = False,
) -> Iterator[Run]:
    """Check the common arguments, and hold the workers, the bar and NumPy's silence for one run.

    `takes_wide` says that the method scales past the usual limit, if the model has gradients.
    """
    if not isinstance(model, Model):
        raise ModelError(f"Expected a Model, such as Model(log_likelihood, priors), not {model!r}.")
    max_calls = MAX_CALLS if max_calls is None else max_calls
    max_seconds = np.inf if max_seconds is None else max_seconds
    require_positive(max_calls=max_calls, max_seconds=max_seconds)
    seed, bar, clock = _as_seed(rng), Progress(progress), Clock(max_seconds)
    target = Target(model, min(max_calls, UNLIMITED_CALLS), bar)
    target.ledger.clock = clock
    if isinstance(target.space, JointSpace):
        # They are made once for a model, and counted in each run, so that a seed repeats exactly.
        target.ledger.calls = target.space.chart.pilot_calls
    _require_within_limit(target, takes_wide)
    try:
        # Overflow far from the mass is expected. `Target` judges every value that comes of it.
        with executor_for(workers) as executor, np.errstate(all="ignore"):
            # Each call of a marginalised model starts from the last, so they stay in one process.
            if executor is not None and not getattr(model.likelihood, "is_costly", False):
                target.ledger.pool = Pool(executor, model.likelihood, clock)
            yield Run(target, np.random.default_rng(seed), seed)
    except OutOfCalls:
        raise UnreliableError(target.ledger.shortage) from None
    finally:
        bar.close()
