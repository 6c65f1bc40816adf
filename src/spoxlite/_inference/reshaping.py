"""The shape that Reshape gives, worked out with dimension names."""

from __future__ import annotations

from collections.abc import Sequence as Seq

from spoxlite._inference.checks import require
from spoxlite._types import sizes
from spoxlite._types.kinds import Dim, Shape
from spoxlite._types.sizes import Size
from spoxlite._types.text import shorten

# An unnamed dimension gets a name that starts with this, so that it can cancel out.
_MADE_UP = "\0"


def reshaped(shape: Shape | None, target: Seq[Size], *, allows_zero: bool) -> Shape:
    """The result's shape. Raises if the number of elements is sure to change."""
    old = None if shape is None else _all_named(shape)
    new = [_length(entry, axis, old, allows_zero) for axis, entry in enumerate(target)]
    require(new.count(-1) <= 1, "shape has more than one -1")

    total = None if old is None else sizes.product(old)
    stated = sizes.product(length for length in new if length != -1)
    if -1 in new:
        rest = sizes.divide_exactly(total, stated)
        new[new.index(-1)] = rest
        fits = rest is not None or not sizes.same_names(total, stated)
    else:
        fits = _may_be_equal(total, stated)
    require(fits, f"the shape [{_listed(target)}] changes the number of elements")
    return tuple(map(_as_dim, new))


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
    dim = sizes.to_dim(length)
    return None if isinstance(dim, str) and dim.startswith(_MADE_UP) else dim


def _listed(target: Seq[Size]) -> str:
    dims = map(sizes.to_dim, target)
    return shorten(", ".join("?" if dim is None else str(dim) for dim in dims))
