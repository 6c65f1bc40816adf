"""Columns of pandas, polars and Arrow, a block at a time.

A library is recognised through `sys.modules`: data can only have come from one
that is already imported.
"""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from spoxlite._payloads.blocks import BLOCK, BadEntry, Block, PackedText, block_starts, missing
from spoxlite._types.dtypes import Array

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

# Arrow stores a pandas Period as a count of months, weeks or any other unit.
_PERIOD = "pandas.period"
_NO_PERIODS = "is a Period, not a number. Give timestamps, such as its start_time."


def is_instance(data: object, module: str, *names: str) -> bool:
    """Whether the data is of one of these classes of a library, without importing it."""
    library = sys.modules.get(module)
    return any(isinstance(data, getattr(library, name, ())) for name in names)


def is_table(data: object) -> bool:
    """Whether the data has several columns."""
    return (
        is_instance(data, "pandas", "DataFrame", "MultiIndex")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
    )


def column_names(frame: Any) -> list[Any] | None:
    """The names of a DataFrame's or an Arrow table's columns, or None for other data."""
    if is_instance(frame, "pandas", "DataFrame") or is_instance(frame, "polars", "DataFrame"):
        return list(frame.columns)
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        return list(frame.schema.names)
    return None


def column_in(frame: Any, name: Any, label: str) -> Any:
    """A frame's column, which errors call `label`."""
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        # Until pandas has registered its types, only the field tells periods from integers.
        metadata = frame.schema.field(name).metadata or {}
        if metadata.get(b"ARROW:extension:name") == _PERIOD.encode() and len(frame):
            raise BadEntry(0, _NO_PERIODS).at(label, 0)
    return frame[name]


def index_level(index: pandas.Index, position: int, label: str) -> pandas.Index:
    """One level of an index, which errors call `label`."""
    if not is_instance(index, "pandas", "MultiIndex"):
        return index
    # pandas would fill a gap with NaN, and turn the integers beside it into floats.
    gaps = index.codes[position] < 0
    if gaps.any() and index.levels[position].dtype.kind != "f":
        raise missing(gaps.argmax(), "NA").at(label, 0)
    # An int would be taken for a level's name before its position.
    return index.set_names([None] * index.nlevels).get_level_values(position)


def extension_name(typ: Any) -> str | None:
    """The name of an extension type of Arrow or polars, or None for their plain types."""
    return typ.ext_name() if hasattr(typ, "ext_name") else getattr(typ, "extension_name", None)


def frame_blocks(data: Any) -> Iterator[Block] | None:
    """The blocks of a library's column, or None for other data."""
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_blocks(data)
    if is_instance(data, "pandas", "Series", "Index"):
        return _pandas_blocks(data.array)
    if is_instance(data, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_blocks(data)
    if is_instance(data, "polars", "Series"):
        return _polars_blocks(data)
    return None


def _arrow_blocks(column: pyarrow.Array | pyarrow.ChunkedArray) -> Iterator[Block]:
    pa = sys.modules["pyarrow"]
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    filled = [chunk for chunk in chunks if len(chunk)]
    for chunk in filled or [pa.nulls(0, column.type)]:
        dictionary = None
        if pa.types.is_dictionary(chunk.type):
            dictionary, chunk = without_views(chunk.dictionary), chunk.indices
        for start in block_starts(chunk):
            part = chunk.slice(start, BLOCK)
            if dictionary is not None:
                part = dictionary.take(part)
            yield _arrow_block(without_views(part))


def without_views(array: pyarrow.Array) -> pyarrow.Array:
    """Text with offsets in place of views. Any other array stays as it is."""
    plain = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(array.type))
    return array.cast(plain) if plain else array


def _arrow_block(array: pyarrow.Array) -> Block:
    types = sys.modules["pyarrow"].types
    if array.null_count:
        raise missing(array.is_null().to_pylist().index(True), "null")
    kind = str(array.type)
    if kind in ("string", "large_string", "binary", "large_binary"):
        return _arrow_text(array) if len(array) else np.empty(0, str)
    if types.is_boolean(array.type):
        return np.array(array.to_pylist(), bool)
    if types.is_integer(array.type) or types.is_floating(array.type):
        # `to_numpy` would import pandas where it is installed.
        letter = "f" if types.is_floating(array.type) else kind[0]
        dtype = np.dtype(f"{letter}{array.type.bit_width // 8}")
        buffer = array.buffers()[1] or b""
        return np.frombuffer(buffer, dtype, len(array), array.offset * dtype.itemsize)
    if len(array) and _PERIOD in kind:
        raise BadEntry(0, _NO_PERIODS)
    if types.is_interval(array.type):
        # As tuples, they would pass for rows.
        return list(array)
    if types.is_temporal(array.type):
        return _arrow_times(array)
    return list(array.to_pylist())


def _arrow_times(array: pyarrow.Array) -> Array:
    """Arrow counts from 1970 in UTC, as NumPy does. A time of day is a duration."""
    kind = str(array.type)
    unit = {"date32[day]": "D", "date64[ms]": "ms"}.get(kind) or array.type.unit
    letter = "M" if kind.startswith(("date", "timestamp")) else "m"
    counts = _arrow_block(array.view(f"int{array.type.bit_width}"))
    return np.asarray(counts, np.int64).view(f"{letter}8[{unit}]")


def _arrow_text(array: pyarrow.Array) -> PackedText:
    kind = str(array.type)
    _, offsets, data = array.buffers()
    width = np.dtype(np.int64 if kind.startswith("large") else np.int32)
    bounds = np.frombuffer(offsets, width, len(array) + 1, array.offset * width.itemsize)
    text = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return PackedText(text, lengths=bounds[1:] - bounds[:-1], is_utf8=kind.endswith("string"))


def _pandas_blocks(array: pandas.api.extensions.ExtensionArray) -> Iterator[Block]:
    pd = sys.modules["pandas"]
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        yield from _arrow_blocks(array.__arrow_array__())
        return
    for start in block_starts(array):
        part = array[start : start + BLOCK]
        if isinstance(part, pd.arrays.SparseArray):
            yield _dense(part)
            continue
        # In a plain NumPy column NaN is a number, and the encoders find any None.
        if type(array) is not pd.arrays.NumpyExtensionArray and (gaps := pd.isna(part)).any():
            raise missing(gaps.argmax(), "NA")
        if isinstance(part, pd.Categorical):
            yield from _pandas_blocks(part.categories.array.take(part.codes))
        elif isinstance(part.dtype, pd.DatetimeTZDtype):
            yield np.asarray(part.tz_convert(None))
        elif isinstance(part.dtype, pd.StringDtype) and not len(part):
            yield np.empty(0, str)
        else:
            yield np.asarray(part, getattr(part.dtype, "numpy_dtype", None))


def _dense(sparse: pandas.arrays.SparseArray) -> Block:
    """pandas itself would go through float64, to hold the fill beside the values."""
    dtype, stored = sparse.dtype.subtype, sparse.sp_index.indices
    is_filled = np.ones(len(sparse), bool)
    is_filled[stored] = False
    dense = np.empty(len(sparse), dtype)
    dense[stored] = sparse.sp_values
    if is_filled.any():
        # NaN is a number only among floats.
        is_number = dtype.kind in "fc" and isinstance(sparse.fill_value, float)
        if sys.modules["pandas"].isna(sparse.fill_value) and not is_number:
            raise missing(int(is_filled.argmax()), "NA")
        dense[is_filled] = sparse.fill_value
    return dense


def _polars_blocks(series: polars.Series) -> Iterator[Block]:
    pl = sys.modules["polars"]
    try:
        has_arrow = bool(importlib.import_module("pyarrow"))
    except ImportError:
        has_arrow = False
    is_text = series.dtype in (pl.String, pl.Binary, pl.Categorical, pl.Enum)
    # Each handover to Arrow has a fixed cost.
    step = 8 * BLOCK if is_text and has_arrow else BLOCK
    for start in block_starts(series, step):
        part = series.slice(start, step)
        if part.null_count():
            raise missing(part.is_null().arg_max() or 0, "null")
        if len(part) and extension_name(part.dtype) == _PERIOD:
            raise BadEntry(0, _NO_PERIODS)
        if extension_name(part.dtype) == "arrow.bool8":
            part = part.ext.storage() != 0
        if part.dtype in (pl.Categorical, pl.Enum):
            part = part.cast(pl.String)
        if is_text and has_arrow:
            yield from _arrow_blocks(part.to_arrow())
        elif is_text:
            yield part.to_list() or np.empty(0, str)
        elif re.fullmatch(r"Boolean|(Float|U?Int)(8|16|32|64)", str(part.dtype)):
            yield part.to_numpy()
        elif part.dtype == pl.Time:
            yield part.to_physical().to_numpy().view("m8[ns]")
        elif part.dtype.is_temporal():
            yield part.to_numpy()
        else:
            yield part.to_list()
