"""What a result says of itself, as plain records for text, HTML and reports."""

from __future__ import annotations

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from integrand.records import Array, Estimate, ModeShare, Outcome

# The libraries whose version can change a figure, as they spell their names.
LIBRARIES = ("integrand", "NumPy", "SciPy", "JAX", "NumPyro", "PyMC", "PyTensor", "Bambi")


def current_versions() -> dict[str, str]:
    """Those of Python, and of the libraries that this process has imported."""
    found = {name: getattr(sys.modules.get(name.lower()), "__version__", "") for name in LIBRARIES}
    return {k: v for k, v in found.items() if v} | {"Python": platform.python_version()}


@dataclass(frozen=True)
class Account:
    """Which integral was found, and how."""

    integral: Estimate  # the log evidence, or else the log integral
    no_evidence: str  # why it is not the evidence
    outcome: Outcome
    calls: int
    seed: int
    versions: Mapping[str, str]  # empty if a file does not record them
    shapes: Mapping[str, tuple[int, ...]]
    fixed: Mapping[str, Array]
    latent: Sequence[str]
    modes: Sequence[ModeShare]

    @property
    def name(self) -> str:
        return "log integral" if self.no_evidence else "log evidence"


class Excerpt(NamedTuple):
    """The first rows of a summary, and how many it has in all."""

    labels: Sequence[str]
    columns: Mapping[str, tuple[Array, Array]]
    total: int
