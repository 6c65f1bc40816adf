"""Telling the nulls in a user's data from its other entries, whichever library holds them.

NaN counts as a null here, since pandas makes NaN of any null among floats, ints or text.
"""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from spoxlite._payloads.arrays import flatten_rows, is_nested, to_tensor
from spoxlite._payloads.blocks import BadEntry, word_for_null
from spoxlite._payloads.columns import refuse_unordered
from spoxlite._payloads.frames import is_instance, without_views
from spoxlite._payloads.rows import unnested
from spoxlite._types.dtypes import FLOATS, Array
from spoxlite.errors import EntryError


class Split(NamedTuple):
    """Some data, with its nulls taken out."""

    is_null: Array
    """It has the shape of the data as a tensor. A null row is a row of nulls."""
    entries: Any
    """The other entries in C order, as a flat column. It is a list if the data has no dtype."""
    word: str
    """What its library calls the first null."""
    is_null_row: Array | None = None
    """For a column of lists, which rows are null as a whole. Errors name the first such row."""

    def refusal(self, name: str, reason: str) -> EntryError:
        """The error for a null. `reason` follows its place and its word."""
        has_rows = self.is_null_row is not None and self.is_null_row.any()
        flags = np.asarray(self.is_null_row if has_rows else self.is_null)
        return BadEntry(int(flags.argmax()), f"is {self.word}, {reason}").at(name, 0, flags.shape)


def split_nulls(data: Any, name: str) -> Split:
    """Any scalar, nested list, array or column. `name` is what errors call it."""
    outer = _split_entries(data, name)
    with renumbered(name, outer.is_null):
        shape, entries = _without_rows(outer.entries, name)
    if len(shape) == 1:
        return outer._replace(entries=entries)
    inner = _split_entries(entries, name)
    is_null = np.ones((*outer.is_null.shape, *shape[1:]), bool)
    is_null[~outer.is_null] = inner.is_null.reshape(shape)
    word = outer.word if outer.is_null.any() else inner.word
    return Split(is_null, inner.entries, word, outer.is_null)


@contextmanager
def renumbered(name: str, is_null: Array) -> Iterator[None]:
    """Make an error about the entries that are no nulls give their place among all."""

    def place(found: re.Match[str]) -> str:
        position = np.flatnonzero(~is_null)[int(found[0])]
        return ", ".join(map(str, np.unravel_index(position, is_null.shape)))

    try:
        yield
    except EntryError as error:
        raise EntryError(re.sub(rf"(?<=^{re.escape(name)}\[)\d+", place, str(error))) from None


def with_text_for_nulls(data: Any, text: str) -> Any:
    """A column of strings in Arrow or polars, filled without a Python object for each. Or None."""
    data = _stored(data)
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        column = _decoded(data)
        return column.fill_null(text) if str(column.type) in ("string", "large_string") else None
    if is_instance(data, "polars", "Series"):
        pl = sys.modules["polars"]
        if data.dtype in (pl.String, pl.Categorical, pl.Enum):
            return data.cast(pl.String).fill_null(text)
    return None


def _stored(data: Any) -> Any:
    """The array behind a column of pandas. Other data stays as it is."""
    if is_instance(data, "pandas", "Series", "Index"):
        data = data.array
    if is_instance(data, "pandas.arrays", "ArrowExtensionArray"):
        return data.__arrow_array__()
    # Its subclass for text is an extension array like any other.
    return np.asarray(data) if type(data).__name__ == "NumpyExtensionArray" else data


def _split_entries(data: Any, name: str) -> Split:
    """A row counts as one entry."""
    refuse_unordered(data, name)
    data = _stored(data)
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return _split_arrow(_decoded(data), name)
    if is_instance(data, "polars", "Series"):
        data = data.fill_nan(None) if data.dtype.is_float() else data
        entries = [] if data.dtype == sys.modules["polars"].Null else data.drop_nulls()
        return Split(data.is_null().to_numpy(), entries, "null")
    if is_instance(data, "pandas.api.extensions", "ExtensionArray"):
        is_null = np.asarray(data.isna())
        is_untyped = not len(getattr(data, "categories", [None])) and data.categories.dtype == "O"
        return Split(is_null, [] if is_untyped else data[~is_null], "NA")
    if hasattr(data, "__array__") or isinstance(data, memoryview):
        return _split_array(np.asanyarray(data))
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return _split_objects(list(data))
    one = _split_objects([data])
    return one._replace(is_null=one.is_null.reshape(()))


def _decoded(column: Any) -> Any:
    """Arrow cannot filter views or runs, and a dictionary may have a null among its values."""
    pa = sys.modules["pyarrow"]
    if pa.types.is_run_end_encoded(column.type):
        column = importlib.import_module("pyarrow.compute").run_end_decode(column)
    chunks = getattr(column, "chunks", [column]) or [pa.nulls(0, column.type)]
    if pa.types.is_dictionary(column.type):
        chunks = [without_views(chunk.dictionary).take(chunk.indices) for chunk in chunks]
    return pa.chunked_array(list(map(without_views, chunks)))


def _split_arrow(column: Any, name: str) -> Split:
    flags = column.is_null(nan_is_null=True)
    kept = column.filter(importlib.import_module("pyarrow.compute").invert(flags))
    # `to_numpy` would import pandas where it is installed.
    is_null = to_tensor(flags.cast("uint8"), name).array().view(bool)
    return Split(is_null, [] if str(column.type) == "null" else kept, "null")


def _split_array(array: Array) -> Split:
    plain, is_masked = np.asarray(array), np.ma.getmaskarray(array)
    if plain.dtype.kind in "OT":
        objects = plain.astype(object)
        objects[is_masked] = None
        found = _split_objects(objects.ravel().tolist())
        word = "masked" if is_masked.any() else found.word
        return Split(found.is_null.reshape(plain.shape), found.entries, word)
    is_time = plain.dtype.kind in "Mm"
    is_null = is_masked | (plain != plain) if is_time or plain.dtype in FLOATS else is_masked
    word = "masked" if is_masked.any() else "NaT" if is_time else "NaN"
    return Split(np.asarray(is_null), plain[~is_null], word)


def _split_objects(entries: list[object]) -> Split:
    words = list(map(word_for_null, entries))
    is_null = np.fromiter(map(bool, words), bool, len(words))
    return Split(is_null, list(compress(entries, ~is_null)), next(filter(None, words), ""))


def _without_rows(entries: Any, name: str) -> tuple[tuple[int, ...], Any]:
    """The shape of a column that has no null rows, and a flat column of its entries."""
    if isinstance(entries, list) and entries and is_nested(entries[0]):
        shape, flat = flatten_rows(entries, name)
        assert shape is not None
        return shape, flat
    shape, entries = unnested(entries, name)
    # A column of lists that has no row still tells the dtype of their entries.
    while not len(entries):
        if hasattr(getattr(entries, "type", None), "value_field"):
            entries = sys.modules["pyarrow"].nulls(0, entries.type.value_type)
        elif hasattr(getattr(entries, "dtype", None), "inner"):
            entries = sys.modules["polars"].Series(dtype=entries.dtype.inner)
        else:
            break
    return shape, entries
