"""Bytes that stay in another model's external data file until they are written."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import nullcontext
from typing import BinaryIO, NamedTuple

from spoxlite.errors import ModelFileError


def _version(file: BinaryIO) -> tuple[int, int, int]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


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
        self.size = self._version[1]
        self._held = file if hold else None
        close = weakref.finalize(self, file.close)
        if not hold:
            close()

    def read(self, offset: int, size: int) -> bytes:
        with self._lock, nullcontext(self._held) if self._held else open(self.path, "rb") as file:
            if hasattr(os, "pread"):
                # Forked processes share the file's position.
                data = os.pread(file.fileno(), size, offset)
            else:
                file.seek(offset)
                data = file.read(size)
            if len(data) != size or _version(file) != self._version:
                raise ModelFileError(
                    f"{self.path} was changed after its model was inlined. Inline the model again."
                )
            return data


class FileRegion(NamedTuple):
    file: DataFile
    offset: int
    size: int

    def blocks(self, block_size: int) -> Iterator[bytes]:
        for start in range(0, self.size, block_size):
            yield self.file.read(self.offset + start, min(block_size, self.size - start))
