"""The ufuncs that compare, test, and combine truths or bits."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from spoxlite._arrays.terms import RECIPES, Term, node, recipe
from spoxlite._types.dtypes import BOOL, FLOAT32, integer_range

_COMPARISONS: dict[np.ufunc, str] = {
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}


def _compare(ufunc: np.ufunc, a: Term, b: Term) -> Term:
    if a.dtype != b.dtype:
        return _compare_signed_with_uint64(ufunc, a, b)
    if a.dtype == BOOL and ufunc is not np.equal:
        # ONNX gives bools no order.
        a, b = a.astype(np.uint8), b.astype(np.uint8)
    return node(_COMPARISONS[ufunc], a, b)


def _compare_signed_with_uint64(ufunc: np.ufunc, a: Term, b: Term) -> Term:
    a_is_signed = a.dtype.kind == "i"
    is_negative = (a if a_is_signed else b) < 0
    as_unsigned = _compare(ufunc, a.astype(np.uint64), b.astype(np.uint64))
    answer_if_negative = ufunc(-1, 0) if a_is_signed else ufunc(0, -1)
    return is_negative | as_unsigned if answer_if_negative else ~is_negative & as_unsigned


def _logical(name: str, *operands: Term) -> Term:
    return node(name, *(operand.astype(BOOL) for operand in operands))


def _bitwise(name: str, a: Term, b: Term) -> Term:
    return node(name if a.dtype == BOOL else f"Bitwise{name}", a, b)


RECIPES.update({ufunc.__name__: partial(_compare, ufunc) for ufunc in _COMPARISONS})
RECIPES.update(
    logical_and=partial(_logical, "And"),
    logical_or=partial(_logical, "Or"),
    logical_xor=partial(_logical, "Xor"),
    logical_not=partial(_logical, "Not"),
    bitwise_and=partial(_bitwise, "And"),
    bitwise_or=partial(_bitwise, "Or"),
    bitwise_xor=partial(_bitwise, "Xor"),
)


@recipe("not_equal")
def not_equal(a: Term, b: Term) -> Term:
    return ~_compare(np.equal, a, b)


@recipe("invert")
def invert(x: Term) -> Term:
    """BitwiseNot would need opset 18."""
    if x.dtype == BOOL:
        return node("Not", x)
    low, high = integer_range(x.dtype)
    return (-1 if low else high) - x


@recipe("isnan")
def isnan(x: Term) -> Term:
    return node("IsNaN", x) if x.is_float else x != x


@recipe("isinf")
def isinf(x: Term) -> Term:
    if not x.is_float:
        return x != x
    # IsInf takes the narrow floats only from opset 20.
    return node("IsInf", x if x.dtype.itemsize >= 4 else x.astype(FLOAT32))


@recipe("isfinite")
def isfinite(x: Term) -> Term:
    return abs(x) < math.inf if x.is_float else x == x
