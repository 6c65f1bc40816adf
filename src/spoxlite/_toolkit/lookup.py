"""`lookup`: a table lookup that gives the same answer in every runtime."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from spoxlite._authoring.making import call, cast, constant, infer_node
from spoxlite._authoring.sources import weight
from spoxlite._authoring.var import Var, checked_value
from spoxlite._graph.nodes import Value
from spoxlite._graph.ops import ML, standard_op
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.columns import blocks_of, consume
from spoxlite._payloads.numbers import to_numbers
from spoxlite._payloads.strings import encode_strings
from spoxlite._payloads.tensors import TensorData, frozen
from spoxlite._toolkit.duplicates import Fingerprints, equal_numbers
from spoxlite._types.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, STRING, Array, DType
from spoxlite._types.text import show
from spoxlite.attributes import Attr, AttrString, AttrStrings, AttrTensor
from spoxlite.errors import BadTypeError, BadValueError, SpoxliteError

# Version 4 is the first in which a NaN key matches and numbers can be external data.
_LABEL_ENCODER = standard_op("LabelEncoder", 4, ML)


def lookup(
    x: Var, keys: Iterable[Any], values: Iterable[Any] | None = None, *, default: Any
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
    try:
        return Var(_lookup(value, x.dtype, keys, values, default))
    except SpoxliteError as error:
        raise type(error)(f"lookup: {error}") from None


def _lookup(x: Value, dtype: DType, keys: Any, values: Any, default: Any) -> Value:
    if isinstance(values, str | bytes):
        raise BadTypeError(f"values is one {type(values).__name__}, {show(values)}. Give a list.")
    table = to_tensor(values, "values", hold=True)
    is_typed = hasattr(values, "type") or str(getattr(values, "dtype", "object")) != "object"
    if table.shape == (0,) and not is_typed:
        like = to_tensor(default, "default")
        table = to_tensor(np.empty((0, *like.shape), like.dtype), "values")
    checked = _string_keys(keys) if dtype == STRING else _number_keys(keys, dtype)
    count = checked._payload.count if isinstance(checked, Attr) else len(checked)
    if table.shape[:1] != (count,):
        given = table.shape[0] if table.shape else "no"
        raise BadValueError(f"keys has {count} entries, but values has {given} entries.")
    fallback = to_tensor(default, "default", table.dtype)
    if fallback.shape not in ((), table.shape[1:]):
        raise BadValueError(
            f"default has shape {fallback.shape}, but a value has {table.shape[1:]}."
        )
    if len(table.shape) == 1 and count and _carrier(table.dtype) is not None:
        return _encode(x, checked, table, fallback)

    rows = np.concatenate([table.array(), np.broadcast_to(fallback.array(), (1, *table.shape[1:]))])
    if count:
        index = _encode(x, checked, _held(np.arange(count)), to_tensor(count, "default"))
    else:
        # Runtimes refuse an empty table.
        index = call("Expand", constant(0, "index"), call("Shape", x))
    if table.dtype == STRING:
        return _gather_strings(rows, index)
    return call("Gather", weight(_held(rows), None), index)


def _held(array: Array) -> TensorData:
    return TensorData(array.dtype, array.shape, frozen(array))


def _duplicate(positions: tuple[int, int], key: object, note: str = "") -> BadValueError:
    return BadValueError(
        f"keys[{positions[0]}] and keys[{positions[1]}] are both {show(key)}{note}. "
        "Runtimes disagree on which of duplicate keys wins, so drop one."
    )


def _string_keys(keys: Any) -> Attr:
    fingerprints = Fingerprints()
    records = encode_strings(
        blocks_of(keys, "keys"), "strings", "keys", observe=fingerprints.observe
    )
    if positions := fingerprints.equal_strings(records):
        raise _duplicate(positions, records.entry(positions[0]).decode())
    return AttrStrings._of(records, "keys_strings")


def _number_keys(keys: Any, dtype: DType) -> Array:
    if _carrier(dtype) is None:
        raise BadTypeError(
            f"x cannot be {dtype}. Cast it to a string, integer, bool or float type."
        )
    parts = [np.empty(0, dtype)]
    consume(blocks_of(keys, "keys"), "keys", lambda block: parts.append(to_numbers(block, dtype)))
    array = np.concatenate(parts)
    parts.clear()
    if positions := equal_numbers(
        array.astype(FLOAT32) if dtype in FLOATS and dtype.itemsize < 4 else array
    ):
        note = f" as {dtype}, the dtype of x, so they collide" if dtype in FLOATS else ""
        raise _duplicate(positions, array[positions[0]], note)
    return array


def _carrier(dtype: DType) -> DType | None:
    """The dtype with a LabelEncoder kernel that holds every value of `dtype`, bit for bit."""
    if dtype in (STRING, FLOAT64):
        return dtype
    if dtype in FLOATS and dtype.itemsize > 1:
        return FLOAT32
    return INT64 if dtype.kind in "biu" else None


def _encode(x: Value, keys: Attr | Array, table: TensorData, fallback: TensorData) -> Value:
    key_dtype = STRING if isinstance(keys, Attr) else _carrier(keys.dtype)
    value_dtype = _carrier(table.dtype)
    assert key_dtype is not None and value_dtype is not None
    if {key_dtype, value_dtype} == {FLOAT32, FLOAT64}:
        key_dtype = value_dtype = FLOAT64
    if not isinstance(keys, Attr):
        keys = AttrTensor(_held(keys.astype(key_dtype, copy=False)), "keys_tensor")
    default: Attr
    if value_dtype == STRING:
        carried, default = table, AttrString(fallback.array().item(), "default_string")
    else:
        carried = table if table.dtype == value_dtype else _held(table.array().astype(value_dtype))
        default = AttrTensor(fallback.array().astype(value_dtype).reshape(1), "default_tensor")
    attrs = (default, keys, AttrTensor(carried, "values_tensor"))
    return cast(infer_node(_LABEL_ENCODER, (cast(x, key_dtype),), attrs, 1).value(), table.dtype)


def _gather_strings(rows: Array, index: Value) -> Value:
    """onnxruntime's Gather copies only the first string of a row, so each is gathered alone."""
    positions = weight(_held(np.arange(rows.size).reshape(rows.shape)), None)
    return call(
        "Gather", weight(to_tensor(rows.ravel(), "values"), None), call("Gather", positions, index)
    )
