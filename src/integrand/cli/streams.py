"""What the command writes: results on standard output, and all else on standard error."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TextIO

from integrand.errors import IntegrandError

# A terminal would obey these, and a name in a file may hold them.
CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
LIBRARY_FOLDERS = {Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))}
PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def emit(text: str, stream: TextIO) -> None:
    """Print text, with an escape for each character that the stream would obey or cannot hold."""
    shown = CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # The reader has had enough. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(text: object) -> None:
    emit(f"integrand: {text}", sys.stderr)


@contextmanager
def diverted() -> Iterator[None]:
    """Send what a model prints to standard error, from workers and compiled code too."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def explanation(failure: Exception) -> str | None:
    """One message for a user's mistake, with its line. It is None for a fault of the library's."""
    own = [
        (frame.filename, frame.lineno)
        for frame in traceback.extract_tb(failure.__traceback__)
        if _is_users(Path(frame.filename))
    ]
    notes, kind = getattr(failure, "__notes__", []), type(failure).__name__
    if isinstance(failure, IntegrandError):
        message = str(failure)
    elif isinstance(failure, SyntaxError):
        message = f"{kind}: {failure.msg}."
        own += [(failure.filename, failure.lineno)] if failure.filename else []
    elif isinstance(failure, OSError) and failure.filename is not None:
        message = f"{failure.strerror}: {failure.filename!r}."
    elif own or notes:
        message = f"{kind}: {str(failure).rstrip('.')}."
    else:
        return None
    return " ".join([*(f"{file}, line {line}:" for file, line in own[-1:]), message, *notes])


def _is_users(file: Path) -> bool:
    is_installed = LIBRARY_FOLDERS & set(file.parents) or PACKAGE_FOLDERS & set(file.parts)
    return file.is_file() and not is_installed
