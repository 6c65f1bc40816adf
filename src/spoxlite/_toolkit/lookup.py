"""`lookup`: a table lookup that gives the same answer in every runtime."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrString, AttrStrings, AttrTensor
from spoxlite._authoring.making import emit, requested_node
from spoxlite._authoring.var import Var, checked_value
from spoxlite._graph.nodes import Value
from spoxlite._ops.domains import ML
from spoxlite._ops.standard import standard_op
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.columns import blocks_of, consume
from spoxlite._payloads.numbers import to_numbers
from spoxlite._payloads.strings import encode_strings
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._runtime.workarounds import encoder_dtype, encoder_dtypes, gather_string_rows
from spoxlite._toolkit.duplicates import Fingerprints, equal_numbers
from spoxlite._types.dtypes import FLOAT32, FLOATS, STRING, Array, DType
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError

# Version 4 is the first in which a NaN key matches and numbers can be external data.
_LABEL_ENCODER = standard_op("LabelEncoder", 4, ML)


def lookup(
    x: Var, keys: Iterable[object], values: Iterable[object] | None = None, *, default: object
) -> Var:
    """The value for each element of `x`, or `default` where it is not among the keys.

    `keys` alone may be a mapping. Keys are converted to `x`'s dtype and must then be
    distinct; NaN is a key like any other. The result has the values' dtype. If they are
    the rows of an array, it has a row for each element.
    """
    value = checked_value(x, "lookup: x")
    if isinstance(keys, Mapping) != (values is None):
        raise BadTypeError("lookup takes keys and values, or one mapping.")
    if isinstance(keys, Mapping):
        # A mapping iterates over its keys.
        values = keys.values()
    dtype = x.dtype
    with ErrorsOf("lookup"):
        return Var(_lookup(value, dtype, keys, values, default))


def _lookup(x: Value, dtype: DType, keys: object, values: object, default: object) -> Value:
    table = _value_table(values, default)
    checked_keys = _string_keys(keys) if dtype == STRING else _number_keys(keys, dtype)
    count = face.length_of(checked_keys) if isinstance(checked_keys, Attr) else len(checked_keys)
    if table.shape[:1] != (count,):
        given = table.shape[0] if table.shape else "no"
        raise BadValueError(f"keys has {count} entries, but values has {given} entries.")
    row_shape = table.shape[1:]
    fallback = to_tensor(default, "default", table.dtype)
    if fallback.shape not in ((), row_shape):
        raise BadValueError(f"default has shape {fallback.shape}, but a value has {row_shape}.")
    if count and not row_shape and encoder_dtype(table.dtype) is not None:
        return _encode(x, checked_keys, table, fallback)

    # The encoder finds a row's number, and the default is the last row.
    rows = np.concatenate([table.array(), np.broadcast_to(fallback.array(), (1, *row_shape))])
    if count:
        index = _encode(x, checked_keys, held(np.arange(count)), to_tensor(count, "default"))
    else:
        # Runtimes refuse an empty table.
        index = emit("Expand", emit.constant(0), emit("Shape", x))
    if table.dtype == STRING:
        return gather_string_rows(emit, rows, index)
    return emit("Gather", emit.weight(held(rows)), index)


def _value_table(values: object, default: object) -> TensorData:
    if isinstance(values, str | bytes):
        raise BadTypeError(f"values is one {type(values).__name__}, {show(values)}. Give a list.")
    table = to_tensor(values, "values")
    is_typed = hasattr(values, "type") or str(getattr(values, "dtype", "object")) != "object"
    if table.shape == (0,) and not is_typed:
        # An empty list says nothing of its entries, so the default does.
        like = to_tensor(default, "default")
        return to_tensor(np.empty((0, *like.shape), like.dtype), "values")
    return table


def _duplicate(positions: tuple[int, int], key: object, note: str = "") -> BadValueError:
    return BadValueError(
        f"keys[{positions[0]}] and keys[{positions[1]}] are both {show(key)}{note}. "
        "Runtimes disagree on which of duplicate keys wins, so drop one."
    )


def _string_keys(keys: object) -> Attr:
    fingerprints = Fingerprints()
    records = encode_strings(
        blocks_of(keys, "keys"), "strings", "keys", observe=fingerprints.observe
    )
    if positions := fingerprints.equal_strings(records):
        raise _duplicate(positions, records.string_at(positions[0]).decode())
    return face.from_payload(AttrStrings, records, "keys_strings")


def _number_keys(keys: object, dtype: DType) -> Array:
    if encoder_dtype(dtype) is None:
        raise BadTypeError(
            f"x cannot be {dtype}. Cast it to a string, integer, bool or float type."
        )
    parts = [np.empty(0, dtype)]
    consume(blocks_of(keys, "keys"), "keys", lambda block: parts.append(to_numbers(block, dtype)))
    array = np.concatenate(parts)
    parts.clear()
    # NumPy sorts the narrow floats slowly, or not at all.
    is_narrow_float = dtype in FLOATS and dtype.itemsize < 4
    if positions := equal_numbers(array.astype(FLOAT32) if is_narrow_float else array):
        note = f" as {dtype}, the dtype of x, so they collide" if dtype in FLOATS else ""
        raise _duplicate(positions, array[positions[0]], note)
    return array


def _encode(x: Value, keys: Attr | Array, table: TensorData, fallback: TensorData) -> Value:
    """One LabelEncoder, between casts to and from the dtypes that it has a kernel for."""
    key_dtype, value_dtype = encoder_dtypes(x.dtype, table.dtype)
    if not isinstance(keys, Attr):
        keys = AttrTensor(held(keys.astype(key_dtype, copy=False)), "keys_tensor")
    values = table if table.dtype == value_dtype else held(table.array().astype(value_dtype))
    default: Attr
    if value_dtype == STRING:
        default = AttrString(fallback.array().item(), "default_string")
    else:
        default = AttrTensor(fallback.array().astype(value_dtype).reshape(1), "default_tensor")
    attrs = (default, keys, AttrTensor(values, "values_tensor"))
    encoded = requested_node(_LABEL_ENCODER, (emit.cast(x, key_dtype),), attrs).value()
    return emit.cast(encoded, table.dtype)
