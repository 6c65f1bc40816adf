"""The forms in which a column reaches an encoder."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from spoxlite._types.dtypes import Array
from spoxlite._types.text import show
from spoxlite.errors import EntryError

BLOCK = 16384
"""Entries in a block: enough to hide NumPy's overhead, few enough to stay in cache."""


class PackedText(NamedTuple):
    """Strings as their bytes end to end, with the length of each."""

    data: Array
    lengths: Array
    is_utf8: bool


Block: TypeAlias = list[Any] | tuple[Any, ...] | Array | PackedText


def length(block: Block) -> int:
    return len(block.lengths if isinstance(block, PackedText) else block)


class BadEntry(Exception):
    """An entry of a block is refused. Whoever knows the block's place names it."""

    def __init__(self, position: int, problem: str) -> None:
        self.position, self.problem = int(position), problem

    def at(self, name: str, start: int, shape: tuple[int, ...] | None = None) -> EntryError:
        position = start + self.position
        indices = [position] if shape is None else []
        for size in reversed(shape or ()):
            position, index = divmod(position, size)
            indices.insert(0, index)
        place = f"[{', '.join(map(str, indices))}]" if indices else ""
        return EntryError(f"{name}{place} {self.problem}")


def missing(position: int, word: str) -> BadEntry:
    return BadEntry(position, f"is {word}. Drop or fill missing values first.")


def refused(position: int, entry: object, rule: str) -> BadEntry:
    gap = {"NoneType": "None", "NAType": "NA", "NaTType": "NaT", "MaskedConstant": "masked"}
    if type(entry).__name__ in gap:
        return missing(position, gap[type(entry).__name__])
    return BadEntry(position, f"is {show(entry)}{rule}")
