"""Sums and products along axes, and the statistics that are made of them."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from functools import wraps
from typing import Any

import numpy as np
import numpy.typing as npt

from spoxlite._arrays.axes import (
    Axes,
    all_axes,
    at,
    expanded,
    flat_unless,
    lengths,
    may_be_empty,
    merged_last,
    one_axis,
    other_axes,
    permuted,
    reshaped,
    size,
    unsqueezed,
    whole,
)
from spoxlite._arrays.folds import accumulated, folded, reduced
from spoxlite._arrays.joining import concatenate
from spoxlite._arrays.kernels import bridged, where
from spoxlite._arrays.logic import isnan
from spoxlite._arrays.terms import RECIPES, Term, compute, in_common, node, recipe, term
from spoxlite._types.algebra import dims_differ
from spoxlite._types.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT64, STRING, DType, as_dtype
from spoxlite.errors import BadTypeError, BadValueError

_DType = npt.DTypeLike | None


def _numbers(a: object) -> Term:
    x = term(a)
    if x.dtype == STRING:
        raise BadTypeError("it needs numbers, not text.")
    return x


def _total_dtype(x: Term, dtype: _DType) -> DType:
    return as_dtype(np.zeros(0, x.dtype).sum().dtype if dtype is None else dtype)


@recipe("sum")
def sum_(
    a: object,
    axis: Axes = None,
    dtype: _DType = None,
    *,
    keepdims: bool = False,
    initial: object = None,
) -> Term:
    x = _numbers(a)
    axes, target = all_axes(axis, x.ndim), _total_dtype(x, dtype)
    is_small = x.dtype.kind in "biu" and x.dtype.itemsize <= 2
    if target in FLOATS:
        total = reduced("ReduceSum", x.astype(target), axes, keepdims)
    elif is_small or target == BOOL:
        terms = x.astype(BOOL) if target == BOOL else x
        total = reduced("ReduceSum", terms.astype(INT64), axes, keepdims).astype(target)
    else:
        # onnxruntime's ReduceSum adds integers as float64. Its MatMul is exact, and wraps.
        ones = expanded(term(1), [size(x, axes)])
        total = node("MatMul", merged_last(x.astype(INT64), axes), ones).astype(target)
        total = unsqueezed(total, axes) if keepdims else total
    return total if initial is None else total + term(initial, target)


@recipe("prod")
def prod(
    a: object,
    axis: Axes = None,
    dtype: _DType = None,
    *,
    keepdims: bool = False,
    initial: object = None,
) -> Term:
    x = _numbers(a)
    x, axes = x.astype(_total_dtype(x, dtype)), all_axes(axis, x.ndim)
    if x.is_float:
        total = reduced("ReduceProd", x, axes, keepdims)
    else:
        total = folded(np.multiply, x, axes, keepdims)  # ReduceProd too would use float64.
    return total if initial is None else total * term(initial, x.dtype)


@recipe("cumsum")
def cumsum(a: object, axis: int | None = None, dtype: _DType = None) -> Term:
    x, axis = flat_unless(_numbers(a), axis)
    return bridged("CumSum", x.astype(_total_dtype(x, dtype)), then=[axis])


@recipe("cumprod")
def cumprod(a: object, axis: int | None = None, dtype: _DType = None) -> Term:
    x, axis = flat_unless(_numbers(a), axis)
    return accumulated(np.multiply, x.astype(_total_dtype(x, dtype)), axis)


@recipe("count_nonzero")
def count_nonzero(a: object, axis: Axes = None, *, keepdims: bool = False) -> Term:
    return sum_(_numbers(a).astype(BOOL), axis, keepdims=keepdims)


@recipe("diff")
def diff(
    a: object, n: int = 1, axis: int = -1, prepend: object = None, append: object = None
) -> Term:
    x = term(a)
    if whole(n, "n") < 0:
        raise BadValueError(f"n cannot be {n}.")
    if not n:
        return x
    axis = one_axis(axis, x.ndim)
    parts = [term(part) for part in (prepend, x, append) if part is not None]
    if len(parts) > 1:
        edge = [1 if each == axis else dim for each, dim in enumerate(lengths(x))]
        x = concatenate([part if part.ndim else expanded(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = x[at(axis, slice(1, None))], x[at(axis, slice(-1))]
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


# Means and spreads


def _as_floats(a: object, dtype: _DType) -> tuple[Term, DType]:
    """The operand in the dtype to compute in, and the dtype of the result."""
    x = _numbers(a)
    target = as_dtype((x.dtype if x.is_float else FLOAT64) if dtype is None else dtype)
    if target not in FLOATS:
        raise BadTypeError(f"dtype must be a float, not {target}. Cast the result instead.")
    return x.astype(target if target.itemsize >= 4 else FLOAT32), target


def _mean(x: Term, axes: Seq[int], keepdims: bool) -> Term:
    # ReduceMean gives 0 for no entries. After a Pow, onnxruntime 1.32 takes it for a part of
    # LayerNormalization, whatever the exponent and the signs are.
    if may_be_empty(x, axes) or x.is_made_by("Pow"):
        return reduced("ReduceSum", x, axes, keepdims) / size(x, axes).astype(x.dtype)
    return reduced("ReduceMean", x, axes, keepdims)


@recipe("mean")
def mean(a: object, axis: Axes = None, dtype: _DType = None, *, keepdims: bool = False) -> Term:
    x, target = _as_floats(a, dtype)
    return _mean(x, all_axes(axis, x.ndim), keepdims).astype(target)


def _either(ddof: float, correction: float | None) -> float:
    if ddof and correction is not None:
        raise BadValueError("give ddof or correction, not both.")
    return float(ddof if correction is None else correction)


@recipe("var")
def var(
    a: object,
    axis: Axes = None,
    dtype: _DType = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    mean: object = None,
    correction: float | None = None,
) -> Term:
    x, target = _as_floats(a, dtype)
    axes, ddof = all_axes(axis, x.ndim), _either(ddof, correction)
    deviations = x - (_mean(x, axes, keepdims=True) if mean is None else term(mean, x.dtype))
    squares = deviations * deviations
    if not ddof:
        return _mean(squares, axes, keepdims).astype(target)
    freedom = compute(np.maximum, size(x, axes).astype(x.dtype) - ddof, 0)
    return (reduced("ReduceSum", squares, axes, keepdims) / freedom).astype(target)


def _root_of(variance: Callable[..., Term]) -> Callable[..., Term]:
    return wraps(variance)(lambda *args, **options: node("Sqrt", variance(*args, **options)))


@recipe("average")
def average(
    a: object,
    axis: Axes = None,
    weights: object = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Term | tuple[Term, Term]:
    x = _numbers(a)
    axes = all_axes(axis, x.ndim)
    if weights is None:
        result = mean(x, axes, keepdims=keepdims)
        total = size(x, axes).astype(result.dtype)
    else:
        x, given, *_ = in_common(x, term(weights), *([] if x.is_float else [np.float64(0)]))
        aligned = _aligned(given, x, None if axis is None else axes)
        total = sum_(aligned, axes, keepdims=keepdims)
        result = sum_(x * aligned, axes, keepdims=keepdims) / total
    return (result, expanded(total, node("Shape", result))) if returned else result


def _aligned(weights: Term, x: Term, axes: list[int] | None) -> Term:
    """Weights for all entries or for those along `axes`, ready to broadcast with `x`."""
    has_the_shape = weights.ndim == x.ndim and not any(map(dims_differ, weights.shape, x.shape))
    if axes is None or has_the_shape:
        axes = list(range(x.ndim))
    wanted = tuple(x.shape[axis] for axis in axes)
    if weights.ndim != len(axes) or any(map(dims_differ, weights.shape, wanted)):
        raise BadValueError(f"weights of {weights.value.type} do not fit those axes of the data.")
    if weights.shape != wanted or None in wanted:
        # A length of 1 would broadcast into a wrong sum, and this fails on one.
        weights = reshaped(weights, lengths(x, axes))
    return unsqueezed(permuted(weights, np.argsort(axes).tolist()), other_axes(axes, x.ndim))


# The same without the NaNs


@recipe("nansum")
@wraps(sum_)
def nansum(a: object, *args: Any, **options: Any) -> Term:
    x = term(a)
    return sum_(where(isnan(x), 0, x) if x.is_float else x, *args, **options)


def _mean_of_present(x: Term, is_missing: Term, axes: Seq[int], keepdims: bool) -> Term:
    count = reduced("ReduceSum", (~is_missing).astype(FLOAT64), axes, keepdims)
    return reduced("ReduceSum", where(is_missing, 0, x), axes, keepdims) / count.astype(x.dtype)


@recipe("nanmean")
def nanmean(a: object, axis: Axes = None, dtype: _DType = None, *, keepdims: bool = False) -> Term:
    if not term(a).is_float:
        return mean(a, axis, dtype, keepdims=keepdims)
    x, target = _as_floats(a, dtype)
    return _mean_of_present(x, isnan(x), all_axes(axis, x.ndim), keepdims).astype(target)


@recipe("nanvar")
def nanvar(
    a: object,
    axis: Axes = None,
    dtype: _DType = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Term:
    ddof = _either(ddof, correction)
    if not term(a).is_float:
        return var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    x, target = _as_floats(a, dtype)
    axes, is_missing = all_axes(axis, x.ndim), isnan(x)
    deviations = where(is_missing, 0, x - _mean_of_present(x, is_missing, axes, keepdims=True))
    freedom = reduced("ReduceSum", (~is_missing).astype(FLOAT64), axes, keepdims)
    if ddof:
        freedom = where(freedom > ddof, freedom - ddof, np.nan)
    squares = reduced("ReduceSum", deviations * deviations, axes, keepdims)
    return (squares / freedom.astype(x.dtype)).astype(target)


RECIPES.update(std=_root_of(var), nanstd=_root_of(nanvar))
