"""Dates and times as whole microseconds, whichever library holds them in whichever unit."""

from __future__ import annotations

from collections.abc import ValuesView
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

from spoxlite._payloads.blocks import BadEntry, Block, PackedText, missing, refused, word_for_null
from spoxlite._payloads.frames import is_instance
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import INT64, Array

NAT = np.int64(-(2**63))
"""A missing time, as NumPy stores it."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CLASSES = (date, time, timedelta, np.datetime64, np.timedelta64)
_PLAINLY_KNOWN = (int, float, str, np.generic, TensorData, *_CLASSES)


def holds_times(data: Any) -> bool:
    """Whether it is a date, time or duration, or a column or nested list of them.

    Data without a dtype is judged by its first entry that is NaT or no null.
    """
    if isinstance(data, _PLAINLY_KNOWN):
        return isinstance(data, _CLASSES)
    if isinstance(data, list | tuple | ValuesView):
        told = (entry for entry in data if word_for_null(entry) in (None, "NaT"))
        return holds_times(next(told, 0))
    if isinstance(data, np.ndarray):
        if data.dtype.kind != "O":
            return data.dtype.kind in "Mm"
        return holds_times(next((e for e in data.flat if word_for_null(e) in (None, "NaT")), 0))
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return _is_temporal(data.type)
    if is_instance(data, "polars", "Series"):
        return _is_temporal(data.dtype)
    if is_instance(data, "pandas", "Series", "Index") or is_instance(
        data, "pandas.api.extensions", "ExtensionArray"
    ):
        if hasattr(data.dtype, "categories"):
            return holds_times(data.dtype.categories)
        return holds_times(np.asarray(data)) if data.dtype == object else _is_temporal(data.dtype)
    return False


def _is_temporal(typ: Any) -> bool:
    """For a type of pandas, polars or Arrow, or that of the entries of its lists or dictionary."""
    for holder in ("pyarrow_dtype", "value_type", "inner"):
        if hasattr(typ, holder):
            return _is_temporal(getattr(typ, holder))
    return str(typ).lower().startswith(("date", "time", "duration"))


def as_microseconds(block: Block) -> Block:
    """A block of dates, times or durations as int64. Any other block stays as it is."""
    if isinstance(block, PackedText):
        return block
    if isinstance(block, np.ndarray) and block.dtype.kind in "Mm":
        return _from_numpy(block)
    if len(block) and isinstance(block[0], _CLASSES):
        return np.fromiter(map(_from_object, block, range(len(block))), INT64, len(block))
    return block


def _from_numpy(array: Array, start: int = 0) -> Array:
    if (gaps := np.isnat(array)).any():
        raise missing(start + int(gaps.argmax()), "NaT")
    target = np.dtype(f"{array.dtype.kind}8[us]")
    converted = array.astype(target)
    # A duration in months has no fixed length.
    has_fixed_unit = np.can_cast(array.dtype, target, "same_kind")
    is_exact = has_fixed_unit & (converted.astype(array.dtype) == array)
    if not is_exact.all():
        position = int(is_exact.argmin())
        raise _not_whole(start + position, array[position])
    return converted.view(INT64)


def _from_object(entry: object, position: int) -> int:
    if isinstance(entry, np.datetime64 | np.timedelta64):
        return int(_from_numpy(np.array([entry]), position)[0])
    # pandas' NaT is a datetime that does not equal itself.
    if not isinstance(entry, date | time | timedelta) or entry != entry:
        raise refused(position, entry, ", not a date or time.")
    duration = entry if isinstance(entry, timedelta) else _as_moment(entry) - _EPOCH
    count, rest = divmod(duration, _MICROSECOND)
    if rest or abs(count) >= 2**63:
        raise _not_whole(position, entry)
    return count


def _as_moment(entry: date | time) -> datetime:
    """A date counts from its midnight, a time of day is on the first day, and naive is UTC."""
    if isinstance(entry, time):
        entry = datetime.combine(_EPOCH.date(), entry)
    if not isinstance(entry, datetime):
        entry = datetime.combine(entry, time())
    return entry.replace(tzinfo=UTC) if entry.utcoffset() is None else entry


def _not_whole(position: int, entry: object) -> BadEntry:
    return BadEntry(position, f"is {entry}, which is no whole number of microseconds in an int64.")
