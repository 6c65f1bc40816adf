"""Protobuf's wire format. A message is a run of (tag, length, bytes) records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeAlias

Buffer: TypeAlias = bytes | memoryview

LARGE = 1024
"""A payload of more bytes than this is known only by its type and length."""

VARINT, DELIMITED, FIXED32 = 0, 2, 5


class Stream:
    """Bytes of a known length that are produced only as they are written."""

    def __init__(self, size: int, blocks: Callable[[], Iterator[Buffer]]) -> None:
        self._size, self.blocks = size, blocks

    def __len__(self) -> int:
        return self._size


Pieces: TypeAlias = list[Buffer | Stream]

_ONE_BYTE = [bytes([number]) for number in range(128)]


def varint(number: int) -> bytes:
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
    return varint(field << 3 | wire_type)


def integer(field: int, number: int) -> bytes:
    return tag(field, VARINT) + varint(number)


def delimited(field: int, data: bytes) -> bytes:
    return varint(field << 3 | DELIMITED) + varint(len(data)) + data


def repeated(field: int, entries: Iterable[bytes]) -> bytes:
    short = _short_headers(field)
    return b"".join([short[len(e)] + e if len(e) < 128 else delimited(field, e) for e in entries])


@cache
def _short_headers(field: int) -> list[bytes]:
    return [tag(field, DELIMITED) + length for length in _ONE_BYTE]


def text(field: int, string: str) -> bytes:
    return delimited(field, string.encode())


def size_of(pieces: Pieces) -> int:
    return sum(map(len, pieces))


def nested(field: int, pieces: Pieces) -> Pieces:
    """`pieces` as one length-delimited field."""
    return [tag(field, DELIMITED) + varint(size_of(pieces)), *pieces]


def buffers(pieces: Iterable[Buffer | Stream]) -> Iterator[Buffer]:
    for piece in pieces:
        if isinstance(piece, Stream):
            yield from piece.blocks()
        else:
            yield piece


def joined(pieces: Pieces) -> bytes:
    return b"".join(buffers(pieces))
