"""A file of checksummed records, which one process holds and only ever appends to."""

from __future__ import annotations

import errno
import os
import struct
import sys
import threading
import time
import warnings
import zlib
from collections import deque
from pathlib import Path

from integrand.errors import OptionError

FAMILY, VERSION = b"integrand checkpoint ", b"1\n"
# Each record begins with the mark, so reading can resume after a torn or damaged one.
MARK, HEAD = b"\xf3\x1a\x9cR", struct.Struct("<4sII")  # the mark, the length, and the CRC-32
# What was written survives a killed process at once, and a power cut after this many seconds.
SYNC_SECONDS = 2.0

# The system's lock belongs to a whole process, so its threads need a list of their own.
_held: set[Path] = set()
_holding = threading.Lock()


class Journal:
    """An open, locked file, which must be read before it is written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self._path = repr(os.fspath(path)), Path(path).resolve()
        self._unwritten, self._synced, self._has_warned = deque[bytes](), time.monotonic(), False
        busy = OptionError(f"Another run is using the checkpoint {self.name}. Give each its own.")
        with _holding:
            if self._path in _held:
                raise busy
            try:
                self._file = self._path.open("a+b", buffering=0)
            except OSError as failure:
                message = f"The checkpoint {self.name} cannot be opened: {failure.strerror}."
                raise OptionError(message) from failure
            if not self._lock():
                self._file.close()
                raise busy
            _held.add(self._path)

    def read(self) -> list[memoryview]:
        """Every record that is whole."""
        self._file.seek(0)
        start, magic = self._file.read(len(FAMILY + VERSION)), FAMILY + VERSION
        if not magic.startswith(start):
            what = (
                "from a newer version of integrand" if start.startswith(FAMILY) else "no checkpoint"
            )
            raise OptionError(f"{self.name} is {what}, so it was left as it is.")
        if start != magic:
            self._unwritten.append(magic[len(start) :])
        data, records, at = self._file.readall(), [], 0
        while 0 <= (at := data.find(MARK, at)) <= len(data) - HEAD.size:
            _, length, checksum = HEAD.unpack_from(data, at)
            record = memoryview(data)[at + HEAD.size : at + HEAD.size + length]
            if 0 < length == len(record) and zlib.crc32(record) == checksum:
                records.append(record)
                at += HEAD.size + length
            else:
                at += 1
        return records

    def append(self, record: bytes) -> None:
        """Write a record. What a full disk refuses stays in memory, and is tried with the next."""
        self._unwritten.append(HEAD.pack(MARK, len(record), zlib.crc32(record)) + record)
        self._flush(sync=time.monotonic() > self._synced + SYNC_SECONDS)

    def close(self) -> None:
        try:
            self._flush(sync=True)
        finally:
            with _holding:
                _held.discard(self._path)
                self._file.close()

    def _flush(self, sync: bool) -> None:
        try:
            while self._unwritten:
                written = self._file.write(self._unwritten[0])
                if rest := self._unwritten.popleft()[written:]:
                    self._unwritten.appendleft(rest)
            if sync:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as failure:
            if not self._has_warned:
                self._has_warned = True
                self._warn(
                    f"cannot be written: {failure.strerror}. The run goes on, and will write its "
                    "calls as soon as it can"
                )

    def _lock(self) -> bool:
        """Take a lock that ends with the process, and that forked workers do not inherit."""
        try:
            if sys.platform == "win32":
                import msvcrt

                self._file.seek(0)
                msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as failure:
            if failure.errno in (errno.EACCES, errno.EAGAIN):
                return False
            self._warn("is on a file system without locks, so another run would go unnoticed")
        return True

    def _warn(self, trouble: str) -> None:
        warnings.warn(f"The checkpoint {self.name} {trouble}.", UserWarning, stacklevel=2)
