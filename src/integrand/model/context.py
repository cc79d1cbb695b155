"""What a modelling library knows of a model, apart from its density. All of it is plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from integrand.records import Array


@dataclass(frozen=True, eq=False)
class Context:
    """A model's data, and the names and labels of its axes."""

    observed: Mapping[str, Array] = field(default_factory=dict)  # NaN where an entry is masked
    holds_all_data: bool = False  # whether the likelihood is the density of `observed` alone
    derived: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # deterministics' shapes
    unlisted: tuple[str, ...] = ()  # those of them that are computed only when asked for by name
    dims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    coords: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Normalisation:
    """What stands between a model's integral and its evidence. By default, nothing does."""

    refusal: str = ""  # why there is no evidence
    doubtful: tuple[str, ...] = ()  # priors that must be shown to integrate to one
    constrained: tuple[str, ...] = ()  # restrictions, after which the prior must be renormalised
    is_only_improper: bool = False  # whether improper priors are all that `refusal` is about


@dataclass(frozen=True, eq=False)
class ImproperPrior:
    """An improper prior of some parameters at a few fixed points, with the rest integrated out."""

    points: Mapping[str, Array]
    log_density: Array
    error: Array
    log_chance: tuple[float, float] = (0.0, 0.0)  # of a hypothesis on the rest, with its error
