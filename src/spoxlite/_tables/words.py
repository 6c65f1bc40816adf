"""Keys as integers, which the hashed layout stores and compares.

Each kind of key has one function for NumPy, and one that computes the same in the graph.
"""

from __future__ import annotations

import numpy as np

from spoxlite._arrays.picking import take
from spoxlite._attributes.classes import AttrInt64
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._ops.microsoft import microsoft_op
from spoxlite._output.progress import Advance
from spoxlite._payloads.records import STRING_DATA
from spoxlite._payloads.slabs import Slabs
from spoxlite._payloads.strings import Run, encode_strings, observe_strings
from spoxlite._payloads.tensors import held
from spoxlite._tables.murmur import murmur3
from spoxlite._tables.search import Fingerprinted
from spoxlite._tables.string_columns import as_tensor
from spoxlite._tables.table_data import Column
from spoxlite._types.dtypes import FLOAT64, INT64, Array

_MURMUR = microsoft_op("MurmurHash3")

# Some strings collide under every seed, so more seeds would not add up to more bits. A prefix
# moves the text across the hash's four-byte words, and each length of prefix does so anew.
_SHIFTS = (0, 1, 2)
_PREFIX = "#"


def _seeds(attempt: int) -> list[int]:
    return [attempt * len(_SHIFTS) + shift for shift in _SHIFTS]


def hash_strings(
    column: Column, attempt: int, advance: Advance, *, keep: bool = False
) -> Fingerprinted:
    """Hash a column, a block at a time. Only with `keep` does it keep the strings too."""
    if isinstance(column.data, Fingerprinted):
        return column.data
    fingerprints, checks = Slabs(), Slabs()
    shifts, seeds = np.array(_SHIFTS)[:, None], np.array(_seeds(attempt), np.uint32)

    def hash_run(run: Run) -> None:
        data, starts, lengths = run
        data = data.copy() if keep else data
        # The prefix goes where the record's tag and length would.
        data[starts - 1] = data[starts - 2] = ord(_PREFIX)
        all_starts, all_lengths = (starts - shifts).ravel(), (lengths + shifts).ravel()
        hashes = murmur3(data, all_starts, all_lengths, seeds.repeat(len(starts)))
        high, low, check = hashes.view(np.int32).reshape(len(_SHIFTS), -1)
        fingerprints.add((high.astype(INT64) * 2**32 + low).view(np.uint8))
        checks.add(check.view(np.uint8))
        advance(len(starts))

    strings = None
    if keep:
        records = encode_strings(column.blocks(), STRING_DATA, column.name, observe=hash_run)
        strings = as_tensor(records)
    else:
        observe_strings(column.blocks(), column.name, hash_run)
    hashes = fingerprints.joined().view(INT64), checks.joined().view(np.int32)
    return Fingerprinted(*hashes, attempt, strings)


def emit_hashes(x: Value, attempt: int) -> list[Value]:
    """The fingerprint and the check of each string."""
    hashes = []
    for shift, seed in zip(_SHIFTS, _seeds(attempt), strict=True):
        text = emit("StringConcat", _PREFIX * shift, x) if shift else x
        attrs = (AttrInt64(0, "positive"), AttrInt64(seed, "seed"))
        hashes.append(emit.inferred(_MURMUR, (text,), attrs).value())
    high, low, check = hashes
    shifted = emit("Mul", emit.cast(high, INT64), 2**32)
    return [emit("Add", shifted, emit.cast(low, INT64)), check]


_MANTISSA = 2**52
_LOWEST_EXPONENT = -1022
_LARGEST = float(np.finfo(FLOAT64).max)
_NAN_BITS = 2**63 - 1


def float_bits(floats: Array) -> Array:
    """The bits of each float64's magnitude, with its sign. All NaNs are one, as are both zeros."""
    magnitudes = np.abs(floats).view(INT64)
    return np.where(np.isnan(floats), _NAN_BITS, np.where(floats < 0, -magnitudes, magnitudes))


def floats_of_bits(bits: Array) -> Array:
    """The inverse of `float_bits`."""
    return np.copysign(np.abs(bits).view(FLOAT64), bits)


def emit_float_bits(x: Value) -> Value:
    """`float_bits` by exact arithmetic, since ONNX cannot reinterpret bits before opset 26."""
    with np.errstate(over="ignore"):
        powers = emit.weight(held(np.ldexp(1.0, np.arange(_LOWEST_EXPONENT, 1025))))
    unbounded = emit("Abs", x)
    # This takes NaN and infinity to the largest float, whose bits are one less than infinity's.
    is_finite = emit("LessOrEqual", unbounded, _LARGEST)
    magnitude = emit("Where", is_finite, unbounded, _LARGEST)

    # Runtimes differ in the last digits of Log. Rounded, it is the exponent or one more.
    smallest = 2.0**_LOWEST_EXPONENT
    normal = emit("Where", emit("Less", magnitude, smallest), smallest, magnitude)
    logarithm = emit("Mul", emit("Log", normal), 1 / np.log(2))
    nearest = emit.cast(emit("Add", logarithm, 0.5 - _LOWEST_EXPONENT), INT64)
    is_too_high = emit("Less", normal, take(powers, nearest))
    exponent = emit("Sub", nearest, emit.cast(is_too_high, INT64))

    fraction = emit("Div", magnitude, take(powers, exponent))
    mantissa = emit.cast(emit("Mul", fraction, float(_MANTISSA)), INT64)
    bits = emit("Add", emit("Mul", exponent, _MANTISSA), mantissa)
    bits = emit("Where", is_finite, bits, emit("Add", bits, 1))
    signed = emit("Where", emit("Less", x, 0), emit("Neg", bits), bits)
    return emit("Where", emit("Equal", x, x), signed, _NAN_BITS)
