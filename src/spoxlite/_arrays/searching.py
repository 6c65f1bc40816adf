"""Finding entries among others: by bisection if those are data, and by sorting if a Var."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from spoxlite._arrays import bisection
from spoxlite._arrays.axes import filled_like, flat, length, reshaped
from spoxlite._arrays.extremes import any_
from spoxlite._arrays.joining import concatenate
from spoxlite._arrays.kernels import where
from spoxlite._arrays.logic import isnan
from spoxlite._arrays.promotion import with_microseconds
from spoxlite._arrays.sorting import argsort, unsorted
from spoxlite._arrays.sums import cumsum
from spoxlite._arrays.terms import Term, bare, compute, has_terms, node, recipe, term
from spoxlite._attributes.classes import AttrInt64, AttrInt64s, AttrStrings
from spoxlite._making.context import emit
from spoxlite._ops.domains import ML
from spoxlite._ops.standard import standard_op
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.tensors import held
from spoxlite._types.dtypes import BOOL, FLOAT64, STRING, Array, integer_range
from spoxlite.errors import BadTypeError, BadValueError

_FEW = 8
"""Up to so many entries, comparing with each is faster than a search."""


def _vector(given: Any, name: str) -> Any:
    """A Term if it holds one, and else an array."""
    found = term(given) if has_terms(given) else to_tensor(given, name).array()
    if found.ndim != 1:
        raise BadValueError(f"{name} must have one axis, not {found.ndim}.")
    return found


def _without_times(*operands: object) -> list[object]:
    """The operands, with dates, times and durations as microseconds."""
    counted = with_microseconds(list(map(bare, operands)))
    return [old if has_terms(old) else new for old, new in zip(operands, counted, strict=True)]


@recipe("searchsorted")
def searchsorted(a: object, v: object, side: str = "left", sorter: object = None) -> Term:
    bisection.check_side(side)
    a, v = _without_times(a, v)
    edges, x = _vector(a, "a"), term(v)
    if sorter is not None:
        edges = (term(edges) if has_terms(sorter) else edges)[_vector(sorter, "sorter")]
    if not isinstance(edges, Term):
        bisection.checked_order("a", edges)
        if bisection.is_real(edges.dtype):
            return Term(bisection.count_passed(held(edges), x.value, side))
    return _count_by_sorting(term(edges), x, side)


def _count_by_sorting(edges: Term, x: Term, side: str) -> Term:
    """Sort the edges in among the entries, and count those before each. Ties keep their order."""
    entries = flat(x)
    parts = [entries, edges] if side == "left" else [edges, entries]
    is_edge = concatenate([filled_like(part, part is edges) for part in parts])
    order = argsort(concatenate(parts))
    counts = unsorted(cumsum(is_edge[order]), order)
    return reshaped(counts[~is_edge], node("Shape", x))


@recipe("digitize")
def digitize(x: object, bins: object, right: bool = False) -> Term:
    x, bins = _without_times(x, bins)
    edges, side = _vector(bins, "bins"), "left" if right else "right"
    if isinstance(edges, Term):
        count = _count_by_sorting(edges, term(x), side)
        return where(any_(edges[1:] < edges[:-1]), length(edges, 0) - count, count)
    if (edges[1:] < edges[:-1]).any():
        ascending = bisection.checked_order("bins[::-1]", edges[::-1])
        return len(edges) - searchsorted(ascending, x, side)
    return searchsorted(bisection.checked_order("bins", edges), x, side)


@recipe("interp")
def interp(
    x: object,
    xp: object,
    fp: object,
    left: object = None,
    right: object = None,
    period: float | None = None,
) -> Term:
    x, xp = _without_times(x, xp)
    at = term(x).astype(FLOAT64)
    xs, ys = _vector(xp, "xp").astype(FLOAT64), _vector(fp, "fp").astype(FLOAT64)
    if period is not None:
        if has_terms([xs, ys, period]) or not period:
            raise BadValueError("period must be a number other than 0, and xp and fp data.")
        return interp(at % abs(period), *_one_period(xs, ys, abs(period)))
    if has_terms([xs, ys]):
        result = _interpolated(at, term(xs), term(ys))
    else:
        bisection.check_points(xs, ys)
        result = Term(bisection.interpolated(at.value, held(xs), held(ys)))
    if left is not None:
        result = where(at < xs[0], left, result)
    return result if right is None else where(at > xs[-1], right, result)


def _one_period(xs: Array, ys: Array, period: float) -> tuple[Array, Array]:
    """The points within a period, and the next one on each side."""
    bisection.check_points(np.sort(xs), ys)
    order = np.argsort(xs % period)
    order = np.r_[order[-1], order, order[0]]
    return xs[order] % period + np.r_[-period, np.zeros(len(xs)), period], ys[order]


def _interpolated(x: Term, xs: Term, ys: Term) -> Term:
    last = length(xs, 0) - 1
    ys = reshaped(ys, [last + 1])  # It fails unless there are as many.
    upper = compute(np.minimum, _count_by_sorting(xs, x, "right"), last)
    lower = compute(np.maximum, upper - 1, 0)
    operands = (each.value for each in (x, xs, ys, lower, upper))
    y = Term(bisection.on_lines(*operands, may_give_nan=True))
    return where((x >= xs[-1]) | (isnan(x) & (last == 0)), ys[-1], y)


@recipe("isin")
def isin(
    element: object,
    test_elements: object,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Term:
    """`assume_unique` and `kind` only choose among NumPy's ways to one result."""
    element, test_elements = _without_times(element, test_elements)
    x = term(element)
    if isinstance(test_elements, set | frozenset | dict):
        raise BadTypeError("NumPy takes a set or dict for a single entry. Give a list.")
    if has_terms(test_elements):
        found = _is_among_terms(x, flat(term(test_elements)))
    else:
        found = _is_among(x, to_tensor(test_elements, "test_elements").array().ravel())
    return ~found if invert else found


def _is_among_terms(x: Term, members: Term) -> Term:
    if x.dtype.kind + members.dtype.kind in ("iu", "ui"):
        # Their common dtype may be a float, which would round.
        low, high = integer_range(x.dtype)
        members = members[(members >= low) & (members <= high)].astype(x.dtype)
    is_there = searchsorted(members, x, "right") > searchsorted(members, x, "left")
    return is_there & ~isnan(x) if x.is_float else is_there


def _is_among(x: Term, given: Array) -> Term:
    is_text = given.dtype.kind in "OUT"
    if given.size and is_text != (x.dtype == STRING):
        raise BadTypeError(f"{x.value.type} is never among {'text' if is_text else 'numbers'}.")
    if x.dtype.kind in "iu" and given.dtype.kind in "iu":
        low, high = integer_range(x.dtype)
        given = given[(given >= low) & (given <= high)].astype(x.dtype)
    members = np.unique(given[given == given])
    if not members.size:
        return filled_like(x, False)
    if is_text:
        keys, ones = AttrStrings(members, "keys_strings"), [1] * len(members)
        attrs = (AttrInt64(0, "default_int64"), keys, AttrInt64s(ones, "values_int64s"))
        encoder = emit.inferred(standard_op("LabelEncoder", 2, ML), (x.value,), attrs)
        return Term(encoder.value()).astype(BOOL)
    if len(members) <= _FEW:
        return reduce(operator.or_, [compute(np.equal, x, member) for member in members])
    # An entry beyond all members is compared with the last one.
    return x == term(members)[searchsorted(members[:-1], x)]
