"""The library's exceptions and its warning."""

from __future__ import annotations

from typing import Any


class IntegrandError(Exception):
    """The base of every exception that the library raises."""


class ModelError(IntegrandError, ValueError):
    """A mistake in a model, or in a function of its parameters."""


class OptionError(IntegrandError, ValueError):
    """An argument that a function of the library cannot use."""


class ImproperPriorError(IntegrandError):
    """The prior is not known to integrate to one, so there is no evidence."""


class UnreliableError(IntegrandError):
    """A check failed. `result` is the rejected `Result`, or None if the run stopped before one."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class AccuracyWarning(UserWarning):
    """The error is honest, but larger than was asked for."""
