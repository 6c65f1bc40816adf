"""Any ordered, one-dimensional data, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from spoxlite._payloads.blocks import BLOCK, BadEntry, Block, block_starts, length, missing
from spoxlite._payloads.foreign import as_numpy
from spoxlite._payloads.frames import frame_blocks, is_table
from spoxlite._types.dtypes import Array
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, EntryError


def refuse_unordered(data: object, name: str) -> None:
    """Refuse the iterables whose entries would silently be the wrong ones."""
    if isinstance(data, set | frozenset):
        raise BadTypeError(f"{name} is a set, which has no order. Give a list.")
    if hasattr(data, "tocoo"):
        raise BadTypeError(f"{name} is a sparse {type(data).__name__}. Give its .toarray().")
    if isinstance(data, Mapping):
        raise BadTypeError(f"{name} is {show(data)}. Give one entry, its .values() or its .keys().")
    if is_table(data):
        raise EntryError(f"{name} is a {type(data).__name__}. Give one of its columns.")


def unmasked(array: Array) -> Array:
    """A plain ndarray, if no entry is masked."""
    mask = getattr(array, "mask", None)
    if mask is not None and mask.any():
        raise missing(mask.argmax(), "masked")
    return np.asarray(array)


def blocks_of(data: Any, name: str) -> Iterator[Block]:
    """The blocks of a list, a range, an array, a library's column or any other iterable."""
    if isinstance(data, list | tuple):
        return (data[start : start + BLOCK] for start in range(0, len(data), BLOCK))
    if isinstance(data, str | bytes | bytearray):
        raise BadTypeError(f"{name} is one {type(data).__name__}, {show(data)}. Give a list.")
    data = as_numpy(data, name)
    refuse_unordered(data, name)
    if (blocks := frame_blocks(data)) is not None:
        return blocks
    if isinstance(data, range) and max(abs(data.start), abs(data.stop), abs(data.step)) < 2**62:
        return _range_blocks(data)
    if hasattr(data, "__array__"):
        array = np.asanyarray(data)
        if array.ndim != 1:
            raise EntryError(f"{name} must be 1-D, but has shape {array.shape}.")
        return (unmasked(array[start : start + BLOCK]) for start in block_starts(array))
    try:
        entries = iter(data)
    except TypeError:
        raise BadTypeError(f"{name} must be a list or a column, not {show(data)}.") from None
    return iter(lambda: list(islice(entries, BLOCK)), [])


def _range_blocks(numbers: range) -> Iterator[Block]:
    for start in range(0, len(numbers), BLOCK):
        part = numbers[start : start + BLOCK]
        yield np.arange(len(part)) * part.step + part.start


def first_block(blocks: Iterator[Block], name: str, shape: tuple[int, ...] | None = None) -> Block:
    """Take one block, which is empty if there is none. An error gives the entry's place."""
    try:
        return next(blocks, [])
    except BadEntry as bad:
        raise bad.at(name, 0, shape) from None


def consume(
    blocks: Iterable[Block],
    name: str,
    take: Callable[[Block], object],
    shape: tuple[int, ...] | None = None,
) -> int:
    """Pass each block to `take` and count the entries. An error gives the entry's place."""
    count = 0
    try:
        for block in blocks:
            if size := length(block):
                take(block)
            count += size
    except BadEntry as bad:
        raise bad.at(name, count, shape) from None
    return count
