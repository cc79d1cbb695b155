"""Tie a run to its checkpoint."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeAlias

import numpy as np

from integrand.api.running import Run, Seed
from integrand.errors import OptionError
from integrand.model.entries import join_entries
from integrand.records import Array
from integrand.run.batch import Batch
from integrand.run.checkpoint import Checkpoint
from integrand.run.identity import claim
from integrand.run.journal import Journal
from integrand.run.target import Target

Place: TypeAlias = str | os.PathLike[str]

PRIOR_PROBES = 4


@contextmanager
def opened(path: Place | None, model: Any) -> Iterator[Checkpoint | None]:
    """The checkpoint at a path, held against other runs."""
    if path is None:
        yield None
        return
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"checkpoint must be the path of a file, not {path!r}.")
    if getattr(getattr(model, "likelihood", None), "is_costly", False):
        raise OptionError(
            "A model from marginalize cannot have a checkpoint, since each of its calls starts "
            "from the state that the one before left."
        )
    with closing(Journal(path)) as journal:
        yield Checkpoint(journal)


def seed_for(rng: Seed, checkpoint: Checkpoint | None) -> Seed:
    """An unseeded run carries on with the seed that it drew."""
    if rng is None and checkpoint is not None and checkpoint.settings is not None:
        return checkpoint.settings["rng"]
    return rng


def resume(run: Run, checkpoint: Checkpoint, hints: Array, n_starts: int | None) -> None:
    """Check that the checkpoint belongs to this run, and let it answer and keep calls."""
    target = run.target
    settings = {
        "list of parameters": [[k, p.support.shape] for k, p in target.model.parameters.items()],
        "use of gradients": target.has_gradient,
        "prior": _prior_at_probes(target),
        "rng": run.seed,
        "start": hints.tolist(),
        "n_starts": None if n_starts is None else int(n_starts),
    }

    def evaluate(points: Array, order: int) -> Array:
        batch = Batch(target.space.values(points), len(points), order)
        return target.ledger.uncounted(target.model.likelihood, batch)

    target.enter("resuming")
    entries = sum(math.prod(p.support.shape) for p in target.model.parameters.values())
    claim(checkpoint, settings, entries, evaluate)
    target.ledger.checkpoint = checkpoint


def notes_on(checkpoint: Checkpoint | None) -> tuple[str, ...]:
    if checkpoint is None or checkpoint.reused >= checkpoint.stored:
        return ()
    return (
        f"{checkpoint.reused:,} of the checkpoint's {checkpoint.stored:,} calls were of use. The "
        "rest lie on another path, as after a change of limits, tolerance, machine or version.",
    )


def _prior_at_probes(target: Target) -> list[Any]:
    """The values and the prior's density at a few fixed points."""
    points = 1.5 * np.cos(np.arange(PRIOR_PROBES * target.dim) ** 2.0)
    values, log_weight = target.space.transform(points.reshape(PRIOR_PROBES, target.dim))
    terms = [density(values, PRIOR_PROBES) for density in target.densities[1:]]
    return join_entries(values | {"/prior": sum(terms, log_weight)}).tolist()
