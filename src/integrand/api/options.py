"""Refuse an option's value before any work is done."""

from __future__ import annotations

import numbers
from typing import Any

from integrand.errors import OptionError


def require_positive(**options: Any) -> None:
    for name, value in options.items():
        if not (isinstance(value, numbers.Real) and float(value) > 0):
            raise OptionError(f"{name} must be a positive number, not {value!r}.")


def require_count(**options: Any) -> None:
    for name, value in options.items():
        if not (isinstance(value, numbers.Integral) and int(value) > 0):
            raise OptionError(f"{name} must be a positive integer, not {value!r}.")


def require_choice(choices: tuple[str, ...], **options: Any) -> None:
    for name, value in options.items():
        if not (isinstance(value, str) and value in choices):
            raise OptionError(f"{name} must be one of {list(choices)}, not {value!r}.")
