"""Binary search over rows in order: the sorted layout, as-of joins and intervals.

All three find the last row that does not come after the key, and differ in what that row must
then fulfil.
"""

from __future__ import annotations

from collections.abc import Sequence as Seq
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from spoxlite._arrays.picking import kernel_dtype, take
from spoxlite._arrays.workarounds import widened
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._output.progress import Advance
from spoxlite._payloads.records import STRING_DATA
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._tables.encoder import EncodedText
from spoxlite._tables.search import (
    Fingerprinted,
    Found,
    Index,
    Kept,
    Layout,
    SameKeys,
    Spec,
    Stored,
    Weights,
)
from spoxlite._tables.string_columns import as_tensor, records_of, strings_at
from spoxlite._tables.table_data import Column, distinct_strings
from spoxlite._types.dtypes import FLOATS, INT64, STRING, Array, DType
from spoxlite.errors import BadTypeError, BadValueError

_UINT64 = np.dtype(np.uint64)


class _SortedPart(NamedTuple):
    """One part of the key, in the order of the search. NaN comes last, and equals NaN."""

    keys: Value
    has_nan: bool
    strings: Index | None
    """For text, the index whose rows are the numbers that stand for it."""

    def asked(self, x: Value) -> Value:
        if self.strings is None:
            return widened(x, self.keys.dtype)
        row, is_present = self.strings.search([x])
        return emit("Where", is_present, emit.cast(row, INT64), -1)

    def equals(self, key: Value, x: Value) -> Value:
        equal = emit("Equal", key, x)
        return emit("Or", equal, emit("And", _is_nan(key), _is_nan(x))) if self.has_nan else equal

    def at_most(self, key: Value, x: Value) -> Value:
        at_most = emit("LessOrEqual", key, x)
        return emit("Or", at_most, _is_nan(x)) if self.has_nan else at_most


def _is_nan(x: Value) -> Value:
    return emit("Not", emit("Equal", x, x))


class SortedIndex:
    """The keys in lexicographic order, and the row that each came from."""

    def __init__(
        self, spec: Spec, for_text: Layout, parts: Seq[Any], weights: Weights, advance: Advance
    ) -> None:
        self._spec = spec
        numbered = [_as_numbers(p, for_text, _of_part(weights, n)) for n, p in enumerate(parts)]
        order = np.lexsort([numbers for numbers, _ in reversed(numbered)])
        columns = [numbers[order] for numbers, _ in numbered]
        _check_rows(spec, columns, order)
        self._parts = [
            _SortedPart(weights.store(held(keys), f"sorted_{n}"), bool((keys != keys).any()), text)
            for n, (keys, (_, text)) in enumerate(zip(columns, numbered, strict=True))
        ]
        self._rows = weights.store(held(order.astype(np.int32)), "rows")
        self._count = len(order)
        advance(len(order))

    def search(self, xs: Seq[Value]) -> Found:
        """Halve the rows until one is left, and test that."""
        asked = [part.asked(x) for part, x in zip(self._parts, xs, strict=True)]
        searched = self._parts[:-1] if is_by_interval(self._spec) else self._parts
        # Zeros of x's shape. A constant start would be folded, and the table be lost with it.
        position = emit.cast(emit("Less", asked[0], asked[0]), INT64)
        candidates = self._count
        while candidates > 1:
            probe = emit("Add", position, candidates // 2)
            position = emit("Where", self._is_passed(searched, probe, asked), probe, position)
            candidates -= candidates // 2
        keys = [take(part.keys, position) for part in self._parts]
        return Found(take(self._rows, position), reduce(_both, self._tests(keys, asked)))

    def _is_passed(self, parts: Seq[_SortedPart], probe: Value, asked: Seq[Value]) -> Value:
        *earlier, (last, x) = zip(parts, asked, strict=False)
        is_passed = self._starts_by(last, take(last.keys, probe), x)
        for part, x in reversed(earlier):
            key = take(part.keys, probe)
            is_decided = emit("Not", part.equals(key, x))
            is_passed = _both(part.at_most(key, x), emit("Or", is_decided, is_passed))
        return is_passed

    def _starts_by(self, part: _SortedPart, key: Value, x: Value) -> Value:
        is_open = self._spec.match in ("right", "neither")
        return emit("Less", key, x) if is_open else part.at_most(key, x)

    def _tests(self, keys: Seq[Value], asked: Seq[Value]) -> list[Value]:
        match, tolerance, x = self._spec.match, self._spec.tolerance, asked[-1]
        groups = len(keys) - _ordered_count(self._spec)
        tests = list(map(_SortedPart.equals, self._parts[:groups], keys, asked))
        if match != "equal":
            tests.append(self._starts_by(self._parts[groups], keys[groups], x))
        if is_by_interval(self._spec):
            tests.append(emit("LessOrEqual" if match in ("right", "both") else "Less", x, keys[-1]))
        if tolerance is not None:
            longest = tolerance if x.dtype in FLOATS else int(min(tolerance, 2**63 - 1))
            tests.append(emit("LessOrEqual", emit("Sub", x, keys[-1]), longest))
        return tests


def _both(a: Value, b: Value) -> Value:
    return emit("And", a, b)


def is_by_interval(spec: Spec) -> bool:
    """Whether the key's last part is an interval, which an index has as two columns."""
    return spec.match not in ("equal", "asof")


def _ordered_count(spec: Spec) -> int:
    """How many of an index's columns, at the end, need not be equal to x."""
    return {"equal": 0, "asof": 1}.get(spec.match, 2)


def _of_part(weights: Weights, position: int) -> Weights:
    return weights._replace(group=f"part_{position}/")


def _as_numbers(part: Any, layout: Layout, weights: Weights) -> tuple[Array, Index | None]:
    """Text becomes its row in an index of its distinct strings."""
    distinct: EncodedText | Fingerprinted
    if isinstance(part, np.ndarray):
        return part, None
    if isinstance(part, EncodedText):
        strings, codes = distinct_strings(part.records, "strings")
        distinct = EncodedText(strings, None)
    elif part.strings:
        strings, codes = distinct_strings(records_of(part.strings), STRING_DATA)
        firsts = np.unique(codes, return_index=True)[1]
        distinct = replace(part.at(firsts), strings=as_tensor(strings))
    else:
        hashes = np.rec.fromarrays([part.fingerprints, part.checks])
        _, firsts, codes = np.unique(hashes, return_index=True, return_inverse=True)
        distinct = part.at(firsts)
    return codes.astype(INT64), layout.make_index([distinct], weights, lambda _: None)


def _check_rows(spec: Spec, columns: Seq[Array], order: Array) -> None:
    def first_pair(is_bad: Array) -> list[int]:
        return sorted(order[is_bad.argmax() :][:2].tolist())

    groups = len(columns) - _ordered_count(spec)
    for column in columns[groups:]:
        if (is_nan := column != column).any():
            raise BadValueError(f"The key in row {order[is_nan].min()} is NaN, which has no order.")
    are_same = [(c[1:] == c[:-1]) | ((c[1:] != c[1:]) & (c[:-1] != c[:-1])) for c in columns]
    if (is_repeated := np.all(are_same, axis=0)).any():
        raise SameKeys(*first_pair(is_repeated))
    if is_by_interval(spec):
        starts, ends = columns[-2][1:], columns[-1][:-1]
        overlaps = starts <= ends if spec.match == "both" else starts < ends
        if (overlaps := np.all([*are_same[:groups], overlaps], axis=0)).any():
            first, second = first_pair(overlaps)
            raise BadValueError(f"The intervals in rows {first} and {second} overlap.")


def _read_back(for_text: Layout, stored: Stored, spec: Spec) -> list[Kept]:
    places = np.argsort(stored["rows"].array())
    parts: list[Kept] = []
    for position in range(len(spec.keys) + is_by_interval(spec)):
        numbers, group = stored[f"sorted_{position}"].array()[places], f"part_{position}/"
        own = {role.removeprefix(group): d for role, d in stored.items() if role.startswith(group)}
        if not own:
            parts.append(held(numbers))
            continue
        (text,) = for_text.read_back(own, spec._replace(keys=spec.keys[position : position + 1]))
        parts.append(
            strings_at(text, numbers) if isinstance(text, TensorData) else text.at(numbers)
        )
    return parts


def _stored_dtype(dtype: DType) -> DType:
    return dtype if dtype == _UINT64 else kernel_dtype(dtype) or dtype


def _refuse_text(column: Column, attempt: int, advance: Advance) -> NoReturn:
    raise BadTypeError(f"{column.name} holds text, and layout='sorted' takes numbers and dates.")


def ordered(spec: Spec, for_text: Layout) -> Layout:
    """The layout that searches by order. Text among its keys is found as in `for_text`."""
    read_text = _refuse_text if spec.layout == "sorted" else for_text.read_text
    make_index, read_back = partial(SortedIndex, spec, for_text), partial(_read_back, for_text)
    return for_text._replace(
        stored_dtype=_stored_dtype, read_text=read_text, make_index=make_index, read_back=read_back
    )


def as_compared(spec: Spec, xs: list[Value], dtypes: Seq[DType]) -> list[Value]:
    """One value for each of the index's columns, which have these dtypes.

    A time or an interval's ends must not be rounded to x's dtype, so x is widened to theirs.
    """
    if spec.match == "equal" or STRING in (xs[-1].dtype, dtypes[-1]):
        return xs + xs[-1:] * is_by_interval(spec)
    x = widened(xs[-1], _stored_dtype(xs[-1].dtype))
    common = np.promote_types(x.dtype, _stored_dtype(dtypes[-1]))
    return [*xs[:-1], *[emit.cast(x, common)] * _ordered_count(spec)]
