"""Users' scalars, nested lists, arrays and columns as tensors."""

from __future__ import annotations

import mmap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spoxlite._payloads.blocks import BadEntry, Block, PackedText, refused, wrong_length
from spoxlite._payloads.columns import blocks_of, consume, first_block, refuse_unordered, unmasked
from spoxlite._payloads.foreign import as_numpy, is_foreign_tensor
from spoxlite._payloads.frames import frame_blocks
from spoxlite._payloads.numbers import to_numbers
from spoxlite._payloads.records import STRING_DATA
from spoxlite._payloads.rows import unnested
from spoxlite._payloads.strings import encode_strings
from spoxlite._payloads.tensors import TensorData, copied, frozen
from spoxlite._payloads.times import as_microseconds
from spoxlite._types.dtypes import (
    BITS,
    BOOL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    INTEGERS,
    STRING,
    Array,
    DType,
    as_dtype,
)
from spoxlite._types.text import ErrorsOf
from spoxlite.errors import EntryError

_PYTHON_DTYPES: dict[type, DType] = {
    bool: BOOL,
    int: INT64,
    float: FLOAT64,
    complex: np.dtype(complex),
}
# How large a number of each class may be, to fit into each of these dtypes.
_PLAIN: dict[type | None, tuple[float, set[DType]]] = {
    int: (2**63, {INT64}),
    float: (3e38, {FLOAT32, FLOAT64}),
}
_SMALL = 1 << 16
_StaticShape: TypeAlias = tuple[int, ...]


class _Flat(NamedTuple):
    """A user's data with its nesting undone."""

    shape: _StaticShape | None
    """None for a column, whose length is known once it has been read."""
    entries: Array | list[object] | tuple[object, ...] | Iterator[Block]


def to_tensor(
    value: object,
    name: str,
    dtype: DType | None = None,
    *,
    exact: bool = True,
    hold: bool = False,
    times: bool = False,
) -> TensorData:
    """A snapshot of `value`, whose dtype is NumPy's choice unless it is given.

    With `exact`, a value that `dtype` cannot hold is refused; without, it is cast as
    NumPy casts. With `hold`, an array that cannot change is kept without a copy. With
    `times`, dates and times count as microseconds.
    """
    if isinstance(value, TensorData):
        return value
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        ready = _numbers_as_they_are(value, name, dtype, hold)
        if ready is not None:
            return ready
    if (plain := _plain_literal(value, dtype)) is not None:
        return copied(plain)
    value = as_numpy(value, name)
    if isinstance(value, Iterator) and not hasattr(value, "__array__"):
        value = list(value)
    shape, entries = _flatten(value, name)
    if isinstance(entries, np.ndarray):
        are_times = times and entries.dtype.kind in "Mm"
        if not are_times and (ready := _numbers_as_they_are(entries, name, dtype, hold)):
            return ready
        entries = entries.reshape(-1)
    blocks = entries if isinstance(entries, Iterator) else blocks_of(entries, name)
    if times:
        blocks = map(as_microseconds, blocks)
    if dtype is None:
        return _natural(blocks, shape, name)
    if not exact:
        return _numpy_cast(_natural(blocks, shape, name), dtype, value, name)
    if dtype == STRING:
        return _strings(blocks, shape, name)
    return _converted(blocks, dtype, shape, name)


def _plain_literal(value: object, dtype: DType | None) -> Array | None:
    """A few Python numbers that are sure to fit, which is what most literals are."""
    entries = value if type(value) is list or type(value) is tuple else (value,)
    kind = type(entries[0]) if 0 < len(entries) <= 8 else None
    if kind not in _PLAIN:
        return None
    limit, dtypes = _PLAIN[kind]
    for entry in entries:
        if type(entry) is not kind or not -limit < entry < limit:
            return None
    return np.array(value, dtype) if dtype is None or dtype in dtypes else None


def _numbers_as_they_are(
    array: Array, name: str, dtype: DType | None, hold: bool
) -> TensorData | None:
    """An array that needs no conversion, or else None."""
    if array.dtype.kind in "OSTU":
        return None
    if dtype is None:
        dtype = _dtype_of(array, name)
    elif dtype != array.dtype.newbyteorder("="):
        return None
    if hold and _is_immutable(array):
        return TensorData(dtype, array.shape, array.view())
    if array.nbytes <= _SMALL and BITS[dtype] >= 8:
        return copied(np.asarray(array, dtype))
    return TensorData(dtype, array.shape, frozen(np.array(array, dtype, order="C")))


def _flatten(value: object, name: str) -> _Flat:
    if isinstance(value, str | bytes):
        return _Flat((), [value])
    if isinstance(value, list | tuple):
        if value and is_foreign_tensor(value[0]):
            value = [as_numpy(row, name) for row in value]
        is_column = not value or not is_nested(value[0])
        return _Flat(None, value) if is_column else flatten_rows(value, name)
    refuse_unordered(value, name)
    if frame_blocks(value) is not None:
        return _flatten_column(value, name)
    if hasattr(value, "__array__") or isinstance(value, memoryview):
        array = np.asanyarray(value)
        try:
            array = unmasked(array)
        except BadEntry as bad:
            raise bad.at(name, 0, array.shape) from None
        if array.dtype.kind == "O" and array.ndim and _holds_rows(array.flat[:1]):
            return _flatten(array.tolist(), name)
        return _Flat(array.shape, array)
    if isinstance(value, range):
        return _Flat(None, blocks_of(value, name))
    if isinstance(value, Iterable) and hasattr(value, "__len__"):
        return _flatten(list(value), name)
    return _Flat((), [value])


def _flatten_column(column: object, name: str) -> _Flat:
    shape, column = unnested(column, name)
    blocks = blocks_of(column, name)
    first = first_block(blocks, name, shape)
    blocks = chain([first], blocks)
    if not _holds_rows(first):
        return _Flat(shape, blocks)
    rows: list[object] = []
    consume(blocks, name, rows.extend, shape)
    inner_shape, entries = _flatten(rows, name)
    return _Flat((*shape, *(inner_shape or ())[1:]), entries)


def _holds_rows(block: Block) -> bool:
    return not isinstance(block, PackedText) and len(block) > 0 and is_nested(block[0])


def is_nested(entry: object) -> bool:
    """Whether an entry is a row."""
    return hasattr(entry, "__len__") and (
        isinstance(entry, list | tuple | range) or getattr(entry, "ndim", 0) > 0
    )


def flatten_rows(nested: Iterable[object], name: str) -> _Flat:
    """Rows of one length, nested to any depth, as their shape and their entries."""
    rows: list[Any] = list(nested)
    shape = [len(rows)]
    while rows and is_nested(rows[0]):
        width = len(rows[0])
        for position, row in enumerate(rows):
            if not is_nested(row):
                raise refused(position, row, ", not a row.").at(name, 0, tuple(shape))
            if len(row) != width:
                raise wrong_length(position, len(row), width).at(name, 0, tuple(shape))
            if type(row) is not list and frame_blocks(row) is not None:
                # Only to refuse a null, which iterating may turn into NaN.
                consume(blocks_of(row, name), f"{name}[{position}]", lambda block: None)
        if _can_stack(rows):
            stacked = np.stack(rows).reshape(*shape, *rows[0].shape)
            return _Flat(stacked.shape, stacked)
        shape.append(width)
        rows = list(chain.from_iterable(rows))
    return _Flat(tuple(shape), rows)


def _can_stack(rows: list[Any]) -> bool:
    if set(map(type, rows)) != {np.ndarray} or len({row.shape for row in rows}) > 1:
        return False
    # Objects may be rows again. Beside other kinds, NumPy rounds integers or turns them into text.
    kinds = {row.dtype.kind for row in rows}
    return "O" not in kinds and len(kinds) == 1


def _is_immutable(array: Array) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, np.ndarray):
            is_read_only, owner = not owner.flags.writeable, owner.base
        else:
            is_read_only, owner = owner.readonly, owner.obj
        if not is_read_only:
            return False
    if isinstance(owner, mmap.mmap):
        return memoryview(owner).readonly
    return owner is None or isinstance(owner, bytes)


def _dtype_of(array: Array, name: str) -> DType:
    with ErrorsOf(name):
        return as_dtype(array.dtype)


def is_text(block: Block) -> bool:
    """Whether a column that starts with this block is one of strings."""
    if isinstance(block, PackedText):
        return True
    if isinstance(block, np.ndarray) and block.dtype.kind != "O":
        return block.dtype.kind in "STU"
    # A gap may come before the first string.
    return any(issubclass(kind, str | bytes) for kind in set(map(type, block[:64])))


def _natural(blocks: Iterator[Block], shape: _StaticShape | None, name: str) -> TensorData:
    """A tensor of the dtype that NumPy would choose."""
    first = first_block(blocks, name, shape)
    blocks = chain([first], blocks)
    if is_text(first):
        return _strings(blocks, shape, name)
    parts = []
    if isinstance(first, np.ndarray) and first.dtype.kind != "O":
        # An empty column has nothing else to carry its dtype.
        parts.append(first[:0])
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
        # Only to refuse what is no number.
        to_numbers(block, np.dtype(complex))
    array = np.array(list(block))
    if array.dtype.kind == "O":
        return to_numbers(block, FLOAT64)
    if array.ndim != 1:
        raise refused(0, block[0], ", not a number.")
    return array


def _strings(blocks: Iterable[Block], shape: _StaticShape | None, name: str) -> TensorData:
    records = encode_strings(blocks, STRING_DATA, name, shape)
    return TensorData(STRING, (records.count,) if shape is None else shape, records)


def _converted(
    blocks: Iterable[Block], dtype: DType, shape: _StaticShape | None, name: str
) -> TensorData:
    parts: list[Array] = []
    consume(blocks, name, lambda block: parts.append(to_numbers(block, dtype)), shape)
    return _numbers(parts, dtype, shape)


def _numbers(parts: list[Array], dtype: DType, shape: _StaticShape | None) -> TensorData:
    flat = np.concatenate(parts or [np.empty(0, dtype)], dtype=dtype, casting="unsafe")
    array = frozen(flat).reshape(flat.shape if shape is None else shape)
    return TensorData(dtype, array.shape, array)


def may_be_rounded(array: Array) -> bool:
    """Whether NumPy's choice of dtype may have changed whole Decimals, or ints beside a float."""
    return bool(array.dtype == FLOAT64 and np.abs(array).max(initial=0) >= 2**53)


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
    if dtype in INTEGERS and may_be_rounded(array):
        with suppress(EntryError):
            return to_tensor(original, name, dtype)
    if dtype == BOOL or (hasattr(original, "__array__") and dtype not in FLOATS):
        return TensorData(dtype, data.shape, frozen(array.astype(dtype)))
    if dtype not in FLOATS and data.dtype.kind == "f" and dtype.kind != "c":
        array = np.trunc(array)
    return _converted(blocks_of(array.reshape(-1), name), dtype, data.shape, name)
