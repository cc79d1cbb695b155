"""PyMC and Bambi models, from graphs that are copied once, with their data."""

from __future__ import annotations

from typing import Any

from integrand.adapters.bambi import BambiSource
from integrand.adapters.extras import require
from integrand.adapters.imported import ImportedModel
from integrand.adapters.pymc_source import PyMCSource
from integrand.adapters.source import Roles
from integrand.errors import ModelError
from integrand.model.model import Model


def from_pymc(model: Any, *, potentials: Roles = None) -> Model:
    """A `Model` from a PyMC or Bambi model, unchanged. Later changes to its data have no effect.

    Parameters
    ----------
    potentials
        Whether each `Potential` is data (`"likelihood"`) or restricts the prior (`"prior"`), which
        is then renormalised: one word for all, or a mapping from names. The evidence of a model
        with a potential is refused without it. The posterior does not depend on it.
    """
    if isinstance(model, require("pymc").Model):
        return ImportedModel(PyMCSource(model, potentials))
    if any(kind.__module__ == "bambi.models" for kind in type(model).__mro__):
        return ImportedModel(BambiSource(model, potentials))
    raise ModelError(f"from_pymc takes a pymc.Model or a bambi.Model, not {model!r}.")
