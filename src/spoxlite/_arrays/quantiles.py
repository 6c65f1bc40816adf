"""Medians and quantiles, from the sorted entries."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spoxlite._arrays.axes import (
    Axes,
    all_axes,
    expanded,
    flat,
    lengths,
    may_be_empty,
    merged_last,
    other_axes,
    permuted,
    reshaped,
    size,
    unsqueezed,
)
from spoxlite._arrays.kernels import where
from spoxlite._arrays.logic import isnan
from spoxlite._arrays.sorting import sort
from spoxlite._arrays.sums import sum_
from spoxlite._arrays.terms import RECIPES, Term, compute, has_terms, node, term
from spoxlite._types.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, BadValueError

_ROUNDINGS = {"lower": "Floor", "higher": "Ceil", "nearest": "Round"}


class _Sorted:
    """The entries along some axes, in order on one last axis."""

    def __init__(self, x: Term, axes: list[int], skips_nan: bool) -> None:
        self._rows = sort(merged_last(x, axes))
        self._may_have_nan = x.is_float and not skips_nan
        self.count = size(x, axes)[None]
        if x.is_float and skips_nan:
            self.count = sum_(~isnan(self._rows), -1, keepdims=True)
        self.last = compute(np.maximum, self.count - 1, 0)
        if x.is_float and may_be_empty(x, axes):
            filler = expanded(term(np.nan, x.dtype), [*lengths(self._rows)[:-1], 1])
            self._rows = node("Concat", self._rows, filler, axis=-1)

    def at(self, places: Term) -> Term:
        """The entries at some places, which are the same for all rows or each row's own."""
        if places.ndim == 1:
            return self._rows[..., places]
        return node("GatherElements", self._rows, places, axis=-1)

    def unless_nan(self, result: Term) -> Term:
        """NaN for a row that has one, which is then its last entry."""
        return where(isnan(self.at(self.last)), np.nan, result) if self._may_have_nan else result


def _median(skips_nan: bool, a: object, axis: Axes = None, *, keepdims: bool = False) -> Term:
    x = term(a)
    axes, dtype = all_axes(axis, x.ndim), x.dtype if x.is_float else FLOAT64
    rows = _Sorted(x.astype(np.promote_types(dtype, FLOAT32)), axes, skips_nan)
    low, high = rows.at(rows.last // 2), rows.at(rows.count // 2)
    middle = where(rows.count % 2 == 1, high, (low + high) / 2)
    middle = rows.unless_nan(middle) if x.is_float else middle
    return unsqueezed(node("Squeeze", middle, [-1]).astype(dtype), axes if keepdims else [])


def _quantiles(
    numpy: Callable[..., Any],
    a: object,
    q: Any,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Term:
    x, in_percent = term(a), "percentile" in numpy.__name__
    axes = all_axes(axis, x.ndim)
    if method == "linear" and not in_percent and term(q).dtype.kind in "biu":
        method = "lower"  # At 0 and 1 there is nothing to interpolate.
    dtype = _checked_dtype(numpy, x, q, method)
    shares = term(q).astype(FLOAT64)
    if in_percent:
        shares /= 100
    rows = _Sorted(x, axes, skips_nan="nan" in numpy.__name__)
    places = flat(shares) * rows.last
    if method in _ROUNDINGS:
        result = rows.at(node(_ROUNDINGS[method], places).astype(INT64))
    else:
        result = _interpolated(rows, places, method, dtype)
    # The axes of q come first.
    result = permuted(rows.unless_nan(result), np.roll(range(result.ndim), 1).tolist())
    if keepdims:
        kept = [1 if each in axes else dim for each, dim in enumerate(lengths(x))]
    else:
        kept = lengths(x, other_axes(axes, x.ndim))
    return reshaped(result, [*lengths(shares), *kept])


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


def _interpolated(rows: _Sorted, place: Term, method: str, dtype: np.dtype[Any]) -> Term:
    floor = node("Floor", place)
    below = floor.astype(INT64)
    low, high = rows.at(below), rows.at(compute(np.minimum, below + 1, rows.last))
    share = place - floor if method == "linear" else (place > floor) * 0.5
    low, high, is_late = low.astype(dtype), high.astype(dtype), share >= 0.5
    # From the nearer end, so that both ends are exact.
    return where(is_late, high, low) + (high - low) * (share - is_late).astype(dtype)


RECIPES.update(
    median=partial(_median, False),
    nanmedian=partial(_median, True),
    quantile=partial(_quantiles, np.quantile),
    nanquantile=partial(_quantiles, np.nanquantile),
    percentile=partial(_quantiles, np.percentile),
    nanpercentile=partial(_quantiles, np.nanpercentile),
)
