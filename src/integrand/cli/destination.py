"""Where a fit is saved: checked before the fit, and never the cause of losing it."""

from __future__ import annotations

import os
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from integrand.errors import IntegrandError, OptionError
from integrand.views import storage


class MisplacedError(IntegrandError):
    """A finished fit could not be saved where it was wanted."""


class Destination:
    """A path that could be written when this was made. `inputs` are files that it must not be."""

    def __init__(self, name: str, may_replace: bool, inputs: Mapping[str, str | None]) -> None:
        # Absolute, since the model's file may change the working directory.
        self.name, self.may_replace = name, may_replace
        self.path, self._home = Path(os.path.realpath(name)), Path.cwd()
        for role, other in inputs.items():
            if other is not None and self.path == Path(os.path.realpath(other)):
                raise OptionError(f"--out {name!r} is also the {role}. Choose another name.")
        try:
            exists = self.path.exists()
            if not os.path.basename(name) or (exists and not self.path.is_file()):
                raise OptionError(f"--out {name!r} must name a plain file.")
            if exists and not may_replace:
                raise OptionError(f"{name!r} exists. Choose another --out, or pass --force.")
            probe = self.path.with_name(f".{uuid.uuid4().hex}.part") if exists else self.path
            probe.touch(exist_ok=False)
            probe.unlink()
        except OSError as failure:
            raise OptionError(f"--out {name!r} cannot be written: {failure.strerror}.") from None

    def write(self, content: Mapping[str, Any]) -> None:
        """Save here or, failing that, in the first of a few folders that takes it."""
        try:
            (storage.write if self.may_replace else _write_new)(self.path, content)
        except OSError as failure:
            trouble = f"The result could not be saved as {self.name!r}: {failure.strerror}."
            for folder in (self.path.parent, self._home, Path(tempfile.gettempdir())):
                rescue = folder / f"rescued-{uuid.uuid4().hex[:8]}.integrand"
                with suppress(OSError):
                    _write_new(rescue, content)
                    raise MisplacedError(f"{trouble} It is in {str(rescue)!r}.") from None
            raise MisplacedError(f"{trouble} No other folder took it either.") from None


def _write_new(path: Path, content: Mapping[str, Any]) -> None:
    """Claim the name first, so that of two jobs with one --out, only one gets it."""
    path.touch(exist_ok=False)
    try:
        storage.write(path, content)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
