"""The elementwise functions that are no ufuncs."""

from __future__ import annotations

import math
from collections.abc import Sequence as Seq
from typing import Any

import numpy as np
import numpy.typing as npt

from spoxlite._arrays.axes import filled_like, listed, whole
from spoxlite._arrays.kernels import bridged, is_misordered, where
from spoxlite._arrays.logic import isfinite, isnan
from spoxlite._arrays.sorting import nonzero
from spoxlite._arrays.terms import Term, compute, has_terms, in_common, node, recipe, term
from spoxlite._arrays.workarounds import rounded
from spoxlite._making.context import warn_user
from spoxlite._types.dtypes import BOOL, FLOAT64, FLOATS, STRING, DType, as_dtype, integer_range
from spoxlite.errors import BadTypeError, BadValueError, PitfallWarning


@recipe("where")
def where_(condition: object, x: object = None, y: object = None) -> Term | tuple[Term, ...]:
    if (x is None) != (y is None):
        raise BadValueError("give both x and y, or neither. A missing float is np.nan, not None.")
    return nonzero(condition) if x is None else where(condition, x, y)


@recipe("select")
def select(condlist: Seq[object], choicelist: Seq[object], default: object = 0) -> Term:
    conditions = [term(each) for each in listed(condlist)]
    *choices, result = in_common(*listed(choicelist), default)
    if len(conditions) != len(choices) or not choices:
        raise BadValueError(f"it has {len(conditions)} conditions and {len(choices)} choices.")
    if any(each.dtype != BOOL for each in conditions):
        raise BadTypeError("each condition must hold bools.")
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


@recipe("clip")
def clip(
    a: object, a_min: object = None, a_max: object = None, *, min: object = None, max: object = None
) -> Term:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise BadValueError("a bound is given twice.")
    x = term(a)
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if x.dtype.kind in "iu":
        # NumPy lets an int bound lie beyond the dtype.
        lowest, highest = integer_range(x.dtype)
        low = None if type(low) is int and low <= lowest else low
        high = None if type(high) is int and high >= highest else high
    if low is None:
        return x if high is None else compute(np.minimum, x, high)
    if high is None:
        return compute(np.maximum, x, low)
    x, low, high = in_common(x, low, high)
    if _is_plain_bound(low) and _is_plain_bound(high) and not is_misordered(x):
        return bridged("Clip", x, low, high)
    return compute(np.minimum, compute(np.maximum, x, low), high)


def _is_plain_bound(bound: Term) -> bool:
    """Clip takes only scalars, and passes over a NaN."""
    return bound.number is not None and not bound.ndim and not math.isnan(bound.number)


@recipe("round", "around")
def round_(a: object, decimals: int = 0) -> Term:
    x, decimals = term(a), whole(decimals, "decimals")
    if x.dtype.kind in "iu":
        return x if decimals >= 0 else round_(x.astype(FLOAT64), decimals).astype(x.dtype)
    if not decimals:
        return compute(np.rint, x)
    if not x.is_float:
        raise BadTypeError(f"{x.value.type} has no decimals.")
    with np.errstate(over="ignore"):
        scale = term(x.dtype.type(np.float64(10) ** abs(decimals)))
    scaled = Term(rounded((x * scale if decimals > 0 else x / scale).value))
    return node("Round", scaled) / scale if decimals > 0 else node("Round", scaled) * scale


@recipe("nan_to_num")
def nan_to_num(
    x: object, copy: bool = True, nan: object = 0.0, posinf: object = None, neginf: object = None
) -> Term:
    if not copy:
        raise BadValueError("a Var never changes. Leave out copy=, and use the result.")
    given = term(x)
    if not given.is_float:
        return given
    result, largest = given, float(np.finfo(given.dtype).max)
    if posinf is None or neginf is None:
        result = node("Clip", given, -largest, largest)
    for infinity, stand_in in ((math.inf, posinf), (-math.inf, neginf)):
        if stand_in is not None:
            result = where(given == infinity, term(stand_in, given.dtype), result)
    return where(isnan(given), term(nan, given.dtype), result)


@recipe("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Term:
    x = term(a) if has_terms(a) else a
    y = b if isinstance(b, int | float) and has_terms(a) else in_common(term(b), 1.0)[0]
    y = y if isinstance(y, Term) else float(y)
    distance = abs(compute(np.subtract, x, y))
    is_finite = isfinite(y) if isinstance(y, Term) else math.isfinite(y)
    is_close: Term = ((distance <= atol + rtol * abs(y)) & is_finite) | compute(np.equal, x, y)
    return is_close | (isnan(term(x)) & isnan(term(y))) if equal_nan else is_close


@recipe("polyval")
def polyval(p: Any, x: object) -> Term:
    at = term(x)
    coefficients = listed(term(p) if has_terms(p) else np.asarray(p))
    result = term(np.zeros((), at.dtype))
    for coefficient in coefficients:
        result = result * at + coefficient
    return result if coefficients else filled_like(at, result)


@recipe("astype")
def astype(x: Term, dtype: npt.DTypeLike) -> Term:
    target = as_dtype(dtype)
    if x.is_float and target == STRING:
        warn_user(
            "astype(str) is Cast, not NumPy's: onnxruntime keeps 8 digits, and writes 1.0 as "
            "'1'. Write x.astype(np.int64).astype(str) for whole numbers, or else "
            "op.cast(x, to=str).",
            PitfallWarning,
        )
    elif x.dtype == STRING and target in FLOATS:
        warn_user(
            f"astype({target}) of text is Cast, not NumPy's: onnxruntime reads '1,234.5' as 1 "
            "and '7x' as 7. Write op.cast(x, to=...) if the text is sure to be clean.",
            PitfallWarning,
        )
    if x.is_made_by("Cast") and target != x.dtype and _may_be_skipped(x, target):
        x = node("Reshape", x, node("Shape", x))
    return x.astype(target)


def _may_be_skipped(x: Term, target: DType) -> bool:
    """onnxruntime 1.32 makes one Cast of two, even if the first rounds or the second wraps."""
    narrows = x.dtype.kind in "iu" and target.kind in "iu" and target.itemsize < x.dtype.itemsize
    return narrows or x.dtype == np.float16
