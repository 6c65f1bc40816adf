"""Finding two equal keys among millions, with no Python object for each."""

from __future__ import annotations

import numpy as np

from spoxlite._payloads.records import Records
from spoxlite._types.dtypes import Array

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def _repeated(keys: Array) -> Array:
    """The values that occur more than once. NaN equals NaN here."""
    ordered = np.sort(keys)
    same = ordered[1:] == ordered[:-1]
    if keys.dtype.kind == "f":
        same |= np.isnan(ordered[:-1])
    return np.asarray(ordered[1:][same])


def equal_numbers(keys: Array) -> tuple[int, int] | None:
    """The positions of two equal keys, if there are any."""
    for key in _repeated(keys)[:1]:
        first, second = np.flatnonzero(np.isnan(keys) if np.isnan(key) else keys == key)[:2]
        return int(first), int(second)
    return None


class Fingerprints:
    """A 64-bit hash of each string, taken from its bytes while they are being encoded."""

    def __init__(self) -> None:
        self._blocks: list[Array] = [np.empty(0, np.uint64)]

    def observe(self, data: Array, starts: Array, lengths: Array) -> None:
        padded = np.concatenate([data, np.zeros(8, np.uint8)])
        word_at: Array = np.ndarray(len(data) + 1, "<u8", padded, 0, (1,))
        hashes = lengths.astype(np.uint64) * _MULTIPLIER
        unfinished = np.arange(len(lengths))
        while len(unfinished):
            words = word_at[starts] & _LOW_BYTES[np.minimum(lengths, 8)]
            mixed = (hashes[unfinished] ^ words) * _MULTIPLIER
            hashes[unfinished] = mixed ^ (mixed >> np.uint64(29))
            longer = np.flatnonzero(lengths > 8)
            unfinished, starts, lengths = (
                unfinished[longer],
                starts[longer] + 8,
                lengths[longer] - 8,
            )
        self._blocks.append(hashes)

    def equal_strings(self, records: Records) -> tuple[int, int] | None:
        """The positions of two equal strings. Equal hashes only say where to look."""
        hashes = np.concatenate(self._blocks)
        self._blocks = [hashes]
        for suspect in _repeated(hashes):
            seen: dict[bytes, int] = {}
            for position in map(int, np.flatnonzero(hashes == suspect)):
                if (first := seen.setdefault(records.entry(position), position)) != position:
                    return first, position
        return None
