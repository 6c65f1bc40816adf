"""NumPy's comparisons, in ONNX operators."""

from __future__ import annotations

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._types.dtypes import BOOL, integer_range

COMPARISONS: dict[np.ufunc, str] = {
    np.equal: "Equal",
    np.not_equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}
_UINT8, _UINT64 = np.dtype(np.uint8), np.dtype(np.uint64)


def compare(ufunc: np.ufunc, a: Value, b: Value) -> Value:
    """For operands of one dtype."""
    name = COMPARISONS[ufunc]
    if a.dtype == BOOL and name != "Equal":
        # ONNX gives bools no order.
        a, b = emit.cast(a, _UINT8), emit.cast(b, _UINT8)
    result = emit(name, a, b)
    return emit("Not", result) if ufunc is np.not_equal else result


def compare_integers(ufunc: np.ufunc, a: object, b: object) -> Value:
    """Exactly, even where no dtype holds both sides."""
    # Python reflects `3 < x`.
    assert isinstance(a, Value)
    if type(b) is int:
        return _compare_with_number(ufunc, a, b)
    if not isinstance(b, Value):
        b = emit.constant(b, name="the operand")
    common = np.promote_types(a.dtype, b.dtype)
    if common.kind == "f":
        return _compare_signed_with_uint64(ufunc, a, b)
    return compare(ufunc, emit.cast(a, common), emit.cast(b, common))


def _compare_with_number(ufunc: np.ufunc, a: Value, number: int) -> Value:
    low, high = integer_range(a.dtype)
    if low <= number <= high:
        return compare(ufunc, a, emit.constant(number, a.dtype))
    # Every element is on the same side of the number. These give that answer in a's shape.
    answer = ufunc(0, 1 if number > high else -1)
    return emit("LessOrEqual" if answer else "Greater", a, high)


def _compare_signed_with_uint64(ufunc: np.ufunc, a: Value, b: Value) -> Value:
    a_is_signed = a.dtype.kind == "i"
    is_negative = emit("Less", a if a_is_signed else b, 0)
    as_unsigned = compare(ufunc, emit.cast(a, _UINT64), emit.cast(b, _UINT64))
    answer_if_negative = ufunc(-1, 0) if a_is_signed else ufunc(0, -1)
    if answer_if_negative:
        return emit("Or", is_negative, as_unsigned)
    return emit("And", emit("Not", is_negative), as_unsigned)
