"""The modes of a posterior in many dimensions."""

from __future__ import annotations

import numpy as np

from integrand.engine.integrable import require_integrable
from integrand.engine.limits import MAX_DIMENSION
from integrand.engine.modes import Modes, settled_modes
from integrand.engine.search import RELEVANT
from integrand.engine.wide.summits import (
    MOST_RIVALS,
    first_starts,
    off_the_walls,
    summit_above,
    summits_beside,
)
from integrand.errors import UnreliableError
from integrand.model.charts import NamedScale
from integrand.records import Array
from integrand.run.target import Target


def wide_modes(
    target: Target, scale: NamedScale, n_starts: int | None, hints: Array, rng: np.random.Generator
) -> Modes:
    """The modes on `scale` that the climbs of `fit` would reach."""
    target.enter("searching")
    surface = target.on_scale(scale)
    first, starts, heights = first_starts(surface, n_starts, hints, rng)
    summit = summit_above(surface, first)
    if summit.is_smooth:
        require_integrable(surface, summit.as_summits())
    starts = np.vstack([off_the_walls(surface, starts, heights, summit.height), hints])
    found, left_out = summits_beside(summit, starts, MOST_RIVALS)
    if left_out:
        raise UnreliableError(
            f"The climbs ended at {len(found) + left_out} different modes, and above "
            f"{MAX_DIMENSION} parameters the limit is {len(found)}. Break any symmetry by a "
            "constraint, or name any random effects, states or fields in integrand.marginalize."
        )
    is_relevant = found.log_masses > found.log_masses.max() - RELEVANT
    return settled_modes(surface, scale, found[is_relevant | ~found.arrived])
