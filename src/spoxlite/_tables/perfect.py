"""A perfect hash: each of a table's codes gets a slot that no other has.

The codes fall into small buckets, and each bucket gets a multiplier under which its codes
land in free slots. The formulas take arrays and Vars alike, so the graph computes just what
was placed. Their int64 arithmetic wraps.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from spoxlite._authoring.var import Var
from spoxlite._output.progress import Advance
from spoxlite._types.dtypes import INT64, Array

_Integers = TypeVar("_Integers", Array, Var)

_GOLDEN = 0x1E3779B97F4A7C15
_PRIME = 2**40 - 87
_CODES_IN_A_BUCKET = 2
_FULLNESS = 0.7
_MULTIPLIERS = range(2**16 - 1, 2**16 - 2**12, -2)
BLOCK = 1 << 17


def code_of(words: Iterable[_Integers], are_hashes: Iterable[bool], salt: int) -> _Integers:
    """One int64 for the words of each key. Another `salt` gives unrelated codes."""
    factor = (2 * salt + 1) * _GOLDEN % 2**63
    code: Any = factor
    for word, is_hash in zip(words, are_hashes, strict=True):
        code = (word + code) * factor
        if not is_hash:
            # Squaring is what breaks up keys with a pattern. The remainder feeds it the high bits.
            remainder = code % _PRIME
            code = code + remainder * remainder
    found: _Integers = code
    return found


def slot_of(code: _Integers, multiplier: _Integers | int, slot_count: int) -> _Integers:
    """Where a code lands under its bucket's multiplier."""
    return code * multiplier % slot_count


class Slots(NamedTuple):
    """A placed table. A code's bucket is its remainder by the number of multipliers."""

    multipliers: Array
    rows: Array
    """For each slot, the row of its key. An empty slot has any row, whose key will not match."""

    def finds_all(self, codes: Array) -> bool:
        """Whether each code leads to its own row."""
        for start in range(0, len(codes), BLOCK):
            part = codes[start : start + BLOCK]
            multipliers = self.multipliers[part % len(self.multipliers)]
            rows = self.rows[slot_of(part, multipliers, len(self.rows))]
            if (rows != np.arange(start, start + len(part))).any():
                return False
        return True


def place(codes: Array, advance: Advance) -> Slots | None:
    """Slots for distinct codes, or in the rare case that some bucket fits nowhere, None."""
    # The remainder by an even count would lean on a code's lowest bits, which are not random.
    bucket_count = len(codes) // _CODES_IN_A_BUCKET | 1
    slot_count = int(len(codes) / _FULLNESS) + 2 | 1
    slots = Slots(np.ones(bucket_count, np.uint16), np.zeros(slot_count, np.int32))
    is_taken = np.zeros(slot_count, bool)
    for buckets, rows in _largest_first(codes, bucket_count):
        if not _place_buckets(buckets, rows, codes[rows], slots, is_taken):
            return None
        advance(rows.size)
    return slots if slots.finds_all(codes) else None


def _largest_first(codes: Array, bucket_count: int) -> Iterator[tuple[Array, Array]]:
    """Blocks of buckets of one size, with a column of rows for each bucket."""
    by_bucket = codes % bucket_count
    sizes = np.bincount(by_bucket, minlength=bucket_count).astype(np.int32)
    starts = np.cumsum(sizes, dtype=np.int32) - sizes
    # Sorting with the row in the low bits is several times faster than `argsort`.
    by_bucket <<= 32
    by_bucket |= np.arange(len(codes), dtype=np.int32)
    by_bucket.sort()
    rows = by_bucket.astype(np.int32)
    del by_bucket
    for size in range(int(sizes.max()), 0, -1):
        buckets = np.flatnonzero(sizes == size)
        for start in range(0, len(buckets), BLOCK):
            block = buckets[start : start + BLOCK]
            yield block, rows[starts[block] + np.arange(size, dtype=INT64)[:, None]]


def _place_buckets(
    buckets: Array, rows: Array, codes: Array, slots: Slots, is_taken: Array
) -> bool:
    """All buckets try one multiplier at once, and those that fail go on to the next."""
    for multiplier in _MULTIPLIERS:
        wanted = slot_of(codes, multiplier, len(is_taken))
        hopeful = np.flatnonzero(~is_taken[wanted].any(axis=0))
        claimed, claimants = wanted.take(hopeful, axis=1), rows.take(hopeful, axis=1)
        # Of the keys that claim one slot, the last stays.
        slots.rows.put(claimed, claimants)
        has_won = (slots.rows[claimed] == claimants).all(axis=0)
        is_taken[claimed.compress(has_won, axis=1)] = True
        slots.multipliers[buckets[hopeful[has_won]]] = multiplier

        waiting = np.delete(np.arange(len(buckets)), hopeful[has_won])
        if not len(waiting):
            return True
        buckets, rows, codes = buckets[waiting], rows.take(waiting, 1), codes.take(waiting, 1)
    return False
