"""A table's keys: read once, checked for duplicates, and indexed for each dtype of `x`."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from typing import Any, NamedTuple

import numpy as np

from spoxlite._arrays.picking import kernel_dtype
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._output.progress import Advance, entries_bar
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._tables.encoder import EncodedText
from spoxlite._tables.search import (
    PICKED_TO_COLLIDE,
    Fingerprinted,
    Found,
    Index,
    Kept,
    Layout,
    SameKeys,
    Weights,
)
from spoxlite._tables.table_data import Column
from spoxlite._types.dtypes import FLOAT64, FLOATS, STRING, Array, DType, dtype_name
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, BadValueError

_MOST_ATTEMPTS = 8
_MOST_KEYS = 2**31 - 1


class Keys:
    """Each part of the key is an array of numbers, or strings in the layout's own form."""

    def __init__(
        self,
        columns: Seq[Column],
        dtypes: Seq[DType | None],
        layout: Layout,
        weights: Weights,
        advance: Advance,
    ) -> None:
        """A column that has no dtype in `dtypes` keeps its own, and must be repeatable."""
        self.names = [column.name for column in columns]
        self._layout = layout
        self._read_as = dtypes
        self._weights = weights
        self._made: list[tuple[list[Any], Index]] = []
        self._index_for: dict[tuple[DType, ...], Index] = {}
        for attempt in range(_MOST_ATTEMPTS):
            pairs = zip(columns, dtypes, strict=True)
            self._parts = [self._read(column, dtype, attempt, advance) for column, dtype in pairs]
            self.count = self._common_length()
            try:
                self._index(tuple(map(_dtype_of, self._parts)), advance)
                return
            except SameKeys as same:
                if any(isinstance(column.data, Fingerprinted) for column in columns):
                    raise self._duplicate(same.rows, [], dtypes) from None
                first, second = (self._key_at(row, columns) for row in same.rows)
                # Otherwise only the hashes of two strings are equal, and other seeds will do.
                if all(map(_are_same, first, second)):
                    raise self._duplicate(same.rows, first, dtypes) from None
        raise BadValueError(PICKED_TO_COLLIDE)

    def _read(self, column: Column, dtype: DType | None, attempt: int, advance: Advance) -> Any:
        if isinstance(column.data, Fingerprinted) or (
            column.is_text() if dtype is None else dtype == STRING
        ):
            return self._layout.read_text(column, attempt, advance)
        numbers = column.numbers(dtype)
        if kernel_dtype(numbers.dtype) is None:
            raise BadTypeError(f"{column.name} cannot be {numbers.dtype}. Give strings or numbers.")
        advance(len(numbers))
        return numbers

    @property
    def dtypes(self) -> list[DType]:
        """The dtype of each part."""
        return list(map(_dtype_of, self._parts))

    @property
    def attempt(self) -> int:
        """Which seeds the strings were hashed with."""
        return max(part.attempt if isinstance(part, Fingerprinted) else 0 for part in self._parts)

    def kept(self) -> list[Kept]:
        """Each part, in the order of the rows."""
        return list(map(_kept, self._parts))

    def _common_length(self) -> int:
        count = len(self._parts[0])
        for name, part in zip(self.names, self._parts, strict=True):
            if len(part) != count:
                raise BadValueError(
                    f"{self.names[0]} has {count} entries, but {name} has {len(part)} entries."
                )
        if count > _MOST_KEYS:
            raise BadValueError(f"A table holds at most {_MOST_KEYS:,} keys, not {count:,}.")
        return count

    def _key_at(self, row: int, columns: Seq[Column]) -> list[Any]:
        key = []
        for part, column in zip(self._parts, columns, strict=True):
            if isinstance(part, np.ndarray):
                key.append(part[row])
            elif isinstance(part, EncodedText):
                key.append(part.records.string_at(row).decode())
            else:
                key.append(column.entry(row))
        return key

    def _duplicate(
        self, rows: tuple[int, int], key: list[Any], dtypes: Seq[DType | None]
    ) -> BadValueError:
        """`key` is empty if its strings are gone, as those of a stream are."""
        first, second = rows
        shown = shorten(", ".join(map(show, key)), 120)
        if not key:
            problem = f"Rows {first} and {second} of {self._listed_names()} have the same key"
        elif len(key) > 1:
            problem = f"Rows {first} and {second} of {self._listed_names()} are both ({shown})"
        else:
            problem = f"{self.names[0]}[{first}] and {self.names[0]}[{second}] are both {shown}"
        if rounded := [dtype for dtype in dtypes if dtype in FLOATS]:
            problem += f" as {rounded[0]}, the dtype of x, so they collide"
        return BadValueError(f"{problem}. A key must be in one row only, so drop one.")

    def _listed_names(self) -> str:
        return shorten(", ".join(self.names), 120)

    def index_for(self, xs: Seq[Value]) -> Index:
        """The index in which to find `xs`. The keys are converted to their dtypes."""
        dtypes = tuple(x.dtype for x in xs)
        if dtypes not in self._index_for:
            self._refuse_if_rounded(dtypes)
            try:
                with entries_bar("table", self.count) as advance:
                    self._index(dtypes, advance)
            except SameKeys as same:
                first, second = same.rows
                raise BadValueError(
                    f"Rows {first} and {second} of {self._listed_names()} collide as "
                    f"{', '.join(map(dtype_name, dtypes))}, the dtype of x. Give x a wider one."
                ) from None
        return self._index_for[dtypes]

    def _refuse_if_rounded(self, dtypes: Seq[DType]) -> None:
        """Keys for a single lookup are read in the dtype of x, which an edit may widen."""
        for part, own, dtype in zip(self._parts, self._read_as, dtypes, strict=True):
            if own is None or own not in FLOATS or own == FLOAT64 or np.can_cast(dtype, own):
                continue
            if (part != np.round(part)).any() or (part + 1 == part).any():
                raise BadTypeError(f"The keys were rounded to {own}. Write the lookup again.")

    def _index(self, dtypes: tuple[DType, ...], advance: Advance) -> None:
        if not self.count:
            self._index_for[dtypes] = _EmptyIndex(self._weights)
            return
        parts = list(map(self._converted, self._parts, self.names, dtypes))
        # Most dtypes leave the keys as they are, and then share their weights.
        alike = (index for known, index in self._made if all(map(_are_same, parts, known)))
        if (index := next(alike, None)) is None:
            index = self._layout.make_index(parts, self._weights, advance)
            self._made.append((parts, index))
        self._index_for.setdefault(dtypes, index)

    def _converted(self, part: Any, name: str, dtype: DType) -> Any:
        if (dtype == STRING) != (_dtype_of(part) == STRING):
            own = dtype_name(_dtype_of(part))
            raise BadTypeError(f"{name} holds {own}, but its part of x is {dtype_name(dtype)}.")
        if dtype == STRING:
            return part
        numbers = part if part.dtype == dtype else Column(name, part).numbers(dtype)
        return numbers.astype(self._layout.stored_dtype(dtype), copy=False)


class _EmptyIndex(NamedTuple):
    """Runtimes refuse an empty encoder, and a Gather from nothing."""

    weights: Weights

    def search(self, xs: Seq[Value]) -> Found:
        row = self.weights.held(emit.constant(0), "no_rows")
        for x in xs:
            row = emit("Expand", row, emit("Shape", x))
        return Found(row, emit("Less", row, 0))


def _kept(part: Array | EncodedText | Fingerprinted) -> Kept:
    if isinstance(part, EncodedText):
        return TensorData(STRING, (len(part),), part.records)
    return (part.strings or part) if isinstance(part, Fingerprinted) else held(part)


def _dtype_of(part: object) -> DType:
    return part.dtype if isinstance(part, np.ndarray) else STRING


def _are_same(a: Any, b: Any) -> bool:
    """For two entries, or two parts. NaN is the same as NaN."""
    if not isinstance(a, np.ndarray | np.generic):
        return a is b or (isinstance(a, str) and a == b)
    return a.dtype == b.dtype and bool(((a == b) | ((a != a) & (b != b))).all())
