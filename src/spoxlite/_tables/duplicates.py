"""Finding two equal keys among millions, with no Python object for each."""

from __future__ import annotations

import numpy as np

from spoxlite._payloads.records import Records
from spoxlite._payloads.slabs import Slabs
from spoxlite._payloads.strings import Run
from spoxlite._types.dtypes import Array

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def _repeated(ordered: Array) -> Array:
    """The values that occur more than once, NaN among them. Sorts its argument."""
    ordered.sort()
    same = ordered[1:] == ordered[:-1]
    if ordered.dtype.kind == "f":
        same |= np.isnan(ordered[:-1])
    return np.asarray(ordered[1:][same])


def equal_numbers(keys: Array) -> tuple[int, int] | None:
    """The positions of two equal keys, if there are any."""
    repeated = _repeated(keys.copy())
    if not len(repeated):
        return None
    matches = np.isnan(keys) if np.isnan(repeated[0]) else keys == repeated[0]
    first, second = np.flatnonzero(matches)[:2]
    return int(first), int(second)


class Fingerprints:
    """A 64-bit hash of each string, taken from its bytes while they are being encoded."""

    def __init__(self) -> None:
        self._slabs = Slabs()

    def observe(self, run: Run) -> None:
        """Hash some strings, eight bytes at a time."""
        data, starts, lengths = run
        padded = np.concatenate([data, np.zeros(8, np.uint8)])
        # Overlapping words: one starts at every byte.
        word_at: Array = np.ndarray(len(data) + 1, "<u8", buffer=padded, strides=(1,))

        def mixed(hashes: Array, starts: Array, lengths: Array) -> Array:
            words = word_at[starts]
            words &= _LOW_BYTES.take(lengths, mode="clip")
            words ^= hashes
            words *= _MULTIPLIER
            words ^= words >> np.uint64(29)
            return words

        hashes = mixed(lengths.astype(np.uint64) * _MULTIPLIER, starts, lengths)
        longer, done = np.flatnonzero(lengths > 8), 8
        while len(longer):
            rest = lengths[longer] - done
            hashes[longer] = mixed(hashes[longer], starts[longer] + done, rest)
            longer, done = longer[rest > 8], done + 8
        self._slabs.add(hashes.view(np.uint8))

    def equal_strings(self, records: Records) -> tuple[int, int] | None:
        """The positions of two equal strings. Equal hashes only say where to look."""

        def hashes() -> Array:
            return self._slabs.joined().view(np.uint64)

        for suspect in _repeated(hashes()):
            seen: dict[bytes, int] = {}
            for position in map(int, np.flatnonzero(hashes() == suspect)):
                if (first := seen.setdefault(records.string_at(position), position)) != position:
                    return first, position
        return None
