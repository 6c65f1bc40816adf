"""`ufunc.reduce`, `ufunc.accumulate` and `ufunc.outer`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from spoxlite._arrays.axes import Axes, all_axes, one_axis, unsqueezed
from spoxlite._arrays.extremes import all_, any_, max_, min_, nanmax, nanmin
from spoxlite._arrays.folds import accumulated, folded
from spoxlite._arrays.sums import cumsum, prod, sum_
from spoxlite._arrays.terms import Term, compute, recipe, term
from spoxlite._types.dtypes import DType, as_dtype
from spoxlite.errors import BadTypeError

_WITH_INITIAL: dict[np.ufunc, Callable[..., Term]] = {
    np.maximum: max_,
    np.minimum: min_,
    np.fmax: nanmax,
    np.fmin: nanmin,
}
"""The ufuncs that have no neutral number in NumPy, and their reductions."""


def _ready_to_fold(ufunc: np.ufunc, array: object, dtype: npt.DTypeLike | None) -> Term:
    """The operand in the dtype that NumPy folds it in."""
    x = term(array)
    if ufunc not in _WITH_INITIAL and ufunc.identity is None:
        raise BadTypeError("it has no neutral number to start from. op.scan can go along an axis.")
    try:
        return x.astype(ufunc.accumulate(np.zeros(1, x.dtype), dtype=dtype).dtype)
    except TypeError:
        raise BadTypeError(f"it is not defined for {x.value.type}.") from None


@recipe("ufunc.reduce")
def reduce(
    ufunc: np.ufunc,
    array: object,
    axis: Axes = 0,
    dtype: npt.DTypeLike | None = None,
    keepdims: bool = False,
    initial: object = None,
) -> Term:
    x = _ready_to_fold(ufunc, array, dtype)
    axes = all_axes(axis, x.ndim) if x.ndim else []
    if ufunc in _WITH_INITIAL:
        return _WITH_INITIAL[ufunc](x, axes, keepdims=keepdims, initial=initial)
    if ufunc in (np.add, np.multiply):
        result = (sum_ if ufunc is np.add else prod)(array, axes, dtype, keepdims=keepdims)
    elif ufunc in (np.logical_and, np.logical_or):
        result = (all_ if ufunc is np.logical_and else any_)(x, axes, keepdims=keepdims)
    else:
        result = folded(ufunc, x, axes, keepdims)
    return result if initial is None else compute(ufunc, term(initial, x.dtype), result)


@recipe("ufunc.accumulate")
def accumulate(
    ufunc: np.ufunc, array: object, axis: int = 0, dtype: npt.DTypeLike | None = None
) -> Term:
    if ufunc in (np.hypot, np.gcd):
        # Their neutral number would take the sign off the first entry, which NumPy keeps.
        raise BadTypeError("it is not supported. op.scan can go along an axis.")
    x = _ready_to_fold(ufunc, array, dtype)
    axis = one_axis(axis, x.ndim)
    return cumsum(x, axis, x.dtype) if ufunc is np.add else accumulated(ufunc, x, axis)


@recipe("ufunc.outer")
def outer(ufunc: np.ufunc, a: object, b: object, dtype: DType | None = None) -> Term:
    left, right = term(a), term(b)
    spread = unsqueezed(left, range(left.ndim, left.ndim + right.ndim))
    return compute(ufunc, spread, right, dtype=None if dtype is None else as_dtype(dtype))
