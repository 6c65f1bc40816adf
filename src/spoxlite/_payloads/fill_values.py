"""Data as a tensor, with a value in place of each null: NaN, NaT, or one that the user names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.foreign import as_numpy
from spoxlite._payloads.nulls import Split, renumbered, split_nulls, with_text_for_nulls
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._payloads.times import NAT, holds_times
from spoxlite._types.dtypes import FLOATS, INT64, STRING, DType, dtype_name
from spoxlite.errors import BadTypeError, BadValueError, EntryError


class Filling(NamedTuple):
    """What becomes of nulls."""

    missing: object = None
    """The value that the user named for them, or None."""
    advice: str = "Drop or fill missing values first."
    """What to do about a null that has no value."""
    name: str = "missing"
    """What errors call `missing`."""


def to_literal(value: object, name: str, dtype: DType | None = None) -> TensorData:
    """As `to_tensor`, and dates, times and durations are int64 microseconds."""
    if not holds_times(value):
        return to_tensor(value, name, dtype)
    if dtype is not None and dtype != INT64:
        raise not_beside(name, dtype_name(dtype))
    return to_filled(value, name, INT64, Filling())


def not_beside(name: str, kind: str) -> BadTypeError:
    """The error for a time that meets another dtype than int64."""
    return BadTypeError(
        f"{name} is a date, time or duration, which goes with int64 microseconds, not {kind}."
    )


def checked_missing(missing: object, name: str, dtype: DType | None) -> TensorData:
    """The value for nulls as a scalar of `dtype`, or else of its own."""
    data = to_literal(missing, name, dtype)
    if data.shape:
        raise BadValueError(f"{name} must be one value, but has shape {data.shape}.")
    return data


def to_filled(
    value: object,
    name: str,
    dtype: DType | None,
    filling: Filling,
    *,
    hold: bool = False,
    row_shape: tuple[int, ...] = (),
) -> TensorData:
    """As `to_tensor`, with nulls filled, and times as int64 microseconds.

    `row_shape` is for a column whose rows are all null, and so cannot tell it.
    """
    value = as_numpy(value, name)
    if isinstance(value, Iterator) and not hasattr(value, "__array__"):
        value = list(value)
    takes_times = dtype is None or dtype == INT64
    try:
        # Most data has no null, and is not searched for one.
        data = to_tensor(value, name, dtype, hold=hold, times=takes_times)
    except EntryError:
        if (text := _filled_text(value, name, dtype, filling)) is not None:
            return text
        if not (split := split_nulls(value, name)).is_null.any():
            raise
    else:
        if filling.missing is None or data.dtype not in FLOATS or not np.isnan(data.array()).any():
            return data
        # Among objects, it may be only the NaN that made the others floats.
        split = split_nulls(data.array() if value is data else value, name)
    if row_shape and split.is_null.ndim == 1 and split.is_null.all():
        is_null = np.ones((len(split.is_null), *row_shape), bool)
        split = split._replace(is_null=is_null, is_null_row=split.is_null)
    return _filled(split, name, dtype, filling, are_times=takes_times and holds_times(value))


def _filled_text(
    value: object, name: str, dtype: DType | None, filling: Filling
) -> TensorData | None:
    missing = filling.missing
    text = missing.array().item() if isinstance(missing, TensorData) else missing
    if not isinstance(text, str):
        return None
    checked_missing(text, filling.name, STRING)
    column = with_text_for_nulls(value, text)
    return None if column is None else to_tensor(column, name, dtype)


def _filled(
    split: Split, name: str, dtype: DType | None, filling: Filling, *, are_times: bool
) -> TensorData:
    is_null, missing = split.is_null, filling.missing
    if are_times:
        dtype, missing = INT64, NAT if missing is None else missing
    # pandas reads a blank column of text as floats.
    is_blank = split.word == "NaN" and isinstance(missing, str)
    is_untyped = not len(split.entries) and (is_blank or isinstance(split.entries, list))
    if dtype is None and is_untyped and missing is not None:
        dtype = checked_missing(missing, filling.name, None).dtype
    with renumbered(name, is_null):
        entries = to_tensor(split.entries, name, dtype, times=are_times)
    if missing is None and entries.dtype not in FLOATS:
        kind = dtype_name(entries.dtype)
        raise split.refusal(name, f"for which {kind} has no value. {filling.advice}")
    fill = checked_missing(np.nan if missing is None else missing, filling.name, entries.dtype)
    is_text = entries.dtype == STRING
    array = np.empty(is_null.shape, object if is_text else entries.dtype)
    array[is_null], array[~is_null] = fill.array(), entries.array()
    return to_tensor(array, name, STRING) if is_text else held(array)
