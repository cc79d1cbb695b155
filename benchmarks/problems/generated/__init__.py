"""Fresh problems with exact answers, one for every seed, so that nobody can tune to them.

Even seeds give a normalised density in disguise. Odd seeds give a real model with simulated data,
whose evidence comes by a route that a general integrator does not have.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..common import Problem
from . import (
    angles,
    change_points,
    curves,
    factors,
    hierarchies,
    mixtures,
    multimodal,
    products,
    shrinkage,
    truncated,
    unimodal,
)

Family = Callable[[np.random.Generator], Problem]

SYNTHETIC: dict[str, Family] = {
    "gaussian": unimodal.gaussian,
    "skewed": unimodal.skewed,
    "heavy_tailed": unimodal.heavy_tailed,
    "funnel": unimodal.funnel,
    "banana": unimodal.banana,
    "warped": unimodal.warped,
    "cliff": unimodal.cliff,
    "truncated": truncated.truncated,
    "separated_modes": multimodal.separated_modes,
    "overlapping_modes": multimodal.overlapping_modes,
}
MODELS: dict[str, Family] = {
    "normal_mixture": mixtures.normal_mixture,
    "poisson_mixture": mixtures.poisson_mixture,
    "sharp_change": change_points.sharp_change,
    "smooth_change": curves.smooth_change,
    "periodic": curves.periodic,
    "decays": curves.decays,
    "signed_product": products.signed_product,
    "positive_product": products.positive_product,
    "factor": factors.one_factor,
    "shrinkage": shrinkage.shrinkage,
    "normal_hierarchy": hierarchies.normal_hierarchy,
    "count_hierarchy": hierarchies.count_hierarchy,
    "directions": angles.directions,
    "phases": angles.phases,
}
FAMILIES: dict[str, Family] = SYNTHETIC | MODELS

__all__ = ["FAMILIES", "generate"]


def generate(seed: int) -> tuple[str, Problem]:
    """The family's name and the problem for this seed."""
    rng = np.random.default_rng(seed)
    names = list(MODELS if seed % 2 else SYNTHETIC)
    name = names[rng.integers(len(names))]
    return name, FAMILIES[name](rng)
