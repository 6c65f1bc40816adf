"""Python's operators with NumPy 2's promotion and results, in ONNX operators.

The lowerings keep to the kernels that onnxruntime has, and to those that are exact.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spoxlite._authoring.control_flow import make_loop
from spoxlite._authoring.literals import natural_dtype
from spoxlite._authoring.making import call, cast, constant
from spoxlite._graph.nodes import Value
from spoxlite._graph.ops import plainest_op
from spoxlite._inference import sizes
from spoxlite._types.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    STRING,
    DType,
    dtype_name,
    integer_range,
)
from spoxlite._types.kinds import Tensor
from spoxlite.attributes import Attr
from spoxlite.errors import BadTypeError, BadValueError, SpoxliteError

_COMPARISONS = {
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}
_INT32, _UINT8, _UINT64 = np.dtype(np.int32), np.dtype(np.uint8), np.dtype(np.uint64)


def apply_ufunc(ufunc: np.ufunc, *operands: Any) -> Value:
    """`ufunc(*operands)`, where each is a Value or a literal."""
    kinds = [_promotion_kind(operand, ufunc.__name__) for operand in operands]
    if ufunc is np.add and all(kind == STRING for kind in kinds):
        return call("StringConcat", *operands)
    if ufunc in _COMPARISONS and all(
        k is int or getattr(k, "kind", "") in ("i", "u") for k in kinds
    ):
        return _compare_integers(_COMPARISONS[ufunc], *operands)
    try:
        dtypes = () if STRING in kinds else ufunc.resolve_dtypes((*kinds, None))[:-1]
    except TypeError:
        dtypes = ()
    if not dtypes:
        named = (dtype_name(k) if isinstance(k, np.dtype) else k.__name__ for k in kinds)
        raise BadTypeError(f"{ufunc.__name__} is not defined for {' and '.join(named)}.")
    values = [_as(operand, dtypes[0], ufunc.__name__) for operand in operands]
    if ufunc in _COMPARISONS:
        return call(
            _COMPARISONS[ufunc], *(cast(v, _UINT8) if dtypes[0] == BOOL else v for v in values)
        )
    lowerings = _LOWERINGS[ufunc]
    lowering = next(
        rule
        for kinds_of_dtype, rule in lowerings.items()
        if not kinds_of_dtype or dtypes[0].kind in kinds_of_dtype
    )
    return call(lowering, *values) if isinstance(lowering, str) else lowering(*values)


def _promotion_kind(operand: Any, name: str) -> Any:
    """A dtype, or for a Python number its type, which yields to any dtype of its kind."""
    if isinstance(operand, Value):
        if not isinstance(operand.type, Tensor):
            raise BadTypeError(f"{name} needs tensors, not {operand.type or 'an unknown type'}.")
        return operand.type.dtype
    form = type(operand.value if isinstance(operand, Attr) else operand)
    if form in (int, float, complex):
        return form
    dtype = natural_dtype(operand, f"{name}: the operand")
    return FLOAT64 if dtype is None else dtype


def _as(operand: Any, dtype: DType, name: str) -> Value:
    if isinstance(operand, Value):
        return cast(operand, dtype)
    try:
        return constant(operand, "the operand", dtype)
    except SpoxliteError as error:
        raise type(error)(f"{name}: {error}") from None


def _dtype(value: Value) -> DType:
    assert isinstance(value.type, Tensor)
    return value.type.dtype


def _compare_integers(name: str, a: Any, b: Any) -> Value:
    """Exactly, even where no dtype holds both sides. Python reflects `3 < x`, so `a` is a Value."""
    if type(b) is int:
        low, high = integer_range(_dtype(a))
        if not low <= b <= high:
            is_true = name.startswith("Less") == (b > high)
            return call("LessOrEqual" if is_true else "Greater", a, high)
        return call(name, a, b)
    b = b if isinstance(b, Value) else constant(b, "the operand")
    common = np.promote_types(_dtype(a), _dtype(b))
    if common.kind != "f":
        return call(name, cast(a, common), cast(b, common))
    signed = a if _dtype(a).kind == "i" else b
    negative, unsigned = call("Less", signed, 0), call(name, cast(a, _UINT64), cast(b, _UINT64))
    if name.startswith("Less") == (signed is a):
        return call("Or", negative, unsigned)
    return call("And", call("Not", negative), unsigned)


def _is_natural(value: Value) -> bool:
    known = value.info.known
    return _dtype(value).kind == "u" or (
        known is not None and all(sizes.at_least(e, 0) for e in known)
    )


def _safe_divisor(b: Value) -> Value:
    """`b` with 1 for 0, which fails in ONNX, and for -1, which can kill the process."""
    known = b.info.known
    if known is not None and all(e not in (None, 0, -1) for e in known) and b.info.constant:
        return b
    unsafe = call("Equal", b, 0)
    if _dtype(b).kind == "i":
        unsafe = call("Or", unsafe, call("Equal", b, -1))
    return call("Add", b, call("Mul", cast(unsafe, _dtype(b)), call("Sub", 1, b)))


def _floor_divide_integers(a: Value, b: Value) -> Value:
    divisor = _safe_divisor(b)
    quotient = call("Div", a, divisor)
    if not (_is_natural(a) and _is_natural(b)):
        # Div rounds towards zero. It is one too high where its remainder is not Mod's.
        remainder = call("Sub", a, call("Mul", quotient, divisor))
        too_high = call("Not", call("Equal", remainder, call("Mod", a, divisor)))
        quotient = call("Sub", quotient, cast(too_high, _dtype(a)))
    if divisor is b:
        return quotient
    # For 0 and -1 the quotient is `a` so far, and NumPy's is `a * b`.
    return call("Mul", quotient, call("Add", call("Sub", b, divisor), 1))


def _truncated_remainder(a: Value, b: Value) -> tuple[Value, Value]:
    """C's fmod, and where its sign is not the divisor's."""
    remainder = call("Mod", a, b, fmod=1)
    return remainder, call("Less", call("Mul", call("Sign", remainder), call("Sign", b)), 0)


def _remainder_floats(a: Value, b: Value) -> Value:
    remainder, wrong_sign = _truncated_remainder(a, b)
    return call("Where", wrong_sign, call("Add", remainder, b), remainder)


def _floor_divide_floats(a: Value, b: Value) -> Value:
    """Floor of `a / b` is wrong where the quotient rounds up to a whole number: 1 // 0.1."""
    remainder, wrong_sign = _truncated_remainder(a, b)
    nearly = call("Sub", call("Div", call("Sub", a, remainder), b), cast(wrong_sign, _dtype(a)))
    floor = call("Floor", nearly)
    whole = call("Add", floor, cast(call("Greater", call("Sub", nearly, floor), 0.5), _dtype(a)))
    return call("Where", call("Equal", b, 0), call("Div", a, b), whole)


def _widened(dtype: DType, lowering: Callable[..., Value]) -> Callable[..., Value]:
    """Compute in `dtype` where the operands are narrower."""

    def widened(*values: Value) -> Value:
        own = _dtype(values[0])
        if own.itemsize >= dtype.itemsize:
            return lowering(*values)
        return cast(lowering(*(cast(value, dtype) for value in values)), own)

    return widened


def _power_integers(base: Value, exponent: Value) -> Value:
    """By squaring, since onnxruntime's Pow goes through floating point."""
    known = exponent.info.constant
    if known and min(known) < 0:
        raise BadValueError("power: an integer cannot be raised to a negative integer power.")
    if known and known[0] > 0 and exponent.type == Tensor(_dtype(base), ()):
        result = base
        for bit in bin(known[0])[3:]:
            result = call("Mul", result, result)
            result = call("Mul", result, base) if bit == "1" else result
        return result

    def step(_: Value, onward: Value, result: Value, square: Value, rest: Value) -> list[Value]:
        factor = call("Add", call("Mul", call("Mod", rest, 2), call("Sub", square, 1)), 1)
        return [
            onward,
            call("Mul", result, factor),
            call("Mul", square, square),
            call("Div", rest, 2),
        ]

    ones = call("Add", call("Mul", call("Add", base, exponent), 0), 1)
    bits = max(known).bit_length() if known else 8 * _dtype(base).itemsize
    inputs = (constant(bits, "M"), constant(True, "cond"), ones, base, exponent)
    return Value(make_loop(plainest_op("Loop"), inputs, (), step), 0, ones.info)


def _same(value: Value) -> Value:
    return value


# By the kinds of dtype that each lowering serves. "" serves all the rest.
_LOWERINGS: dict[np.ufunc, dict[str, str | Callable[..., Value]]] = {
    np.absolute: {"bu": _same, "": "Abs"},
    np.add: {"b": "Or", "": "Add"},
    np.bitwise_and: {"b": "And", "": "BitwiseAnd"},
    np.bitwise_or: {"b": "Or", "": "BitwiseOr"},
    np.bitwise_xor: {"b": "Xor", "": "BitwiseXor"},
    np.divide: {"": "Div"},
    np.floor_divide: {"iu": _floor_divide_integers, "": _widened(FLOAT32, _floor_divide_floats)},
    np.invert: {
        "b": "Not",
        "i": partial(call, "Sub", -1),
        "": lambda x: call("Sub", integer_range(_dtype(x))[1], x),
    },
    np.matmul: {"biu": _widened(_INT32, partial(call, "MatMul")), "": "MatMul"},
    np.multiply: {"b": "And", "": "Mul"},
    np.negative: {"u": partial(call, "Sub", 0), "": "Neg"},
    np.positive: {"": _same},
    np.power: {"iu": _power_integers, "": "Pow"},
    np.remainder: {
        "iu": lambda a, b: call("Mod", a, _safe_divisor(b)),
        "": _widened(FLOAT32, _remainder_floats),
    },
    np.subtract: {"": "Sub"},
}
