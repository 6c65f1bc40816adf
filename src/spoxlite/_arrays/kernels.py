"""Bridges for the dtypes that onnxruntime has no kernel for.

It has those of float32 and float64 for each operator here, and casts float16 by itself.
"""

from __future__ import annotations

from collections.abc import Sequence as Seq

import numpy as np

from spoxlite._arrays.terms import Term, in_common, node, term
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import BOOL, INT64, DType

_UINT64 = np.dtype(np.uint64)

# The kernels that releases 1.23 to 1.32 all have, narrowest first.
_KERNELS = {
    "ArgMax": "int8 uint8 int32 int64",
    "ArgMin": "int8 uint8 int32 int64",
    "Clip": "int8 uint8 int32 uint32 int64 uint64",
    "CumSum": "int32 int64",
    "MatMul": "int32 int64",  # The unsigned ones fail on an empty axis.
    "Max": "int32 uint32 int64 uint64",
    "Min": "int32 uint32 int64 uint64",
    "Pad": "bool int8 uint8 int32 uint32 int64 uint64",
    "ReduceMax": "uint8 int8 int32 int64",
    "ReduceMin": "uint8 int8 int32 int64",
    "TopK": "int32 int64",
    "Trilu": "bool int64",
    "Where": "uint8 int32 int64",
}
_BY_ORDER = frozenset(["ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK"])


def carried(name: str, x: Term) -> Term:
    """`x` in a dtype that the operator has a kernel for."""
    kernels = _KERNELS[name].split()
    if x.dtype.kind not in "biu" or x.dtype.name in kernels:
        return x
    if x.dtype == _UINT64 and name in _BY_ORDER:
        x = x + 2**63  # It wraps, and the order is then right as an int64.
    return x.astype(next((each for each in kernels if np.can_cast(x.dtype, each)), INT64))


def restored(name: str, result: Term, dtype: DType) -> Term:
    """The operator's result on what `carried` gave, in the operand's own dtype."""
    result = result.astype(dtype)
    return result + 2**63 if dtype == _UINT64 and name in _BY_ORDER else result


def is_misordered(*operands: Term) -> bool:
    """Whether Max, Min, Clip, Sign, ReduceMax and ReduceMin must be kept from these.

    In onnxruntime 1.23 they read the low half of an int64 as signed, so that 3,000,000,000 is
    below 1. Scalars are spared, and so lengths keep their names.
    """
    return operands[0].dtype == INT64 and any(
        static_shape(each.value.type) != () for each in operands
    )


def bridged(name: str, *data: Term, then: Seq[object] = (), **attributes: object) -> Term:
    """An operator whose result has the dtype of `data`. `then` are its further operands."""
    result = node(name, *(carried(name, each) for each in data), *then, **attributes)
    return restored(name, result, data[0].dtype)


def where(condition: object, chosen: object, otherwise: object) -> Term:
    """`np.where`. onnxruntime 1.32 turns a -0.0 in `chosen` into 0.0."""
    mask = term(condition).astype(BOOL)
    a, b = in_common(chosen, otherwise)
    if a.dtype == BOOL:
        return (mask & a) | (~mask & b)
    return node("Where", mask, carried("Where", a), carried("Where", b)).astype(a.dtype)
