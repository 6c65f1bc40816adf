"""The functions that give one tensor's entries another shape or order."""

from __future__ import annotations

from typing import Any

from spoxlite._arrays.axes import (
    Axes,
    all_axes,
    at,
    checked_length,
    expanded,
    flat,
    length,
    lengths,
    listed,
    one_axis,
    other_axes,
    permuted,
    positions,
    reshaped,
    shape_from,
    unsqueezed,
    with_rank,
)
from spoxlite._arrays.kernels import bridged
from spoxlite._arrays.terms import Term, node, recipe, term
from spoxlite._inference.broadcasting import may_broadcast_to
from spoxlite._types.dtypes import INT64
from spoxlite._types.text import show
from spoxlite.errors import BadValueError


@recipe("reshape")
def reshape(a: object, shape: Any = None, order: str | None = "C", *, newshape: Any = None) -> Term:
    x, shape = term(a), newshape if shape is None else shape
    if order == "F":
        return transpose(reshape(transpose(x), listed(shape)[::-1]))
    if order not in ("C", None):
        raise BadValueError(
            f"a Var has no layout in memory, so order is 'C' or 'F', not {show(order)}."
        )
    if isinstance(shape, Term) and shape.ndim == 1:
        return reshaped(x, shape.astype(INT64))
    wanted = shape_from(shape)
    result = reshaped(x, wanted)
    # Beside an empty batch, -1 could be any length. So it is written out where it is known.
    known = [
        found if isinstance(dim, int) and isinstance(found, int) else dim
        for dim, found in zip(wanted, result.shape, strict=True)
    ]
    return reshaped(x, known)


@recipe("ravel")
def ravel(a: object, order: str | None = "C") -> Term:
    return flat(term(a)) if order == "C" else reshape(a, -1, order)


@recipe("copy")
def copy(a: object) -> Term:
    return term(a)


@recipe("transpose")
def transpose(a: object, axes: Axes = None) -> Term:
    x = term(a)
    order = all_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise BadValueError(f"{show(axes)} are not the {x.ndim} axes of {x.value.type}.")
    return permuted(x, order[::-1] if axes is None else order)


@recipe("swapaxes")
def swapaxes(a: object, axis1: int, axis2: int) -> Term:
    x = term(a)
    first, second = one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)
    return permuted(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@recipe("moveaxis")
def moveaxis(a: object, source: Axes, destination: Axes) -> Term:
    x = term(a)
    moved, places = all_axes(source, x.ndim), all_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise BadValueError("source and destination must have as many axes.")
    order = other_axes(moved, x.ndim)
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permuted(x, order)


@recipe("expand_dims")
def expand_dims(a: object, axis: Axes) -> Term:
    x = term(a)
    return unsqueezed(x, all_axes(listed(axis), x.ndim + len(listed(axis))))


@recipe("squeeze")
def squeeze(a: object, axis: Axes = None) -> Term:
    """An axis whose length is not fixed stays, so that one row gives what many do."""
    x = term(a)
    if axis is None:
        believed = x.value.info.believed.type
        shape = (believed and believed.unwrap_tensor().shape) or x.shape
        axis = [each for each, dim in enumerate(shape) if dim == 1]
    axes = all_axes(axis, x.ndim)
    return node("Squeeze", x, axes) if axes else x


def _each_with_rank(rank: int, arrays: tuple[object, ...]) -> Term | tuple[Term, ...]:
    results = tuple(with_rank(term(each), rank) for each in arrays)
    return results[0] if len(results) == 1 else results


@recipe("atleast_1d")
def atleast_1d(*arys: object) -> Term | tuple[Term, ...]:
    return _each_with_rank(1, arys)


@recipe("atleast_2d")
def atleast_2d(*arys: object) -> Term | tuple[Term, ...]:
    return _each_with_rank(2, arys)


@recipe("broadcast_to")
def broadcast_to(array: object, shape: object) -> Term:
    x = term(array)
    wanted = shape_from(shape)
    fixed = tuple(dim if isinstance(dim, int) else None for dim in wanted)
    if not may_broadcast_to(x.shape, fixed):
        raise BadValueError(f"{x.value.type} does not broadcast to {fixed}.")
    return expanded(x, wanted)


@recipe("flip")
def flip(m: object, axis: Axes = None) -> Term:
    x = term(m)
    axes = all_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))]


@recipe("roll")
def roll(a: object, shift: object, axis: Axes = None) -> Term:
    x = term(a)
    if axis is None:
        return reshaped(roll(flat(x), shift, 0), lengths(x))
    shifts, axes = listed(shift), listed(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise BadValueError(f"it has {len(shifts)} shifts for {len(axes)} axes.")
    for turn in range(max(len(shifts), len(axes))):
        along = one_axis(axes[turn % len(axes)], x.ndim)
        count, steps = length(x, along), checked_length(shifts[turn % len(shifts)], "shift")
        x = x[at(along, (positions(count) - steps) % count)]
    return x


def _triangle(m: object, k: object, *, upper: int) -> Term:
    x = term(m)
    if x.ndim == 1:
        x = expanded(x, [length(x, 0), 1])
    return bridged("Trilu", x, then=[checked_length(k, "k")], upper=upper)


@recipe("tril")
def tril(m: object, k: object = 0) -> Term:
    return _triangle(m, k, upper=0)


@recipe("triu")
def triu(m: object, k: object = 0) -> Term:
    return _triangle(m, k, upper=1)
