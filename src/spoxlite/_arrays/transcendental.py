"""Exponentials, logarithms and trigonometry, to the last few bits.

In float64 onnxruntime has only Exp, Log, Sin, Cos and Tanh, and the rest is made from those.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from spoxlite._arrays.arithmetic import maximum
from spoxlite._arrays.floats import signbit, unit
from spoxlite._arrays.kernels import where
from spoxlite._arrays.logic import isinf, isnan
from spoxlite._arrays.terms import RECIPES, Term, compute, in_at_least, node, one_node, recipe
from spoxlite._types.dtypes import FLOAT32, FLOAT64

exp, log, sqrt = one_node("Exp"), one_node("Log"), one_node("Sqrt")
sin, cos, tanh = one_node("Sin"), one_node("Cos"), one_node("Tanh")
RECIPES.update(exp=exp, log=log, sin=sin, cos=cos, tanh=tanh)

_Unary = Callable[[Term], Term]
_LN2 = math.log(2)


def _for_float64(operator: str) -> Callable[[_Unary], _Unary]:
    """Keep a formula for float64, since the narrower floats have this operator."""
    return lambda formula: lambda x: formula(x) if x.dtype == FLOAT64 else node(operator, x)


# Exponentials and logarithms


@recipe("exp2")
def exp2(x: Term) -> Term:
    return 2**x


@recipe("expm1")
@in_at_least(FLOAT32)
def expm1(x: Term) -> Term:
    return tanh(x / 2) * (exp(x) + 1)


@recipe("log1p")
@in_at_least(FLOAT32)
def log1p(x: Term) -> Term:
    # Take back what `1 + x` rounded away, which matters only near 0.
    near = node("Clip", x, -0.5, 1)
    rounded = 1 + near
    return log(1 + x) - (rounded - 1 - near) / rounded


def _logarithm(x: Term, base: int) -> Term:
    """Whole for a power of the base, so that the floor of log10(1000) is 3."""
    found = log(x.astype(FLOAT64)) / math.log(base)
    if x.dtype != FLOAT64:
        return found.astype(x.dtype)
    whole = node("Round", found)
    return where(abs(found / whole - 1) < 2.5e-16, whole, found)


@recipe("log2")
def log2(x: Term) -> Term:
    return _logarithm(x, 2)


@recipe("log10")
def log10(x: Term) -> Term:
    return _logarithm(x, 10)


def _distance(a: Term, b: Term) -> Term:
    """0 between two equal infinities."""
    return where(a == b, 0, abs(a - b))


@recipe("logaddexp")
@in_at_least(FLOAT32)
def logaddexp(a: Term, b: Term) -> Term:
    return maximum(a, b) + log1p(exp(-_distance(a, b)))


@recipe("logaddexp2")
@in_at_least(FLOAT32)
def logaddexp2(a: Term, b: Term) -> Term:
    return maximum(a, b) + log1p(exp2(-_distance(a, b))) / _LN2


@recipe("expit")
def expit(x: Term) -> Term:
    """onnxruntime's Sigmoid has no correct digit far below 0."""
    return node("Reciprocal", 1 + exp(-x))


@recipe("logit")
def logit(p: Term) -> Term:
    # Near a half the odds are near 1, and their distance from 1 is known better than they are.
    return where(abs(p - 0.5) < 0.2, log1p((2 * p - 1) / (1 - p)), log(p / (1 - p)))


# Roots


@recipe("cbrt")
@in_at_least(FLOAT32)
def cbrt(x: Term) -> Term:
    root = abs(x) ** (1 / 3)
    # One step of Newton's makes the root of a cube whole. It is NaN for 0 and for infinity.
    step = (root - abs(x) / (root * root)) / 3
    return node("Sign", x) * (root - where(isnan(step), 0, step))


@recipe("hypot")
def hypot(a: Term, b: Term) -> Term:
    if a.dtype == FLOAT64:
        # A power of two keeps the squares in range, and changes no digit.
        larger = maximum(abs(a), abs(b))
        scale = where(larger > 1e150, 2.0**-600, where(larger < 1e-150, 2.0**600, 1.0))
        found = _norm(a * scale, b * scale) / scale
    else:
        found = _norm(a.astype(FLOAT64), b.astype(FLOAT64)).astype(a.dtype)
    return where(isinf(a) | isinf(b), math.inf, found)


def _norm(a: Term, b: Term) -> Term:
    return sqrt(a * a + b * b)


# Trigonometry


@recipe("tan")
@_for_float64("Tan")
def tan(x: Term) -> Term:
    return sin(x) / cos(x)


@recipe("arctan")
@_for_float64("Atan")
def arctan(x: Term) -> Term:
    x = node("Clip", x, -1e30, 1e30)
    rough = node("Atan", x.astype(FLOAT32)).astype(FLOAT64)
    # The fraction is the tangent of the error, which is so small as to be the error.
    sine, cosine = sin(rough), cos(rough)
    return rough - (sine - x * cosine) / (cosine + x * sine)


@recipe("arcsin")
@_for_float64("Asin")
def arcsin(x: Term) -> Term:
    return arctan(x / sqrt((1 - x) * (1 + x)))


@recipe("arccos")
@_for_float64("Acos")
def arccos(x: Term) -> Term:
    return 2 * arctan(sqrt((1 - x) / (1 + x)))


@recipe("arctan2")
@in_at_least(FLOAT32)
def arctan2(y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    # Two zeros and two infinities have an angle too.
    angle = arctan(where(rise == run, node("Sign", rise), rise / run))
    return where(signbit(x), math.pi - angle, angle) * unit(y)


@recipe("cosh")
@_for_float64("Cosh")
def cosh(x: Term) -> Term:
    # Exp of the whole would overflow before the result does.
    half = exp(abs(x) / 2)
    return half * (half / 2) + 0.5 / half / half


@recipe("sinh")
@_for_float64("Sinh")
def sinh(x: Term) -> Term:
    return tanh(x) * cosh(x)


def _with_logarithmic_tail(formula: _Unary, x: Term) -> Term:
    """`formula(x)`, which far out grows as a logarithm does, but would overflow there."""
    far = 2.0**30
    return formula(compute(np.minimum, x, far)) + log(compute(np.maximum, x / far, 1))


@recipe("arcsinh")
@_for_float64("Asinh")
def arcsinh(x: Term) -> Term:
    def of_positive(x: Term) -> Term:
        return log1p(x + x * x / (1 + sqrt(1 + x * x)))

    return node("Sign", x) * _with_logarithmic_tail(of_positive, abs(x))


@recipe("arccosh")
@_for_float64("Acosh")
def arccosh(x: Term) -> Term:
    return _with_logarithmic_tail(lambda x: log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)), x)


@recipe("arctanh")
@_for_float64("Atanh")
def arctanh(x: Term) -> Term:
    return (log1p(x) - log1p(-x)) / 2
