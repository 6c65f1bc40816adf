"""Columns of pandas, polars and Arrow, a block at a time.

A library is recognised through `sys.modules`: data can only have come from one
that is already imported.
"""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from spoxlite._payloads.blocks import BLOCK, Block, PackedText, missing


def _is(data: object, module: str, *names: str) -> bool:
    library = sys.modules.get(module)
    return any(isinstance(data, getattr(library, name, ())) for name in names)


def is_table(data: object) -> bool:
    return (
        _is(data, "pandas", "DataFrame", "MultiIndex")
        or _is(data, "polars", "DataFrame", "LazyFrame")
        or _is(data, "pyarrow", "Table", "RecordBatch")
    )


def frame_blocks(data: Any) -> Iterator[Block] | None:
    """The blocks of a library's column, or None for other data.

    An empty column gives one empty block, which carries its dtype.
    """
    if _is(data, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_blocks(data)
    if _is(data, "pandas", "Series", "Index"):
        return _pandas_blocks(data.array)
    if _is(data, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_blocks(data)
    if _is(data, "polars", "Series"):
        return _polars_blocks(data)
    return None


def _starts(column: Any, step: int = BLOCK) -> range:
    return range(0, max(len(column), 1), step)


def _arrow_blocks(column: Any) -> Iterator[Block]:
    pa = sys.modules["pyarrow"]
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    for chunk in [chunk for chunk in chunks if len(chunk)] or [pa.nulls(0, column.type)]:
        dictionary = None
        if pa.types.is_dictionary(chunk.type):
            dictionary, chunk = _without_views(chunk.dictionary), chunk.indices
        for start in _starts(chunk):
            part = chunk.slice(start, BLOCK)
            yield _arrow_block(
                _without_views(part) if dictionary is None else dictionary.take(part)
            )


def _without_views(array: Any) -> Any:
    plain = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(array.type))
    return array.cast(plain) if plain else array


def _arrow_block(array: Any) -> Block:
    types = sys.modules["pyarrow"].types
    if array.null_count:
        raise missing(array.is_null().to_pylist().index(True), "null")
    kind = str(array.type)
    if kind in ("string", "large_string", "binary", "large_binary"):
        if not len(array):
            return np.empty(0, str)
        _, offsets, data = array.buffers()
        width = np.dtype(np.int64 if kind.startswith("large") else np.int32)
        bounds = np.frombuffer(offsets, width, len(array) + 1, array.offset * width.itemsize)
        text = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
        return PackedText(text, bounds[1:] - bounds[:-1], kind.endswith("string"))
    if types.is_boolean(array.type):
        return np.array(array.to_pylist(), bool)
    if types.is_integer(array.type) or types.is_floating(array.type):
        # `to_numpy` would import pandas where it is installed.
        letter = "f" if types.is_floating(array.type) else kind[0]
        dtype = np.dtype(f"{letter}{array.type.bit_width // 8}")
        buffer = array.buffers()[1] or b""
        return np.frombuffer(buffer, dtype, len(array), array.offset * dtype.itemsize)
    return list(array.to_pylist())


def _pandas_blocks(array: Any) -> Iterator[Block]:
    pd = sys.modules["pandas"]
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        yield from _arrow_blocks(array.__arrow_array__())
        return
    for start in _starts(array):
        part = array[start : start + BLOCK]
        # In a plain NumPy column NaN is a number, and the encoders find any None.
        if type(array) is not pd.arrays.NumpyExtensionArray and (gaps := pd.isna(part)).any():
            raise missing(gaps.argmax(), "NA")
        if isinstance(part, pd.Categorical):
            yield from _pandas_blocks(part.categories.array.take(part.codes))
        elif isinstance(part.dtype, pd.StringDtype) and not len(part):
            yield np.empty(0, str)
        else:
            yield np.asarray(part, getattr(part.dtype, "numpy_dtype", None))


def _polars_blocks(series: Any) -> Iterator[Block]:
    pl = sys.modules["polars"]
    try:
        has_arrow = bool(importlib.import_module("pyarrow"))
    except ImportError:
        has_arrow = False
    is_text = series.dtype in (pl.String, pl.Binary, pl.Categorical, pl.Enum)
    # Each handover to Arrow has a fixed cost.
    step = 8 * BLOCK if is_text and has_arrow else BLOCK
    for start in _starts(series, step):
        part = series.slice(start, step)
        if part.null_count():
            raise missing(part.is_null().arg_max(), "null")
        if part.dtype in (pl.Categorical, pl.Enum):
            part = part.cast(pl.String)
        if is_text and has_arrow:
            yield from _arrow_blocks(part.to_arrow())
        elif is_text:
            yield part.to_list() or np.empty(0, str)
        elif re.fullmatch(r"Boolean|(Float|U?Int)(8|16|32|64)", str(part.dtype)):
            yield part.to_numpy()
        else:
            yield part.to_list()
