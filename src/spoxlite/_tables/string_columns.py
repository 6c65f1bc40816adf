"""A column of strings in a table's weights: whole if they are few, and otherwise in pieces.

A string tensor cannot be external data, so a runtime parses it at each start, and protobuf limits
it to 2 GiB. The codes of pieces are numbers, which a runtime only maps.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence as Seq
from typing import NamedTuple

import numpy as np

from spoxlite._arrays.picking import take
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.records import STRING_DATA, Records
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._tables import pieces
from spoxlite._tables.search import Stored, Weights
from spoxlite._tables.table_data import distinct_strings
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import INT64, STRING, Array

# So few load in milliseconds, are faster to pick than to join, and need no opset 20.
_MOST_WHOLE_STRINGS = 1 << 16
_MOST_WHOLE_BYTES = 8 << 20


class WholeStrings(NamedTuple):
    """The distinct strings, and for each row of the table the position of its own."""

    codes: Value
    strings: Value
    shortest: int

    def pick(self, row: Value, is_present: Value, default: Value | TensorData) -> Value:
        """The strings of these rows where `is_present`, and the default elsewhere."""
        # An absent key leads to any row, whose string may be too long to copy for each.
        codes = emit("Where", is_present, take(self.codes, row), self.shortest)
        return emit("Where", is_present, take(self.strings, codes), _as_value(default))


class StringsInPieces(NamedTuple):
    """The weights of a `pieces.Spelled`."""

    places: Value | None
    """None if each string's place is its row of the table."""
    vocabulary: Value
    spellings: list[tuple[Value, tuple[int, ...]]]
    """Each matrix, and its shape."""

    def pick(self, row: Value, is_present: Value, default: Value | TensorData) -> Value:
        """As for whole strings. Only those that are asked for are joined."""
        places = row if self.places is None else take(self.places, row)
        places = emit("Where", is_present, places, -1)
        flat, first, positions, strings = _flat(places), 0, [], []
        for matrix, (height, width) in self.spellings:
            is_here = emit("GreaterOrEqual", flat, first)
            if len(self.spellings) > 1:
                is_here = emit("And", is_here, emit("Less", flat, first + height))
            positions.append(_flat(emit("NonZero", is_here)))
            codes = emit("Gather", matrix, emit("Sub", take(flat, positions[-1]), first))
            strings.append(self._joined(emit.cast(codes, INT64), width))
            first += height
        defaults = _flat(_spread(default, places))
        picked = emit("ScatterElements", defaults, _end_to_end(positions), _end_to_end(strings))
        return picked if flat is places else _shaped_like(picked, places)

    def _joined(self, codes: Value, width: int) -> Value:
        """One string for each `width` codes."""
        if width > pieces.WIDEST_JOIN:
            return _concatenated(_columns(self._joined(codes, width // 2), 2))
        return _concatenated([take(self.vocabulary, each) for each in _columns(codes, width)])


def _flat(x: Value) -> Value:
    return x if len(shape_within(x.type) or ()) == 1 else emit("Reshape", x, [-1])


def _shaped_like(x: Value, other: Value) -> Value:
    return emit("Reshape", x, emit("Shape", other), allowzero=1)


def _end_to_end(vectors: Seq[Value]) -> Value:
    return vectors[0] if len(vectors) == 1 else emit("Concat", *vectors, axis=0)


def _columns(x: Value, width: int) -> list[Value]:
    rows = emit("Reshape", x, [-1, width])
    return [emit("Gather", rows, column, axis=1) for column in range(width)]


def _concatenated(parts: Seq[Value]) -> Value:
    """By halves, so that few of the strings on the way are long enough to need an allocation."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return emit("StringConcat", _concatenated(parts[:half]), _concatenated(parts[half:]))


def _spread(default: Value | TensorData, like: Value) -> Value:
    """An Expand to a fixed shape would be folded by some rule, and the table be lost with it."""
    if isinstance(default, Value) or default.shape:
        return emit("Where", emit("Less", like, like), "", _as_value(default))
    # This takes a third of the time of Where.
    return take(emit.constant(TensorData(STRING, (1,), default.source)), emit("Sub", like, like))


def _as_value(default: Value | TensorData) -> Value:
    return default if isinstance(default, Value) else emit.constant(default)


def store_strings(
    data: TensorData, weights: Weights, name: str, role: str
) -> WholeStrings | StringsInPieces:
    """Make the weights of a column, whose entries may be rows of strings."""

    def store(tensor: TensorData, part: str) -> Value:
        return weights.store(tensor, name + part, role + part)

    strings, codes = records_of(data), None
    if not weights.may_cut or _are_few(strings.count, strings.nbytes) or _repeats_pay(strings):
        strings, codes = distinct_strings(strings, STRING_DATA)
        if not weights.may_cut or _are_few(strings.count, strings.nbytes):
            lengths = np.fromiter(map(len, strings.entries()), np.intp, strings.count)
            return WholeStrings(
                store(held(codes.reshape(data.shape)), "/codes"),
                store(as_tensor(strings), ""),
                shortest=int(lengths.argmin()) if strings.count else 0,
            )
    vocabulary, spellings, places = pieces.spell(strings)
    is_in_order = codes is None and len(spellings) == len(data.shape) == 1
    places = places if codes is None else places[codes]
    return StringsInPieces(
        None if is_in_order else store(held(places.reshape(data.shape)), "/codes"),
        store(as_tensor(vocabulary), "/pieces"),
        [(store(held(each), f"/spellings_{n}"), each.shape) for n, each in enumerate(spellings)],
    )


def _are_few(count: int, nbytes: int) -> bool:
    return count <= _MOST_WHOLE_STRINGS and nbytes <= _MOST_WHOLE_BYTES


def _repeats_pay(strings: Records) -> bool:
    """Whether to look for equal strings, which takes a Python object for each distinct one.

    Their CRCs and lengths tell nearly enough how many there are.
    """
    marks = np.fromiter(map(zlib.crc32, strings.entries()), np.uint64, strings.count) << 32
    marks |= np.fromiter(map(len, strings.entries()), np.uint32, strings.count)
    marks.sort()
    lengths = marks[np.append(True, marks[1:] != marks[:-1])].astype(np.uint32)
    nbytes = int(lengths.sum()) + 2 * len(lengths)
    return 2 * nbytes <= strings.nbytes or _are_few(len(lengths), nbytes)


def records_of(data: TensorData) -> Records:
    """The encoded entries of a string tensor."""
    assert isinstance(data.source, Records)
    return data.source


def as_tensor(strings: Records) -> TensorData:
    """The strings as a vector."""
    return TensorData(STRING, (strings.count,), strings)


def strings_at(strings: TensorData, positions: Array) -> TensorData:
    """`strings[positions]`, without NumPy's padding of every string to the longest."""
    return to_tensor(np.array(strings.column(), object)[positions], "strings", STRING)


def read_strings(stored: Stored, role: str, shape: tuple[int, ...]) -> TensorData:
    """A column of this shape, from what a file stores of it."""
    size, codes = math.prod(shape), stored.get(f"{role}/codes")
    # There may be one more row: the default, or a stand-in for none.
    places = np.arange(size) if codes is None else codes.array().ravel()[:size]
    if role in stored:
        return strings_at(stored[role], places.reshape(shape))
    count = sum(name.startswith(f"{role}/spellings_") for name in stored)
    spellings = [stored[f"{role}/spellings_{n}"].array() for n in range(count)]
    spelled = pieces.Spelled(records_of(stored[f"{role}/pieces"]), spellings, places)
    return TensorData(STRING, shape, pieces.joined(spelled))
