"""`Table` and `lookup`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from collections.abc import Sequence as Seq
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Generic, Literal, TypeAlias, TypeVar, cast, overload

from spoxlite._arrays.picking import kernel_dtype
from spoxlite._attributes.classes import Attr
from spoxlite._authoring.operands import checked_value, checked_values
from spoxlite._authoring.var import Var, unwrap
from spoxlite._graph.nodes import Value
from spoxlite._inference.broadcasting import broadcast
from spoxlite._making.context import PREFIX, scope, warn_user
from spoxlite._making.expressions import expressed
from spoxlite._output.progress import entries_bar
from spoxlite._payloads.tensors import TensorData
from spoxlite._tables import table_data
from spoxlite._tables.encoder import ENCODER, EncoderIndex
from spoxlite._tables.hashed import HASHED
from spoxlite._tables.keys import Keys
from spoxlite._tables.search import Weights
from spoxlite._tables.table_data import TableData
from spoxlite._tables.value_columns import ValueColumn
from spoxlite._tables.workarounds import rounded
from spoxlite._types.dtypes import DType
from spoxlite._types.kinds import Shape, Tensor
from spoxlite._types.shared import Shared
from spoxlite._types.text import ErrorsOf, checked_text, shorten, show
from spoxlite.errors import BadTypeError, BadValueError, PitfallWarning

_LAYOUTS = {"encoder": ENCODER, "hashed": HASHED}
_LayoutName: TypeAlias = Literal["encoder", "hashed"]
_Column: TypeAlias = Iterable[object] | Attr
_Result_co = TypeVar("_Result_co", covariant=True)


class Table(Shared, Generic[_Result_co]):
    """A snapshot of keys and their values, for any number of `lookup`s.

    `keys` alone may be a mapping, a pandas Series (from its index to its values), or a plain
    column, which is a set of keys for `contains`. Tuples are composite keys. `name` goes before
    the names of the table's nodes and weights.

    The "encoder" layout runs in any ai.onnx.ml runtime, which builds a hash map at every start.
    The "hashed" layout is for big tables: onnxruntime maps it and starts at once.
    """

    def __init__(
        self: Table[Var],
        keys: _Column,
        values: _Column | None = None,
        *,
        name: str | None = None,
        layout: _LayoutName = "encoder",
    ) -> None:
        with ErrorsOf("Table"):
            self._read(table_data.from_keys(keys, values), name, layout)

    @overload
    @classmethod
    def from_frame(  # type: ignore[overload-overlap]
        cls,
        frame: object,
        *,
        key: str | Seq[str],
        values: str,
        name: str | None = None,
        layout: _LayoutName = "encoder",
    ) -> Table[Var]: ...

    @overload
    @classmethod
    def from_frame(
        cls,
        frame: object,
        *,
        key: str | Seq[str],
        values: Seq[str] | None = None,
        name: str | None = None,
        layout: _LayoutName = "encoder",
    ) -> Table[dict[str, Var]]: ...

    @classmethod
    def from_frame(
        cls,
        frame: object,
        *,
        key: str | Seq[str],
        values: str | Seq[str] | None = None,
        name: str | None = None,
        layout: _LayoutName = "encoder",
    ) -> Table[Any]:
        """A table from a pandas or polars DataFrame, an Arrow table or a dict of columns.

        `key` names a column, or in a list the columns of a composite key. If `values` is one
        name, a lookup gives a Var. If it is a list, by default of all the other columns, a
        lookup gives a dict of Vars.
        """
        table = cls.__new__(cls)
        with ErrorsOf("Table.from_frame"):
            table._read(table_data.from_frame(frame, key, values), name, layout)
        return table

    def _read(
        self, source: TableData, name: str | None, layout: str, dtypes: Seq[DType] | None = None
    ) -> None:
        """`dtypes` are those of x, if the table is made for one lookup."""
        if not isinstance(layout, str) or layout not in _LAYOUTS:
            raise BadValueError(f"layout must be 'encoder' or 'hashed', not {show(layout)}.")
        self._name = None if name is None else checked_text(name, "name")
        self._layout = layout
        self._gives_dict = source.gives_dict
        self._has_row_numbers = source.has_row_numbers
        with self._scope():
            weights = Weights(PREFIX.get(), name is not None, _LAYOUTS[layout].is_mapped)
        columns = source.keys if dtypes else [column.repeatable() for column in source.keys]
        # Each column is read, and then the keys are indexed.
        passes = len(columns) + len(source.values) + 1
        with entries_bar(name or "table", passes * columns[0].expected_length) as advance:
            self._values: dict[Hashable, ValueColumn] = {}
            for label, column in source.values.items():
                weight_name = "values" if label is None else f"values/{label}"
                self._values[label] = ValueColumn(column, weight_name, weights)
                advance(column.expected_length)
            own_dtypes: Seq[DType | None] = dtypes or [None] * len(columns)
            self._keys = Keys(columns, own_dtypes, _LAYOUTS[layout], weights, advance)
        for values in self._values.values():
            if values.data.shape[:1] != (len(self),):
                given = values.data.shape[0] if values.data.shape else "no"
                raise BadValueError(
                    f"{columns[0].name} has {len(self)} entries, "
                    f"but {values.name} has {given} entries."
                )

    def __len__(self) -> int:
        return self._keys.count

    def __repr__(self) -> str:
        name = "" if self._name is None else f" {show(self._name)}"
        return f"<Table{name} of {len(self):,} keys, in the {self._layout} layout>"

    def contains(self, x: Var | Seq[Var]) -> Var:
        """Whether each element of `x` is a key. For a composite key, `x` is a list of Vars."""
        if self._has_row_numbers:
            warn_user(
                "contains tests the index of this table's Series, which looks like row numbers. "
                "Write Table(series.array) to test its entries, or Table(series.index, series).",
                PitfallWarning,
            )
        with ErrorsOf("contains"), self._scope():
            return Var(expressed(self._is_present, *_checked_keys(x)))

    def _is_present(self, *xs: Value) -> Value:
        keys = list(map(rounded, _fit_for_keys(xs)))
        return self._keys.index_for(keys).search(keys).is_present

    def _scope(self) -> AbstractContextManager[None]:
        return nullcontext() if self._name is None else scope(self._name)

    def _lookup(self, xs: list[Value], default: object) -> Var | dict[Hashable, Var]:
        if not self._values:
            raise BadTypeError("The table has keys and no values. Use its `contains`.")
        defaults = self._defaults(default)
        names = [name for _, name in defaults.values()]
        given = [unwrap(each) for each, _ in defaults.values()]
        with self._scope():
            results = list(map(Var, expressed(partial(self._found, names), xs, given)))
        return dict(zip(defaults, results, strict=True)) if self._gives_dict else results[0]

    def _found(self, names: list[str], xs: list[Value], defaults: list[object]) -> list[Value]:
        """A result for each column. `names` are what errors call the defaults."""
        xs = list(map(rounded, _fit_for_keys(xs)))
        index, found, results = self._keys.index_for(xs), None, []
        for column, given, name in zip(self._values.values(), defaults, names, strict=True):
            values = column.typed_by(given)
            checked = values.checked_default(given, name)
            is_plain = len(self._values) == 1 and isinstance(checked, TensorData)
            if is_plain and isinstance(index, EncoderIndex):
                results.append(index.translate(xs, values.data, cast(TensorData, checked)))
            else:
                found = found or index.search(xs)
                results.append(values.pick(found, checked, name))
        return results

    def _defaults(self, default: object) -> dict[Hashable, tuple[object, str]]:
        """Each column's default, and what errors call it."""
        if None in self._values:
            return {None: (default, "default")}
        if not isinstance(default, Mapping):
            return {label: (default, f"the default for {show(label)}") for label in self._values}
        columns = shorten(", ".join(map(show, self._values)), 200)
        for label in default:
            if label not in self._values:
                raise BadValueError(f"default has {show(label)}, but the values are {columns}.")
        for label in self._values:
            if label not in default:
                raise BadValueError(f"default has nothing for the column {show(label)}.")
        return {label: (default[label], f"default[{show(label)}]") for label in self._values}


def _checked_keys(x: object) -> list[Value]:
    xs = checked_values(x, "x") if isinstance(x, list | tuple) else [checked_value(x, "x")]
    return _fit_for_keys(xs)


def _fit_for_keys(xs: Seq[Value]) -> list[Value]:
    shape: Shape = ()
    for value in xs:
        if not isinstance(value.type, Tensor) or kernel_dtype(value.dtype) is None:
            raise BadTypeError(
                f"x cannot be {value.type or 'of unknown type'}. "
                "Give a tensor of strings, integers, bools or floats."
            )
        with ErrorsOf("The parts of x do not fit together"):
            shape = broadcast(shape, value.type.shape or ())
    return list(xs)


@overload
def lookup(x: Var | Seq[Var], keys: Table[_Result_co], *, default: object) -> _Result_co: ...


@overload
def lookup(
    x: Var | Seq[Var], keys: _Column, values: _Column | None = None, *, default: object
) -> Var: ...


def lookup(
    x: Var | Seq[Var], keys: Table[Any] | _Column, values: _Column | None = None, *, default: object
) -> object:
    """The value for each element of `x`, or `default` where it is not among the keys.

    `keys` alone may be a Table, a mapping or a pandas Series. Keys are converted to `x`'s dtype
    and must then be distinct; NaN is a key like any other. For a composite key, `x` is a list of
    Vars, which broadcast.

    The result has the values' dtype. If they are the rows of an array, it has a row for each
    element, and for several columns it is a dict of Vars. `default` is a constant or a Var that
    broadcasts to the result, or a dict of those by column.
    """
    lacks_values = values is None and not (isinstance(keys, Table) or table_data.is_keyed(keys))
    has_values_twice = values is not None and isinstance(keys, Table | Mapping)
    if lacks_values or has_values_twice:
        raise BadTypeError("lookup takes keys and values, or one mapping, Series or Table.")
    with ErrorsOf("lookup"):
        xs = _checked_keys(x)
        if not isinstance(keys, Table):
            source = table_data.from_keys(keys, values)
            keys = Table.__new__(Table)
            dtypes = [value.dtype for value in xs] if len(xs) == len(source.keys) else None
            keys._read(source, None, "encoder", dtypes)
        return keys._lookup(xs, default)
