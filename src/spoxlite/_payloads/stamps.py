"""The stamp that ties a model to its data file. docs/export.md has the format.

A stamp is a digest of all tensors in a data file. The file starts with it, and the model repeats
it wherever it names the file, so `load` compares the two and need not read the tensors.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Iterator

from spoxlite._payloads.marks import DATA_FILE_MARK
from spoxlite._payloads.wire import Buffer

STAMP_SIZE = 16
HEADER_SIZE = STAMP_SIZE + len(DATA_FILE_MARK)

STAMP_FIELD = 7001
"""A protobuf field of our own in a tensor's `location` entry. Other tools pass over it, and drop
it when they move the tensor. A key would not do: onnxruntime refuses keys that it does not
know, and `checksum` means the SHA-1 of the whole file."""


class Stamper:
    """Sums tensors on their way to or from a file. Of the standard library's
    hashes, only CRC-32 is much faster than a disk, so SHA-256 merely joins the sums."""

    def __init__(self) -> None:
        import hashlib  # Slow to import.

        self._state = hashlib.sha256()

    def summing(self, blocks: Iterable[Buffer]) -> Iterator[Buffer]:
        """The blocks of one tensor, which is part of the stamp once all have passed."""
        size = crc = 0
        for block in blocks:
            size, crc = size + len(block), zlib.crc32(block, crc)
            yield block
        self._state.update(struct.pack("<QI", size, crc))

    def stamp(self) -> bytes:
        """The stamp of the tensors so far."""
        return self._state.digest()[:STAMP_SIZE]


def stamp_of(tensor: bytes) -> bytes:
    """The stamp of a file that holds only this tensor."""
    stamper = Stamper()
    list(stamper.summing([tensor]))
    return stamper.stamp()
