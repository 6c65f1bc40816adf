"""Picking entries by their places, and putting them in order."""

from __future__ import annotations

import numpy as np

from spoxlite._arrays.axes import (
    Length,
    at,
    expanded,
    flat,
    flat_unless,
    length,
    lengths,
    positions,
    reshaped,
    vector,
)
from spoxlite._arrays.kernels import carried, restored
from spoxlite._arrays.logic import isnan
from spoxlite._arrays.terms import Term, compute, node, recipe, term
from spoxlite._attributes.classes import AttrInt64
from spoxlite._making.context import emit
from spoxlite._ops.standard import plainest_op
from spoxlite._types.dtypes import BOOL, INT64, STRING
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, BadValueError


def _places(indices: object) -> Term:
    places = term(indices, INT64) if isinstance(indices, list) and not indices else term(indices)
    if places.dtype.kind not in "biu":
        raise BadTypeError(f"indices must be integers, not {places.value.type}.")
    return places.astype(INT64)


@recipe("take")
def take(a: object, indices: object, axis: int | None = None, *, mode: str = "raise") -> Term:
    x, axis = flat_unless(term(a), axis)
    places = _places(indices)
    if mode == "wrap":
        places %= length(x, axis)
    elif mode == "clip":
        places = compute(np.maximum, compute(np.minimum, places, length(x, axis) - 1), 0)
    elif mode != "raise":
        raise BadValueError(f"mode is 'raise', 'wrap' or 'clip', not {show(mode)}.")
    return x[at(axis, places)]


@recipe("take_along_axis")
def take_along_axis(arr: object, indices: object, axis: int | None = -1) -> Term:
    x, axis = flat_unless(term(arr), axis)
    places = _places(indices)
    if places.ndim != x.ndim:
        raise BadValueError(f"the data has rank {x.ndim}, and the indices {places.ndim}.")
    # GatherElements does not broadcast.
    x, places = _stretched(x, places, axis), _stretched(places, x, axis)
    return node("GatherElements", x, places, axis=axis)


def _stretched(x: Term, other: Term, axis: int) -> Term:
    """`x` broadcast with `other`, on all axes but one."""
    pairs = enumerate(zip(x.shape, other.shape, strict=True))
    uneven = [each for each, (own, dim) in pairs if dim != 1 and (own != dim or dim is None)]
    if set(uneven) <= {axis}:
        return x
    return expanded(x, [1 if each == axis else length(other, each) for each in range(x.ndim)])


def _keys(x: Term) -> Term:
    """Numbers that TopK takes, in the order of `x`."""
    if x.dtype != STRING:
        return carried("TopK", x)
    # onnxruntime's Unique dies on no entries.
    padded = node("Concat", flat(x), [""], axis=0)
    ranks = emit.inferred(plainest_op("Unique"), (padded.value,), (), 3).values()[2]
    return reshaped(Term(ranks)[:-1], node("Shape", x))


def _in_order(x: Term, axis: int) -> tuple[Term, Term]:
    """The keys in order and where each was. Ties keep their order, and NaN comes last."""
    keys = _keys(x)
    if x.shape[axis] == 0:
        return keys, keys.astype(INT64)
    inputs = (keys.value, vector([length(x, axis)]).value)
    attrs = (AttrInt64(axis, "axis"), AttrInt64(0, "largest"))
    op = plainest_op("TopK", [keys.value.type])
    in_order, places = emit.inferred(op, inputs, attrs, 2).values()
    return Term(in_order), Term(places)


@recipe("sort")
def sort(a: object, axis: int | None = -1, kind: str | None = None, *, stable: bool = True) -> Term:
    """It is stable, and that is a right answer for each `kind`."""
    x, axis = flat_unless(term(a), axis)
    if x.dtype == STRING:
        return node("GatherElements", x, argsort(x, axis), axis=axis)
    return restored("TopK", _in_order(x, axis)[0], x.dtype)


@recipe("argsort")
def argsort(
    a: object, axis: int | None = -1, kind: str | None = None, *, stable: bool = True
) -> Term:
    return _in_order(*flat_unless(term(a), axis))[1]


def unsorted(entries: Term, order: Term) -> Term:
    """The vector of which `entries` is what `order` picks."""
    return node("ScatterElements", entries, order, entries)


@recipe("unique")
def unique(
    ar: object,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Term | tuple[Term, ...]:
    """onnxruntime's Unique is wrong with a NaN, and has few dtypes."""
    x = term(ar)
    if axis is not None and (x.ndim != 1 or axis not in (0, -1)):
        raise BadValueError("it takes no axis on a Var. op.unique finds the distinct rows.")
    keys, order = _in_order(flat(x), 0)
    count = length(keys, 0)
    before = keys[positions(count) - 1]
    differs = keys != before
    if x.is_float and equal_nan:
        differs &= ~isnan(before)
    is_first = differs | (positions(count) == 0)
    starts = flatnonzero(is_first)

    results = [flat(x)[order[starts]]]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        groups = node("CumSum", is_first.astype(INT64), 0) - 1
        results.append(reshaped(unsorted(groups, order), lengths(x)))
    if return_counts:
        results.append(_ends(starts, count) - starts)
    return tuple(results) if len(results) > 1 else results[0]


def _ends(starts: Term, count: Length) -> Term:
    return node("Concat", starts, vector([count]), axis=0)[1:]


@recipe("nonzero")
def nonzero(a: object) -> tuple[Term, ...]:
    x = term(a)
    if not x.ndim:
        raise BadValueError("a scalar has no axes. Use np.atleast_1d first.")
    places = node("NonZero", x != "" if x.dtype == STRING else x.astype(BOOL))
    return tuple(places[axis] for axis in range(x.ndim))


@recipe("flatnonzero")
def flatnonzero(a: object) -> Term:
    return nonzero(flat(term(a)))[0]
