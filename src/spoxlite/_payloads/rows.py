"""A column of lists or tensors in Arrow or polars, as a shape and a flat column.

Their own conversions to NumPy turn a null into NaN and the integers beside it into floats, and
forget a tensor's shape.
"""

from __future__ import annotations

import importlib
import json
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from spoxlite._payloads.blocks import Block, wrong_length
from spoxlite._payloads.columns import blocks_of, consume
from spoxlite._payloads.frames import extension_name, is_instance
from spoxlite._types.dtypes import Array
from spoxlite.errors import BadValueError

_TENSOR = "arrow.fixed_shape_tensor"
_LISTS = ("list<", "large_list<", "list_view<", "large_list_view<", "fixed_size_list<")


class _Rows(NamedTuple):
    """A column with one level of lists undone."""

    lengths: Any
    """A column that is null where a row is."""
    entries: Any
    shape: list[int] | None
    """The shape in which each row is stored, if the column's type says."""
    permutation: list[int] | None = None
    """For each axis of a tensor, the axis that it is stored as."""


def unnested(column: Any, name: str) -> tuple[tuple[int, ...], Any]:
    """The shape of a library's column, and a column of its entries in C order."""
    if is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype"):
        column = getattr(column, "array", column).__arrow_array__()
    if "map<" in str(getattr(column, "type", "")):
        raise BadValueError(f"{name} holds maps, which are no rows of a tensor.")
    shape: tuple[int, ...] = (len(column),)
    # A list type without a row has no length to go by.
    while (rows := _arrow_rows(column) or _polars_rows(column)) and (rows.shape or len(column)):
        length = _common_length(rows.lengths, name, shape)
        count, row_shape = len(column), rows.shape or [length]
        # Some releases of polars explode an empty list into a null.
        column = rows.entries[: count * math.prod(row_shape)]
        if rows.permutation:
            order = _stored_positions(row_shape, rows.permutation, name)
            positions = (np.arange(count)[:, None] * order.size + order.ravel()).ravel()
            is_polars = is_instance(column, "polars", "Series")
            column = column.gather(positions) if is_polars else column.take(positions)
            row_shape = list(order.shape)
        shape = (*shape, *row_shape)
    return shape, column


def _stored_positions(shape: list[int], permutation: list[int], name: str) -> Array:
    """For each entry of a tensor, its position in the stored row."""
    # pyarrow 27 writes the inverse of the permutation that Arrow's format defines.
    if np.argsort(permutation).tolist() != permutation:
        raise BadValueError(
            f"{name} has tensors whose axes are permuted by {permutation}, which pyarrow and "
            "Arrow's format read differently. Make them from a C-contiguous array."
        )
    return np.arange(math.prod(shape)).reshape(shape).transpose(permutation)


def _common_length(lengths: Any, name: str, shape: tuple[int, ...]) -> int:
    first: int | None = None

    def check(block: Block) -> None:
        nonlocal first
        counts = np.asarray(block)
        first = int(counts[0]) if first is None else first
        if (differs := counts != first).any():
            raise wrong_length(differs.argmax(), counts[differs][0], first)

    consume(blocks_of(lengths, name), name, check, shape)
    return first or 0


def _arrow_rows(column: Any) -> _Rows | None:
    if not is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return None
    typ = column.type
    stored = getattr(typ, "storage_type", typ)
    if not str(stored).startswith(_LISTS):
        return None
    compute, lists = importlib.import_module("pyarrow.compute"), column.cast(stored)
    lengths, entries = compute.list_value_length(lists), compute.list_flatten(lists)
    if extension_name(typ) == _TENSOR:
        return _Rows(lengths, entries, typ.shape, typ.permutation)
    return _Rows(lengths, entries, [stored.list_size] if hasattr(stored, "list_size") else None)


def _polars_rows(column: Any) -> _Rows | None:
    if not is_instance(column, "polars", "Series"):
        return None
    pl, typ = sys.modules["polars"], column.dtype
    lists = column.ext.storage() if extension_name(typ) else column
    if lists.dtype == pl.List:
        return _Rows(lists.list.len(), lists.explode(), None)
    if lists.dtype != pl.Array:
        return None
    layout = json.loads(typ.ext_metadata()) if extension_name(typ) == _TENSOR else {}
    shape = layout.get("shape", [lists.dtype.size])
    return _Rows(lists.arr.len(), lists.explode(), shape, layout.get("permutation"))
