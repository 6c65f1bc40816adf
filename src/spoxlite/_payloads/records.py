"""The encoded entries of one protobuf field."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from spoxlite._payloads import wire
from spoxlite._types.dtypes import Array
from spoxlite._types.kinds import Tensor
from spoxlite._types.shared import Shared

# Only TensorProto has a field of this name. Every other field is AttributeProto's.
STRING_DATA = "string_data"
FLOAT_RECORD = np.dtype([("tag", "u1"), ("value", "<f4")])
_MANY = 1 << 16
_SLAB = 8 << 20


def _message(field: str) -> Any:
    return onnx.TensorProto if field == STRING_DATA else onnx.AttributeProto


def field_number(field: str) -> int:
    return int(_message(field).DESCRIPTOR.fields_by_name[field].number)


class Payload(Shared):
    """The contents of an attribute, apart from its name."""

    nbytes: int

    def pieces(self) -> wire.Pieces:
        raise NotImplementedError

    @cached_property
    def digest(self) -> bytes:
        import hashlib  # Rarely needed, and slow to import.

        state = hashlib.sha256()
        for block in wire.buffers(self.pieces()):
            state.update(block)
        return state.digest()


class Records(Payload):
    """`count` entries of `field`. Each block holds whole records, so it parses alone.

    What later layers must know of a table is noted here as it is encoded: whether
    floats hold a NaN, the largest of ints, and the dense type of a sparse tensor.
    """

    def __init__(
        self,
        field: str,
        blocks: Iterable[bytes | Array],
        count: int,
        *,
        has_nan: bool = False,
        largest: int | None = None,
        dense_type: Tensor | None = None,
    ) -> None:
        self.field, self.blocks, self.count = field, tuple(blocks), count
        self.nbytes = sum(map(len, self.blocks))
        self.has_nan, self.largest, self.dense_type = has_nan, largest, dense_type

    def pieces(self) -> wire.Pieces:
        return [block if isinstance(block, bytes) else block.data for block in self.blocks]

    def fill(self, message: Any) -> None:
        """Parse the entries into a message that has none yet."""
        blocks: list[Any] = self.pieces()
        # protobuf doubles a growing array and frees none of the old ones, which costs
        # more time and memory than the parsing. It makes the room at once for packed
        # floats, and for a list that it is asked to append, even if it then refuses it.
        if self.count > _MANY and self.field == "floats":
            blocks = [self._packed_floats().data]
        elif self.count > _MANY and self.field in ("strings", STRING_DATA):
            # It rounds the room up to a power of two.
            below = 1 << (self.count - 1).bit_length() - 1
            with suppress(TypeError):
                getattr(message, self.field).extend([None] * (below + 1))
        for block in blocks:
            message.MergeFromString(block)

    def _packed_floats(self) -> Array:
        head = wire.tag(field_number("floats"), wire.DELIMITED) + wire.varint(4 * self.count)
        packed = np.empty(len(head) + 4 * self.count, np.uint8)
        packed[: len(head)] = list(head)
        runs = [np.frombuffer(block, FLOAT_RECORD)["value"] for block in self.blocks]
        np.concatenate(runs, out=packed[len(head) :].view("<f4"))
        return packed

    def _parsed(self) -> Iterator[Any]:
        for block in self.blocks:
            yield getattr(_message(self.field).FromString(bytes(block)), self.field)

    def decode(self) -> tuple[Any, ...]:
        """The entries as protobuf gives them: strings are bytes."""
        if len(self.field) <= 2 or self.field == "sparse_tensor":
            return tuple(self._parsed())
        return tuple(entry for entries in self._parsed() for entry in entries)

    def numbers(self) -> Array:
        """A field of floats or ints as an array."""
        dtype = np.float32 if self.field == "floats" else np.int64
        return np.concatenate([np.fromiter(run, dtype, len(run)) for run in self._parsed()])

    def entry(self, position: int) -> Any:
        """One entry of a repeated field, without a Python object for the others."""
        for entries in self._parsed():
            if position < len(entries):
                return entries[position]
            position -= len(entries)
        raise IndexError(position)


class Slabs:
    """Gathers small blocks into large buffers.

    Fresh memory costs page faults. NumPy asks for huge pages from 4 MiB up, which spares
    most of them, and a second thread takes the rest by touching the next buffer early.
    """

    def __init__(self) -> None:
        self._done: list[Array] = []
        self._slab: Array = np.empty(0, np.uint8)
        self._next: tuple[Array, threading.Thread] | None = None
        self._used = self._total = 0

    def take(self, size: int) -> Array:
        """Room for the next `size` bytes."""
        if self._used + size > len(self._slab):
            self._done, self._used = self.blocks(), 0
            is_large = self._total >= _SLAB // 8 and size <= _SLAB // 4
            self._slab = self._fresh() if is_large else np.empty(size, np.uint8)
        self._used += size
        self._total += size
        return self._slab[self._used - size : self._used]

    def _fresh(self) -> Array:
        if self._next is None:
            slab = np.empty(_SLAB, np.uint8)
        else:
            slab, toucher = self._next
            toucher.join()
        if self._total >= 2 * _SLAB:
            following = np.empty(_SLAB, np.uint8)
            self._next = following, threading.Thread(target=following[::4096].fill, args=(0,))
            self._next[1].start()
        return slab

    def add(self, block: Array) -> None:
        self.take(len(block))[:] = block

    def blocks(self) -> list[Array]:
        last = self._slab[: self._used]
        last.flags.writeable = False
        return [*self._done, last] if self._used else self._done
