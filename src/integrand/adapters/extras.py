"""Load an optional library on first use."""

from __future__ import annotations

import importlib
from typing import Any

from integrand.errors import IntegrandError


class MissingExtraError(IntegrandError, ImportError):
    """An optional library is not installed."""


def require(module: str) -> Any:
    """The module, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as missing:
        message = f"This needs {module}. Install it with: pip install {module}"
        raise MissingExtraError(message) from missing
