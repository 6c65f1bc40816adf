"""Strings to wire records, with no Python step for each entry."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from spoxlite._payloads.blocks import BadEntry, Block, PackedText, missing, refused
from spoxlite._payloads.columns import consume
from spoxlite._payloads.records import Records, Slabs, field_number
from spoxlite._payloads.wire import DELIMITED
from spoxlite._types.dtypes import Array

# The bytes of some records, and where each one's string starts and how long it is.
# Before each string are the tag and room for its length: one byte, or two if all need two.
_Draft = tuple[Array, Array, Array]
Observer = Callable[[Array, Array, Array], object]

_CACHE_FRIENDLY = 1 << 18


def encode_strings(
    blocks: Iterable[Block],
    field: str,
    name: str,
    shape: tuple[int, ...] | None = None,
    observe: Observer | None = None,
) -> Records:
    """Encode a column. `observe` sees each (bytes, starts, lengths) on the way."""
    tag = field_number(field) << 3 | DELIMITED
    slabs = Slabs()

    def take(block: Block) -> None:
        for draft in _drafts(block, tag):
            if observe is not None:
                observe(*draft)
            _finish(draft, slabs)

    count = consume(blocks, name, take, shape)
    return Records(field, slabs.blocks(), count)


def _finish(draft: _Draft, slabs: Slabs) -> None:
    """Write the lengths, making room for those that take more than one byte."""
    data, starts, lengths = draft
    if starts[0] == 3:
        data[starts - 2], data[starts - 1] = lengths & 127 | 128, lengths >> 7
        slabs.add(data)
        return
    if lengths.max() < 128:
        data[starts - 1] = lengths.astype(np.uint8)
        slabs.add(data)
        return
    extra = sum((lengths >> shift > 0).astype(np.intp) for shift in range(7, 63, 7))
    moved = starts - 1 + np.cumsum(extra) - extra
    out = slabs.take(len(data) + int(np.sum(extra)))
    old = np.ones(len(out), bool)
    later = [(n, np.flatnonzero(extra >= n)) for n in range(1, int(np.max(extra)) + 1)]
    for n, chosen in later:
        old[moved[chosen] + n] = False
    out[old] = data
    out[moved] = lengths & 127 | (lengths > 127) << 7
    for n, chosen in later:
        rest = lengths[chosen] >> 7 * n
        out[moved[chosen] + n] = rest & 127 | (rest > 127) << 7


def _drafts(block: Block, tag: int) -> Iterator[_Draft]:
    if isinstance(block, PackedText):
        yield _from_packed(block, tag)
        return
    if isinstance(block, np.ndarray):
        if block.dtype.kind in "US" and (draft := _from_ascii(block, tag)):
            yield draft
            return
        if block.dtype.kind not in "USTO":
            raise refused(0, block[0], "; every entry must be a str.")
        block = block.tolist()
    # Long strings go in shorter runs, so that each pass over them stays in cache.
    typical = len(block[0]) if isinstance(block[0], str) else 0
    step = max(_CACHE_FRIENDLY // (typical + 1), 256)
    for start in range(0, len(block), step):
        run = block if len(block) <= step else block[start : start + step]
        try:
            yield (
                _from_long(run, tag) or _from_joined(run, chr(tag)) or _from_packed(_pack(run), tag)
            )
        except BadEntry as bad:
            raise BadEntry(start + bad.position, bad.problem) from None


def _from_long(strings: Sequence[Any], tag: int) -> _Draft | None:
    """Strings whose lengths all take two bytes, or None. A sample says if it is worth a try."""
    if not all(isinstance(string, str) and len(string) > 127 for string in strings[::64]):
        return None
    draft = _from_joined(strings, chr(tag) + " ")
    return draft if draft and draft[2].min() >= 1 << 7 and draft[2].max() < 1 << 14 else None


def _from_joined(strings: Sequence[Any], lead: str) -> _Draft | None:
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
    return data[:-size], starts, zeros[1:] - starts - len(lead)


def _from_ascii(array: Array, tag: int) -> _Draft | None:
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
        kept = np.arange(width + 2) < np.arange(2, width + 3)[:, None]
        data = data[kept.take(lengths, axis=0).ravel()]
    return data, np.cumsum(lengths + 2) - lengths, lengths


def _from_packed(text: PackedText, tag: int) -> _Draft:
    lengths = text.lengths.astype(np.intp, copy=False)
    if not text.is_utf8:
        _check_utf8(text.data, lengths)
    starts = np.cumsum(lengths + 2) - lengths
    data = np.empty(len(text.data) + 2 * len(lengths), np.uint8)
    is_text = np.ones(len(data), bool)
    tags = starts - 2
    is_text[tags] = is_text[1:][tags] = False
    data[is_text] = text.data
    data[tags] = tag
    return data, starts, lengths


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
