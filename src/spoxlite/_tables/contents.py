"""A table's keys and values, and the nodes that read them. `Table` is the user's handle."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from collections.abc import Sequence as Seq
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from spoxlite._arrays.picking import kernel_dtype
from spoxlite._arrays.workarounds import rounded
from spoxlite._graph.nodes import Value
from spoxlite._inference.broadcasting import broadcast
from spoxlite._making.context import PREFIX, scope
from spoxlite._output.progress import entries_bar
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData
from spoxlite._tables.encoder import EncoderIndex
from spoxlite._tables.keys import Keys
from spoxlite._tables.layouts import layout_of
from spoxlite._tables.order_keys import with_intervals
from spoxlite._tables.ordered import as_compared, is_by_interval
from spoxlite._tables.search import Fingerprinted, Kept, Owner, Spec, Weights
from spoxlite._tables.table_data import Column, TableData
from spoxlite._tables.value_columns import ValueColumn
from spoxlite._types.dtypes import DType, as_dtype, dtype_name
from spoxlite._types.kinds import Shape, Tensor
from spoxlite._types.text import ErrorsOf, shorten
from spoxlite.errors import BadTypeError, BadValueError


class Entries(NamedTuple):
    """A table's columns, in the order of the rows."""

    keys: list[Kept]
    """An interval is two columns, for its ends."""
    values: dict[Hashable, TensorData]


class Indexed(NamedTuple):
    """A table's columns, ready to be searched."""

    keys: Keys
    values: dict[Hashable, ValueColumn]

    def entries(self) -> Entries:
        """The snapshots that they were made from."""
        values = {label: column.data for label, column in self.values.items()}
        return Entries(self.keys.kept(), values)


class Contents:
    """One table. That of a file reads its entries, and indexes them anew, only when it must."""

    def __init__(self, owner: Owner, spec: Spec, entries: Callable[[], Entries]) -> None:
        self.owner = owner
        self.name = owner.name
        self.spec = spec
        self.entries = entries

    @staticmethod
    def of(source: TableData, name: str | None, spec: Spec, dtypes: Seq[DType] = ()) -> Contents:
        """Read and check a user's data. `dtypes` are those of x, if it serves one lookup."""
        owner, labels = Owner(name), source.key_labels or [None] * len(source.keys)
        source, spec = with_intervals(source, spec)
        indexed = _indexed(source, owner, spec, dtypes if spec.match == "equal" else ())
        keys, values = indexed
        spec = spec._replace(
            rows=keys.count,
            keys=tuple(zip(labels, map(dtype_name, keys.dtypes), strict=False)),
            values=tuple(
                (k, dtype_name(v.data.dtype), v.data.shape[1:]) for k, v in values.items()
            ),
            gives_dict=source.gives_dict,
            attempt=keys.attempt,
        )
        contents = Contents(owner, spec, indexed.entries)
        contents.indexed = indexed
        return contents

    @cached_property
    def indexed(self) -> Indexed:
        """The columns, for new nodes to read."""
        keys, values = self.entries()
        columns = {label: as_column("values", data) for label, data in values.items()}
        source = TableData([as_column("keys", part) for part in keys], columns)
        return _indexed(source, self.owner, self.spec, ())

    @cached_property
    def uncut(self) -> Contents:
        """The same table, with no column of values in pieces."""
        twin, (keys, values) = copy(self), self.indexed
        twin.indexed = Indexed(keys, {label: column.uncut() for label, column in values.items()})
        return twin

    def emptied(self, name: str | None) -> Contents:
        """A table of the same columns, without rows."""
        if not self.spec.rows:
            return self
        spec = self.spec._replace(rows=0)
        return Contents(Owner(name), spec, partial(no_entries, spec))

    @property
    def labels(self) -> list[Hashable]:
        """The names of the value columns."""
        return [label for label, _, _ in self.spec.values]


def key_dtypes(spec: Spec) -> list[DType]:
    """The dtype of each of `Entries.keys`."""
    dtypes = [as_dtype(dtype) for _, dtype in spec.keys]
    return dtypes + dtypes[-1:] * is_by_interval(spec)


def no_entries(spec: Spec) -> Entries:
    """The columns of a table without rows."""

    def empty(dtype: DType, *shape: int) -> TensorData:
        return to_tensor(np.empty((0, *shape), dtype), "values")

    values = {label: empty(as_dtype(dtype), *shape) for label, dtype, shape in spec.values}
    return Entries(list(map(empty, key_dtypes(spec))), values)


def key_labels(spec: Spec) -> list[Hashable]:
    """The names of the key's columns. Without a frame they are "key", or "key_0" and so on."""
    unnamed = ["key"] if len(spec.keys) == 1 else [f"key_{n}" for n in range(len(spec.keys))]
    return [
        own if own is not None else name for (own, _), name in zip(spec.keys, unnamed, strict=True)
    ]


def as_column(name: str, kept: Kept) -> Column:
    """What a table keeps, in a form that is read as a user's data is."""
    if isinstance(kept, Fingerprinted):
        return Column(name, kept)
    is_text = isinstance(kept.source, Records) and len(kept.shape) == 1 and kept.size
    return Column(name, kept.source if is_text else kept.array())


def _under(name: str | None) -> AbstractContextManager[None]:
    is_there = name is None or f"/{PREFIX.get()}".endswith(f"/{name}/")
    return nullcontext() if is_there else scope(str(name))


def _indexed(source: TableData, owner: Owner, spec: Spec, dtypes: Seq[DType]) -> Indexed:
    layout = layout_of(spec)
    with _under(owner.name):
        weights = Weights(owner, PREFIX.get(), layout.is_mapped, layout.may_cut)
    columns = source.keys if dtypes else [column.repeatable() for column in source.keys]
    # Each column is read, and then the keys are indexed.
    passes = len(columns) + len(source.values) + 1
    with entries_bar(owner.name or "table", passes * columns[0].expected_length) as advance:
        values = {}
        for label, column in source.values.items():
            weight_name = "values" if label is None else f"values/{label}"
            values[label] = ValueColumn(column, weight_name, weights)
            advance(column.expected_length)
        own_dtypes: Seq[DType | None] = dtypes or [None] * len(columns)
        keys = Keys(columns, own_dtypes, layout, weights, advance)
    for each in values.values():
        if each.data.shape[:1] != (keys.count,):
            given = each.data.shape[0] if each.data.shape else "no"
            raise BadValueError(
                f"{columns[0].name} has {keys.count} entries, but {each.name} has {given} entries."
            )
    return Indexed(keys, values)


class Asked(Enum):
    """What a search gives, other than a column's values."""

    CONTAINS = "contains"


@dataclass(frozen=True, eq=False)
class TableRead:
    """The `make` of a lookup's Expression. One search gives a result for each of `labels`."""

    contents: Contents
    labels: tuple[Hashable, ...]
    """Names of value columns, or `Asked.CONTAINS`."""
    default_names: Seq[str] = ()
    """What errors call each default."""

    def __call__(self, xs: list[Value], defaults: list[object]) -> list[Value]:
        spec, (keys, columns) = self.contents.spec, self.contents.indexed
        if len(xs) != len(spec.keys):
            listed = shorten(", ".join(keys.names[: len(spec.keys)]), 120)
            raise BadTypeError(
                f"x must be a list of one Var for each of {listed}, but has {len(xs)}."
            )
        names = self.default_names or ["default"] * len(defaults)
        with _under(self.contents.name):
            xs = as_compared(spec, list(map(rounded, fit_for_keys(xs))), keys.dtypes)
            index, found, results = keys.index_for(xs), None, []
            for label, default, name in zip(self.labels, defaults, names, strict=True):
                if label is Asked.CONTAINS:
                    results.append(index.search(xs).is_present)
                    continue
                values = columns[label].typed_by(default)
                default = values.checked_default(default, name)
                is_alone = len(columns) == len(self.labels) == 1
                if is_alone and isinstance(default, TensorData) and isinstance(index, EncoderIndex):
                    results.append(index.translate(xs, values.data, default))
                else:
                    found = found or index.search(xs)
                    results.append(values.pick(found, default, name))
        return results


def fit_for_keys(xs: list[Value]) -> list[Value]:
    """The parts of a key, if a table can be searched for them."""
    shape: Shape = ()
    for value in xs:
        if not isinstance(value.type, Tensor) or kernel_dtype(value.dtype) is None:
            raise BadTypeError(
                f"x cannot be {value.type or 'of unknown type'}. "
                "Give a tensor of strings, integers, bools or floats."
            )
        with ErrorsOf("The parts of x do not fit together"):
            shape = broadcast(shape, value.type.shape or ())
    return xs
