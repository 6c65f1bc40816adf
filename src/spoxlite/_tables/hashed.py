"""The hashed layout: a finished hash table in numeric weights, which a runtime only maps."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from functools import partial, reduce

from spoxlite._arrays.picking import take
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Var
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._output.progress import Advance
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.tensors import held
from spoxlite._tables import perfect, words
from spoxlite._tables.search import (
    PICKED_TO_COLLIDE,
    Fingerprinted,
    Found,
    Kept,
    Layout,
    SameKeys,
    Spec,
    Stored,
    Weights,
)
from spoxlite._tables.string_columns import read_strings, store_strings
from spoxlite._types.dtypes import FLOAT64, FLOATS, INT64, Array, DType
from spoxlite.errors import BadValueError

_MOST_SALTS = 32


class HashedIndex:
    """The keys' words in the order of their rows, and the slots that lead to those rows."""

    def __init__(
        self, parts: Seq[Fingerprinted | Array], weights: Weights, advance: Advance
    ) -> None:
        arrays: dict[str, Array] = {}
        self._are_hashes: list[bool] = []
        for position, part in enumerate(parts):
            for name, array in _words_by_name(part).items():
                arrays[_role(name, position, len(parts))] = array
                self._are_hashes.append(isinstance(part, Fingerprinted))
        self._salt, slots = _placed(list(arrays.values()), self._are_hashes, advance)
        self._parts = [part if isinstance(part, Fingerprinted) else part.dtype for part in parts]
        self._words = [
            weights.store(held(array), role.replace("key_bits", "keys"), role)
            for role, array in arrays.items()
        ]
        self._strings = {}
        for position, part in enumerate(parts):
            if isinstance(part, Fingerprinted) and part.strings:
                role = _role("keys", position, len(parts))
                self._strings[position] = store_strings(part.strings, weights, role, role)
        self._multipliers = weights.store(held(slots.multipliers), "multipliers")
        self._rows = weights.store(held(slots.rows), "rows")
        self._bucket_count, self._slot_count = map(len, slots)

    def search(self, xs: Seq[Value]) -> Found:
        """Read the one slot that each key can be in, and compare."""
        asked: list[Value] = []
        for x, part in zip(xs, self._parts, strict=True):
            if isinstance(part, Fingerprinted):
                asked += words.emit_hashes(x, part.attempt)[: len(_words_by_name(part))]
            elif part == FLOAT64:
                asked.append(words.emit_float_bits(emit.cast(x, FLOAT64)))
            else:
                asked.append(emit.cast(x, INT64))
        widened = [Var(emit.cast(word, INT64)) for word in asked]
        code = perfect.code_of(widened, self._are_hashes, self._salt)
        bucket = checked_value(code % self._bucket_count, "bucket")
        multiplier = Var(take(self._multipliers, bucket))
        slot = checked_value(perfect.slot_of(code, multiplier, self._slot_count), "slot")
        row = take(self._rows, slot)
        pairs = zip(self._words, asked, strict=True)
        matches = [emit("Equal", take(stored, row), word) for stored, word in pairs]
        is_present = reduce(partial(emit, "And"), matches)
        for position, strings in self._strings.items():
            key = strings.pick(row, is_present, to_tensor("", "default"))
            is_present = emit("And", is_present, emit("Equal", key, xs[position]))
        return Found(row, is_present)


def _role(name: str, position: int, part_count: int) -> str:
    return f"{name}_{position}" if part_count > 1 else name


def _words_by_name(part: Fingerprinted | Array) -> dict[str, Array]:
    if isinstance(part, Fingerprinted):
        # Where the string itself is compared, a third hash would decide nothing.
        return {"fingerprints": part.fingerprints} | (
            {} if part.strings else {"checks": part.checks}
        )
    return {"key_bits": words.float_bits(part)} if part.dtype == FLOAT64 else {"keys": part}


def _read_back(stored: Stored, spec: Spec) -> list[Kept]:
    parts: list[Kept] = []
    for position in range(len(spec.keys)):
        end = _role("", position, len(spec.keys))
        if spec.exact and f"fingerprints{end}" in stored:
            parts.append(read_strings(stored, f"keys{end}", stored[f"fingerprints{end}"].shape))
        elif f"keys{end}" in stored:
            parts.append(stored[f"keys{end}"])
        elif f"key_bits{end}" in stored:
            parts.append(held(words.floats_of_bits(stored[f"key_bits{end}"].array())))
        else:
            hashes = (stored[role + end].array() for role in ("fingerprints", "checks"))
            parts.append(Fingerprinted(next(hashes), next(hashes), spec.attempt))
    return parts


def _placed(
    arrays: list[Array], are_hashes: list[bool], advance: Advance
) -> tuple[int, perfect.Slots]:
    """The first salt under which all keys have distinct codes and find slots."""
    for salt in range(_MOST_SALTS):
        codes = perfect.Codes(arrays, are_hashes, salt)
        if (slots := perfect.place(codes, advance)) is not None:
            return salt, slots
        if (rows := codes.equal_rows()) and all(a[rows[0]] == a[rows[1]] for a in arrays):
            raise SameKeys(*rows)
    raise BadValueError(PICKED_TO_COLLIDE)


def _stored_dtype(dtype: DType) -> DType:
    return FLOAT64 if dtype in FLOATS else INT64


HASHED = Layout(
    _stored_dtype, words.hash_strings, HashedIndex, _read_back, is_mapped=True, may_cut=True
)
EXACTLY_HASHED = HASHED._replace(read_text=partial(words.hash_strings, keep=True))
