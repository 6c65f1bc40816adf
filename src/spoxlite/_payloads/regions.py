"""Bytes that stay in another model's external data file until they are written."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, NamedTuple

from spoxlite.errors import ModelFileError


class _Version(NamedTuple):
    inode: int
    size: int
    changed_at: int


def _version(file: BinaryIO) -> _Version:
    status = os.fstat(file.fileno())
    return _Version(status.st_ino, status.st_size, status.st_mtime_ns)


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    """Up to `size` bytes of a file that no other thread is using."""
    if hasattr(os, "pread"):
        # Forked processes share the file's position.
        return os.pread(file.fileno(), size, offset)
    file.seek(offset)
    return file.read(size)


class DataFile:
    """A file as it was when first opened.

    Held open, it stays readable after another file takes its name. It is read and
    not mapped, because touching a map of a truncated file kills the process.
    """

    def __init__(self, path: str, *, hold: bool) -> None:
        self.path = path
        self._lock = threading.Lock()
        file = open(path, "rb")  # noqa: SIM115
        self._version = _version(file)
        self.size = self._version.size
        self._held = file if hold else None
        close = weakref.finalize(self, file.close)
        if not hold:
            close()

    def read(self, offset: int, size: int) -> bytes:
        """Some of the bytes. Raises if the file has changed."""
        with self._lock, self._opened() as file:
            data = read_at(file, offset, size)
            if len(data) != size or _version(file) != self._version:
                raise ModelFileError(
                    f"{self.path} was changed after its model was read. Inline or load it again."
                )
            return data

    def _opened(self) -> AbstractContextManager[BinaryIO]:
        return open(self.path, "rb") if self._held is None else nullcontext(self._held)


class FileRegion(NamedTuple):
    """One tensor's bytes in a data file."""

    file: DataFile
    offset: int
    size: int

    def blocks(self, block_size: int) -> Iterator[bytes]:
        """The bytes, a block at a time."""
        for start in range(0, self.size, block_size):
            yield self.file.read(self.offset + start, min(block_size, self.size - start))
