"""Users' scalars, nested lists, arrays and columns as tensors."""

from __future__ import annotations

import mmap
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from spoxlite._payloads.blocks import BLOCK, BadEntry, Block, PackedText, refused
from spoxlite._payloads.columns import blocks_of, consume, refuse_unordered, unmasked
from spoxlite._payloads.frames import frame_blocks
from spoxlite._payloads.numbers import to_numbers
from spoxlite._payloads.records import STRING_DATA
from spoxlite._payloads.strings import encode_strings
from spoxlite._payloads.tensors import TensorData, frozen
from spoxlite._types.dtypes import (
    BOOL,
    CODE_OF_DTYPE,
    FLOAT64,
    FLOATS,
    INT64,
    STRING,
    Array,
    DType,
    as_dtype,
)
from spoxlite._types.recent import Recent
from spoxlite.errors import BadTypeError, BadValueError, EntryError

_PYTHON_DTYPES: dict[type, DType] = {
    bool: BOOL,
    int: INT64,
    float: FLOAT64,
    complex: np.dtype(complex),
}
_LITERALS: Recent[TensorData] = Recent()


def to_tensor(
    value: Any, name: str, dtype: DType | None = None, *, exact: bool = True, hold: bool = False
) -> TensorData:
    """A snapshot of `value`, whose dtype is NumPy's choice unless it is given.

    With `exact`, a value that `dtype` cannot hold is refused; without, it is cast as
    NumPy casts. With `hold`, an array that cannot change is kept without a copy.
    """
    if isinstance(value, TensorData):
        return value
    entries = value if type(value) in (list, tuple) else (value,)
    if len(entries) <= 8 and all(
        type(e) is float or (type(e) is int and abs(e) <= 2**64) for e in entries
    ):
        # Graphs repeat a few literals. Their text tells 1 from 1.0, and 0.0 from -0.0.
        key = (repr(value), None if dtype is None else CODE_OF_DTYPE[dtype], exact)
        return _LITERALS.get(key) or _LITERALS.keep(key, _snapshot(value, name, dtype, exact, hold))
    return _snapshot(value, name, dtype, exact, hold)


def _snapshot(value: Any, name: str, dtype: DType | None, exact: bool, hold: bool) -> TensorData:
    shape, source = _flatten(value, name)
    if isinstance(source, np.ndarray) and source.dtype.kind not in "OSTU":
        own = _dtype_of(source, name) if dtype is None else source.dtype.newbyteorder("=")
        if dtype is None or own == dtype:
            held = source.view() if hold and _is_immutable(source) else None
            kept = frozen(np.array(source, own, order="C")) if held is None else held
            return TensorData(own if dtype is None else dtype, source.shape, kept)
    flat = source.reshape(-1) if isinstance(source, np.ndarray) else source
    blocks = flat if isinstance(flat, Iterator) else blocks_of(flat, name)
    if dtype is None or not exact:
        natural = _natural(blocks, shape, name)
        return natural if dtype is None else _numpy_cast(natural, dtype, value, name)
    if dtype == STRING:
        return _strings(blocks, shape, name)
    parts: list[Array] = []
    consume(blocks, name, lambda block: parts.append(to_numbers(block, dtype)), shape)
    return _numbers(parts, dtype, shape)


def _flatten(
    value: Any, name: str
) -> tuple[tuple[int, ...] | None, Array | list[Any] | tuple[Any, ...] | Iterator[Block]]:
    """The shape, or None for a column of any length, and the entries."""
    if isinstance(value, str | bytes):
        return (), [value]
    if isinstance(value, list | tuple):
        if not value or not _is_nested(value[0]):
            return None, value
        return _flatten_rows(value, name)
    refuse_unordered(value, name)
    if (blocks := frame_blocks(value)) is not None:
        return None, blocks
    if hasattr(value, "__array__") or isinstance(value, memoryview):
        array = np.asanyarray(value)
        try:
            return array.shape, unmasked(array)
        except BadEntry as bad:
            raise bad.at(name, 0, array.shape) from None
    if isinstance(value, range):
        return None, blocks_of(value, name)
    if isinstance(value, Iterable) and hasattr(value, "__len__") | isinstance(value, Iterator):
        return _flatten(list(value), name)
    return (), [value]


def _is_nested(entry: object) -> bool:
    return isinstance(entry, list | tuple | range) or getattr(entry, "ndim", 0) > 0


def _flatten_rows(rows: Any, name: str) -> tuple[tuple[int, ...], Array | list[Any]]:
    shape = [len(rows)]
    while len(rows) and _is_nested(rows[0]):
        if not all(_is_nested(row) and len(row) == len(rows[0]) for row in rows):
            raise BadValueError(f"{name} has rows of different lengths.")
        if {type(row) for row in rows} == {np.ndarray} and len({r.shape for r in rows}) == 1:
            stacked = np.stack(rows).reshape(*shape, *rows[0].shape)
            return stacked.shape, stacked
        shape.append(len(rows[0]))
        rows = list(chain.from_iterable(rows))
    return tuple(shape), rows


def _is_immutable(array: Array) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        if owner.flags.writeable if isinstance(owner, np.ndarray) else not owner.readonly:
            return False
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap):
        return memoryview(owner).readonly
    return owner is None or isinstance(owner, bytes)


def _dtype_of(array: Array, name: str) -> DType:
    try:
        return as_dtype(array.dtype)
    except BadTypeError as error:
        raise BadTypeError(f"{name}: {error}") from None


def _is_text(block: Block) -> bool:
    if isinstance(block, PackedText):
        return True
    if isinstance(block, np.ndarray) and block.dtype.kind != "O":
        return block.dtype.kind in "STU"
    # A gap may come before the first string.
    return any(issubclass(kind, str | bytes) for kind in set(map(type, block[:64])))


def _natural(blocks: Iterator[Block], shape: tuple[int, ...] | None, name: str) -> TensorData:
    """A tensor of the dtype that NumPy would choose."""
    try:
        first = next(blocks, [])
    except BadEntry as bad:
        raise bad.at(name, 0, shape) from None
    blocks = chain([first], blocks)
    if _is_text(first):
        return _strings(blocks, shape, name)
    parts = [first] if isinstance(first, np.ndarray) and first.dtype.kind != "O" else []
    parts = [part[:0] for part in parts]
    consume(blocks, name, lambda block: parts.append(_natural_numbers(block)), shape)
    dtypes = {_dtype_of(part, name) for part in parts} or {FLOAT64}
    if dtypes == {INT64, np.dtype(np.uint64)}:
        if any(part.dtype == INT64 and (part < 0).any() for part in parts):
            raise EntryError(f"{name} has negative ints and ints past int64. No dtype holds both.")
        dtypes.remove(INT64)
    return _numbers(parts, as_dtype(np.result_type(*dtypes)), shape)


def _natural_numbers(block: Block) -> Array:
    if isinstance(block, PackedText):
        return to_numbers(block, FLOAT64)
    if isinstance(block, np.ndarray) and block.dtype.kind != "O":
        return block
    kinds = set(map(type, block))
    if kinds <= _PYTHON_DTYPES.keys():
        dtype = np.result_type(*map(_PYTHON_DTYPES.__getitem__, kinds))
        try:
            return to_numbers(block, dtype)
        except BadEntry:
            if dtype != INT64 or min(block) < 0:
                raise
            return to_numbers(block, np.dtype(np.uint64))
    if not all(issubclass(kind, (*_PYTHON_DTYPES, np.number, np.bool_)) for kind in kinds):
        to_numbers(block, np.dtype(complex))
    array = np.array(list(block))
    if array.dtype.kind == "O":
        return to_numbers(block, FLOAT64)
    if array.ndim != 1:
        raise refused(0, block[0], ", not a number.")
    return array


def _strings(blocks: Iterable[Block], shape: tuple[int, ...] | None, name: str) -> TensorData:
    records = encode_strings(blocks, STRING_DATA, name, shape)
    return TensorData(STRING, (records.count,) if shape is None else shape, records)


def _numbers(parts: list[Array], dtype: DType, shape: tuple[int, ...] | None) -> TensorData:
    flat = np.concatenate(parts or [np.empty(0, dtype)], dtype=dtype, casting="unsafe")
    array = frozen(flat).reshape(flat.shape if shape is None else shape)
    return TensorData(dtype, array.shape, array)


def _numpy_cast(data: TensorData, dtype: DType, original: object, name: str) -> TensorData:
    """Cast as `np.array(original, dtype)` does, but refuse a float that would overflow."""
    if data.dtype == dtype:
        return data
    array = data.array()
    if STRING in (dtype, data.dtype):
        try:
            return to_tensor(array.astype(dtype), name)
        except (ValueError, OverflowError):
            raise EntryError(f"{name} has text that is no {dtype}.") from None
    if dtype == BOOL or (hasattr(original, "__array__") and dtype not in FLOATS):
        return TensorData(dtype, data.shape, frozen(array.astype(dtype)))
    if dtype not in FLOATS and data.dtype.kind == "f" and dtype.kind != "c":
        array = np.trunc(array)
    flat, parts = array.reshape(-1), []
    blocks = (flat[start : start + BLOCK] for start in range(0, len(flat), BLOCK))
    consume(blocks, name, lambda block: parts.append(to_numbers(block, dtype)), data.shape)
    return _numbers(parts, dtype, data.shape)
