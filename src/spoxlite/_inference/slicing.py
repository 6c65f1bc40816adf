"""What Slice does to each axis, for both its shape rule and its entries rule."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from typing import NamedTuple

from spoxlite._graph.calls import Call
from spoxlite._inference.checks import checked_axis
from spoxlite._inference.workarounds import is_disputed_slice
from spoxlite._types import formulas, sizes
from spoxlite._types.sizes import Size

_ENDLESS = 2**62


class Bounds(NamedTuple):
    """What Slice is given for one axis."""

    start: Size
    end: Size
    step: Size


def bounds_by_axis(call: Call, rank: int) -> dict[int, Bounds] | None:
    """The bounds of each sliced axis, or None if the axes are unknown."""
    axes = _sliced_axes(call)
    if axes is None:
        return None
    unknown = (None,) * len(axes)
    starts = call.sizes("starts") or unknown
    ends = call.sizes("ends") or unknown
    steps: Seq[Size] = [1] * len(axes)
    if call.has("steps"):
        steps = call.sizes("steps") or unknown
    by_axis = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        by_axis[checked_axis(axis, rank)] = Bounds(start, end, step)
    return by_axis


def _sliced_axes(call: Call) -> Seq[int] | None:
    if call.has("axes"):
        return call.ints("axes")
    starts = call.entries("starts")
    return None if starts is None else range(len(starts))


def python_slice(length: int, bounds: Bounds) -> slice | None:
    """The slice, if it is known and every runtime reads it as Python does."""
    start, end, step = bounds
    if not (isinstance(start, int) and isinstance(end, int) and isinstance(step, int)):
        return None
    if step == 0 or is_disputed_slice(length, start, end, step):
        return None
    return slice(start, end, step)


def sliced_length(length: Size, bounds: Bounds) -> Size:
    """How much of an axis is left."""
    if length == 0:
        return 0
    if isinstance(length, int) and (exact := python_slice(length, bounds)) is not None:
        return len(range(length)[exact])
    start, end, step = bounds
    if step == -1:
        is_reversal = (start == -1 or _is_past_the_end(start)) and _is_before_the_start(end)
        return length if is_reversal else None
    if step != 1:
        return None
    if _is_before_the_start(start):
        start = 0
    if _is_past_the_end(end):
        end = length
    taken, left_over = sizes.subtract(end, start), sizes.subtract(length, end)
    is_in_range = all(sizes.at_least(part, 0) for part in (start, taken, left_over))
    return taken if is_in_range else formulas.named(_clamped_length(length, start, end))


def _clamped_length(length: Size, start: Size, end: Size) -> Size:
    """The length of `x[start:end]`, where a bound may lie outside of the axis."""
    if not isinstance(start, int):
        return None
    if end == length:
        stop = formulas.written_out(length)
    elif isinstance(end, int) and end < 0:
        stop = formulas.without(length, -end)
    else:
        stop = formulas.least(length, end) if sizes.at_least(end, 0) else None
    if start >= 0:
        return formulas.without(stop, start)
    return formulas.least(length, -start) if end == length else None


def _is_past_the_end(bound: Size) -> bool:
    return isinstance(bound, int) and bound >= _ENDLESS


def _is_before_the_start(bound: Size) -> bool:
    return isinstance(bound, int) and bound <= -_ENDLESS
