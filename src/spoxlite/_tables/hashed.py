"""The hashed layout: a finished hash table in numeric weights, which a runtime only maps."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from functools import partial, reduce

import numpy as np

from spoxlite._authoring.making import emit
from spoxlite._authoring.var import Var, checked_value
from spoxlite._graph.nodes import Value
from spoxlite._output.external import MAPPED_NOTE
from spoxlite._payloads.tensors import held
from spoxlite._runtime.workarounds import take
from spoxlite._tables import perfect, words
from spoxlite._tables.duplicates import equal_numbers
from spoxlite._tables.search import Advance, Found, Layout, SameKeys, Weights
from spoxlite._tables.words import HashedText
from spoxlite._types.dtypes import FLOAT64, FLOATS, INT64, Array
from spoxlite.errors import BadValueError

_MOST_SALTS = 32


class HashedIndex:
    """The keys' words in the order of their rows, and the slots that lead to those rows."""

    def __init__(self, parts: Seq[HashedText | Array], weights: Weights, advance: Advance) -> None:
        arrays: dict[str, Array] = {}
        for position, part in enumerate(parts):
            suffix = f"_{position}" if len(parts) > 1 else ""
            arrays |= {name + suffix: array for name, array in _words_by_name(part).items()}
        self._salt, slots = _placed(list(arrays.values()), advance)
        self._parts = [part if isinstance(part, HashedText) else part.dtype for part in parts]
        self._words = [weights.store(held(array), name) for name, array in arrays.items()]
        self._multipliers = weights.store(held(slots.multipliers), "multipliers")
        self._rows = weights.store(held(slots.rows), "rows")
        self._bucket_count, self._slot_count = map(len, slots)

    def search(self, xs: Seq[Value]) -> Found:
        """Read the one slot that each key can be in, and compare."""
        asked: list[Value] = []
        for x, part in zip(xs, self._parts, strict=True):
            if isinstance(part, HashedText):
                asked += words.emit_hashes(x, part.attempt)
            elif part == FLOAT64:
                asked.append(words.emit_float_bits(emit.cast(x, FLOAT64)))
            else:
                asked.append(emit.cast(x, INT64))
        code = perfect.code_of([Var(emit.cast(word, INT64)) for word in asked], self._salt)
        bucket = checked_value(code % self._bucket_count, "bucket")
        multiplier = Var(take(emit, self._multipliers, bucket))
        slot = checked_value(perfect.slot_of(code, multiplier, self._slot_count), "slot")
        row = take(emit, self._rows, slot)
        pairs = zip(self._words, asked, strict=True)
        matches = [emit("Equal", take(emit, stored, row), word) for stored, word in pairs]
        return Found(row, reduce(partial(emit, "And"), matches))


def _words_by_name(part: HashedText | Array) -> dict[str, Array]:
    if isinstance(part, HashedText):
        return {"fingerprints": part.fingerprints, "checks": part.checks}
    return {"keys": words.float_bits(part) if part.dtype == FLOAT64 else part}


def _placed(arrays: list[Array], advance: Advance) -> tuple[int, perfect.Slots]:
    """The first salt under which all keys have distinct codes and find slots."""
    codes = np.empty(len(arrays[0]), INT64)
    for salt in range(_MOST_SALTS):
        for start in range(0, len(codes), perfect.BLOCK):
            block = slice(start, start + perfect.BLOCK)
            codes[block] = perfect.code_of([array[block].astype(INT64) for array in arrays], salt)
        if rows := equal_numbers(codes):
            first, second = rows
            if all(array[first] == array[second] for array in arrays):
                raise SameKeys(first, second)
        elif (slots := perfect.place(codes, advance)) is not None:
            return salt, slots
    raise BadValueError("The keys seem to be picked to collide. Use layout='encoder'.")


HASHED = Layout(
    stored_dtype=lambda dtype: FLOAT64 if dtype in FLOATS else INT64,
    read_text=words.hash_strings,
    make_index=HashedIndex,
    doc=MAPPED_NOTE,
)
