"""Operators that pick positions along a moving axis.

Of 7 entries, position 1 is the second at any length, and -1 is the last. But 6 may be the
seventh, or the last. So a constant position must count from the end that it is nearer to.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Sequence as Seq

import numpy as np

from spoxlite._graph.calls import Call
from spoxlite._inference.slicing import Bounds, bounds_by_axis
from spoxlite._passes.resizing.moving_axes import Axis, Length
from spoxlite._passes.resizing.sites import FOLLOW, Part, Site
from spoxlite._runtime.values import value_of
from spoxlite._types import sizes
from spoxlite._types.dtypes import integer_range
from spoxlite._types.sizes import Size
from spoxlite.settings import ValuePropBackend


def _require_clear(site: Site, axis: Axis, positions: Iterable[Size]) -> None:
    for position in positions:
        if not isinstance(position, int) or axis.rows:
            continue
        is_near = position in (0, -1) or sizes.is_greater(axis.old, 2 * abs(position))
        if not (is_near and axis.is_plain):
            site.refuse(
                f"picks position {position} of {axis.old}, which may or may not change with {axis}."
            )


def _require_no_counter(site: Site, axis: Axis) -> None:
    """A Loop over an axis has that axis' old length as its limit."""
    for value in filter(None, site.node.inputs[1:]):
        loop = site.attempt.loops.get(value.node)
        is_stale = loop and axis.old in (Call.of(loop).ints("M") or ())
        if loop and is_stale and site.attempt.limits.get(loop) != axis:
            site.refuse(f"steps through {axis} in a Loop whose limit cannot follow.")


def _indices(site: Site) -> Seq[Size]:
    """The entries of the second operand, as far as they are constant."""
    array = value_of(site.operand(1), ValuePropBackend.REFERENCE)
    return array.ravel().tolist() if isinstance(array, np.ndarray) else site.call.sizes(1) or ()


@FOLLOW.rule("Gather", "GatherElements", "Scatter", "ScatterElements")
def _gather(site: Site) -> None:
    rank = len(site.dims(0))
    if rank and (axis := site.moving().get(site.call.attr("axis") % rank)):
        _require_no_counter(site, axis)
        _require_clear(site, axis, _indices(site))


@FOLLOW.rule("GatherND", "ScatterND")
def _by_index_tuples(site: Site) -> None:
    """Exporters write `x[:, 0] = y` with a constant that lists each row."""
    width, first = (site.dims(1) or [None])[-1], site.call.attr("batch_dims") or 0
    indexed = range(first, first + width if isinstance(width, int) else len(site.dims(0)))
    for at, axis in site.moving().items():
        is_listed = at in indexed and not site.moving(1) and axis.old in site.dims(1)[:-1]
        if is_listed or (at < first and at not in site.moving(1)):
            site.refuse(f"has indices for the old length of {axis}.")
        if at in indexed and isinstance(width, int):
            _require_no_counter(site, axis)
            _require_clear(site, axis, _indices(site)[at - first :: width])


@FOLLOW.rule("Slice")
def _slice(site: Site) -> None:
    call, moving = site.call, site.moving()
    by_axis = bounds_by_axis(call, len(site.dims(0))) if moving else None
    largest = integer_range(call.dtype(1))[1] if len(site.inputs) > 1 else 2**63 - 1
    ends: dict[int, Part] = {}
    for entry, (at, bounds) in enumerate((by_axis or {}).items()):
        if (axis := moving.get(at)) is None:
            continue
        _require_no_counter(site, axis)
        start, end, step = bounds
        if end == axis.old and isinstance(step, int) and step > 0:
            ends[entry] = end = largest
        # A bound past either end cuts nothing off, now or at the old length.
        inside = [b for b in (start, end) if isinstance(b, int) and b and _is_inside(b, axis)]
        _require_clear(site, axis, inside)
        if start == 0 and step == 1 and (end == sizes.of_dim(site.dims(0)[at]) or _is_endless(end)):
            site.gives[0, at] = site.dims(0)[at]
        elif axis.rows:
            site.refuse(f"takes a part of {axis}, so each row would not get its own result.")
        elif _is_of_one_length(Bounds(start, end, step), axis):
            site.gives[0, at] = site.old_result()[at]
    site.change("ends", ends)


def _is_endless(bound: Size) -> bool:
    return isinstance(bound, int) and bound >= 2**31 - 1


def _is_inside(bound: int, axis: Axis) -> bool:
    return not sizes.is_greater(abs(bound), axis.old) and abs(bound) < 2**31 - 1


def _is_of_one_length(bounds: Bounds, axis: Axis) -> bool:
    """Whether both bounds count from the same end, as in `x[:2]` and `x[-1:]`."""
    start, end, step = bounds
    if not (isinstance(start, int) and isinstance(end, int) and step == 1):
        return False
    if start < 0:
        return _is_inside(start, axis) and (end < 0 or _is_endless(end))
    return end >= 0 and _is_inside(end, axis)


@FOLLOW.rule("Split")
def _split(site: Site) -> None:
    rank, old = len(site.dims(0)), Call.of(site.node)
    axis = site.moving().get(at := old.attr("axis") % rank) if rank else None
    if axis is None:
        return
    parts, count = site.call.ints("split"), len(site.node.outputs)
    if parts is None:
        if not (site.call.has("split") or axis.marks[0].length.is_fixed or _divides(axis, count)):
            site.refuse(f"cuts {axis} into {count} equal parts, which not every length has.")
        return
    joined = site.attempt.joined.get(site.dims(0)[at], ())
    pieces: list[int | Axis] = [site.axes.get(dim) or dim for dim in joined]  # type: ignore[misc]
    if tuple(p.old if isinstance(p, Axis) else p for p in pieces) != parts:
        pieces = _pieces(site, axis, parts)
    lengths: dict[int, Part] = {}
    for index, piece in enumerate(pieces):
        if isinstance(piece, Axis):
            site.gives[index, at] = site.axes.name(piece)
            if piece.is_plain and axis.is_plain and sum(isinstance(p, Axis) for p in pieces) == 1:
                rest = sum(parts) - parts[index]
                lengths[index] = site.emit("Sub", site.length(axis), [rest])
            else:
                lengths[index] = site.length(piece)
    site.change("split", lengths)


def _divides(axis: Axis, count: int) -> bool:
    return sizes.divide_exactly(axis.marks[0].outer, count) is not None


def _pieces(site: Site, axis: Axis, parts: tuple[int, ...]) -> list[int | Axis]:
    """Equal parts of a factor before the changing length, or single entries and all the rest."""
    if len(set(parts)) == 1 and _divides(axis, len(parts)):
        marks = (m._replace(outer=sizes.divide_exactly(m.outer, len(parts))) for m in axis.marks)
        return [Axis(parts[0], tuple(marks))] * len(parts)
    if not axis.is_plain or axis.rows or 2 * max(parts) <= sum(parts):
        site.refuse(f"cuts {axis} into {list(parts)}, and any of these may change with it.")
    rest = Axis.of(Length(max(parts), axis.marks[0].length.roots))
    return [rest if part == max(parts) else part for part in parts]


@FOLLOW.rule("TopK")
def _top_k(site: Site) -> None:
    """A sort is a TopK of all entries."""
    rank, call = len(site.dims(0)), site.call
    axis = site.moving().get(call.attr("axis") % rank) if rank else None
    if axis and not axis.rows and axis.old in (call.attr("k"), *(call.ints("K") or ())):
        if call.has("k"):
            site.refuse(f"has the old length of {axis} in its attribute k.")
        site.change("K", {0: site.length(axis)})
