"""NumPy's arithmetic and comparisons, in ONNX operators.

The recipes keep to the kernels that onnxruntime has, and to those that are exact.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._making.makers import make_from_bodies
from spoxlite._ops.standard import plainest_op
from spoxlite._types import sizes
from spoxlite._types.dtypes import BOOL, FLOAT32, DType, integer_range
from spoxlite._types.kinds import Tensor
from spoxlite.errors import BadValueError

NARROWEST_MATMUL = np.dtype(np.int32)
"""onnxruntime 1.32 has no MatMul for narrower integers."""

NARROWEST_FMOD = FLOAT32
"""onnxruntime 1.32 has no Mod for bfloat16, and rounds each step in float16."""

_Recipe: TypeAlias = Callable[..., Value]


class _Recipes(NamedTuple):
    """One ufunc: the general recipe, and those for kinds of dtype that need another."""

    general: _Recipe
    bools: _Recipe | None = None
    signed: _Recipe | None = None
    unsigned: _Recipe | None = None


def compute(ufunc: np.ufunc, *operands: Value) -> Value:
    """`ufunc(*operands)`, for operands of one dtype."""
    recipes = _RECIPES[ufunc]
    by_kind = {"b": recipes.bools, "i": recipes.signed, "u": recipes.unsigned}
    recipe = by_kind.get(operands[0].dtype.kind) or recipes.general
    return recipe(*operands)


def _node(name: str, *first_operands: int) -> _Recipe:
    return partial(emit, name, *first_operands)


def _same(value: Value) -> Value:
    return value


def _in_at_least(dtype: DType, recipe: _Recipe) -> _Recipe:
    """Compute in `dtype` where the operands are narrower."""

    def widened(*operands: Value) -> Value:
        own = operands[0].dtype
        if own.itemsize >= dtype.itemsize:
            return recipe(*operands)
        wide = [emit.cast(operand, dtype) for operand in operands]
        return emit.cast(recipe(*wide), own)

    return widened


def _invert_unsigned(x: Value) -> Value:
    _, all_ones = integer_range(x.dtype)
    return emit("Sub", all_ones, x)


def _is_never_negative(value: Value) -> bool:
    entries = value.info.sizes
    if value.dtype.kind == "u":
        return True
    return entries is not None and all(sizes.at_least(entry, 0) for entry in entries)


def safe_divisor(divisor: Value) -> Value:
    """The divisor with 1 for 0 and for -1.

    onnxruntime 1.32 fails on an integer division by 0, and dies on the lowest one over -1.
    """
    entries = divisor.info.constant
    if entries and 0 not in entries and -1 not in entries:
        return divisor
    is_unsafe = emit("Equal", divisor, 0)
    if divisor.dtype.kind == "i":
        is_unsafe = emit("Or", is_unsafe, emit("Equal", divisor, -1))
    # It has no Where for most integer types.
    correction = emit("Mul", emit.cast(is_unsafe, divisor.dtype), emit("Sub", 1, divisor))
    return emit("Add", divisor, correction)


def _remainder_of_integers(a: Value, b: Value) -> Value:
    return emit("Mod", a, safe_divisor(b))


def _floor_divide_integers(a: Value, b: Value) -> Value:
    divisor = safe_divisor(b)
    quotient = emit("Div", a, divisor)
    if not (_is_never_negative(a) and _is_never_negative(b)):
        # Div rounds towards zero. It is one too high where its remainder is not Mod's.
        remainder = emit("Sub", a, emit("Mul", quotient, divisor))
        is_too_high = emit("Not", emit("Equal", remainder, emit("Mod", a, divisor)))
        quotient = emit("Sub", quotient, emit.cast(is_too_high, a.dtype))
    if divisor is b:
        return quotient
    # For 0 and -1 the quotient is `a` so far, and NumPy's is `a * b`.
    b_or_one = emit("Add", emit("Sub", b, divisor), 1)
    return emit("Mul", quotient, b_or_one)


def _truncated_remainder(a: Value, b: Value) -> tuple[Value, Value]:
    """C's fmod, and where its sign is not the divisor's."""
    remainder = emit("Mod", a, b, fmod=1)
    signs = emit("Mul", emit("Sign", remainder), emit("Sign", b))
    return remainder, emit("Less", signs, 0)


def _remainder_of_floats(a: Value, b: Value) -> Value:
    remainder, has_wrong_sign = _truncated_remainder(a, b)
    return emit("Where", has_wrong_sign, emit("Add", remainder, b), remainder)


def _floor_divide_floats(a: Value, b: Value) -> Value:
    """Floor of `a / b` is wrong where the quotient rounds up to a whole number: 1 // 0.1."""
    remainder, has_wrong_sign = _truncated_remainder(a, b)
    towards_zero = emit("Div", emit("Sub", a, remainder), b)
    nearly_whole = emit("Sub", towards_zero, emit.cast(has_wrong_sign, a.dtype))
    floor = emit("Floor", nearly_whole)
    rounds_up = emit("Greater", emit("Sub", nearly_whole, floor), 0.5)
    whole = emit("Add", floor, emit.cast(rounds_up, a.dtype))
    return emit("Where", emit("Equal", b, 0), emit("Div", a, b), whole)


def _power_of_integers(base: Value, exponent: Value) -> Value:
    """By squaring, since onnxruntime's Pow goes through floating point."""
    exponents = [int(entry) for entry in exponent.info.constant or ()]
    if min(exponents, default=0) < 0:
        raise BadValueError("power: an integer cannot be raised to a negative integer power.")
    if exponent.type == Tensor(base.dtype, ()) and any(exponents):
        return _unrolled_power(base, exponents[0])
    bits = max(exponents).bit_length() if exponents else 8 * base.dtype.itemsize
    ones = emit("Add", emit("Mul", emit("Add", base, exponent), 0), 1)
    inputs = (emit.constant(bits), emit.constant(True), ones, base, exponent)
    loop = make_from_bodies(plainest_op("Loop"), inputs, (), body=_one_bit_of_power)
    return Value(loop, 0, ones.info.without_entries())


def _unrolled_power(base: Value, exponent: int) -> Value:
    result = base if exponent > 1 else emit("Identity", base)
    for bit in f"{exponent:b}"[1:]:
        result = emit("Mul", result, result)
        if bit == "1":
            result = emit("Mul", result, base)
    return result


def _one_bit_of_power(
    counter: Value, onward: Value, result: Value, square: Value, bits: Value
) -> list[Value]:
    lowest_bit = emit("Mod", bits, 2)
    square_or_one = emit("Add", emit("Mul", lowest_bit, emit("Sub", square, 1)), 1)
    result = emit("Mul", result, square_or_one)
    return [onward, result, emit("Mul", square, square), emit("Div", bits, 2)]


def _with_integers(general: _Recipe, integers: _Recipe) -> _Recipes:
    return _Recipes(general, bools=integers, signed=integers, unsigned=integers)


_RECIPES: dict[np.ufunc, _Recipes] = {
    # The Identity is where an edit that makes the operand signed puts its Abs.
    np.absolute: _Recipes(_node("Abs"), bools=_node("Identity"), unsigned=_node("Identity")),
    np.add: _Recipes(_node("Add"), bools=_node("Or")),
    np.bitwise_and: _Recipes(_node("BitwiseAnd"), bools=_node("And")),
    np.bitwise_or: _Recipes(_node("BitwiseOr"), bools=_node("Or")),
    np.bitwise_xor: _Recipes(_node("BitwiseXor"), bools=_node("Xor")),
    np.divide: _Recipes(_node("Div")),
    np.floor_divide: _with_integers(
        _in_at_least(NARROWEST_FMOD, _floor_divide_floats), _floor_divide_integers
    ),
    np.invert: _Recipes(_invert_unsigned, bools=_node("Not"), signed=_node("Sub", -1)),
    np.matmul: _with_integers(_node("MatMul"), _in_at_least(NARROWEST_MATMUL, _node("MatMul"))),
    np.multiply: _Recipes(_node("Mul"), bools=_node("And")),
    np.negative: _Recipes(_node("Neg"), unsigned=_node("Sub", 0)),
    np.positive: _Recipes(_same),
    np.power: _with_integers(_node("Pow"), _power_of_integers),
    np.remainder: _with_integers(
        _in_at_least(NARROWEST_FMOD, _remainder_of_floats), _remainder_of_integers
    ),
    np.subtract: _Recipes(_node("Sub")),
}


# Comparisons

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
    """`ufunc(a, b)`, for operands of one dtype."""
    name = COMPARISONS[ufunc]
    if a.dtype == BOOL and name != "Equal":
        # ONNX gives bools no order.
        a, b = emit.cast(a, _UINT8), emit.cast(b, _UINT8)
    result = emit(name, a, b)
    return emit("Not", result) if ufunc is np.not_equal else result


def compare_integers(ufunc: np.ufunc, a: object, b: object) -> Value:
    """`ufunc(a, b)` for integers. It is exact even where no dtype holds both sides."""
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
