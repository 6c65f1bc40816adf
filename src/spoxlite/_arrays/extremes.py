"""The largest and the smallest along axes. onnxruntime's reductions pass over a NaN."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from functools import partial

import numpy as np

from spoxlite._arrays.axes import Axes, all_axes, flat_unless, unsqueezed
from spoxlite._arrays.folds import neutral, reduced
from spoxlite._arrays.kernels import carried, is_misordered, restored, where
from spoxlite._arrays.logic import isnan
from spoxlite._arrays.terms import RECIPES, Term, compute, node, recipe, term
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite.errors import BadValueError

_INT32 = np.dtype(np.int32)
_OPERATORS: dict[np.ufunc, str] = {np.maximum: "ReduceMax", np.minimum: "ReduceMin"}


def _extreme_by_halves(ufunc: np.ufunc, x: Term, axes: Seq[int], keepdims: bool) -> Term:
    """Of int64, through int32: the high halves decide, and the low ones break their ties."""
    name, rest = _OPERATORS[ufunc], node("Mod", x, 2**32)
    high, low = node("Div", x - rest, 2**32).astype(_INT32), (rest - 2**31).astype(_INT32)
    best = reduced(name, high, axes, keepdims=True)
    tied = where(high == best, low, neutral(ufunc, _INT32))
    found = best.astype(INT64) * 2**32 + (reduced(name, tied, axes, True).astype(INT64) + 2**31)
    return found if keepdims else node("Squeeze", found, list(axes))


def _plain_extreme(
    ufunc: np.ufunc, x: Term, axes: Seq[int], keepdims: bool, initial: object = None
) -> Term:
    name = _OPERATORS[ufunc]
    if is_misordered(entries := carried(name, x)) and axes:
        found = _extreme_by_halves(ufunc, entries, axes, keepdims)
    else:
        found = reduced(name, entries, axes, keepdims)
    if initial is not None:
        found = compute(ufunc, found, carried(name, term(initial, x.dtype)))
    return restored(name, found, x.dtype)


def _require_entries(x: Term, axes: Seq[int]) -> None:
    if any(x.shape[axis] == 0 for axis in axes):
        raise BadValueError(f"{x.value.type} has no entries to choose from.")


def _extreme(
    ufunc: np.ufunc, a: object, axis: Axes = None, *, keepdims: bool = False, initial: object = None
) -> Term:
    """`np.max` or `np.min`, for `np.maximum` or `np.minimum`."""
    x = term(a)
    axes = all_axes(axis, x.ndim)
    if initial is None:
        _require_entries(x, axes)
    found = _plain_extreme(ufunc, x, axes, keepdims, initial)
    if not (x.is_float and axes):
        return found
    # The sum of the magnitudes is NaN if an entry is, and else the bound changes nothing.
    bound = reduced("ReduceL1", x, axes, keepdims)
    if initial is not None:
        bound += abs(term(initial, x.dtype))
    return node("Min", found, bound)


def _extreme_of_present(
    ufunc: np.ufunc, a: object, axis: Axes = None, *, keepdims: bool = False, initial: object = None
) -> Term:
    x = term(a)
    if not x.is_float:
        return _extreme(ufunc, x, axis, keepdims=keepdims, initial=initial)
    axes, is_missing = all_axes(axis, x.ndim), isnan(x)
    present = where(is_missing, neutral(ufunc, x.dtype), x)
    found = _plain_extreme(ufunc, present, axes, keepdims, initial)
    if initial is not None:
        return found
    _require_entries(x, axes)
    return where(all_(is_missing, axes, keepdims=keepdims), np.nan, found)


def _place_of_extreme(
    name: str, a: object, axis: int | None = None, *, keepdims: bool = False
) -> Term:
    given = term(a)
    x, along = flat_unless(given, axis)
    _require_entries(x, [along])
    place = node(name, carried(name, x), axis=along, keepdims=0)
    if x.is_float:
        first_nan = _place_of_extreme("ArgMax", isnan(x), along)
        place = where(isnan(reduced("ReduceL1", x, [along], keepdims=False)), first_nan, place)
    if not keepdims:
        return place
    return unsqueezed(place, [along] if x is given else range(given.ndim))


max_, min_ = partial(_extreme, np.maximum), partial(_extreme, np.minimum)
nanmax, nanmin = partial(_extreme_of_present, np.maximum), partial(_extreme_of_present, np.minimum)
RECIPES.update(
    max=max_,
    amax=max_,
    min=min_,
    amin=min_,
    nanmax=nanmax,
    nanmin=nanmin,
    argmax=partial(_place_of_extreme, "ArgMax"),
    argmin=partial(_place_of_extreme, "ArgMin"),
)


@recipe("ptp")
def ptp(a: object, axis: Axes = None, *, keepdims: bool = False) -> Term:
    x = term(a)
    lowest = _plain_extreme(np.minimum, x, all_axes(axis, x.ndim), keepdims)
    return max_(x, axis, keepdims=keepdims) - lowest


@recipe("any")
def any_(a: object, axis: Axes = None, *, keepdims: bool = False) -> Term:
    x = term(a).astype(BOOL)
    return _plain_extreme(np.maximum, x, all_axes(axis, x.ndim), keepdims)


@recipe("all")
def all_(a: object, axis: Axes = None, *, keepdims: bool = False) -> Term:
    x = term(a).astype(BOOL)
    return _plain_extreme(np.minimum, x, all_axes(axis, x.ndim), keepdims)
