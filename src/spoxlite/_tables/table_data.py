"""The key and value columns in what users hand to a table."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

from spoxlite._payloads.foreign import as_numpy
from spoxlite._payloads.frames import column_names, is_instance, is_table
from spoxlite._tables.columns import Column
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, BadValueError


class TableData(NamedTuple):
    """A table's data, still unread."""

    keys: list[Column]
    values: dict[Hashable, Column]
    """By the column's name in its frame. The values of no frame stand under None."""
    gives_dict: bool = False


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
        keys, values = keys.index, keys
    elif isinstance(keys, Mapping):
        raise BadTypeError("Give keys and values, or one mapping.")
    elif values is None and isinstance(keys, set | frozenset):
        # A set of strings has another order in each process, and the file must not.
        keys = sorted(keys, key=repr)
    if values is None:
        return TableData(_key_columns(keys), {})
    return TableData(_key_columns(keys), {None: Column.of("values", values)})


def _key_columns(keys: Any) -> list[Column]:
    """Several, if the keys are tuples or the entries of a MultiIndex."""
    if is_instance(keys, "pandas", "MultiIndex"):
        parts = [keys.get_level_values(level) for level in range(keys.nlevels)]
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


def from_frame(frame: Any, key: object, values: object) -> TableData:
    """The columns that `key` and `values` name."""
    names = _column_names(frame)
    key_names = _listed(key, names)
    if not key_names:
        raise BadValueError("key names no column.")
    if values is None:
        values = [name for name in names if name not in key_names]
    value_names = _listed(values, names)
    return TableData(
        [_column(frame, name, names) for name in key_names],
        {name: _column(frame, name, names) for name in value_names},
        gives_dict=value_names != [values],
    )


def _column_names(frame: Any) -> list[Any]:
    if isinstance(frame, Mapping):
        return list(frame)
    if (names := column_names(frame)) is not None:
        return names
    if is_instance(frame, "polars", "LazyFrame"):
        raise BadTypeError("frame is a LazyFrame. Give its .collect().")
    raise BadTypeError(
        f"frame must be a DataFrame, an Arrow table or a dict of columns, not {show(frame)}."
    )


def _listed(choice: object, names: list[Any]) -> list[Any]:
    """One name or several. In pandas, a tuple may be one."""
    if isinstance(choice, set | frozenset):
        raise BadTypeError("The names of columns are a set, which has no order. Give a list.")
    is_one = isinstance(choice, str | bytes) or (isinstance(choice, tuple) and choice in names)
    return list(choice) if isinstance(choice, Iterable) and not is_one else [choice]


def _column(frame: Any, name: Any, names: list[Any]) -> Column:
    label = f"frame[{shorten(repr(name))}]"
    if names.count(name) > 1:
        raise BadValueError(f"The frame has several columns named {show(name)}.")
    if name in names:
        return Column.of(label, frame[name])
    if name is not None and name in _index_names(frame):
        return Column.of(label, frame.index.get_level_values(name))
    listed = shorten(", ".join(map(show, names[:30])), 200) or "none"
    raise BadValueError(f"The frame has no column {show(name)}. It has {listed}.")


def _index_names(frame: Any) -> list[Any]:
    return list(frame.index.names) if is_instance(frame, "pandas", "DataFrame") else []
