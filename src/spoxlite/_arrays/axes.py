"""Axes and lengths, as users give them and as nodes read them."""

from __future__ import annotations

import operator
from collections.abc import Sequence as Seq
from functools import reduce
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from spoxlite._arrays.terms import Term, bare, node, term
from spoxlite._making.context import emit
from spoxlite._types.dtypes import INT64
from spoxlite._types.text import show
from spoxlite.errors import BadIndexError, BadTypeError, BadValueError

Axes: TypeAlias = SupportsIndex | Seq[SupportsIndex] | None
Length: TypeAlias = int | Term


def whole(number: Any, name: str) -> int:
    """An argument that has to be an int while the graph is written."""
    try:
        return operator.index(number)
    except TypeError:
        shown = "a Var" if isinstance(number, Term) else show(number)
        raise BadTypeError(f"{name} must be an int, not {shown}.") from None


def is_several(given: object) -> bool:
    """For an argument that may be one thing or several."""
    return isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0


def listed(given: Any) -> list[Any]:
    """The entries of such an argument."""
    if not is_several(given):
        return [given]
    if not isinstance(given, Term):
        return list(given)
    if not isinstance(given.shape[0], int):
        raise BadTypeError(f"the first axis of {given.value.type} needs a fixed length here.")
    return [given[row] for row in range(given.shape[0])]


def one_axis(axis: object, rank: int) -> int:
    """The axis, counted from the front."""
    number = whole(axis, "an axis")
    if not -rank <= number < rank:
        raise BadIndexError(f"axis {number} is out of bounds for a tensor of rank {rank}.")
    return number % rank


def all_axes(axes: Axes, rank: int) -> list[int]:
    """The axes, counted from the front. None is all of them."""
    found = list(range(rank)) if axes is None else [one_axis(each, rank) for each in listed(axes)]
    if len(set(found)) < len(found):
        raise BadValueError(f"an axis is repeated in {show(axes)}.")
    return found


def other_axes(axes: Seq[int], rank: int) -> list[int]:
    """The axes that are not among these, in order."""
    return [axis for axis in range(rank) if axis not in axes]


def at(axis: int, part: object) -> tuple[object, ...]:
    """The index that applies `part` to one axis."""
    return (*[slice(None)] * axis, part)


def length(x: Term, axis: int) -> Term:
    """The length of an axis. Even a fixed one is read from `x`, so that a file can be resized."""
    return node("Gather", node("Shape", x), axis)


def lengths(x: Term, axes: Seq[int] | None = None) -> list[Length]:
    """The lengths of some axes, or of all."""
    shape = node("Shape", x)
    return [node("Gather", shape, axis) for axis in (range(x.ndim) if axes is None else axes)]


def size(x: Term, axes: Seq[int]) -> Term:
    """The product of those lengths."""
    return term(reduce(operator.mul, lengths(x, axes) or [1]))


def may_be_empty(x: Term, axes: Seq[int]) -> bool:
    """Whether one of these axes is not known to have entries."""
    return not all(isinstance(x.shape[axis], int) and x.shape[axis] for axis in axes)


def checked_length(given: object, name: str) -> Length:
    """An argument that may be an int or a scalar Var of integers."""
    if not isinstance(given, Term):
        return whole(given, name)
    if given.ndim or given.dtype.kind not in "iu":
        raise BadTypeError(f"{name} must be an int or a scalar of them, not {given.value.type}.")
    return given.astype(INT64)


def shape_from(shape: object) -> list[Length]:
    """A shape that a user gave, as one length or several."""
    return [checked_length(dim, "a length") for dim in listed(shape)]


def vector(entries: Seq[Length]) -> Term:
    """Lengths as one int64 operand."""
    return Term(emit.constant(bare(list(entries)), INT64))


def reshaped(x: Term, shape: Seq[Length] | Term) -> Term:
    """Reshape, where a 0 means 0."""
    return node("Reshape", x, shape if isinstance(shape, Term) else vector(shape), allowzero=1)


def flat(x: Term) -> Term:
    """`x.ravel()`."""
    return x if x.ndim == 1 else node("Reshape", x, [-1])


def flat_unless(x: Term, axis: object) -> tuple[Term, int]:
    """The tensor and the axis, for the functions that take `axis=None` for the flat tensor."""
    if axis is None or not x.ndim:
        return flat(x), one_axis(0 if axis is None else axis, 1)
    return x, one_axis(axis, x.ndim)


def permuted(x: Term, order: Seq[int]) -> Term:
    """Transpose, unless the axes are in order already."""
    return x if list(order) == sorted(order) else node("Transpose", x, perm=order)


def unsqueezed(x: Term, axes: Seq[int]) -> Term:
    """Unsqueeze, unless there is no axis to add."""
    return node("Unsqueeze", x, sorted(axes)) if axes else x


def with_rank(x: Term, rank: int) -> Term:
    """With axes in front, as broadcasting adds them."""
    return unsqueezed(x, range(rank - x.ndim))


def merged_last(x: Term, axes: Seq[int]) -> Term:
    """With these axes moved to the end, and made one."""
    others = other_axes(axes, x.ndim)
    moved = permuted(x, [*others, *axes])
    return moved if len(axes) == 1 else reshaped(moved, [*lengths(x, others), size(x, axes)])


def expanded(x: Term, shape: Seq[Length] | Term) -> Term:
    """Broadcast with a shape."""
    wanted = shape if isinstance(shape, Term) else vector(shape)
    # onnxruntime 1.32 drops an Expand that turns a length of 1 into 0.
    ends = [0 if dim == 0 else None for dim in wanted.value.info.sizes or ()]
    if 0 in ends:
        x = x[(..., *map(slice, ends[max(len(ends) - x.ndim, 0) :]))]
    return node("Expand", x, wanted)


def filled_like(x: Term, fill: object) -> Term:
    """`fill`, in its own dtype and the shape of `x`."""
    return expanded(term(fill), node("Shape", x))


def positions(count: Length) -> Term:
    """`np.arange(count)`."""
    return node("Range", np.int64(0), count, np.int64(1))
