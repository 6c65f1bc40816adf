"""A frame that comes as a stream of Arrow batches, which is read once.

Each batch is turned into what the table keeps of it, and is then let go.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from spoxlite._payloads.blocks import wrong_length
from spoxlite._payloads.frames import column_in, column_names, is_instance
from spoxlite._payloads.records import STRING_DATA, Records
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._tables import table_data
from spoxlite._tables.layouts import layout_of
from spoxlite._tables.search import Fingerprinted, Spec
from spoxlite._tables.table_data import Column, TableData
from spoxlite._tables.words import hash_strings
from spoxlite._types.dtypes import STRING, Array
from spoxlite.errors import BadTypeError, BadValueError, EntryError

if TYPE_CHECKING:
    import pyarrow

# These are read as Python objects, whose dtype depends on all of them.
_OBJECTS = re.compile(r"decimal|extension<(?!arrow.fixed_shape_tensor)")


def from_frame(
    frame: Any, key: object, values: object, asof: object, missing: object, spec: Spec
) -> TableData:
    """The columns that `key`, `asof` and `values` name, in a frame or a stream."""
    if (stream := _opened(frame)) is None:
        return table_data.from_frame(frame, key, values, asof, missing)
    # Bad options and names are refused before the stream is used up.
    layout_of(spec)
    pa = sys.modules["pyarrow"]
    source = table_data.from_frame(
        pa.Table.from_batches([], stream.schema), key, values, asof, missing
    )
    drops_text = spec.layout == "hashed" and not spec.exact
    keys = [
        _ColumnReader(label, column, _for_key(column, drops_text and label != asof))
        for label, column in zip(source.key_labels, source.keys, strict=True)
    ]
    others = [
        _ColumnReader(label, column, _for_values(column)) for label, column in source.values.items()
    ]
    count = 0
    for batch in stream.scan(list(dict.fromkeys([*source.key_labels, *source.values]))):
        if not is_instance(batch, "pyarrow", "RecordBatch"):
            raise BadTypeError(f"frame has a {type(batch).__name__} at row {count}, not a batch.")
        for reader in keys + others:
            reader.read(batch, count)
        count += len(batch)
    if not count:
        return source
    # Arrow would keep the batches' memory for reuse, while the index needs its own.
    pa.default_memory_pool().release_unused()
    return source._replace(
        keys=[reader.column() for reader in keys],
        values={reader.label: reader.column() for reader in others},
    )


class _Stream(NamedTuple):
    schema: pyarrow.Schema
    scan: Callable[[list[Any]], Iterable[Any]]
    """Gives batches that have at least these columns."""


def _opened(frame: Any) -> _Stream | None:
    """None for what is no stream. A whole frame is none, though it may offer to be one."""
    if column_names(frame) is not None or is_instance(frame, "polars", "LazyFrame"):
        return None
    if is_instance(frame, "pyarrow.dataset", "Dataset"):
        return _Stream(frame.schema, lambda labels: frame.to_batches(columns=labels))
    if is_instance(frame, "pyarrow.dataset", "Scanner"):
        return _Stream(frame.projected_schema, lambda _: frame.to_batches())
    if is_instance(frame, "pyarrow", "RecordBatchReader"):
        return _Stream(frame.schema, lambda _: frame)
    if hasattr(frame, "__arrow_c_stream__"):
        return _opened(_reader_of(frame))
    if not isinstance(frame, Iterator | list | tuple):
        return None
    batches = iter(frame)
    if not (first := list(islice(batches, 1))):
        raise BadValueError(
            "frame has no batches, and so no columns. For a stream that may be empty, give a "
            "RecordBatchReader or a Dataset, which has a schema."
        )
    if not is_instance(first[0], "pyarrow", "RecordBatch"):
        return None
    return _Stream(first[0].schema, lambda _: chain(first, batches))


def _reader_of(frame: Any) -> pyarrow.RecordBatchReader:
    kind = type(frame).__name__
    try:
        import pyarrow
    except ImportError:
        raise BadTypeError(f"frame is a {kind}, a stream. Install pyarrow to read it.") from None
    try:
        return pyarrow.RecordBatchReader.from_stream(frame)
    except pyarrow.ArrowInvalid as error:
        raise BadTypeError(f"frame is a {kind} that gives no columns: {error}") from None


class _Chunks:
    """A column that stays in Arrow until all of it is there."""

    def __init__(self) -> None:
        self._chunks: list[pyarrow.Array] = []

    def add(self, part: Column) -> None:
        # The original may keep the memory of its whole batch.
        self._chunks.append(sys.modules["pyarrow"].concat_arrays([part.data]))

    def joined(self) -> pyarrow.ChunkedArray:
        return sys.modules["pyarrow"].chunked_array(self._chunks)


class _Hashes:
    """A column of strings, of which only the hashes are kept."""

    def __init__(self) -> None:
        self._fingerprints, self._checks = _Tensor(), _Tensor()

    def add(self, part: Column) -> None:
        hashed = hash_strings(part, 0, lambda _: None)
        self._fingerprints.add(Column(part.name, held(hashed.fingerprints)))
        self._checks.add(Column(part.name, held(hashed.checks)))

    def joined(self) -> Fingerprinted:
        return Fingerprinted(self._fingerprints.joined().array(), self._checks.joined().array(), 0)


class _Tensor:
    """A column in the form that a table stores."""

    def __init__(self, *, fills: bool = False) -> None:
        self._fills = fills
        self._count = 0
        self._row_shape: tuple[int, ...] = ()
        # This grows in place, where joining arrays would take twice the memory.
        self._numbers = bytearray()
        self._strings: list[bytes | Array] = []

    def add(self, part: Column) -> None:
        data = part.filled(self._row_shape) if self._fills else part.tensor()
        if not self._row_shape:
            self._dtype, self._row_shape = data.dtype, data.shape[1:]
            if self._row_shape:
                # Any earlier rows were null lists, which gave one entry each.
                self._numbers *= math.prod(self._row_shape)
                self._strings *= math.prod(self._row_shape)
        lengths = zip(data.shape[1:], self._row_shape, strict=False)
        for depth, (found, first) in enumerate(lengths, 1):
            if found != first:
                raise wrong_length(0, found, first).at(part.name, 0, data.shape[:depth])
        if isinstance(data.source, Records):
            self._strings += data.source.blocks
        else:
            self._numbers += data.array().ravel().view(np.uint8).data
        self._count += data.shape[0]

    def joined(self) -> TensorData:
        shape = (self._count, *self._row_shape)
        if self._dtype == STRING:
            return TensorData(STRING, shape, Records(STRING_DATA, self._strings, math.prod(shape)))
        return held(np.frombuffer(self._numbers, self._dtype).reshape(shape))


_Gathered: TypeAlias = _Chunks | _Hashes | _Tensor


def _for_key(empty: Column, drops_text: bool) -> _Gathered:
    if empty.is_text():
        return _Hashes() if drops_text else _Chunks()
    return _for_values(empty, fills=False)


def _for_values(empty: Column, *, fills: bool = True) -> _Gathered:
    return _Chunks() if _OBJECTS.search(str(_type_of(empty))) else _Tensor(fills=fills)


def _type_of(column: Column) -> pyarrow.DataType:
    return column.data.type  # type: ignore[attr-defined]


class _ColumnReader(NamedTuple):
    """Takes one column from each batch."""

    label: Any
    empty: Column
    gathered: _Gathered

    def read(self, batch: pyarrow.RecordBatch, start: int) -> None:
        """`start` is the row in the stream at which the batch begins."""
        name, typ = self.empty.name, _type_of(self.empty)
        position = batch.schema.get_field_index(self.label)
        if position < 0 or batch.schema.field(position).type != typ:
            raise BadTypeError(f"{name} is {typ} in the first batch, but not from row {start} on.")
        try:
            if len(batch):
                self.gathered.add(self.empty._replace(data=column_in(batch, self.label, name)))
        except EntryError as error:
            row = re.compile(rf"(?<=^{re.escape(name)}\[)\d+")
            raise EntryError(row.sub(lambda n: str(start + int(n[0])), str(error))) from None

    def column(self) -> Column:
        return self.empty._replace(data=self.gathered.joined())
