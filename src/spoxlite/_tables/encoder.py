"""The encoder layout: LabelEncoders, from which a runtime builds hash maps as it starts."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spoxlite._arrays.picking import gather_string_rows, kernel_dtype
from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrString, AttrStrings, AttrTensor
from spoxlite._graph.nodes import Value
from spoxlite._graph.walk import operands
from spoxlite._making.context import emit
from spoxlite._ops.domains import ML
from spoxlite._ops.standard import standard_op
from spoxlite._output.progress import Advance
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.records import Records
from spoxlite._payloads.strings import Run, encode_strings, observe_strings
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._tables.duplicates import Fingerprints, equal_numbers
from spoxlite._tables.search import Found, Kept, Layout, SameKeys, Spec, Stored, Weights
from spoxlite._tables.string_columns import strings_at
from spoxlite._tables.table_data import Column, distinct_strings
from spoxlite._types.dtypes import FLOAT32, FLOAT64, INT64, STRING, Array, DType

# Version 4 is the first in which a NaN key matches and numbers can be external data.
_LABEL_ENCODER = standard_op("LabelEncoder", 4, ML)


@dataclass(frozen=True)
class EncodedText:
    """A column of strings, and two rows that have the same one, if any do."""

    records: Records
    equal_rows: tuple[int, int] | None

    def __len__(self) -> int:
        return self.records.count


def _read_text(column: Column, attempt: int, advance: Advance) -> EncodedText:
    fingerprints, records = Fingerprints(), column.data

    def observe(run: Run) -> None:
        fingerprints.observe(run)
        advance(len(run.starts))

    if isinstance(records, Records) and records.field == "strings":
        observe_strings(column.blocks(), column.name, observe)
    else:
        records = encode_strings(column.blocks(), "strings", column.name, observe=observe)
    return EncodedText(records, fingerprints.equal_strings(records))


class _Digit(NamedTuple):
    """One part of a composite key, as a digit of one number. An absent part is 0."""

    distinct: Records | Array
    earlier: Array | None
    """The distinct numbers so far, if they must be renumbered to make room for this digit."""


class EncoderIndex:
    """The keys of one encoder. For a composite key they are numbers, made of digits."""

    def __init__(self, parts: Seq[EncodedText | Array], weights: Weights, advance: Advance) -> None:
        self._digits: list[_Digit] = []
        self._weights = weights
        keys = parts[0] if len(parts) == 1 else self._as_numbers(parts)
        if rows := keys.equal_rows if isinstance(keys, EncodedText) else equal_numbers(keys):
            raise SameKeys(*rows)
        self._keys = keys.records if isinstance(keys, EncodedText) else keys
        advance(len(keys))

    def _as_numbers(self, parts: Seq[EncodedText | Array]) -> Array:
        numbers, bound = np.zeros(len(parts[0]), INT64), 1
        for part in parts:
            distinct: Records | Array
            if isinstance(part, EncodedText):
                distinct, codes = distinct_strings(part.records, "strings")
            else:
                distinct, codes = np.unique(part, return_inverse=True)
            base, earlier = _count(distinct) + 1, None
            if bound * base > 2**63:
                earlier, places = np.unique(numbers, return_inverse=True)
                numbers, bound = places + 1, len(earlier) + 1
            numbers, bound = numbers * base + codes + 1, bound * base
            self._digits.append(_Digit(distinct, earlier))
        return numbers

    def _key(self, xs: Seq[Value]) -> Value:
        if not self._digits:
            return xs[0]
        number = self._positions(xs[0], self._digits[0].distinct, "digit_0")
        for place, (distinct, earlier) in enumerate(self._digits[1:], 1):
            if earlier is not None:
                number = self._positions(number, earlier, f"earlier_{place}")
            digit = self._positions(xs[place], distinct, f"digit_{place}")
            number = emit("Add", emit("Mul", number, _count(distinct) + 1), digit)
        return number

    def _positions(
        self, x: Value, keys: Records | Array, role: str, *, first: int = 1, absent: int = 0
    ) -> Value:
        numbers = held(np.arange(first, first + _count(keys), dtype=INT64))
        return self._weights.held(_encode(x, keys, numbers, to_tensor(absent, "default")), role)

    def search(self, xs: Seq[Value]) -> Found:
        """An absent key has the row -1, which Gather takes for the last."""
        row = self._positions(self._key(xs), self._keys, "keys", first=0, absent=-1)
        return Found(row, emit("Greater", row, -1))

    def translate(self, xs: Seq[Value], values: TensorData, default: TensorData) -> Value:
        """A whole lookup of one column with a constant default, in the fewest nodes."""
        key, (count, *row_shape) = self._key(xs), values.shape
        if not row_shape and kernel_dtype(values.dtype) is not None:
            encoded = _encode(key, self._keys, values, default)
            return emit.cast(self._weights.held(encoded, "keys", "values"), values.dtype)
        # The encoder finds a row's number, and the default is the last row.
        rows = np.concatenate([values.array(), np.broadcast_to(default.array(), (1, *row_shape))])
        row = self._positions(key, self._keys, "keys", first=0, absent=count)
        if values.dtype == STRING:
            picked = gather_string_rows(rows, row)
        else:
            picked = emit("Gather", emit.weight(held(rows)), row)
        self._weights.held(next(operands(picked.node)), "values")
        return picked


def _count(keys: Records | Array) -> int:
    return keys.count if isinstance(keys, Records) else len(keys)


def _read_back(stored: Stored, spec: Spec) -> list[Kept]:
    if len(spec.keys) == 1:
        return [stored["keys"]]
    numbers, parts = stored["keys"].array(), list[Kept]()
    for place in reversed(range(len(spec.keys))):
        distinct = stored[f"digit_{place}"]
        numbers, digits = np.divmod(numbers, distinct.size + 1)
        is_text, places = distinct.dtype == STRING, digits - 1
        parts.insert(0, strings_at(distinct, places) if is_text else held(distinct.array()[places]))
        if (earlier := stored.get(f"earlier_{place}")) is not None:
            numbers = earlier.array()[numbers - 1]
    return parts


def _kernel_dtypes(keys: DType, values: DType) -> tuple[DType, DType]:
    """onnxruntime 1.32 has no kernel between float32 and float64."""
    key_dtype, value_dtype = kernel_dtype(keys), kernel_dtype(values)
    assert key_dtype is not None and value_dtype is not None
    if {key_dtype, value_dtype} == {FLOAT32, FLOAT64}:
        return FLOAT64, FLOAT64
    return key_dtype, value_dtype


def _encode(x: Value, keys: Records | Array, values: TensorData, default: TensorData) -> Value:
    """One LabelEncoder, in the dtypes that it has a kernel for."""
    key_dtype, value_dtype = _kernel_dtypes(x.dtype, values.dtype)
    attrs: list[Attr] = []
    if value_dtype == STRING:
        attrs.append(AttrString(default.array().item(), "default_string"))
    else:
        attrs.append(AttrTensor(default.array().astype(value_dtype).reshape(1), "default_tensor"))
    if isinstance(keys, Records):
        attrs.append(face.from_payload(AttrStrings, keys, "keys_strings"))
    else:
        attrs.append(AttrTensor(held(keys.astype(key_dtype, copy=False)), "keys_tensor"))
    widened = values if values.dtype == value_dtype else held(values.array().astype(value_dtype))
    attrs.append(AttrTensor(widened, "values_tensor"))
    return emit.inferred(_LABEL_ENCODER, (emit.cast(x, key_dtype),), tuple(attrs)).value()


def _stored_dtype(dtype: DType) -> DType:
    return kernel_dtype(dtype) or dtype


ENCODER = Layout(_stored_dtype, _read_text, EncoderIndex, _read_back)
