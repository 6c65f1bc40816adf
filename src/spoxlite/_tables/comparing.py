"""Which keys two tables do not share, and which have other values.

Each row becomes a 64-bit digest of its key and one of its values, a block at a time.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from collections.abc import Sequence as Seq
from dataclasses import dataclass, field

import numpy as np

from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData, decoded, held
from spoxlite._tables.contents import Contents, Entries, key_labels
from spoxlite._tables.search import Fingerprinted, Kept
from spoxlite._tables.table_data import Column
from spoxlite._tables.uses import Use
from spoxlite._tables.words import float_bits, hash_strings
from spoxlite._types.dtypes import FLOAT64, FLOATS, INT64, STRING, Array
from spoxlite._types.text import printable, shorten, show

_BLOCK = 1 << 18
_SAMPLES = 3


@dataclass(frozen=True, repr=False)
class TableDiff:
    """How a table's entries changed, whatever their order. It is false if they did not."""

    added: int
    """How many keys only the second table has."""
    removed: int
    """How many keys only the first table has."""
    changed: int
    """How many keys have another value in some column that both models read."""
    samples: tuple[str, ...] = field(default=(), compare=False)
    """A line for each of a few such keys."""

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __repr__(self) -> str:
        counts = f"{self.added:,} added, {self.removed:,} removed, {self.changed:,} changed"
        return "\n  ".join(map(printable, [counts, *self.samples]))


def as_searched(table: Contents, uses: Seq[Use]) -> Contents:
    """The table with its keys rounded to the narrowest floats that it is searched for.

    A file has only those keys.
    """
    entries = table.entries()
    for place in range(len(table.spec.keys) - (table.spec.match != "equal")):
        floats = [use.xs[place].dtype for use in uses if use.xs[place].dtype in FLOATS]
        if floats and isinstance(part := entries.keys[place], TensorData):
            narrowest = min(floats, key=lambda dtype: dtype.itemsize)
            entries.keys[place] = held(part.array().astype(narrowest, copy=False))
    return Contents(table.owner, table.spec, lambda: entries)


def compare_tables(a: Contents, b: Contents, columns: Seq[tuple[Hashable, Hashable]]) -> TableDiff:
    """`columns` pairs the value columns that count."""
    old, new = a.entries(), b.entries()
    if sorted(map(repr, key_labels(a.spec))) == sorted(map(repr, key_labels(b.spec))):
        order = map(key_labels(b.spec).index, key_labels(a.spec))
        new = new._replace(keys=[new.keys[n] for n in order] + new.keys[len(b.spec.keys) :])
    values = [(old.values[ours], new.values[theirs]) for ours, theirs in columns]
    rows = a.spec.rows, b.spec.rows
    if len(old.keys) == len(new.keys):
        old_rows, new_rows = _shared_rows(
            *_digests(list(zip(old.keys, new.keys, strict=True)), rows)
        )
    else:
        old_rows = new_rows = np.empty(0, INT64)
    old_values, new_values = _digests(values, rows)
    differs = old_values[old_rows] != new_values[new_rows]
    removed, added = _others(old_rows, rows[0]), _others(new_rows, rows[1])
    changed = np.flatnonzero(differs)

    samples = [f"+ {_key(new, row)}" for row in added[:_SAMPLES]]
    samples += [f"- {_key(old, row)}" for row in removed[:_SAMPLES]]
    for place in changed[np.argsort(new_rows[changed])[:_SAMPLES]]:
        changes = []
        for (label, _), (ours, theirs) in zip(columns, values, strict=True):
            before, after = _entry(ours, old_rows[place]), _entry(theirs, new_rows[place])
            if before != after:
                changes.append(f"{'value' if label is None else label} {before} became {after}")
        samples.append(f"~ {_key(new, new_rows[place])}: {shorten(', '.join(changes), 200)}")
    if samples and any(isinstance(part, Fingerprinted) for part in (*old.keys, *new.keys)):
        samples.append("It cannot show keys that are kept as fingerprints. exact=True keeps them.")
    return TableDiff(len(added), len(removed), len(changed), tuple(samples))


def _shared_rows(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """For each key that both have, its row in each."""
    order, other_order = np.argsort(ours), np.argsort(theirs)
    if not (len(ours) and len(theirs)):
        return order[:0], order[:0]
    ours, theirs = ours[order], theirs[other_order]
    places = np.searchsorted(theirs, ours).clip(max=len(theirs) - 1)
    is_shared = theirs[places] == ours
    return order[is_shared], other_order[places[is_shared]]


def _others(rows: Array, count: int) -> Array:
    is_other = np.ones(count, bool)
    is_other[rows] = False
    return np.flatnonzero(is_other)


def _digests(pairs: Seq[tuple[Kept, Kept]], rows: tuple[int, int]) -> tuple[Array, Array]:
    """For each side, a digest of each row of these columns. Equal numbers have equal digests."""
    digests = np.zeros(rows[0], np.uint64), np.zeros(rows[1], np.uint64)
    for pair in pairs:
        attempt = max(part.attempt if isinstance(part, Fingerprinted) else 0 for part in pair)
        kinds = {part.dtype.kind for part in pair if isinstance(part, TensorData)}
        for digest, part in zip(digests, pair, strict=True):
            start = 0
            for words in _words(part, attempt, as_floats=not kinds <= set("biu")):
                own = digest[start : start + len(words)]
                places = _mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64))
                own[:] = _mixed(own + _mixed(words.view(np.uint64) + places).sum(axis=1))
                start += len(words)
    return digests


def _words(part: Kept, attempt: int, *, as_floats: bool) -> Iterator[Array]:
    """Blocks of rows of int64."""
    count = len(part) if isinstance(part, Fingerprinted) else part.shape[0]
    width = 1 if isinstance(part, Fingerprinted) else math.prod(part.shape[1:])
    if isinstance(part, TensorData) and part.dtype == STRING:
        part = hash_strings(Column("strings", part.source), attempt, lambda _: None)
    # A multiple of 8 rows begins at a whole byte, whatever the dtype.
    step = 8 * max(_BLOCK // (8 * width or 1), 1)
    for start in range(0, count if width else 0, step):
        if isinstance(part, Fingerprinted):
            block = slice(start * width, (start + step) * width)
            words = np.stack([part.fingerprints[block], part.checks[block]], axis=1)
        elif as_floats:
            numbers = part.entries(start * width, step * width)
            numbers = numbers.view(numbers.real.dtype) if numbers.dtype.kind == "c" else numbers
            words = float_bits(numbers.astype(FLOAT64))
        else:
            words = part.entries(start * width, step * width).astype(INT64)
        yield words.reshape(min(step, count - start), -1)


def _mixed(words: Array) -> Array:
    """One to one, and each bit of a word reaches every bit of its result."""
    for factor in (0xD6E8FEB86659FD93, 0x9E3779B97F4A7C15):
        words = (words ^ words >> 32) * np.uint64(factor)
    return np.asarray(words ^ words >> 32)


def _key(entries: Entries, row: int) -> str:
    if any(isinstance(part, Fingerprinted) for part in entries.keys):
        return f"the key in row {row:,}"
    return ", ".join(_entry(part, row) for part in entries.keys if isinstance(part, TensorData))


def _entry(column: TensorData, row: int) -> str:
    width = math.prod(column.shape[1:])
    first = int(row) * width
    if isinstance(column.source, Records):
        found = [decoded(column.source.string_at(first + n)) for n in range(min(width, 8))]
    else:
        found = column.entries(first - first % 8, first % 8 + width)[first % 8 :].tolist()
    return show(found[0]) if len(column.shape) == 1 else shorten(repr(found))
