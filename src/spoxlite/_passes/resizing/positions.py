"""Operators that pick positions along a moving axis.

Of 7 entries, position 1 is the second at any length, and -1 is the last. But 6 may be the
seventh, or the last. So a constant position must count from the end that it is nearer to.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from collections.abc import Sequence as Seq

import numpy as np

from spoxlite._arrays.indexing import ENDLESS_STOP
from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Value
from spoxlite._inference.slicing import Bounds, bounds_by_axis
from spoxlite._passes.resizing.aligning import align
from spoxlite._passes.resizing.moving_axes import Axis, Length
from spoxlite._passes.resizing.sites import FOLLOW, Part, Site
from spoxlite._passes.resizing.stretching import counted_along, is_even, with_axes
from spoxlite._runtime.values import value_of
from spoxlite._types import sizes
from spoxlite._types.dtypes import INT64, Array, integer_range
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
        if loop:
            site.attempt.stepped.setdefault(loop, set()).add(axis)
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


@FOLLOW.rule("ScatterND")
def _assignment(site: Site) -> None:
    """Exporters write `x[:, 0] = y` with constant indices, in which one column counts the rows."""
    *leading, width = site.dims(1) or [None]
    if not isinstance(width, int):
        return
    trailing = range(len(site.dims(0)) - width)
    groups = [[(0, width + at), (2, len(leading) + at)] for at in trailing]
    indices = value_of(site.operand(1), ValuePropBackend.REFERENCE)
    if isinstance(indices, np.ndarray) and (columns := _counting_columns(site, indices)):
        site.inputs[1] = _recounted(site, indices, columns)
        site.by_row.update(column for column, _ in columns.values())
        groups += [[(0, column), (1, at)] for at, (column, _) in columns.items()]
    align(site, groups, broadcasts=False)
    align(site, [[(1, at), (2, at)] for at in range(len(leading))], broadcasts=False)


def _counting_columns(site: Site, indices: Array) -> dict[int, tuple[int, Axis]]:
    """For each axis of the indices that spans a moving one, the column that counts along it."""
    data, updates, found = site.moving(0), site.moving(2), dict[int, tuple[int, Axis]]()
    pairs = itertools.product(range(indices.ndim - 1), range(indices.shape[-1]))
    # With a batch of 1 several may fit. The likeliest has the moving axis on both sides.
    for at, column in sorted(pairs, key=lambda pair: (pair[0] not in updates, pair[1] not in data)):
        axis = updates.get(at) or data.get(column)
        if axis is None or at in found or any(column == taken for taken, _ in found.values()):
            continue
        is_whole = indices.shape[at] == site.old_dims(0)[column] == axis.old
        if not (is_whole and axis.is_plain and data.get(column, axis) == axis):
            continue
        rest = np.moveaxis(indices, at, -2).copy()
        rest[..., column] -= np.arange(indices.shape[at])
        if is_even(rest, rest.ndim - 2) and not rest[..., column].any():
            found[at] = column, axis
    return found


def _recounted(site: Site, indices: Array, columns: dict[int, tuple[int, Axis]]) -> Value:
    """The indices of the first row, plus the row's number in its column."""
    first = indices[tuple(slice(1 if at in columns else None) for at in range(indices.ndim))]
    made = site.emit.constant(first)
    for at, (column, axis) in columns.items():
        counted = counted_along(site, axis, at, indices.ndim)
        unit = np.eye(indices.shape[-1], dtype=indices.dtype)[column]
        made = site.emit("Add", made, site.emit("Mul", counted, unit))
    return with_axes(site, made, {at: axis for at, (_, axis) in columns.items()})


@FOLLOW.rule("GatherND", "ScatterND")
def _by_index_tuples(site: Site) -> None:
    width, first = (site.dims(1) or [None])[-1], site.call.attr("batch_dims") or 0
    align(site, [[(0, at), (1, at)] for at in range(first)], broadcasts=False)
    for at, axis in site.moving().items():
        if at in site.by_row or not isinstance(width, int) or not first <= at < first + width:
            continue
        if axis.old != 1 and axis.old in site.dims(1)[:-1] and not site.moving(1):
            site.refuse(f"has indices for the old length of {axis}.")
        _require_no_counter(site, axis)
        _require_clear(site, axis, _indices(site)[at - first :: width])


@FOLLOW.rule("Slice")
def _slice(site: Site) -> None:
    call, moving = site.call, site.moving()
    by_axis = bounds_by_axis(call, len(site.dims(0))) if moving else None
    smallest, largest = integer_range(call.dtype(1) if len(site.inputs) > 1 else INT64)
    ends: dict[int, Part] = {}
    for entry, (at, bounds) in enumerate((by_axis or {}).items()):
        if (axis := moving.get(at)) is None:
            continue
        _require_no_counter(site, axis)
        start, end, step = bounds
        if end == axis.old and isinstance(step, int) and step > 0:
            ends[entry] = end = largest
        elif isinstance(end, int) and -end - 1 == axis.old:
            # Going backwards, this is the first bound that takes in the first entry.
            if not isinstance(step, int):
                site.refuse(f"ends at {end}, which may or may not change with {axis}.")
            if step < 0:
                ends[entry] = end = smallest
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
    return isinstance(bound, int) and bound >= ENDLESS_STOP


def _is_inside(bound: int, axis: Axis) -> bool:
    return not sizes.is_greater(abs(bound), axis.old) and abs(bound) < ENDLESS_STOP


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


@FOLLOW.rule("AveragePool", "LpPool", "MaxPool")
def _pool(site: Site) -> None:
    """Exporters write an adaptive pool to one entry as a window of the old length."""
    kernel = site.call.attr("kernel_shape")
    dilations, pads = site.call.attr("dilations") or [1] * len(kernel), site.call.attr("pads") or ()
    for at, (width, dilation) in enumerate(zip(kernel, dilations, strict=True)):
        axis = site.moving().get(at + 2)
        is_whole = axis and width > 1 and (width - 1) * dilation + 1 == axis.old
        if is_whole and site.old_result()[at + 2] == 1 and not any(pads[at :: len(kernel)]):
            site.refuse(
                f"has a kernel_shape of {list(kernel)}, which spans all of {axis} and may or may "
                "not change with it. Put a global pool in its place if it does."
            )
