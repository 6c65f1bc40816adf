"""Large buffers for the bytes of a long column."""

from __future__ import annotations

import mmap
import threading

import numpy as np

from spoxlite._types.dtypes import Array

_SLAB = 8 << 20


class _TouchedSlab:
    """A buffer whose pages a second thread brings into memory."""

    def __init__(self) -> None:
        self._slab: Array = np.empty(_SLAB, np.uint8)
        one_byte_a_page = self._slab[:: mmap.PAGESIZE]
        self._thread = threading.Thread(target=one_byte_a_page.fill, args=(0,))
        self._thread.start()

    def wait(self) -> Array:
        self._thread.join()
        return self._slab


class Slabs:
    """Gathers small blocks into large buffers.

    Fresh memory costs page faults. NumPy asks for huge pages from 4 MiB up, which spares
    most of them, and a second thread takes the rest by touching the next buffer early.
    """

    def __init__(self) -> None:
        self._done: list[Array] = []
        self._slab: Array = np.empty(0, np.uint8)
        self._used = 0
        self._total = 0
        self._next: _TouchedSlab | None = None

    def take(self, size: int) -> Array:
        """Room for the next `size` bytes."""
        if self._used + size > len(self._slab):
            self._done = self.blocks()
            # A short column gets no more room than it needs.
            fills_a_slab = self._total >= _SLAB // 8 and size <= _SLAB // 4
            self._slab = self._fresh_slab() if fills_a_slab else np.empty(size, np.uint8)
            self._used = 0
        self._used += size
        self._total += size
        return self._slab[self._used - size : self._used]

    def _fresh_slab(self) -> Array:
        slab = np.empty(_SLAB, np.uint8) if self._next is None else self._next.wait()
        if self._total >= 2 * _SLAB:
            self._next = _TouchedSlab()
        return slab

    def add(self, block: Array) -> None:
        """Copy a block in."""
        self.take(len(block))[:] = block

    def joined(self) -> Array:
        """A copy of all that was written."""
        return np.concatenate([np.empty(0, np.uint8), *self.blocks()])

    def blocks(self) -> list[Array]:
        """All that was written, read-only."""
        last = self._slab[: self._used]
        last.flags.writeable = False
        return [*self._done, last] if self._used else self._done
