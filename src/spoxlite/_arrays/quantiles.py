"""Medians and quantiles, from the sorted entries."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spoxlite._arrays.axes import (
    Axes,
    Length,
    all_axes,
    expanded,
    lengths,
    merged_last,
    permuted,
    size,
    unsqueezed,
)
from spoxlite._arrays.kernels import where
from spoxlite._arrays.logic import isnan
from spoxlite._arrays.sorting import sort
from spoxlite._arrays.terms import Term, compute, has_terms, node, recipe, term
from spoxlite._types.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, BadValueError

_ROUNDINGS = {"lower": "Floor", "higher": "Ceil", "nearest": "Round"}


def _sorted_rows(x: Term, axes: list[int]) -> Term:
    """The entries along `axes`, in order on the last axis. Of none, the one at 0 is NaN."""
    rows = sort(merged_last(x, axes))
    count = size(x, axes)
    if isinstance(count, int) and count:
        return rows
    rows = rows if x.is_float else rows.astype(FLOAT64)
    filler = expanded(term(np.nan, rows.dtype), [*lengths(rows)[:-1], 1])
    return node("Concat", rows, filler, axis=-1)


@recipe("median")
def median(a: object, axis: Axes = None, *, keepdims: bool = False) -> Term:
    x = term(a)
    x, axes = (x if x.is_float else x.astype(FLOAT64)), all_axes(axis, x.ndim)
    rows, count = _sorted_rows(x, axes), size(x, axes)
    if x.dtype.itemsize < 4:
        rows = rows.astype(FLOAT32)
    middle = rows[..., count // 2]
    is_odd = count % 2 == 1
    if is_odd is not True:
        between = (rows[..., (count - 1) // 2] + middle) / 2
        middle = between if is_odd is False else where(is_odd, middle, between)
    if term(a).is_float:
        middle = _unless_nan(rows[..., count - 1], middle)
    return unsqueezed(middle.astype(x.dtype), axes if keepdims else [])


def _unless_nan(largest: Term, result: Term) -> Term:
    return where(isnan(largest), np.nan, result)


def _quantiles(
    numpy: Callable[..., Any],
    a: object,
    q: Any,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Term:
    x = term(a)
    axes = all_axes(axis, x.ndim)
    if method == "linear" and numpy is np.quantile and term(q).dtype.kind in "biu":
        method = "lower"  # At 0 and 1 there is nothing to interpolate.
    dtype = _checked_dtype(numpy, x, q, method)
    shares = term(q).astype(FLOAT64)
    shares = shares / 100 if numpy is np.percentile else shares
    count = size(x, axes)
    last = compute(np.maximum, count - 1, 0)
    rows = _sorted_rows(x, axes) if x.is_float else sort(merged_last(x, axes))
    if method in _ROUNDINGS:
        result = rows[..., node(_ROUNDINGS[method], shares * last).astype(INT64)]
    else:
        result = _interpolated(rows, shares * last, last, method, dtype)
    if x.is_float:
        result = _unless_nan(rows[(..., last, *[None] * shares.ndim)], result)
    # The axes of q come first.
    result = permuted(result, np.roll(range(result.ndim), shares.ndim).tolist())
    return unsqueezed(result, [axis + shares.ndim for axis in axes] if keepdims else [])


def _checked_dtype(numpy: Callable[..., Any], x: Term, q: Any, method: str) -> np.dtype[Any]:
    """NumPy's releases differ on the dtype, so the one at hand is asked. It checks `q` too."""
    if method not in (known := ["linear", "midpoint", *_ROUNDINGS]):
        raise BadValueError(f"method is one of {', '.join(known)}, not {show(method)}.")
    if x.dtype == BOOL and method not in _ROUNDINGS:
        raise BadTypeError("there is nothing between two bools. Cast them first.")
    sample = np.zeros(1, term(q).dtype) if has_terms(q) else q
    try:
        return np.asarray(numpy(np.zeros(2, x.dtype), sample, method=method)).dtype
    except (TypeError, ValueError) as error:
        raise BadValueError(f"{error}.") from None


def _interpolated(rows: Term, place: Term, last: Length, method: str, dtype: np.dtype[Any]) -> Term:
    floor = node("Floor", place)
    below = floor.astype(INT64)
    low, high = rows[..., below], rows[..., compute(np.minimum, below + 1, last)]
    share = place - floor if method == "linear" else (place > floor) * 0.5
    low, high, is_late = low.astype(dtype), high.astype(dtype), share >= 0.5
    # From the nearer end, so that both ends are exact.
    return where(is_late, high, low) + (high - low) * (share - is_late).astype(dtype)


recipe("quantile")(partial(_quantiles, np.quantile))
recipe("percentile")(partial(_quantiles, np.percentile))
