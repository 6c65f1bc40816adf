"""One column of a table, and the ways to read it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np

from spoxlite._attributes import attr_kinds, face
from spoxlite._attributes.classes import Attr
from spoxlite._payloads.arrays import is_nested, is_text, to_tensor
from spoxlite._payloads.blocks import BadEntry, Block, PackedText, length
from spoxlite._payloads.columns import blocks_of, consume
from spoxlite._payloads.foreign import as_numpy
from spoxlite._payloads.frames import frame_blocks
from spoxlite._payloads.numbers import to_numbers
from spoxlite._payloads.records import Records
from spoxlite._payloads.strings import encode_strings, utf8
from spoxlite._payloads.tensors import TensorData, decoded
from spoxlite._payloads.times import as_microseconds
from spoxlite._types.dtypes import FLOAT64, INT64, STRING, Array, DType
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, EntryError


class Column(NamedTuple):
    """A user's data, and what errors call it."""

    name: str
    data: object

    @staticmethod
    def of(name: str, data: object) -> Column:
        """A column of any data, a ready attribute included."""
        if isinstance(data, str | bytes):
            raise BadTypeError(f"{name} is one {type(data).__name__}, {show(data)}. Give a list.")
        return Column(
            name, _contents(data, name) if isinstance(data, Attr) else as_numpy(data, name)
        )

    @property
    def expected_length(self) -> int:
        """The length, or 0 if only reading can tell."""
        if isinstance(self.data, Records):
            return self.data.count
        with suppress(TypeError):
            return len(self.data) if isinstance(self.data, Sized) else 0
        return 0

    def repeatable(self) -> Column:
        """The same entries, in a form that can be read more than once."""
        is_used_up = isinstance(self.data, Iterable) and not isinstance(self.data, Sized)
        return Column(self.name, list(self.data)) if is_used_up else self  # type: ignore[call-overload]

    def blocks(self) -> Iterator[Block]:
        """The entries, with dates and times as integers."""
        data = self.data.entries() if isinstance(self.data, Records) else self.data
        return map(as_microseconds, blocks_of(data, self.name))

    def _first_block(self) -> Block:
        try:
            return next(self.blocks(), [])
        except BadEntry as bad:
            raise bad.at(self.name, 0) from None

    def is_text(self) -> bool:
        """Whether it holds strings. The column must be repeatable."""
        return is_text(self._first_block())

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
        if array.dtype == FLOAT64 and np.abs(array).max(initial=0) >= 2**53:
            # They may be Decimals, or ints beside a float, which have just been rounded.
            with suppress(EntryError):
                return self.numbers(INT64)
        return array

    def tensor(self) -> TensorData:
        """A snapshot in the data's own dtype. An entry may be a row."""
        if isinstance(self.data, Records):
            return to_tensor(self.data.decode(), self.name, STRING)
        if frame_blocks(self.data) is not None and _holds_rows(self._first_block()):
            return to_tensor(list(np.asarray(self.data)), self.name, times=True)
        return to_tensor(self.data, self.name, times=True)


def _contents(given: Attr, name: str) -> object:
    attr = face.resolved(given)
    kind = None if attr is None else face.kind_of(attr)
    if attr is None or kind not in (
        attr_kinds.STRINGS,
        attr_kinds.FLOATS,
        attr_kinds.INTS,
        attr_kinds.TENSOR,
    ):
        raise BadTypeError(f"{name} cannot be {given!r}, which holds no column.")
    payload = face.payload_of(attr)
    if isinstance(payload, Records):
        return payload if kind is attr_kinds.STRINGS else payload.numbers()
    is_column_of_text = isinstance(payload.source, Records) and len(payload.shape) == 1
    return payload.source if is_column_of_text else payload.array()


def _holds_rows(block: Block) -> bool:
    return not isinstance(block, PackedText) and len(block) > 0 and is_nested(block[0])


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
    return Distinct(
        encode_strings(blocks_of(first_rows.keys(), "strings"), field, "strings"), codes
    )
