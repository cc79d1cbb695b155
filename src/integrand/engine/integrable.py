"""Refuse a density whose integral is infinite. Only bare parameters can make it so."""

from __future__ import annotations

import numpy as np

from integrand.errors import ModelError
from integrand.numerics.climb import Summits, along
from integrand.run.target import Target

# How far out the tails are tested: a real coordinate in widths of the peak, and any other in the
# e-folds of its map, where a square still does not overflow.
FAR_WIDTHS = 1e12
FAR_EFOLDS = 300.0
# A ridge this much longer than it is wide, and this long, is flat to within rounding.
FLAT_RIDGE = 1e5


def require_integrable(target: Target, peak: Summits) -> None:
    """Raise if the mass does not fall away along some bare coordinate, or along a ridge."""
    bare = np.flatnonzero(target.space.is_bare)
    if len(bare) == 0:
        return
    is_real = target.space.mask(lambda parameter: parameter.slope is not None)
    point, factor = peak.points[0], peak.factors[0]
    marginal = np.linalg.norm(factor, axis=1)
    conditional = 1 / np.linalg.norm(np.linalg.inv(factor), axis=0)
    far = np.where(is_real, FAR_WIDTHS * np.maximum(conditional, np.abs(point)), FAR_EFOLDS)
    offsets = (far * np.eye(target.dim))[bare]
    heights = along(target, peak.points, np.vstack([offsets, -offsets])[None]).reshape(2, -1).max(0)
    # The mass per e-fold of distance, which falls far below the peak's in any integrable tail.
    shell = heights + np.log(np.maximum(far / conditional, 1))[bare] - peak.heights[0]
    ridge = (marginal > FLAT_RIDGE * np.maximum(conditional, 1))[bare]
    if np.any(endless := (shell > -1) | (ridge & (target.model.prior is None))):
        labels = ", ".join(np.take(target.space.labels, bare[endless][:5]))
        raise ModelError(
            f"The density does not integrate: from {target.describe(point)}, it does not fall "
            f"away along {labels}. Give that parameter a proper prior."
        )
