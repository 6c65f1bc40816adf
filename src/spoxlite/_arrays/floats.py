"""The ufuncs that round a float or take it apart."""

from __future__ import annotations

import math

import numpy as np

from spoxlite._arrays.kernels import where
from spoxlite._arrays.logic import isfinite, isinf, isnan
from spoxlite._arrays.terms import Term, compute, node, recipe
from spoxlite._types.dtypes import FLOAT64, DType


@recipe("floor")
def floor(x: Term) -> Term:
    return node("Floor", x) if x.is_float else x


@recipe("ceil")
def ceil(x: Term) -> Term:
    return node("Ceil", x) if x.is_float else x


@recipe("rint")
def rint(x: Term) -> Term:
    return node("Round", x)


@recipe("trunc")
def trunc(x: Term) -> Term:
    return where(x > 0, floor(x), ceil(x)) if x.is_float else x


@recipe("signbit")
def signbit(x: Term) -> Term:
    """The reciprocal tells -0.0 from 0.0."""
    return x + node("Reciprocal", x) < 0


def unit(x: Term) -> Term:
    """-1 where the sign bit is set, and else 1."""
    return 1 - 2 * signbit(x).astype(x.dtype)


@recipe("copysign")
def copysign(magnitude: Term, sign: Term) -> Term:
    return abs(magnitude) * unit(sign)


@recipe("modf")
def modf(x: Term) -> tuple[Term, Term]:
    whole = trunc(x)
    return copysign(where(isinf(x), 0, x - whole), x), whole


def _scaled(x: Term, exponent: Term) -> Term:
    """`x * 2 ** exponent` in float64, in three steps so that no factor overflows."""
    exponent = node("Clip", exponent, -2200, 2200)
    third = node("Round", exponent / 3)
    factor = 2.0**third
    return x * factor * factor * 2.0 ** (exponent - 2 * third)


@recipe("ldexp")
def ldexp(x: Term, exponent: Term) -> Term:
    return _scaled(x.astype(FLOAT64), exponent.astype(FLOAT64)).astype(x.dtype)


def _exponent(x: Term) -> Term:
    """The e of a float64 for which `0.5 <= abs(x) / 2 ** e < 1`, or 0 if it has none."""
    nearest = node("Round", node("Log", abs(x)) / math.log(2))
    exponent = nearest + (_scaled(abs(x), -nearest) >= 1)
    return where(isfinite(nearest), exponent, 0)


@recipe("frexp")
def frexp(x: Term) -> tuple[Term, Term]:
    wide = x.astype(FLOAT64)
    exponent = _exponent(wide)
    return _scaled(wide, -exponent).astype(x.dtype), exponent.astype(np.intc)


def _gap_above(magnitude: Term, dtype: DType) -> Term:
    """From a float64 to the next larger number that `dtype` holds."""
    limits = np.finfo(dtype)
    normal = compute(np.maximum, magnitude, float(limits.smallest_normal))
    return 2.0 ** (_exponent(normal) - (limits.nmant + 1))


def _next(start: Term, goal: Term, dtype: DType) -> Term:
    """The step of `nextafter` among the numbers of `dtype`, in float64."""
    largest = float(np.finfo(dtype).max)
    direction = (goal > start).astype(FLOAT64) - (goal < start)
    # Below a power of two, the numbers lie twice as close.
    is_inwards = direction * start < 0
    finite = node("Clip", start, -largest, largest)
    gap = _gap_above(abs(finite) - abs(finite) * (is_inwards * 2.0**-53), dtype)
    stepped = start + direction * gap
    beyond = where(is_inwards, finite, start * math.inf)
    return where(abs(stepped) > largest, beyond, stepped)


@recipe("nextafter")
def nextafter(x: Term, towards: Term) -> Term:
    goal = towards.astype(FLOAT64)
    return where(isnan(goal), goal, _next(x.astype(FLOAT64), goal, x.dtype)).astype(x.dtype)


@recipe("spacing")
def spacing(x: Term) -> Term:
    start = x.astype(FLOAT64)
    # NumPy's float16 steps upwards, and its other floats away from zero.
    away = where((start < 0) & (x.dtype != np.float16), -math.inf, math.inf)
    return where(isinf(start), math.nan, _next(start, away, x.dtype) - start).astype(x.dtype)
