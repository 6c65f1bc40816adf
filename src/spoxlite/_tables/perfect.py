"""A perfect hash: each of a table's codes gets a slot that no other has.

The codes fall into small buckets, and each bucket gets a multiplier under which its codes
land in free slots. The formulas take arrays and Vars alike, so the graph computes just what
was placed. Their int64 arithmetic wraps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from collections.abc import Sequence as Seq
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from spoxlite._authoring.var import Var
from spoxlite._output.progress import Advance
from spoxlite._tables.duplicates import equal_numbers
from spoxlite._types.dtypes import INT64, Array

_Integers = TypeVar("_Integers", Array, Var)

_GOLDEN = 0x1E3779B97F4A7C15
_PRIME = 2**40 - 87
_CODES_IN_A_BUCKET = 2
_FULLNESS = 0.7
_MULTIPLIERS = range(2**16 - 1, 2**16 - 2**12, -2)
_LARGEST_BUCKET = 64
_BLOCK = 1 << 15
_BUCKETS_AT_ONCE = 1 << 18


def _remainder(numbers: _Integers, divisor: int) -> _Integers:
    """NumPy divides by a constant with a multiplication, but has no such `%`."""
    if isinstance(numbers, Var):
        return numbers % divisor
    multiples = numbers // divisor
    multiples *= divisor
    return np.asarray(np.subtract(numbers, multiples, out=multiples))


def _at(array: Array, places: Array) -> Array:
    """`array[places]`, which far from the cache takes up to twice as long."""
    return array.take(places, mode="wrap")


def code_of(words: Iterable[_Integers], are_hashes: Iterable[bool], salt: int) -> _Integers:
    """One int64 for the words of each key. Another `salt` gives unrelated codes."""
    factor = (2 * salt + 1) * _GOLDEN % 2**63
    code: Any = factor
    for word, is_hash in zip(words, are_hashes, strict=True):
        code = (word + code) * factor
        if not is_hash:
            # Squaring is what breaks up keys with a pattern. The remainder feeds it the high bits.
            remainder = _remainder(code, _PRIME)
            code = code + remainder * remainder
    found: _Integers = code
    return found


def slot_of(code: _Integers, multiplier: _Integers | int, slot_count: int) -> _Integers:
    """Where a code lands under its bucket's multiplier."""
    return _remainder(code * multiplier, slot_count)


@dataclass(frozen=True)
class Codes:
    """The keys' codes, computed for the rows that are asked for, so that they take no memory."""

    words: Seq[Array]
    are_hashes: Seq[bool]
    salt: int

    def __len__(self) -> int:
        return len(self.words[0])

    def __getitem__(self, rows: slice | Array) -> Array:
        words = (word[rows] if isinstance(rows, slice) else _at(word, rows) for word in self.words)
        return code_of((w.astype(INT64, copy=False) for w in words), self.are_hashes, self.salt)

    def equal_rows(self) -> tuple[int, int] | None:
        """Two rows that have the same code, if there are any."""
        return equal_numbers(np.concatenate([part for _, part in _in_blocks(self)]))


class Slots(NamedTuple):
    """A placed table. A code's bucket is its remainder by the number of multipliers."""

    multipliers: Array
    rows: Array
    """For each slot, the row of its key. An empty slot has any row, whose key will not match."""

    def finds_all(self, codes: Codes | Array) -> bool:
        """Whether each code leads to its own row."""
        for rows, part in _in_blocks(codes):
            multipliers = _at(self.multipliers, _remainder(part, len(self.multipliers)))
            if (_at(self.rows, slot_of(part, multipliers, len(self.rows))) != rows).any():
                return False
        return True


def _in_blocks(codes: Codes | Array) -> Iterator[tuple[Array, Array]]:
    """Rows and their codes, few enough at a time to stay in cache."""
    for start in range(0, len(codes), _BLOCK):
        part = codes[start : start + _BLOCK]
        yield np.arange(start, start + len(part)), part


def place(codes: Codes | Array, advance: Advance) -> Slots | None:
    """Slots for the codes. None if two are equal, or in the rare case that some fit nowhere."""
    # The remainder by an even count would lean on a code's lowest bits, which are not random.
    bucket_count = len(codes) // _CODES_IN_A_BUCKET | 1
    slot_count = int(len(codes) / _FULLNESS) + 2 | 1
    by_size = _buckets_by_size(codes, bucket_count)
    # Only codes that are equal, or picked to collide, crowd a bucket so.
    if max(by_size) > _LARGEST_BUCKET:
        return None
    slots = Slots(np.ones(bucket_count, np.uint16), np.zeros(slot_count, np.int32))
    is_free = np.ones(slot_count, bool)
    for size in sorted(by_size, reverse=True):
        for rows in by_size.pop(size):
            if not _place_buckets(rows, codes[rows], slots, is_free):
                return None
            advance(rows.size)
    return slots if slots.finds_all(codes) else None


def _buckets_by_size(codes: Codes | Array, bucket_count: int) -> dict[int, list[Array]]:
    """For each size, blocks of the buckets of that size, with a column of rows for each bucket."""
    # Sorting with the row in the low bits is several times faster than `argsort`.
    pairs = np.empty(len(codes), INT64)
    for rows, part in _in_blocks(codes):
        pairs[rows[0] : rows[-1] + 1] = _remainder(part, bucket_count) << 32 | rows
    pairs.sort()
    by_size = defaultdict(list)
    firsts = np.arange(0, bucket_count, _BUCKETS_AT_ONCE)
    parts = np.split(pairs, pairs.searchsorted(firsts[1:] << 32))
    for first, part in zip(firsts, parts, strict=True):
        sizes, rows = np.bincount((part >> 32) - first), part.astype(np.int32)
        starts = np.cumsum(sizes) - sizes
        for size in np.flatnonzero(np.bincount(sizes)[1:]) + 1:
            places = starts.compress(sizes == size) + np.arange(size)[:, None]
            by_size[int(size)].append(rows.take(places))
    return by_size


def _place_buckets(rows: Array, codes: Array, slots: Slots, is_free: Array) -> bool:
    """All buckets try one multiplier at once, and those that fail go on to the next."""
    # Equal codes share a bucket, and would fail under every multiplier.
    if any((codes[:row] == codes[row]).any() for row in range(1, len(codes))):
        return False
    for multiplier in _MULTIPLIERS:
        wanted = slot_of(codes, multiplier, len(is_free))
        is_placed: Array = np.logical_and.reduce(_at(is_free, wanted))
        hopeful = np.flatnonzero(is_placed)
        claimed, claimants = wanted.take(hopeful, axis=1), rows.take(hopeful, axis=1)
        # Of the keys that claim one slot, the last stays.
        slots.rows[claimed] = claimants
        is_placed[hopeful] = has_won = (_at(slots.rows, claimed) == claimants).all(axis=0)
        is_free[claimed.compress(has_won, axis=1)] = False
        buckets = _remainder(codes[0].compress(is_placed), len(slots.multipliers))
        slots.multipliers[buckets] = multiplier

        waiting = np.flatnonzero(~is_placed)
        if not len(waiting):
            return True
        rows, codes = rows.take(waiting, axis=1), codes.take(waiting, axis=1)
    return False
