"""The room that folded tensors take, in the file and in memory."""

from __future__ import annotations

import tempfile
import threading
import weakref

from spoxlite._payloads import wire
from spoxlite._payloads.regions import DataFile, FileRegion, read_at
from spoxlite._payloads.tensors import TensorData, copied, held
from spoxlite._types.dtypes import Array

MOST_READ = 24 << 20
"""The bytes that one fold may read. It holds a few copies of them for a moment."""

_MOST_HELD = 16 << 20
_BYTES_OF_A_NODE = 64


class Growth:
    """Decides on the folds that store more than they free.

    They wait until nothing else is left to do, and are then made all or none. Taking just those
    that fit would leave some for a second `simplify`.
    """

    def __init__(self, weight_bytes: int) -> None:
        self._budget = 1024 + weight_bytes // 100
        self._asked = self._granted = 0
        self._was_generous = False

    def allows(self, added: int) -> bool:
        """Whether a fold may add so many bytes now."""
        if added <= _BYTES_OF_A_NODE:
            return True
        if added <= self._granted:
            self._granted -= added
            self._budget -= added
            return True
        if added <= self._budget:
            self._asked += added
        return False

    def next_sweep(self, *, is_settled: bool) -> bool:
        """Whether the next sweep may make the folds that this one had to put off."""
        # If the last grant changed nothing, those folds fail for another reason.
        is_due = is_settled and not self._was_generous and self._asked <= self._budget
        self._granted, self._asked = self._asked if is_due else 0, 0
        self._was_generous = self._granted > 0
        return self._was_generous


class _ScratchFile(DataFile):
    """A temporary file that grows, and lasts as long as any of its regions."""

    def __init__(self) -> None:
        self.path, self.size = "a temporary file", 0
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, data: TensorData) -> FileRegion:
        with self._lock:
            self._file.seek(self.size)
            self._file.writelines(data.raw_blocks())
            self._file.flush()
            self.size += data.nbytes
            return FileRegion(self, self.size - data.nbytes, data.nbytes)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            return read_at(self._file, offset, size)


class Store:
    """Holds the first folded tensors in memory, and the rest in a temporary file."""

    def __init__(self) -> None:
        self._held = 0
        self._scratch: _ScratchFile | None = None

    def keep(self, array: Array) -> TensorData:
        """The array as a tensor. Nobody may write to it afterwards."""
        if array.nbytes <= wire.LARGE:
            return copied(array)
        if self._held + array.nbytes <= _MOST_HELD:
            self._held += array.nbytes
            return held(array)
        self._scratch = self._scratch or _ScratchFile()
        return TensorData(array.dtype, array.shape, self._scratch.append(held(array)))
