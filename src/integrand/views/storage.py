"""Plain data in a versioned file: a ZIP archive of one JSON document and its NumPy arrays."""

from __future__ import annotations

import io
import json
import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from integrand.errors import OptionError

FORMAT, VERSION, DOCUMENT = "integrand result", 1, "result.json"
# JSON has no word for these two, so each is an object with this one key.
ARRAY, NON_FINITE = "/array", "/float"
# What reading a broken archive, or building on its content, can raise.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write(path: str | os.PathLike[str], content: Mapping[str, Any]) -> None:
    """Replace the file in one step, so that it holds either the old content or all of the new."""
    final = Path(path).resolve()
    draft = final.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                document = {"format": FORMAT, "version": VERSION, "content": content}
                archive.writestr(DOCUMENT, json.dumps(_encoded(document, archive), indent=1))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as failure:
        raise OSError(failure.errno, failure.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What `write` was given, with lists for tuples. It runs no code from the file."""
    name = repr(os.fspath(path))
    foreign = OptionError(f"{name} is not a file that Result.save wrote.")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        try:
            with zipfile.ZipFile(file) as archive:
                document = DOCUMENT in archive.namelist() and json.loads(archive.read(DOCUMENT))
                if not isinstance(document, dict) or document.get("format") != FORMAT:
                    raise foreign
                if document["version"] > VERSION:
                    raise OptionError(
                        f"{name} has format version {document['version']}, and this integrand "
                        f"reads up to {VERSION}. Upgrade it."
                    )
                return _decoded(document["content"], archive)
        except OptionError:
            raise
        except DAMAGE as failure:
            raise damaged(path, failure) from failure


def damaged(path: str | os.PathLike[str], failure: Exception) -> OptionError:
    return OptionError(f"{os.fspath(path)!r} is truncated or damaged: {failure}.")


def _encoded(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.ndarray):
        member = f"{len(archive.infolist())}.npy"
        with archive.open(member, "w", force_zip64=True) as file:
            np.save(file, value.astype(str) if value.dtype.hasobject else value, allow_pickle=False)
        return {ARRAY: member}
    if isinstance(value, Mapping):
        return {key: _encoded(entry, archive) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_encoded(entry, archive) for entry in value]
    value = value.item() if isinstance(value, np.generic) else value
    is_odd = isinstance(value, float) and not math.isfinite(value)
    return {NON_FINITE: str(value)} if is_odd else value


def _decoded(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decoded(entry, archive) for entry in value]
    if not isinstance(value, dict):
        return value
    if list(value) == [ARRAY]:
        # Reading all of a member checks its CRC, before any of it is believed.
        return np.load(io.BytesIO(archive.read(value[ARRAY])), allow_pickle=False)
    if list(value) == [NON_FINITE]:
        return float(value[NON_FINITE])
    return {key: _decoded(entry, archive) for key, entry in value.items()}
