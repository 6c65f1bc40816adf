"""The encoded entries of one protobuf field."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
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
_SINGLE_FIELDS = ("f", "g", "i", "s", "sparse_tensor", "tp")
_MANY = 1 << 16


def _message(field: str) -> type[onnx.TensorProto | onnx.AttributeProto]:
    return onnx.TensorProto if field == STRING_DATA else onnx.AttributeProto


def field_number(field: str) -> int:
    """The number that protobuf writes for the field."""
    return int(_message(field).DESCRIPTOR.fields_by_name[field].number)


class Payload(Shared):
    """The contents of an attribute, apart from its name."""

    nbytes: int

    def pieces(self) -> wire.Pieces:
        """The encoded contents."""
        raise NotImplementedError

    @cached_property
    def digest(self) -> bytes:
        """A hash of the contents, which reads them all."""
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
        self.field = field
        self.blocks = tuple(blocks)
        self.count = count
        self.nbytes = sum(map(len, self.blocks))
        self.has_nan = has_nan
        self.largest = largest
        self.dense_type = dense_type

    def pieces(self) -> wire.Pieces:
        """The encoded records."""
        return [block if isinstance(block, bytes) else block.data for block in self.blocks]

    def fill(self, message: onnx.TensorProto | onnx.AttributeProto) -> None:
        """Parse the entries into a message that has none yet."""
        # protobuf's stubs do not know that it parses any buffer.
        blocks: list[Any] = self.pieces()
        # protobuf doubles a growing array and frees none of the old ones, which costs
        # more time and memory than the parsing. For packed floats it makes the room at once.
        if self.count > _MANY and self.field == "floats":
            blocks = [self._packed_floats().data]
        elif self.count > _MANY and self.field in ("strings", STRING_DATA):
            self._make_room(message)
        for block in blocks:
            message.MergeFromString(block)

    def _make_room(self, message: onnx.TensorProto | onnx.AttributeProto) -> None:
        """protobuf has no call to reserve room, but makes it for a list that it then refuses."""
        # It rounds the room up to a power of two, so a little over half is enough to ask for.
        half_the_room = 1 << ((self.count - 1).bit_length() - 1)
        with suppress(TypeError):
            getattr(message, self.field).extend([None] * (half_the_room + 1))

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
        if self.field in _SINGLE_FIELDS:
            return tuple(self._parsed())
        return tuple(self.entries())

    def entries(self) -> Iterator[Any]:
        """The entries of a list, parsed a block at a time."""
        return chain.from_iterable(self._parsed())

    def numbers(self) -> Array:
        """A field of floats or ints as an array."""
        dtype = np.float32 if self.field == "floats" else np.int64
        return np.fromiter(self.entries(), dtype, self.count)

    def string_at(self, position: int) -> bytes:
        """One entry of a field of strings, without a Python object for the others."""
        for entries in self._parsed():
            if position < len(entries):
                return bytes(entries[position])
            position -= len(entries)
        raise IndexError(position)
