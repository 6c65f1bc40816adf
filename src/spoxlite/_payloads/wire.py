"""Protobuf's wire format. A message is a run of (tag, length, bytes) records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

Buffer: TypeAlias = bytes | memoryview

LARGE = 1024
"""A payload of more bytes than this is known only by its type and length."""

VARINT, DELIMITED, FIXED32 = 0, 2, 5


class Stream:
    """Bytes of a known length that are produced only as they are written."""

    def __init__(self, size: int, blocks: Callable[[], Iterator[Buffer]]) -> None:
        self._size = size
        self.blocks = blocks

    def __len__(self) -> int:
        return self._size


Pieces: TypeAlias = list[Buffer | Stream]

_ONE_BYTE = [bytes([number]) for number in range(128)]


def varint(number: int) -> bytes:
    """An int64, seven bits to a byte."""
    if 0 <= number < 128:
        return _ONE_BYTE[number]
    number &= 2**64 - 1
    out = bytearray()
    while number >= 128:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
    return bytes(out)


def tag(field: int, wire_type: int) -> bytes:
    """What starts a record."""
    return varint(field << 3 | wire_type)


def integer(field: int, number: int) -> bytes:
    """The record of an int."""
    return tag(field, VARINT) + varint(number)


def delimited(field: int, data: bytes) -> bytes:
    """The record of bytes or of a message."""
    return varint(field << 3 | DELIMITED) + varint(len(data)) + data


def repeated(field: int, entries: Iterable[bytes]) -> bytes:
    """A record for each of these bytes or messages."""
    head = tag(field, DELIMITED)
    return b"".join([head + varint(len(entry)) + entry for entry in entries])


def text(field: int, string: str) -> bytes:
    """The record of a string."""
    return delimited(field, string.encode())


def size_of(pieces: Pieces) -> int:
    """How many bytes the pieces hold."""
    return sum(map(len, pieces))


def nested(field: int, pieces: Pieces) -> Pieces:
    """`pieces` as one length-delimited field."""
    return [tag(field, DELIMITED) + varint(size_of(pieces)), *pieces]


def buffers(pieces: Iterable[Buffer | Stream]) -> Iterator[Buffer]:
    """The pieces' bytes, a block at a time."""
    for piece in pieces:
        if isinstance(piece, Stream):
            yield from piece.blocks()
        else:
            yield piece


def around_stream(pieces: Pieces) -> tuple[bytes, bytes]:
    """The bytes before and after the one Stream among the pieces."""
    (position,) = (index for index, piece in enumerate(pieces) if isinstance(piece, Stream))
    return joined(pieces[:position]), joined(pieces[position + 1 :])


def joined(pieces: Pieces) -> bytes:
    """The pieces' bytes."""
    return b"".join(buffers(pieces))
