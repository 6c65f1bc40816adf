"""The forms in which a column reaches an encoder."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spoxlite._types.dtypes import Array
from spoxlite._types.text import show
from spoxlite.errors import EntryError

BLOCK = 16384
"""Entries in a block: enough to hide NumPy's overhead, few enough to stay in cache."""

_WORD_FOR_GAP = {"NoneType": "None", "NAType": "NA", "NaTType": "NaT", "MaskedConstant": "masked"}


class PackedText(NamedTuple):
    """Strings as their bytes end to end, with the length of each."""

    data: Array
    lengths: Array
    is_utf8: bool


Block: TypeAlias = list[Any] | tuple[Any, ...] | Array | PackedText


def block_starts(column: Sized, step: int = BLOCK) -> range:
    """Where each block begins. An empty column has one empty block, which carries its dtype."""
    return range(0, max(len(column), 1), step)


def length(block: Block) -> int:
    """How many entries the block has."""
    return len(block.lengths if isinstance(block, PackedText) else block)


class BadEntry(Exception):
    """An entry of a block is refused. The caller that knows the block's offset calls `at`."""

    def __init__(self, position: int, problem: str) -> None:
        self.position = int(position)
        self.problem = problem

    def at(self, name: str, start: int, shape: tuple[int, ...] | None = None) -> EntryError:
        """The error for a block that begins at `start` of a column, or of a tensor of `shape`."""
        position = start + self.position
        indices = [position] if shape is None else np.unravel_index(position, shape)
        place = ", ".join(map(str, indices))
        if place:
            name = f"{name}[{place}]"
        return EntryError(f"{name} {self.problem}")


def word_for_null(entry: object) -> str | None:
    """What a null is called, such as NA or NaT, or None for any other entry. NaN counts."""
    if isinstance(entry, float | np.floating):
        return "NaN" if entry != entry else None
    if isinstance(entry, np.datetime64 | np.timedelta64):
        return "NaT" if np.isnat(entry) else None
    return _WORD_FOR_GAP.get(type(entry).__name__)


def missing(position: int, word: str) -> BadEntry:
    """A missing entry, which its library calls `word`, such as NA or null."""
    return BadEntry(position, f"is {word}. Drop or fill missing values first.")


def wrong_length(position: int, found: int, first: int) -> BadEntry:
    """A row that is not as long as the first."""
    return BadEntry(
        position, f"has length {found}, not {first}. Rows of different lengths are no tensor."
    )


def refused(position: int, entry: object, rule: str) -> BadEntry:
    """An entry that breaks `rule`, which is worded to follow the entry in a sentence."""
    if word := _WORD_FOR_GAP.get(type(entry).__name__):
        return missing(position, word)
    return BadEntry(position, f"is {show(entry)}{rule}")
