"""The key and value columns in what users hand to a table, and the ways to read them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sized
from collections.abc import Sequence as Seq
from contextlib import suppress
from itertools import chain, count, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from spoxlite._attributes import attr_kinds, face
from spoxlite._attributes.classes import Attr
from spoxlite._payloads.arrays import is_text, may_be_rounded, to_tensor
from spoxlite._payloads.blocks import Block, PackedText, length
from spoxlite._payloads.columns import blocks_of, consume, first_block
from spoxlite._payloads.fill_values import Filling, to_filled
from spoxlite._payloads.foreign import as_numpy
from spoxlite._payloads.frames import column_in, column_names, index_level, is_instance, is_table
from spoxlite._payloads.numbers import to_numbers
from spoxlite._payloads.records import Records
from spoxlite._payloads.strings import encode_strings, utf8
from spoxlite._payloads.tensors import TensorData, decoded
from spoxlite._payloads.times import as_microseconds, holds_times
from spoxlite._types.dtypes import FLOAT64, INT64, STRING, Array, DType
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, BadValueError, EntryError

_COLUMN_KINDS = (attr_kinds.STRINGS, attr_kinds.FLOATS, attr_kinds.INTS, attr_kinds.TENSOR)
_NAME_ONE = "Name one with Table(..., missing=) or Table.from_frame(..., missing=)."


class Column(NamedTuple):
    """A user's data, and what errors call it."""

    name: str
    data: object
    missing: object = None
    """For a column of values, what the user named for its nulls."""

    @staticmethod
    def of(name: str, data: object) -> Column:
        """A column of any data, an Attr included."""
        if isinstance(data, str | bytes):
            raise BadTypeError(f"{name} is one {type(data).__name__}, {show(data)}. Give a list.")
        data = _contents(data, name) if isinstance(data, Attr) else as_numpy(data, name)
        return Column(name, data)

    @property
    def expected_length(self) -> int:
        """The length, or 0 if only reading can tell."""
        if isinstance(self.data, Records):
            return self.data.count
        if isinstance(self.data, TensorData):
            return self.data.shape[0]
        with suppress(TypeError):
            return len(self.data) if isinstance(self.data, Sized) else 0
        return 0

    def repeatable(self) -> Column:
        """The same entries, in a form that can be read more than once."""
        is_used_up = isinstance(self.data, Iterable) and not isinstance(self.data, Sized)
        return self._replace(data=list(self.data)) if is_used_up else self  # type: ignore[call-overload]

    def blocks(self) -> Iterator[Block]:
        """The entries, with dates and times as integers."""
        data = self.data.entries() if isinstance(self.data, Records) else self.data
        data = data.array() if isinstance(data, TensorData) else data
        return map(as_microseconds, blocks_of(data, self.name))

    def is_text(self) -> bool:
        """Whether it holds strings. The column must be repeatable."""
        return is_text(first_block(self.blocks(), self.name))

    def entry(self, row: int) -> object:
        """One entry, as a str or a number. The column must be repeatable."""
        for block in self.blocks():
            if row < length(block):
                return _entry(block, row)
            row -= length(block)
        raise IndexError(row)

    def numbers(self, dtype: DType | None = None) -> Array:
        """A snapshot of numbers as `dtype`, or else in a dtype that holds them exactly."""
        if dtype is None:
            return self._natural_numbers()
        parts = [np.empty(0, dtype)]
        consume(self.blocks(), self.name, lambda block: parts.append(to_numbers(block, dtype)))
        return np.concatenate(parts)

    def _natural_numbers(self) -> Array:
        array = to_tensor(self.data, self.name, times=True).array()
        if array.ndim != 1:
            raise EntryError(f"{self.name} must be 1-D, but has shape {array.shape}.")
        if may_be_rounded(array):
            with suppress(EntryError):
                return self.numbers(INT64)
        return array

    def tensor(self) -> TensorData:
        """A snapshot in the data's own dtype. An entry may be a row."""
        if isinstance(self.data, Records):
            return to_tensor(self.data.decode(), self.name, STRING)
        return to_tensor(self.data, self.name, times=True)

    def filled(self, row_shape: tuple[int, ...] = ()) -> TensorData:
        """As `tensor`, with nulls filled. `row_shape` is for a column of null rows alone."""
        if isinstance(self.data, Records):
            return self.tensor()
        filling = Filling(self.missing, _NAME_ONE, self.missing_name)
        dtype = INT64 if _were_integers(self.data, self.missing) else None
        return to_filled(self.data, self.name, dtype, filling, row_shape=row_shape)

    @property
    def missing_name(self) -> str:
        """What errors call `missing`."""
        return f"missing for {self.name}"


def _were_integers(data: Any, missing: object) -> bool:
    """pandas reads integers with a null as float64. An int for `missing` asks for them back."""
    is_int = isinstance(missing, int | np.integer) and not isinstance(
        missing, bool | np.timedelta64
    )
    if not (is_int and is_instance(data, "pandas", "Series", "Index") and data.dtype == FLOAT64):
        return False
    numbers = np.asarray(data)
    numbers = numbers[numbers == numbers]
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
    return len(numbers) < len(data) and bool(is_whole.all())


def _contents(given: Attr, name: str) -> object:
    attr = face.resolved(given)
    kind = None if attr is None else face.kind_of(attr)
    if attr is None or kind not in _COLUMN_KINDS:
        raise BadTypeError(f"{name} cannot be {given!r}, which holds no column.")
    payload = face.payload_of(attr)
    if isinstance(payload, Records):
        return payload if kind is attr_kinds.STRINGS else payload.numbers()
    is_column_of_text = isinstance(payload.source, Records) and len(payload.shape) == 1
    return payload.source if is_column_of_text else payload.array()


def _entry(block: Block, position: int) -> object:
    if isinstance(block, PackedText):
        start = int(block.lengths[:position].sum())
        return decoded(block.data[start : start + block.lengths[position]].tobytes())
    entry = block[position]
    return decoded(utf8(entry)) if isinstance(entry, str | bytes) else entry


class Distinct(NamedTuple):
    """Strings as the distinct ones, in order of appearance, and each one's place among them."""

    strings: Records
    codes: Array


def distinct_strings(records: Records, field: str) -> Distinct:
    """`field` is the one that the distinct strings are encoded for."""
    first_rows: dict[bytes, int] = {}
    # `map` keeps the loop out of Python.
    firsts = np.fromiter(map(first_rows.setdefault, records.entries(), count()), np.intp)
    is_first = firsts == np.arange(len(firsts))
    codes = (np.cumsum(is_first, dtype=np.int32) - 1)[firsts]
    strings = encode_strings(blocks_of(first_rows.keys(), "strings"), field, "strings")
    return Distinct(strings, codes)


class TableData(NamedTuple):
    """A table's data, still unread."""

    keys: list[Column]
    values: dict[Hashable, Column]
    """By the column's name in its frame. The values of no frame stand under None."""
    gives_dict: bool = False
    has_row_numbers: bool = False
    """Whether the keys are the index of a Series, and seem to do no more than number its rows."""
    key_labels: Seq[Hashable] = ()
    """The names of the key's columns in their frame."""


def is_keyed(data: object) -> bool:
    """Whether the data holds both keys and values."""
    return isinstance(data, Mapping) or is_instance(data, "pandas", "Series")


def from_keys(keys: Any, values: object) -> TableData:
    """The columns of keys and values, of a mapping, of a Series, or of keys alone."""
    if is_table(keys) and not is_instance(keys, "pandas", "MultiIndex"):
        raise BadTypeError(f"keys is a {type(keys).__name__}. Use Table.from_frame.")
    if values is None and isinstance(keys, Mapping):
        keys, values = keys.keys(), keys.values()
    elif values is None and is_keyed(keys):
        return from_keys(keys.index, keys)._replace(has_row_numbers=_has_row_numbers(keys))
    elif isinstance(keys, Mapping):
        raise BadTypeError("Give keys and values, or one mapping.")
    elif values is None and isinstance(keys, set | frozenset):
        # A set of strings has another order in each process, and the file must not.
        keys = sorted(keys, key=repr)
    levels = list(keys.names) if is_instance(keys, "pandas", "MultiIndex") else [None]
    labels = [] if None in levels or len(set(levels)) < len(levels) else levels
    key_columns = _key_columns(keys)
    columns: dict[Hashable, Column] = {} if values is None else {None: Column.of("values", values)}
    return TableData(key_columns, columns, key_labels=labels)


def _has_row_numbers(series: Any) -> bool:
    index = series.index
    if index.name is not None or index.dtype.kind != "i":
        return False
    # A frame's column has a name, and keeps its row numbers when the frame is filtered or sorted.
    return series.name is not None or np.array_equal(index, np.arange(len(index)))


def _key_columns(keys: Any) -> list[Column]:
    """Several, if the keys are tuples or the entries of a MultiIndex."""
    if is_instance(keys, "pandas", "MultiIndex"):
        parts = [index_level(keys, level, f"part {level} of keys") for level in range(keys.nlevels)]
    else:
        keys = as_numpy(keys, "keys")
        first = _first_entries(keys)
        if isinstance(keys, Iterator):
            keys = chain(first, keys)
        if not (first and isinstance(first[0], tuple) and first[0]):
            return [Column.of("keys", keys)]
        parts = _unzipped(list(keys))
    return [Column.of(f"part {position} of keys", part) for position, part in enumerate(parts)]


def _first_entries(keys: Any) -> list[object]:
    """The first entry, if there is one. What is no column is refused when it is read."""
    try:
        return list(islice(keys, 1))
    except TypeError:
        return []


def _unzipped(keys: list[Any]) -> list[list[object]]:
    width = len(keys[0])
    for position, key in enumerate(keys):
        if not isinstance(key, tuple) or len(key) != width:
            raise BadValueError(f"keys[{position}] is not a tuple of {width}, as keys[0] is.")
    return [list(map(itemgetter(position), keys)) for position in range(width)]


def from_frame(
    frame: Any, key: object, values: object, asof: object = None, missing: object = None
) -> TableData:
    """The columns that `key`, `asof` and `values` name."""
    names = _column_names(frame)
    key_names = _listed(key, names) if key is not None or None in names else []
    if asof is not None:
        key_names = [*(name for name in key_names if name != asof), asof]
    if not key_names:
        raise BadValueError("key names no column.")
    if values is None:
        values = [name for name in names if name not in key_names]
    value_names = _listed(values, names)
    return TableData(
        [_column(frame, name, names) for name in key_names],
        with_missing({name: _column(frame, name, names) for name in value_names}, missing),
        gives_dict=value_names != [values],
        key_labels=key_names,
    )


def with_missing(columns: dict[Hashable, Column], missing: object) -> dict[Hashable, Column]:
    """Each value column with its own `missing`. A number that is for all leaves times their NaT."""
    by_column = missing if isinstance(missing, Mapping) else dict.fromkeys(columns, missing)
    for label in by_column:
        if label not in columns:
            listed = shorten(", ".join(map(show, columns)), 200) or "none"
            raise BadValueError(f"missing has {show(label)}, but the values are {listed}.")
    spares_times = not (isinstance(missing, Mapping) or holds_times(missing))
    result = {}
    for label, column in columns.items():
        column, own = column.repeatable(), by_column.get(label)
        if (own is None or spares_times) and holds_times(column.data):
            own = np.datetime64("NaT", "us")
        result[label] = column._replace(missing=own)
    return result


def _column_names(frame: Any) -> list[Any]:
    if isinstance(frame, Mapping):
        return list(frame)
    if (names := column_names(frame)) is not None:
        return names
    if is_instance(frame, "polars", "LazyFrame"):
        raise BadTypeError("frame is a LazyFrame. Give its .collect().")
    raise BadTypeError(
        "frame must be a DataFrame, an Arrow table or stream, or a dict of columns, "
        f"not {show(frame)}."
    )


def _listed(choice: object, names: list[Any]) -> list[Any]:
    """One name or several. In pandas, a tuple may be one."""
    if isinstance(choice, set | frozenset):
        raise BadTypeError("The names of columns are a set, which has no order. Give a list.")
    is_one = isinstance(choice, str | bytes) or (isinstance(choice, tuple) and choice in names)
    return list(choice) if isinstance(choice, Iterable) and not is_one else [choice]


def _column(frame: Any, name: Any, names: list[Any]) -> Column:
    label = f"frame[{shorten(repr(name))}]"
    levels = _index_names(frame)
    if (names if name in names else levels).count(name) > 1:
        raise BadValueError(f"The frame has several columns named {show(name)}.")
    if name in names:
        return Column.of(label, column_in(frame, name, label))
    if name is not None and name in levels:
        return Column.of(label, index_level(frame.index, levels.index(name), label))
    listed = shorten(", ".join(map(show, names[:30])), 200) or "none"
    raise BadValueError(f"The frame has no column {show(name)}. It has {listed}.")


def _index_names(frame: Any) -> list[Any]:
    return list(frame.index.names) if is_instance(frame, "pandas", "DataFrame") else []
