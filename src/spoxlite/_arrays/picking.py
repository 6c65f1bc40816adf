"""Picking entries in ways that onnxruntime runs, for every dtype, and runs fast.

A number such as 1.32 is the release of onnxruntime in which a fault was seen.
"""

from __future__ import annotations

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.tensors import held
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, STRING, Array, DType
from spoxlite._types.kinds import Tensor


def gather_loses_strings(data: Value, axis: int) -> bool:
    """The Gather of 1.32 copies only the first string of each row that it picks."""
    if not isinstance(data.type, Tensor) or data.dtype != STRING:
        return False
    last_axis = len(data.type.shape or ()) - 1
    return axis not in (-1, last_axis)


def gather_string_rows(rows: Array, index: Value) -> Value:
    """Gather each string alone, since `gather_loses_strings`."""
    positions = emit.weight(held(np.arange(rows.size).reshape(rows.shape)))
    strings = emit.weight(to_tensor(rows.ravel(), "values"))
    return emit("Gather", strings, emit("Gather", positions, index))


def take(data: Value, index: Value) -> Value:
    """`data[index]`. The GatherElements of 1.32 is up to six times faster than its Gather."""
    if len(shape_within(data.type) or ()) != 1 or shape_within(index.type) == ():
        return emit("Gather", data, index)
    if len(shape_within(index.type) or ()) == 1:
        return emit("GatherElements", data, index)
    flat = emit("GatherElements", data, emit("Reshape", index, [-1]))
    return emit("Reshape", flat, emit("Shape", index), allowzero=1)


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Where, for any dtype, and with the sign of each zero in `chosen`."""
    dtype = chosen.dtype
    # 1.32 has no Where for bool, bfloat16 and most integers.
    bridge = kernel_dtype(dtype) or dtype
    chosen, otherwise = emit.cast(chosen, bridge), emit.cast(otherwise, bridge)
    if bridge not in FLOATS:
        return emit.cast(emit("Where", condition, chosen, otherwise), dtype)
    # It turns -0.0 into 0.0 in the first of the two, and its optimizer would undo a Not.
    return emit.cast(emit("Where", emit("Xor", condition, True), otherwise, chosen), dtype)


def kernel_dtype(dtype: DType) -> DType | None:
    """The dtype that holds `dtype` exactly, and has kernels of Where and LabelEncoder in 1.32."""
    if dtype in (STRING, FLOAT64):
        return dtype
    if dtype in FLOATS and dtype.itemsize > 1:
        return FLOAT32
    return INT64 if dtype.kind in "biu" else None
