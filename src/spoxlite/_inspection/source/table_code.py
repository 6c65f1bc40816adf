"""A named table as a `Table`, and its nodes as one `lookup`."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from typing import Any

import numpy as np

from spoxlite import Lookup, Table, Var
from spoxlite._inspection.source.snippets import Code, called, listed, mapped, ours
from spoxlite._inspection.source.spelling import LARGE, Unspellable, nested, spelled
from spoxlite.errors import SpoxliteError

_MOST_ROWS = 64
_LONGEST_COLUMN = 4 * LARGE
_DEFAULTS = {"layout": "encoder", "exact": False}


def calls_of(lookups: Seq[Lookup]) -> dict[Var, list[Lookup]]:
    """For each result, all of the same call. Those have one search, and so nodes, in common."""
    calls: dict[Var, list[Lookup]] = {}
    by_search: dict[object, list[Lookup]] = {}
    for each in lookups:
        keys = {key.original for key in each.keys}
        search = next(
            (n for n in each.nodes if keys & {v.original for v in n.inputs if v is not None}), each
        )
        call = by_search.setdefault((search, each.is_contains), [])
        # A copy of a lookup's last nodes, with another default, still has the same search.
        if any(other.column == each.column for other in call):
            call = []
        call.append(each)
        calls[each.result] = call
    return calls


def small_table(lookups: Seq[Lookup]) -> Code | None:
    """The table that these read, written out, unless it is large or cannot give its keys back."""
    table = lookups[0].table
    if len(table) > _MOST_ROWS or table.options["closed"]:
        return None
    options = {
        name: value
        for name, value in table.options.items()
        if value is not None and value != _DEFAULTS.get(name)
    }
    try:
        arrays = table.columns() if len(table) else _empty_columns(lookups)
        if any(array.nbytes > LARGE for array in arrays.values()):
            return None
        columns = {label: _column(array) for label, array in arrays.items()}
        if any(len(column.text) > _LONGEST_COLUMN for column in columns.values()):
            return None
        keywords = {name: spelled(value) for name, value in options.items()}
        if "key" in options:
            frame = mapped((spelled(label), column) for label, column in columns.items())
            return called(Code(Table.from_frame, "spoxlite.Table.from_frame"), frame, **keywords)
        if len(lookups[0].keys) > 1:
            return None
        if len(columns) == 2 and all(column.head == "[" for column in columns.values()):
            pairs = zip(*(column.parts for column in columns.values()), strict=True)
            return called(ours("Table"), mapped(pairs), **keywords)
        return called(ours("Table"), *columns.values(), **keywords)
    except (SpoxliteError, Unspellable):
        return None


def _empty_columns(lookups: Seq[Lookup]) -> dict[Any, Any]:
    """An empty list has no dtype, so a lookup took those of its key and its default."""
    columns = lookups[0].table.columns()
    dtypes = dict(zip(columns, (key.dtype for key in lookups[0].keys), strict=False))
    for each in lookups:
        if not each.is_contains:
            dtypes["value" if each.column is None else each.column] = each.result.dtype
    return {k: np.empty(array.shape, dtypes.get(k, array.dtype)) for k, array in columns.items()}


def _column(array: Any) -> Code:
    """A plain list, where Python's own types give the dtype."""
    is_plain = (
        array.size
        and array.ndim == 1
        and (array.dtype.kind in "OU" or array.dtype in (np.int64, np.float64))
    )
    return nested(array) if is_plain else spelled(array)


def lookup_call(lookups: Seq[Lookup], table: Code, operand: Callable[[Var], Code]) -> Code:
    """The call that gives these results: a Var, or a dict of them by column."""
    first = lookups[0]
    keys = listed(map(operand, first.keys)) if len(first.keys) > 1 else operand(first.keys[0])
    if first.is_contains:
        return called(Code(table.value.contains, f"{table.text}.contains"), keys)
    defaults = {
        each.column: operand(each.default)
        if isinstance(each.default, Var)
        else nested(each.default)
        for each in lookups
    }
    if not isinstance(table.value.options["values"], list):
        return called(ours("lookup"), keys, table, default=defaults[first.column])
    # A column that nothing reads needs a default too.
    for label, typ in table.value.value_types.items():
        unread = "" if typ.dtype.kind == "U" else np.zeros((), typ.dtype)[()]
        defaults.setdefault(label, spelled(unread))
    by_column = mapped((spelled(label), default) for label, default in defaults.items())
    return called(ours("lookup"), keys, table, default=by_column)
