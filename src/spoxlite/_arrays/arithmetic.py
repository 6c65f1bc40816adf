"""The ufuncs of arithmetic, on the kernels that onnxruntime has and that are exact."""

from __future__ import annotations

import math

import numpy as np

from spoxlite._arrays import integers
from spoxlite._arrays.kernels import bridged, is_misordered, where
from spoxlite._arrays.terms import RECIPES, Term, in_at_least, node, one_node, recipe
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import BOOL, FLOAT32, FLOAT64, STRING
from spoxlite.errors import BadTypeError

RECIPES.update(float_power=one_node("Pow"), sqrt=one_node("Sqrt"), fabs=one_node("Abs"))


def _looks_like(neutral: int, *operands: Term) -> bool:
    """onnxruntime 1.32 drops `x * c` and `x + c` where `c` would do nothing as a float32."""
    for operand in operands:
        is_constant = operand.is_literal or operand.value.info.entries is not None
        shape = (
            static_shape(operand.value.type) if is_constant and operand.dtype == FLOAT64 else None
        )
        if shape is None or math.prod(shape) != 1:
            continue
        (number,) = operand.value.info.constant or [None]
        if number is None and operand.is_literal:
            return True
        if number and number != neutral and abs(number) < 2 and np.float32(number) == neutral:
            return True
    return False


@recipe("add")
def add(a: Term, b: Term) -> Term:
    if _looks_like(0, a, b):
        return node("Sum", a, b)
    return node({BOOL: "Or", STRING: "StringConcat"}.get(a.dtype, "Add"), a, b)


@recipe("subtract")
def subtract(a: Term, b: Term) -> Term:
    return node("Sum", a, -b) if _looks_like(0, b) else node("Sub", a, b)


@recipe("multiply")
def multiply(a: Term, b: Term) -> Term:
    if _looks_like(1, a, b):
        return node("Mul", -a, -b)
    return node("And" if a.dtype == BOOL else "Mul", a, b)


@recipe("divide")
def divide(a: Term, b: Term) -> Term:
    # It also turns `1 / x * y` into `y / x`, and forgets the axes of the 1.
    is_at_risk = _looks_like(1, b) or (a.number == 1 and a.ndim > 0)
    return node("Div", -a, -b) if is_at_risk else node("Div", a, b)


@recipe("negative")
def negative(x: Term) -> Term:
    return node("Sub", 0, x) if x.dtype.kind == "u" else node("Neg", x)


@recipe("positive")
def positive(x: Term) -> Term:
    return x


@recipe("conjugate")
def conjugate(x: Term) -> Term:
    if x.dtype.kind == "c":
        raise BadTypeError("ONNX has no arithmetic on complex numbers.")
    return x


@recipe("absolute")
def absolute(x: Term) -> Term:
    return x if x.dtype.kind in "bu" else node("Abs", x)


@recipe("sign")
def sign(x: Term) -> Term:
    if is_misordered(x):
        return where(x < 0, -1, (x > 0).astype(x.dtype))
    # onnxruntime 1.32 loses a NaN in float16.
    return node("Sign", x.astype(FLOAT32) if x.dtype == np.float16 else x).astype(x.dtype)


@recipe("square")
def square(x: Term) -> Term:
    return x * x


@recipe("reciprocal")
def reciprocal(x: Term) -> Term:
    return node("Reciprocal", x) if x.is_float else x * (abs(x) == 1)


@recipe("power")
def power(base: Term, exponent: Term) -> Term:
    if base.dtype.kind in "iu":
        return integers.power(base, exponent)
    if exponent.number == 0.5 and not exponent.ndim:
        return node("Sqrt", base)  # As NumPy does, which shows at -inf.
    return node("Pow", base, exponent)


@recipe("fmod")
def fmod(a: Term, b: Term) -> Term:
    return _fmod_of_floats(a, b) if a.is_float else integers.fmod(a, b)


@recipe("remainder")
def remainder(a: Term, b: Term) -> Term:
    return _remainder_of_floats(a, b) if a.is_float else integers.remainder(a, b)


@recipe("floor_divide")
def floor_divide(a: Term, b: Term) -> Term:
    return _floor_divide_floats(a, b) if a.is_float else integers.floor_divide(a, b)


@recipe("divmod")
def divmod_(a: Term, b: Term) -> tuple[Term, Term]:
    return divmod(a, b)


# onnxruntime 1.32 has no Mod for bfloat16, and rounds each step in float16.
@in_at_least(FLOAT32)
def _fmod_of_floats(a: Term, b: Term) -> Term:
    return node("Mod", a, b, fmod=1)


def _signs_differ(a: Term, b: Term) -> Term:
    return sign(a) * sign(b) < 0


@in_at_least(FLOAT32)
def _remainder_of_floats(a: Term, b: Term) -> Term:
    rest = fmod(a, b)
    return where(_signs_differ(rest, b), rest + b, rest)


@in_at_least(FLOAT32)
def _floor_divide_floats(a: Term, b: Term) -> Term:
    """Floor of `a / b` is wrong where the quotient rounds up to a whole number: 1 // 0.1."""
    rest = fmod(a, b)
    nearly_whole = (a - rest) / b - _signs_differ(rest, b)
    floor = node("Floor", nearly_whole)
    return where(b == 0, a / b, floor + (nearly_whole - floor > 0.5))


@recipe("maximum")
def maximum(a: Term, b: Term) -> Term:
    if is_misordered(a, b):
        return where(a > b, a, b)
    return a | b if a.dtype == BOOL else bridged("Max", a, b)


@recipe("minimum")
def minimum(a: Term, b: Term) -> Term:
    if is_misordered(a, b):
        return where(a < b, a, b)
    return a & b if a.dtype == BOOL else bridged("Min", a, b)


@recipe("fmax")
def fmax(a: Term, b: Term) -> Term:
    return where((a >= b) | node("IsNaN", b), a, b) if a.is_float else maximum(a, b)


@recipe("fmin")
def fmin(a: Term, b: Term) -> Term:
    return where((a <= b) | node("IsNaN", b), a, b) if a.is_float else minimum(a, b)


@recipe("heaviside")
def heaviside(x: Term, at_zero: Term) -> Term:
    return where(x == 0, at_zero, (sign(x) + 1) / 2)


@recipe("radians", "deg2rad")
@in_at_least(FLOAT32)
def radians(x: Term) -> Term:
    return x * (math.pi / 180)


@recipe("degrees", "rad2deg")
@in_at_least(FLOAT32)
def degrees(x: Term) -> Term:
    return x * (180 / math.pi)
