"""`Table` and `lookup`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from collections.abc import Sequence as Seq
from typing import Any, Generic, Literal, TypeAlias, TypeVar, overload
from weakref import WeakValueDictionary

import numpy as np

from spoxlite._attributes.classes import Attr
from spoxlite._authoring.operands import checked_value, checked_values
from spoxlite._authoring.var import Var, unwrap
from spoxlite._graph.nodes import Value
from spoxlite._making.context import warn_user
from spoxlite._making.expressions import expressed
from spoxlite._payloads.tensors import frozen
from spoxlite._tables import streams, table_data
from spoxlite._tables.contents import Asked, Contents, TableRead, fit_for_keys, key_labels
from spoxlite._tables.order_keys import as_of
from spoxlite._tables.search import Fingerprinted, Spec
from spoxlite._tables.table_data import TableData
from spoxlite._types.dtypes import Array, DType
from spoxlite._types.kinds import Tensor
from spoxlite._types.shared import Shared
from spoxlite._types.text import ErrorsOf, checked_text, shorten, show
from spoxlite.errors import BadTypeError, BadValueError, PitfallWarning

_LayoutName: TypeAlias = Literal["encoder", "hashed", "sorted"]
_Key: TypeAlias = Var | Seq[Var] | Mapping[Any, Var]
_Column: TypeAlias = Iterable[object] | Attr
_Result_co = TypeVar("_Result_co", covariant=True)


class Table(Shared, Generic[_Result_co]):
    """A snapshot of keys and their values, for any number of `lookup`s.

    `keys` alone may be a mapping, a pandas Series (from its index to its values), or a plain
    column, which is a set of keys for `contains`. Tuples are composite keys, and pandas'
    intervals match what they hold. One with a `name` is among `model.tables`, also after a file.
    `missing` is the value for a null or NaN among the values, as in `from_frame`.

    The "encoder" layout runs in any ai.onnx.ml runtime, which builds a hash map at every start.
    The "hashed" layout is for big tables: onnxruntime maps it and starts at once. It keeps
    only fingerprints of string keys, unless it is `exact`. The "sorted" layout takes numbers and
    dates, and uses only operators that every runtime has.
    """

    def __init__(
        self: Table[Var],
        keys: _Column,
        values: _Column | None = None,
        *,
        name: str | None = None,
        layout: _LayoutName = "encoder",
        exact: bool = False,
        missing: object = None,
    ) -> None:
        with ErrorsOf("Table"):
            source = table_data.from_keys(keys, values)
            if missing is not None:
                source = source._replace(values=table_data.with_missing(source.values, missing))
            self._read(source, name, Spec(layout, exact=bool(exact)))

    @overload
    @classmethod
    def from_frame(  # type: ignore[overload-overlap]
        cls,
        frame: object,
        *,
        key: str | Seq[str] = (),
        values: str,
        name: str | None = None,
        layout: _LayoutName = "encoder",
        exact: bool = False,
        asof: str | None = None,
        tolerance: object = None,
        missing: object = None,
    ) -> Table[Var]: ...

    @overload
    @classmethod
    def from_frame(
        cls,
        frame: object,
        *,
        key: str | Seq[str] = (),
        values: Seq[str] | None = None,
        name: str | None = None,
        layout: _LayoutName = "encoder",
        exact: bool = False,
        asof: str | None = None,
        tolerance: object = None,
        missing: object = None,
    ) -> Table[dict[str, Var]]: ...

    @classmethod
    def from_frame(
        cls,
        frame: object,
        *,
        key: str | Seq[str] = (),
        values: str | Seq[str] | None = None,
        name: str | None = None,
        layout: _LayoutName = "encoder",
        exact: bool = False,
        asof: str | None = None,
        tolerance: object = None,
        missing: object = None,
    ) -> Table[Any]:
        """A table from a pandas or polars DataFrame, an Arrow table or a dict of columns.

        It also reads a stream of Arrow batches, once and a batch at a time: a RecordBatchReader,
        a Dataset or Scanner, an iterator of batches, or anything with `__arrow_c_stream__`.

        `key` names a column, or in a list the columns of a composite key. If `values` is one
        name, a lookup gives a Var. If it is a list, by default of all the other columns, a
        lookup gives a dict of Vars.

        `asof` names a column of times, as the key's last part. A lookup then gives the latest row
        that is not after its time, nor more than `tolerance` before it, as `merge_asof` does.

        `missing` is the value for a null or NaN in the value columns: one for all, or a dict by
        column. Without it a null is NaN among floats and NaT among times, and is otherwise refused,
        as a null key always is.
        """
        table = cls.__new__(cls)
        with ErrorsOf("Table.from_frame"):
            spec = Spec(layout, exact=bool(exact))
            source = streams.from_frame(frame, key, values, asof, missing, spec)
            if asof is not None:
                spec = as_of(spec, source.keys[-1], tolerance)
            elif tolerance is not None:
                raise BadValueError("tolerance needs asof, the name of the column of times.")
            table._read(source, name, spec)
        return table

    def _read(
        self, source: TableData, name: str | None, spec: Spec, dtypes: Seq[DType] = ()
    ) -> None:
        name = None if name is None else checked_text(name, "name")
        self._contents = Contents.of(source, name, spec, dtypes)
        self._has_row_numbers = source.has_row_numbers
        _TABLES[self._contents] = self

    def __len__(self) -> int:
        return self._contents.spec.rows

    def __repr__(self) -> str:
        name = "" if self._contents.name is None else f" {show(self._contents.name)}"
        return f"<Table{name} of {len(self):,} keys, in the {self._contents.spec.layout} layout>"

    def __reduce__(self) -> tuple[object, ...]:
        return table_of, (self._contents,)

    @property
    def options(self) -> Mapping[str, Any]:
        """The `name`, `layout` and `exact` that it was made with, and `from_frame`'s keywords.

        `key` and `values` are None without a frame. `closed` is pandas' for keys that are
        intervals, and otherwise None.
        """
        spec, labels = self._contents.spec, self._contents.labels
        keys = [label for label, _ in spec.keys]
        asof = keys.pop() if spec.match == "asof" else None
        has_frame = None not in keys
        return {
            "name": self._contents.name,
            "layout": spec.layout,
            "exact": spec.exact,
            "key": keys if has_frame else None,
            "values": (labels if spec.gives_dict else next(iter(labels), None)),
            "asof": asof,
            "tolerance": spec.tolerance,
            "closed": None if spec.match in ("equal", "asof") else spec.match,
        }

    @property
    def value_types(self) -> Mapping[Hashable, Tensor]:
        """The type of one value, by the name of its column, which is None without a frame."""
        return {label: Tensor(dtype, shape) for label, dtype, shape in self._contents.spec.values}

    def columns(self) -> dict[Hashable, Array]:
        """Each column as a read-only array, by name, keys first, in the order of the rows.

        Without a frame the names are "key" and "value". A table from a file has the value
        columns that its model reads. An interval is a row of its two ends.
        """
        spec, (keys, values) = self._contents.spec, self._contents.entries()
        labels, arrays = key_labels(spec), []
        for label, part in zip([*labels, labels[-1]], keys, strict=False):
            if isinstance(part, Fingerprinted):
                raise BadValueError(
                    f"columns: the table keeps only fingerprints of the strings in {show(label)}. "
                    "Make it with exact=True to get them back."
                )
            arrays.append(part.array())
        if len(arrays) > len(labels):
            arrays[-2:] = [frozen(np.stack(arrays[-2:], axis=1))]
        columns = dict(zip(labels, arrays, strict=True))
        return columns | {"value" if k is None else k: data.array() for k, data in values.items()}

    def contains(self, x: _Key) -> Var:
        """Whether each element of `x` is a key. A composite key is a list or dict of Vars."""
        if self._has_row_numbers:
            warn_user(
                "contains tests the index of this table's Series, which looks like row numbers. "
                "Write Table(series.array) to test its entries, or Table(series.index, series).",
                PitfallWarning,
            )
        with ErrorsOf("contains"):
            read = TableRead(self._contents, (Asked.CONTAINS,))
            return Var(expressed(read, _checked_keys(self._in_order(x)), [None])[0])

    def _in_order(self, x: object) -> object:
        """A key by column name as a list."""
        if not isinstance(x, Mapping):
            return x
        labels = key_labels(self._contents.spec)
        if set(x) != set(labels):
            wanted, given = (shorten(", ".join(map(show, each)), 200) for each in (labels, x))
            raise BadValueError(f"x has {given or 'no columns'}, but the key is {wanted}.")
        return [x[label] for label in labels]

    def _lookup(self, xs: list[Value], default: object) -> Var | dict[Hashable, Var]:
        contents = self._contents
        if not contents.labels:
            raise BadTypeError("The table has keys and no values. Use its `contains`.")
        defaults, names = [], []
        for label, (given, name) in self._defaults(default).items():
            column = contents.indexed.values[label].typed_by(given)
            is_var = isinstance(given, Var)
            defaults.append(unwrap(given) if is_var else column.checked_default(given, name))
            names.append(name)
        read = TableRead(contents, tuple(contents.labels), names)
        results = list(map(Var, expressed(read, xs, defaults)))
        return (
            dict(zip(read.labels, results, strict=True)) if contents.spec.gives_dict else results[0]
        )

    def _defaults(self, default: object) -> dict[Hashable, tuple[object, str]]:
        """Each column's default, and what errors call it."""
        labels = self._contents.labels
        if None in labels:
            return {None: (default, "default")}
        if not isinstance(default, Mapping):
            return {label: (default, f"the default for {show(label)}") for label in labels}
        columns = shorten(", ".join(map(show, labels)), 200)
        for label in default:
            if label not in labels:
                raise BadValueError(f"default has {show(label)}, but the values are {columns}.")
        for label in labels:
            if label not in default:
                raise BadValueError(f"default has nothing for the column {show(label)}.")
        return {label: (default[label], f"default[{show(label)}]") for label in labels}


_TABLES: WeakValueDictionary[Contents, Table[Any]] = WeakValueDictionary()


def table_of(contents: Contents) -> Table[Any]:
    """The one Table with these contents."""
    table: Table[Any] = Table.__new__(Table)
    table._contents, table._has_row_numbers = contents, False
    return _TABLES.setdefault(contents, table)


def contents_of(table: Table[Any]) -> Contents:
    """What the Table is a handle on."""
    return table._contents


def _checked_keys(x: object) -> list[Value]:
    is_composite = isinstance(x, list | tuple)
    return fit_for_keys(checked_values(x, "x") if is_composite else [checked_value(x, "x")])


@overload
def lookup(x: _Key, keys: Table[_Result_co], *, default: object) -> _Result_co: ...


@overload
def lookup(x: _Key, keys: _Column, values: _Column | None = None, *, default: object) -> Var: ...


def lookup(
    x: _Key, keys: Table[Any] | _Column, values: _Column | None = None, *, default: object
) -> object:
    """The value for each element of `x`, or `default` where it is not among the keys.

    `keys` alone may be a Table, a mapping or a pandas Series. Keys are converted to `x`'s dtype
    and must then be distinct; NaN is a key like any other. For a composite key, `x` is a list of
    Vars, or a dict of them by column name. They broadcast.

    The result has the values' dtype. If they are the rows of an array, it has a row for each
    element, and for several columns it is a dict of Vars. `default` is a constant or a Var that
    broadcasts to the result, or a dict of those by column. None is what a null value would be.
    """
    lacks_values = values is None and not (isinstance(keys, Table) or table_data.is_keyed(keys))
    has_values_twice = values is not None and isinstance(keys, Table | Mapping)
    if lacks_values or has_values_twice:
        raise BadTypeError("lookup takes keys and values, or one mapping, Series or Table.")
    with ErrorsOf("lookup"):
        xs = _checked_keys(keys._in_order(x) if isinstance(keys, Table) else x)
        if not isinstance(keys, Table):
            source = table_data.from_keys(keys, values)
            keys = Table.__new__(Table)
            dtypes = [value.dtype for value in xs] if len(xs) == len(source.keys) else []
            keys._read(source, None, Spec("encoder"), dtypes)
        return keys._lookup(xs, default)
