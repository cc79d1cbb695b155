"""Results on disk."""

from __future__ import annotations

import os

from integrand.api.result import Result
from integrand.api.saving.packing import packed
from integrand.api.saving.unpacking import unpacked
from integrand.views import storage

__all__ = ["load", "save"]


def save(result: Result, path: str | os.PathLike[str]) -> None:
    storage.write(path, packed(result))


def load(path: str | os.PathLike[str]) -> Result:
    """A result that `Result.save` wrote. It does all that needs no call of the model.

    The file holds no code, and reading it needs neither the model nor the model's library.

    Raises
    ------
    OptionError
        If the file is truncated, foreign, or from a newer version of the format.
    """
    content = storage.read(path)
    try:
        return unpacked(content)
    except storage.DAMAGE as failure:
        raise storage.damaged(path, failure) from failure
