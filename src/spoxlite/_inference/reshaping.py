"""The shape that Reshape gives, worked out with dimension names."""

from __future__ import annotations

import itertools
from collections.abc import Sequence as Seq

from spoxlite._inference.checks import require
from spoxlite._inference.workarounds import rest_of_empty_reshape
from spoxlite._types import sizes
from spoxlite._types.kinds import Dim, Shape, is_product
from spoxlite._types.sizes import Size
from spoxlite._types.text import shorten

# An unnamed dimension gets a name that starts with this, so that it can cancel out.
_MADE_UP = "\0"
# Each name doubles the ways in which some can be 0.
_MOST_NAMES = 8


def reshaped(shape: Shape | None, target: Seq[Size], *, allows_zero: bool) -> Shape:
    """The result's shape. Raises if the number of elements is sure to change."""
    old = None if shape is None else _all_named(shape)
    new = _new_lengths(old, target, allows_zero)
    require(new is not None, f"the shape [{_listed(target)}] changes the number of elements")
    assert new is not None
    for axis in () if allows_zero else _axes_that_a_zero_changes(old, target, new):
        new[axis] = None
    return tuple(map(_as_dim, new))


def _new_lengths(old: Seq[Size] | None, target: Seq[Size], allows_zero: bool) -> list[Size] | None:
    """The lengths if no name is 0, or None if they cannot hold the elements."""
    new = [_length(entry, axis, old, allows_zero) for axis, entry in enumerate(target)]
    require(new.count(-1) <= 1, "shape has more than one -1")
    total = None if old is None else sizes.product(old)
    stated = sizes.product(length for length in new if length != -1)
    if -1 not in new:
        return new if _may_be_equal(total, stated) else None
    rest = sizes.divide_exactly(total, stated)
    new[new.index(-1)] = rest
    return new if rest is not None or not sizes.same_names(total, stated) else None


def _axes_that_a_zero_changes(old: Seq[Size] | None, target: Seq[Size], new: Seq[Size]) -> set[int]:
    """The axes whose length is not `new` if some dimension name is 0 at run time.

    Reshape reads a 0 as "keep the old length". So [M, N] reshaped to [N, M] has M rows if N is 0.
    """
    named_axes = [axis for axis, entry in enumerate(target) if sizes.names_in(entry)]
    rest_axes = {axis for axis, entry in enumerate(target) if entry == -1}
    if old is None:
        return set(named_axes)
    at_risk = [axis for axis in named_axes if axis < len(old) and target[axis] != old[axis]]
    if not at_risk:
        return set()
    names = sorted(set().union(*map(sizes.names_in, [*old, *target])))
    if len(names) > _MOST_NAMES or any(map(_may_cancel, target)):
        return {*at_risk, *rest_axes}

    # Names that were flattened into an axis are taken not to be 0. The tensor is empty if one is,
    # and otherwise no flattening could be undone by name.
    products = [length for length in old if sizes.to_dim(length) is None]
    flattened = set().union(*map(sizes.names_in, products))
    changed: set[int] = set()
    for count in range(1, len(names) + 1):
        for zeros in map(set, itertools.combinations(names, count)):
            if not zeros.isdisjoint(flattened):
                continue
            real = _lengths_with_zeros(old, target, zeros) or ()
            for axis, length in enumerate(real):
                if length != sizes.with_zeros(new[axis], zeros):
                    changed.add(axis)
    return changed


def _may_cancel(entry: Size) -> bool:
    """Whether a size such as N - M may be 0 though none of its names is."""
    return isinstance(entry, sizes.Polynomial) and not sizes.at_least(entry, 0)


def _lengths_with_zeros(old: Seq[Size], target: Seq[Size], zeros: set[str]) -> list[Size] | None:
    """The lengths when these names are 0 and the others are not, or None if Reshape fails."""
    old = [sizes.with_zeros(length, zeros) for length in old]
    target = [sizes.with_zeros(entry, zeros) for entry in target]
    if 0 in target[len(old) :]:
        return None
    new = [old[axis] if entry == 0 else entry for axis, entry in enumerate(target)]
    if -1 not in new:
        is_unknown = None in new
        return new if is_unknown or (0 in old) == (0 in new) else None
    stated = [length for length in new if length != -1]
    if 0 in stated:
        rest = rest_of_empty_reshape(old, stated)
    else:
        rest = sizes.divide_exactly(sizes.product(old), sizes.product(stated))
    return [rest if length == -1 else length for length in new]


def _all_named(shape: Shape) -> list[Size]:
    names = [f"{_MADE_UP}{axis}" if dim is None else dim for axis, dim in enumerate(shape)]
    return list(map(sizes.of_dim, names))


def _length(entry: Size, axis: int, old: Seq[Size] | None, allows_zero: bool) -> Size:
    """The length that one entry of the target asks for, or -1 for the rest."""
    if entry == 0 and not allows_zero:
        require(old is None or axis < len(old), f"shape[{axis}] is 0, but data has no such axis")
        return old[axis] if old else None
    if isinstance(entry, int):
        require(entry >= -1, f"shape[{axis}] is {entry}")
        return entry
    return entry if sizes.at_least(entry, 0) else None


def _may_be_equal(total: Size, stated: Size) -> bool:
    if isinstance(stated, int) and isinstance(total, sizes.Polynomial):
        # Whatever the names stand for, 4 * N entries are not 6.
        ((_, factor),) = total
        return stated % factor == 0
    return total == stated or not sizes.same_names(total, stated)


def _as_dim(length: Size) -> Dim:
    is_made_up = any(name.startswith(_MADE_UP) for name in sizes.names_in(length))
    return None if is_made_up else sizes.to_product_dim(length)


def _listed(target: Seq[Size]) -> str:
    dims = map(sizes.to_dim, target)
    return shorten(", ".join("?" if dim is None or is_product(dim) else str(dim) for dim in dims))
