"""Numbers: checked conversion to a dtype, and repeated fields of floats and ints."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from spoxlite._payloads.blocks import BadEntry, Block, PackedText, refused
from spoxlite._payloads.columns import consume
from spoxlite._payloads.records import FLOAT_RECORD, Records, field_number
from spoxlite._payloads.slabs import Slabs
from spoxlite._payloads.wire import FIXED32, VARINT, varint
from spoxlite._types.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    INTEGERS,
    Array,
    DType,
    integer_range,
)

_ALL_FIT = np.array(True)


def to_numbers(block: Block, dtype: DType) -> Array:
    """A block as `dtype`. A float may round; nothing else may change."""
    if isinstance(block, PackedText):
        first = block.data[: block.lengths[0]].tobytes().decode(errors="replace")
        raise refused(0, first, ", not a number.")
    if isinstance(block, np.ndarray):
        if block.dtype.kind in "biufc" or block.dtype in FLOATS or block.dtype in INTEGERS:
            return _cast(block, dtype)
        if block.dtype.kind != "O":
            raise refused(0, str(block[0]), ", not a number.")
        block = block.tolist()
    return _cast(_gather(block, dtype), dtype)


def _is_whole(dtype: DType) -> bool:
    return dtype in INTEGERS or dtype == BOOL


def _gather(entries: Sequence[object], dtype: DType) -> Array:
    """Python objects as an array that is wide enough to lose nothing."""
    letter = "d"
    if _is_whole(dtype):
        letter = "Q" if dtype == np.uint64 else "q"
    try:
        # This is the fastest way that also refuses text and None.
        array = np.frombuffer(struct.Struct(f"{len(entries)}{letter}").pack(*entries), letter)
    except (struct.error, TypeError, OverflowError, Warning):
        pass
    else:
        # A masked entry turns into NaN, and a NumPy complex into its real part.
        is_suspect = letter == "d" and (dtype.kind == "c" or np.isnan(array.min()))
        if not is_suspect or set(map(type, entries)) <= {float, int, np.float32, np.float64}:
            return array
    checked = [_number(entry, dtype, position) for position, entry in enumerate(entries)]
    return np.array(checked, complex if dtype.kind == "c" else letter)


def _cannot_hold(position: int, entry: object, dtype: DType) -> BadEntry:
    return refused(position, entry, f", which {dtype} cannot hold.")


def _number(entry: object, dtype: DType, position: int) -> complex:
    if isinstance(entry, np.generic) or (type(entry) is np.ndarray and entry.ndim == 0):
        entry = entry.item()
    if not isinstance(entry, numbers.Number):
        raise refused(position, entry, ", not a number.")
    number: Any = entry
    try:
        if not _is_whole(dtype):
            return complex(number) if dtype.kind == "c" else float(number)
        low, high = integer_range(dtype)
        if int(number) == number and low <= number <= high:
            return int(number)
    except (TypeError, ValueError, OverflowError):
        pass
    raise _cannot_hold(position, entry, dtype)


def _cast(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype or not array.size:
        return array.astype(dtype, copy=False)
    if array.dtype.kind not in "biufc" or (array.dtype in FLOATS and array.itemsize < 4):
        array = array.astype(INT64 if array.dtype in INTEGERS else FLOAT64)
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise _cannot_hold(0, array[0], dtype)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if _is_whole(dtype):
            fits = _fits_whole(array, dtype)
        elif dtype.itemsize > 1:
            fits = _fits_float(array, converted)
        else:
            fits = _fits_narrow_float(array, converted)
    if not fits.all():
        position = int(fits.argmin())
        raise _cannot_hold(position, array[position], dtype)
    return converted


def _fits_whole(array: Array, dtype: DType) -> Array:
    low, high = integer_range(dtype)
    if array.dtype.kind == "f":
        # As a float, the highest integer may round up.
        return np.asarray((array >= low) & (array < float(high + 1)) & (array == np.floor(array)))
    if low <= int(array.min()) and int(array.max()) <= high:
        return _ALL_FIT
    return (array >= low) & (array <= high)


def _fits_float(array: Array, converted: Array) -> Array:
    is_finite: Array = np.isfinite(converted)
    return is_finite if is_finite.all() else is_finite | ~np.isfinite(array)


def _fits_narrow_float(array: Array, converted: Array) -> Array:
    """The narrowest floats saturate, or turn what they cannot hold into NaN."""
    back = converted.astype(FLOAT64)
    largest = float(ml_dtypes.finfo(converted.dtype).max)  # type: ignore[no-untyped-call]
    is_in_range = np.isfinite(back) & (np.abs(array.astype(FLOAT64)) <= largest)
    return np.asarray(is_in_range | (back == array) | (np.isnan(back) & np.isnan(array)))


def encode_floats(blocks: Iterable[Block], name: str) -> Records:
    """A column as AttributeProto's `floats`."""
    slabs, has_nan = Slabs(), False

    def take(block: Block) -> None:
        nonlocal has_nan
        floats = to_numbers(block, FLOAT32)
        has_nan = has_nan or bool(np.isnan(floats.min()))
        records = slabs.take(FLOAT_RECORD.itemsize * len(floats)).view(FLOAT_RECORD)
        records["tag"] = field_number("floats") << 3 | FIXED32
        records["value"] = floats

    count = consume(blocks, name, take)
    return Records("floats", slabs.blocks(), count, has_nan=has_nan)


def encode_ints(blocks: Iterable[Block], name: str) -> Records:
    """A column as AttributeProto's `ints`."""
    slabs, largest = Slabs(), []

    def take(block: Block) -> None:
        ints = to_numbers(block, INT64)
        largest.append(int(ints.max()))
        slabs.add(_varint_records(np.ascontiguousarray(ints).view(np.uint64)))

    count = consume(blocks, name, take)
    return Records("ints", slabs.blocks(), count, largest=max(largest, default=None))


def _varint_records(values: Array) -> Array:
    """One row for each value, as wide as the widest; then the unused ends are cut."""
    highest = int(values.max())
    narrowest, widest = len(varint(int(values.min()))), len(varint(highest))
    rest = values.astype(np.min_scalar_type(highest))
    rows = np.empty((len(values), 1 + widest), np.uint8)
    rows[:, 0] = field_number("ints") << 3 | VARINT
    kept = np.ones(rows.shape, bool)
    for column in range(1, widest):
        low_bits = rest.astype(np.uint8)
        rest >>= 7
        # The top bit of a byte says that another follows.
        if column < narrowest:
            rows[:, column] = low_bits | 128
        else:
            goes_on = rest != 0
            kept[:, column + 1] = goes_on
            rows[:, column] = low_bits | goes_on.view(np.uint8) * np.uint8(128)
    rows[:, widest] = rest
    return rows.ravel() if narrowest == widest else rows.ravel()[kept.ravel()]
