"""The contents of a tensor, wherever they lie."""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import onnx

from spoxlite._payloads import wire
from spoxlite._payloads.marks import MAPPED_MARK
from spoxlite._payloads.records import Payload, Records
from spoxlite._payloads.regions import FileRegion
from spoxlite._payloads.wire import Buffer, Pieces, Stream
from spoxlite._types.dtypes import (
    BITS,
    CODE_OF_DTYPE,
    FLOAT32,
    FLOAT64,
    INT64,
    STRING,
    Array,
    DType,
)
from spoxlite._types.kinds import Tensor, tensor

_BLOCK_BYTES = 8 << 20
_SAMPLED_RUNS, _SAMPLED_RUN = 8, 32
_SAMPLED_WHOLE = 4096
_MOST_PADDED = 1 << 24
_STRUCT_CODES = {FLOAT32: "f", FLOAT64: "d", INT64: "q"}
_FIELDS = onnx.TensorProto


class TensorData(Payload):
    """A dtype, a shape and a source that never changes.

    The source is a read-only array, encoded strings, or ONNX's raw bytes in memory
    or in a file. `doc` is the doc string that it has as an initializer. `is_mapped` says
    that it belongs in the data file, from where a runtime maps it.
    """

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        source: Array | Records | bytes | FileRegion,
        doc: str = "",
        is_mapped: bool = False,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.source = source
        self.doc = doc
        self.is_mapped = is_mapped
        self.type, self.size, self.nbytes = _measures(dtype, shape)
        if isinstance(source, Records):
            self.nbytes = source.nbytes

    def __reduce__(self) -> tuple[object, ...]:
        # An open file cannot travel, and an array would arrive writable.
        source = self.source if isinstance(self.source, Records) else self.raw()
        return TensorData, (self.dtype, self.shape, source, self.doc, self.is_mapped)

    def described(self, doc: str, is_mapped: bool) -> TensorData:
        """The same contents, with another `doc` and `is_mapped`."""
        if (doc, is_mapped) == (self.doc, self.is_mapped):
            return self
        return TensorData(self.dtype, self.shape, self.source, doc, is_mapped)

    @property
    def doc_in_file(self) -> str:
        """The doc string, which is also how a file marks a mapped weight."""
        return MAPPED_MARK if self.is_mapped else self.doc

    def raw_blocks(self) -> Iterator[Buffer]:
        """A numeric tensor's bytes as ONNX stores them, a block at a time."""
        source = self.source
        if isinstance(source, FileRegion):
            yield from source.blocks(_BLOCK_BYTES)
        elif isinstance(source, bytes):
            view = memoryview(source)
            for start in range(0, len(view), _BLOCK_BYTES):
                yield view[start : start + _BLOCK_BYTES]
        elif isinstance(source, np.ndarray) and BITS[self.dtype] < 8:
            step = _BLOCK_BYTES // 8
            for start in range(0, self.size, step):
                yield _pack_bits(source.flat[start : start + step], BITS[self.dtype])
        elif isinstance(source, np.ndarray):
            for part in _parts(source):
                part = np.ascontiguousarray(part, self.dtype).reshape(-1)
                yield _little_endian(part).view(np.uint8).data

    def sample(self) -> bytes:
        """A few runs of the bytes, for a cheap comparison. Empty for text and sub-byte dtypes."""
        if isinstance(self.source, Records) or BITS[self.dtype] < 8:
            return b""
        if self.nbytes <= _SAMPLED_WHOLE:
            return self.raw()
        last = self.size - _SAMPLED_RUN
        starts = (last * n // (_SAMPLED_RUNS - 1) for n in range(_SAMPLED_RUNS))
        return b"".join(self.entries(start, _SAMPLED_RUN).tobytes() for start in starts)

    def entries(self, start: int, count: int) -> Array:
        """Up to `count` numbers in C order, without reading the others.

        For a dtype that is narrower than a byte, `start` must be a multiple of 8.
        """
        source, count = self.source, min(count, self.size - start)
        assert not isinstance(source, Records)
        if isinstance(source, np.ndarray):
            return np.asarray(source.flat[start : start + count], self.dtype)
        if isinstance(source, bytes) and count == self.size:
            return _from_raw(source, self.dtype, count)
        offset, size = raw_size(self.dtype, start), raw_size(self.dtype, count)
        if isinstance(source, bytes):
            raw = source[offset : offset + size]
        else:
            raw = source.file.read(source.offset + offset, size)
        return _from_raw(raw, self.dtype, count)

    def numbers(self) -> tuple[float, ...]:
        """All entries as Python's numbers."""
        if isinstance(self.source, bytes) and (code := _STRUCT_CODES.get(self.dtype)):
            return struct.unpack(f"<{self.size}{code}", self.source)
        return tuple(self.entries(0, self.size).tolist())

    def raw(self) -> bytes:
        """A numeric tensor's bytes as ONNX stores them."""
        source = self.source
        if isinstance(source, bytes):
            return source
        if isinstance(source, np.ndarray) and BITS[self.dtype] >= 8:
            return _little_endian(np.asarray(source, self.dtype)).tobytes()
        return b"".join(self.raw_blocks())

    def array(self) -> Array:
        """The tensor as a read-only array."""
        if isinstance(self.source, np.ndarray):
            array = self.source.astype(self.dtype, copy=False)
        elif isinstance(self.source, Records):
            array = text_array([decoded(entry) for entry in self.source.decode()])
        else:
            array = _from_raw(self.raw(), self.dtype, self.size)
        return frozen(array).reshape(self.shape)

    def column(self) -> Iterable[object]:
        """The entries in C order, in a form that the encoders take."""
        return self.source.decode() if isinstance(self.source, Records) else self.array().ravel()

    def pieces(self, name: str | None = None, external: Pieces | None = None) -> Pieces:
        """A TensorProto. `external` holds the fields that stand in for the data."""
        head = b"".join(wire.integer(_FIELDS.DIMS_FIELD_NUMBER, dim) for dim in self.shape)
        head += wire.integer(_FIELDS.DATA_TYPE_FIELD_NUMBER, CODE_OF_DTYPE[self.dtype])
        label = b"" if name is None else wire.text(_FIELDS.NAME_FIELD_NUMBER, name)
        words = self.doc_in_file if label else ""
        doc = wire.text(_FIELDS.DOC_STRING_FIELD_NUMBER, words) if words else b""
        if isinstance(self.source, Records):
            return [head, *self.source.pieces(), label + doc]
        if external is not None:
            return [head + label + doc, *external]
        raw = Stream(self.nbytes, self.raw_blocks)
        return [head + label, *wire.nested(_FIELDS.RAW_DATA_FIELD_NUMBER, [raw]), doc]

    def fill(self, proto: onnx.TensorProto) -> None:
        """Copy the tensor into an empty proto."""
        proto.dims.extend(self.shape)
        proto.data_type = CODE_OF_DTYPE[self.dtype]
        if isinstance(self.source, Records):
            self.source.fill(proto)
        else:
            proto.raw_data = self.raw()


def raw_size(dtype: DType, count: int) -> int:
    """How many bytes ONNX stores for `count` numbers."""
    return (count * BITS[dtype] + 7) // 8


@lru_cache(maxsize=4096)
def _measures(dtype: DType, shape: tuple[int, ...]) -> tuple[Tensor, int, int]:
    """The type, and the counts of entries and bytes. Thousands of constants have a few types."""
    size = math.prod(shape)
    return tensor(dtype, shape), size, 0 if dtype == STRING else raw_size(dtype, size)


def held(array: Array) -> TensorData:
    """Our own array of numbers as a tensor, without a copy."""
    return TensorData(array.dtype, array.shape, frozen(array))


def copied(array: Array) -> TensorData:
    """A small array, not of a sub-byte dtype, as bytes, which cost less than freezing a copy."""
    return TensorData(array.dtype, array.shape, _little_endian(array).tobytes())


def frozen(array: Array) -> Array:
    """A view of our own array that nobody can make writable."""
    base: object = array
    while isinstance(base, np.ndarray):
        base.flags.writeable = False
        base = base.base
    return array.view()


def decoded(entry: bytes) -> str | bytes:
    """Text, unless a foreign model stored other bytes in a string."""
    try:
        return entry.decode()
    except UnicodeDecodeError:
        return entry


def text_array(strings: list[str | bytes]) -> Array:
    """An array of dtype str, which drops trailing NULs and pads each string to the longest.

    Where that would lose text or take far too much memory, an array of objects.
    """
    padded = len(strings) * max(map(len, strings), default=0)
    if padded > _MOST_PADDED and padded > 16 * sum(map(len, strings)):
        return np.array(strings, object)
    exact = all(isinstance(string, str) and not string.endswith("\0") for string in strings)
    return np.array(strings, str if exact else object)


def _little_endian(array: Array) -> Array:
    return array if sys.byteorder == "little" else array.byteswap()


def _from_raw(raw: bytes, dtype: DType, count: int) -> Array:
    if BITS[dtype] < 8:
        return _unpack_bits(raw, BITS[dtype], count).view(dtype)
    return _little_endian(np.frombuffer(raw, dtype))


def _parts(array: Array) -> Iterator[Array]:
    """Views of bounded size that cover `array` in C order, whatever its strides."""
    if array.nbytes <= _BLOCK_BYTES:
        yield array
    elif rows := _BLOCK_BYTES // (array.nbytes // len(array)):
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        for row in array:
            yield from _parts(row)


def _pack_bits(array: Array, bits: int) -> bytes:
    """Elements narrower than a byte form one bit stream, lowest bit first."""
    stream = np.unpackbits(array.view(np.uint8)[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(stream.ravel(), bitorder="little").tobytes()


def _unpack_bits(raw: bytes, bits: int, count: int) -> Array:
    stream = np.unpackbits(np.frombuffer(raw, np.uint8), count=bits * count, bitorder="little")
    return np.packbits(stream.reshape(count, bits), axis=1, bitorder="little").ravel()
