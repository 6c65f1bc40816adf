"""Strings to wire records, with no Python step for each entry."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spoxlite._payloads.blocks import BadEntry, Block, PackedText, missing, refused
from spoxlite._payloads.columns import consume
from spoxlite._payloads.records import Records, field_number
from spoxlite._payloads.slabs import Slabs
from spoxlite._payloads.wire import DELIMITED
from spoxlite._types.dtypes import Array


class Run(NamedTuple):
    """Some records whose lengths are still to be written.

    Before each string are its tag and room for its length: one byte, or two if all need two.
    """

    data: Array
    starts: Array
    lengths: Array


Observer: TypeAlias = Callable[[Run], object]

_CACHE_FRIENDLY = 1 << 18


def encode_strings(
    blocks: Iterable[Block],
    field: str,
    name: str,
    shape: tuple[int, ...] | None = None,
    observe: Observer | None = None,
) -> Records:
    """Encode a column. `observe` sees each run on the way."""
    tag = field_number(field) << 3 | DELIMITED
    slabs = Slabs()

    def take(block: Block) -> None:
        for run in _runs(block, tag):
            if observe is not None:
                observe(run)
            _write_lengths(run, slabs)

    count = consume(blocks, name, take, shape)
    return Records(field, slabs.blocks(), count)


def observe_strings(blocks: Iterable[Block], name: str, observe: Observer) -> None:
    """Check a column, and show `observe` each run without keeping any."""

    def take(block: Block) -> None:
        for run in _runs(block, field_number("strings") << 3 | DELIMITED):
            observe(run)

    consume(blocks, name, take)


def _write_lengths(run: Run, slabs: Slabs) -> None:
    data, starts, lengths = run
    has_room_for_two = starts[0] == 3
    if has_room_for_two:
        data[starts - 2] = lengths & 127 | 128
        data[starts - 1] = lengths >> 7
        slabs.add(data)
    elif lengths.max() < 128:
        data[starts - 1] = lengths.astype(np.uint8)
        slabs.add(data)
    else:
        _write_mixed_lengths(run, slabs)


def _write_mixed_lengths(run: Run, slabs: Slabs) -> None:
    """Spread the records out, to make room for the lengths that take more than one byte."""
    data, starts, lengths = run
    extra_bytes = np.zeros(len(lengths), np.intp)
    for shift in range(7, int(lengths.max()).bit_length(), 7):
        extra_bytes += (lengths >> shift) > 0
    length_starts = starts - 1 + np.cumsum(extra_bytes) - extra_bytes
    # For the second byte of a length, the third and so on, the records that have one.
    longer = [np.flatnonzero(extra_bytes > byte) for byte in range(int(extra_bytes.max()))]

    spread = slabs.take(len(data) + int(extra_bytes.sum()))
    is_old = np.ones(len(spread), bool)
    for byte, records in enumerate(longer, 1):
        is_old[length_starts[records] + byte] = False
    spread[is_old] = data
    spread[length_starts] = _varint_byte(lengths)
    for byte, records in enumerate(longer, 1):
        spread[length_starts[records] + byte] = _varint_byte(lengths[records] >> 7 * byte)


def _varint_byte(numbers: Array) -> Array:
    """The lowest seven bits, and a top bit that says whether more follow."""
    return np.asarray(numbers & 127 | (numbers > 127) << 7)


def _runs(block: Block, tag: int) -> Iterator[Run]:
    if isinstance(block, PackedText):
        yield _from_packed(block, tag)
        return
    if isinstance(block, np.ndarray):
        if block.dtype.kind in "US" and (run := _from_ascii(block, tag)):
            yield run
            return
        if block.dtype.kind not in "USTO":
            raise refused(0, block[0], "; every entry must be a str.")
        block = block.tolist()
    # Long strings go in shorter runs, so that each pass over them stays in cache.
    typical_length = len(block[0]) if isinstance(block[0], str) else 0
    step = max(_CACHE_FRIENDLY // (typical_length + 1), 256)
    for start in range(0, len(block), step):
        strings = block if len(block) <= step else block[start : start + step]
        try:
            yield _from_objects(strings, tag)
        except BadEntry as bad:
            raise BadEntry(start + bad.position, bad.problem) from None


def _from_objects(strings: Sequence[object], tag: int) -> Run:
    """Python's strings as a run, by the fastest encoder that accepts them."""
    run = _from_long(strings, tag) or _from_joined(strings, chr(tag))
    return run or _from_packed(_pack(strings), tag)


def _from_long(strings: Sequence[object], tag: int) -> Run | None:
    """Strings whose lengths all take two bytes, or None. A sample says if it is worth a try."""
    if not all(isinstance(string, str) and len(string) > 127 for string in strings[::64]):
        return None
    run = _from_joined(strings, chr(tag) + " ")
    if run is None or run.lengths.min() < 1 << 7 or run.lengths.max() >= 1 << 14:
        return None
    return run


def _from_joined(strings: Sequence[Any], lead: str) -> Run | None:
    """Join on `lead` and a NUL, then find the NULs. None if an entry is no plain text."""
    gap = lead + "\0"
    try:
        body = gap.join(strings).encode()
    except (TypeError, UnicodeEncodeError):
        return None
    # A closing gap marks where the last string ends.
    size = len(gap)
    data = np.empty(len(body) + 2 * size, np.uint8)
    data[size:-size] = np.frombuffer(body, np.uint8)
    data[:size] = data[-size:] = list(gap.encode())
    zeros = (data == 0).nonzero()[0]
    if len(zeros) != len(strings) + 1:
        return None
    starts = zeros[:-1] + 1
    return Run(data[:-size], starts, lengths=zeros[1:] - starts - len(lead))


def _from_ascii(array: Array, tag: int) -> Run | None:
    """Cut the padding out of a fixed-width array. None if it is not all ASCII."""
    unit = np.dtype(np.uint32 if array.dtype.kind == "U" else np.uint8)
    width = array.itemsize // unit.itemsize
    if not array.dtype.isnative or not 0 < width <= 126:
        return None
    characters = np.ascontiguousarray(array).view(unit)
    if characters.max() > 127:
        return None
    lengths = np.strings.str_len(array)
    text = characters.astype(np.uint8, copy=False)
    rows = np.empty(len(array), [("tag", "<u2"), ("text", f"V{width}")])
    rows["tag"], rows["text"] = tag, text.view(f"V{width}")
    data = rows.view(np.uint8)
    if lengths.min() < width:
        # Row n of this table marks the bytes that a string of length n keeps.
        kept = np.arange(width + 2) < np.arange(2, width + 3)[:, None]
        data = data[kept.take(lengths, axis=0).ravel()]
    return Run(data, np.cumsum(lengths + 2) - lengths, lengths)


def _from_packed(text: PackedText, tag: int) -> Run:
    lengths = text.lengths.astype(np.intp, copy=False)
    if not text.is_utf8:
        _check_utf8(text.data, lengths)
    starts = np.cumsum(lengths + 2) - lengths
    data = np.empty(len(text.data) + 2 * len(lengths), np.uint8)
    is_text = np.ones(len(data), bool)
    tags = starts - 2
    is_text[tags] = False
    # Shifting the view spares adding one to each position.
    is_text[1:][tags] = False
    data[is_text] = text.data
    data[tags] = tag
    return Run(data, starts, lengths)


def _check_utf8(data: Array, lengths: Array) -> None:
    if not len(data) or data.max() < 128:
        return
    ends = np.cumsum(lengths)
    # With a NUL after each entry, a character that is split between two cannot pass.
    try:
        np.insert(data, ends, 0).tobytes().decode()
    except UnicodeDecodeError as error:
        position = np.searchsorted(ends + np.arange(len(ends)), error.start)
        raise BadEntry(int(position), "is not valid UTF-8. Decode it first.") from None


def _pack(entries: Sequence[Any]) -> PackedText:
    """The general path: bytes, text that holds NULs, and anything to refuse."""
    is_utf8 = True
    try:
        encoded = list(map(str.encode, entries))
    except (TypeError, UnicodeEncodeError):
        is_utf8 = False
        all_bytes = set(map(type, entries)) <= {bytes, np.bytes_}
        encoded = list(entries if all_bytes else map(utf8, entries, range(len(entries))))
    lengths = np.fromiter(map(len, encoded), np.intp, len(encoded))
    return PackedText(np.frombuffer(b"".join(encoded), np.uint8), lengths, is_utf8)


def utf8(entry: object, position: int = 0) -> bytes:
    """One entry's bytes. `position` is its place, for errors."""
    if isinstance(entry, bytes):
        return entry
    if isinstance(entry, float | np.floating) and np.isnan(entry):
        raise missing(position, "NaN, not a str")
    if not isinstance(entry, str):
        raise refused(position, entry, ", not a str.")
    try:
        return entry.encode()
    except UnicodeEncodeError:
        raise refused(position, entry, ", which holds a lone surrogate.") from None
