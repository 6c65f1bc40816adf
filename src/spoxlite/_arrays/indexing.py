"""NumPy's basic indexing, in ONNX operators."""

from __future__ import annotations

import operator
from collections.abc import Sequence as Seq
from types import EllipsisType
from typing import NamedTuple, SupportsIndex, TypeAlias

import numpy as np

from spoxlite._arrays.picking import gather_loses_strings
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._types.dtypes import INT64
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import show
from spoxlite.errors import BadIndexError, BadTypeError, BadValueError

_LAST, _FIRST = 2**63 - 1, -(2**63)

ENDLESS_STOP = 2**31 - 1
"""onnxruntime 1.32 reads this end of a Slice as "to the end", whichever way the step goes."""

_Position: TypeAlias = int | Value


class _Span(NamedTuple):
    """A slice as the user wrote it."""

    start: _Position | None
    stop: _Position | None
    step: int


class _Bounds(NamedTuple):
    """A slice as ONNX's Slice takes it."""

    start: _Position
    end: _Position
    step: int


_WHOLE = _Span(None, None, 1)
_Part: TypeAlias = _Position | _Span | None


def index(x: Value, key: Seq[object]) -> Value:
    """`x[*key]`. Each part is an int, a slice, `...`, None or a scalar integer Value."""
    if not isinstance(x.type, Tensor):
        raise BadTypeError(f"Only a tensor can be indexed, not {x.type}. See op.sequence_at.")
    shape = x.type.shape
    front, back = _split_at_ellipsis(key)
    parts_by_axis = _parts_by_axis(front, back)
    if shape is not None and len(parts_by_axis) > len(shape):
        raise BadIndexError(f"{len(parts_by_axis)} indices are too many for {x.type}.")

    spans, positions = {}, {}
    for axis, part in parts_by_axis.items():
        if not isinstance(part, _Span):
            positions[axis] = part
        elif part != _WHOLE:
            spans[axis] = part
    x = _sliced(x, spans)
    # The innermost go first, which leaves the numbers of the other axes as they are.
    for axis in sorted(positions, key=abs, reverse=True):
        x = _picked(x, positions[axis], axis)
    new_axes = _new_axes(front, back)
    return emit("Unsqueeze", x, new_axes) if new_axes else x


def _split_at_ellipsis(key: Seq[object]) -> tuple[list[_Part], list[_Part]]:
    sides: list[list[_Part]] = [[]]
    for part in key:
        if isinstance(part, EllipsisType):
            sides.append([])
        else:
            sides[-1].append(_checked_part(part))
    if len(sides) > 2:
        raise BadIndexError("An index can have only one ellipsis.")
    return sides[0], sides[1] if len(sides) == 2 else []


def _parts_by_axis(front: list[_Part], back: list[_Part]) -> dict[int, _Position | _Span]:
    """Parts after the ellipsis count from the back, so the rank need not be known."""
    by_axis = dict(enumerate(part for part in front if part is not None))
    from_the_back = [part for part in reversed(back) if part is not None]
    for count, part in enumerate(from_the_back, 1):
        by_axis[-count] = part
    return by_axis


def _new_axes(front: list[_Part], back: list[_Part]) -> list[int]:
    """Where each None stands among the axes of the result."""
    front_axes = [part for part in front if not isinstance(part, int | Value)]
    back_axes = [part for part in back if not isinstance(part, int | Value)]
    numbered = [*enumerate(front_axes), *enumerate(back_axes, -len(back_axes))]
    return [axis for axis, part in numbered if part is None]


def _checked_part(part: object) -> _Part:
    if not isinstance(part, slice):
        return _checked_bound(part)
    start, stop, step = map(_checked_bound, (part.start, part.stop, part.step))
    if isinstance(step, Value) or step == 0:
        raise BadValueError("The step of a slice must be an int other than 0.")
    return _Span(start, stop, _clamped(step or 1, ENDLESS_STOP))


def _checked_bound(part: object) -> _Position | None:
    if part is None:
        return None
    if isinstance(part, Value):
        typ = part.believed.type
        if isinstance(typ, Tensor) and typ.dtype.kind in "iu" and typ.shape == ():
            return emit.cast(part, INT64)
        raise _no_index(f"a Var of {typ}")
    if isinstance(part, bool | np.bool_) or not isinstance(part, SupportsIndex):
        raise _no_index(show(part))
    try:
        return _clamped(operator.index(part), _LAST)
    except TypeError:
        # An array has `__index__`, which only a scalar one honours.
        raise _no_index(show(part)) from None


def _no_index(shown: str) -> BadTypeError:
    return BadTypeError(
        f"A position is an int or a scalar integer Var, not {shown}. An index may also have "
        "slices, ..., None, and one list, integer Var or mask."
    )


def _clamped(number: int, limit: int) -> int:
    return min(max(number, -limit), limit)


def _picked(x: Value, position: _Position, axis: int) -> Value:
    # Made even where it is not used, since its inference refuses an index out of range.
    gathered = emit("Gather", x, position, axis=axis)
    if not gather_loses_strings(x, axis):
        return gathered
    # Out of range, the slice is empty, and Squeeze then fails as Gather would.
    row = emit("Slice", x, _vector([position]), _vector([_just_after(position)]), [axis])
    return emit("Squeeze", row, [axis])


def _just_after(position: _Position) -> _Position:
    if isinstance(position, Value):
        return emit("Where", emit("Equal", position, -1), _LAST, emit("Add", position, 1))
    return _LAST if position in (-1, _LAST) else position + 1


def _sliced(x: Value, spans: dict[int, _Span]) -> Value:
    if not spans:
        return x
    all_bounds, reversed_axes = [], []
    for axis, span in spans.items():
        if span.step > 0:
            bounds = _forward_bounds(span)
        elif (direct := _backward_bounds(span)) is not None:
            bounds = direct
        else:
            # Going backwards, ONNX clamps unlike NumPy. So the axis is reversed first.
            reversed_axes.append(axis)
            bounds = _forward_bounds(_Span(_mirrored(span.start), _mirrored(span.stop), -span.step))
        all_bounds.append(bounds)
    if reversed_axes:
        count = len(reversed_axes)
        x = emit("Slice", x, [-1] * count, [_FIRST] * count, reversed_axes, [-1] * count)
    starts, ends, steps = zip(*all_bounds, strict=True)
    needs_steps = set(steps) != {1}
    axes = list(spans)
    return emit("Slice", x, _vector(starts), _vector(ends), axes, steps if needs_steps else None)


def _forward_bounds(span: _Span) -> _Bounds:
    start = 0 if span.start is None else span.start
    end = _LAST if span.stop is None else span.stop
    return _Bounds(start, end, span.step)


def _backward_bounds(span: _Span) -> _Bounds | None:
    """The bounds for a negative step, or None if one Slice cannot express the span."""
    start, stop, step = span
    if isinstance(start, Value) or isinstance(stop, Value):
        return None
    # A known length would allow more, but an edit may change it.
    start = -1 if start is None else start
    end = _FIRST if stop is None else stop
    return _Bounds(start, end, step) if start >= -1 and end < ENDLESS_STOP else None


def _mirrored(position: _Position | None) -> _Position | None:
    """The same place on the reversed axis."""
    if isinstance(position, Value):
        return emit("Sub", -1, position)
    return None if position is None else -1 - position


def _vector(positions: Seq[_Position]) -> Value | Seq[_Position]:
    """An operand that holds these positions."""
    if not any(isinstance(position, Value) for position in positions):
        return positions
    parts = [_as_vector(position) for position in positions]
    return parts[0] if len(parts) == 1 else emit("Concat", *parts, axis=0)


def _as_vector(position: _Position) -> Value | list[int]:
    return emit("Unsqueeze", position, [0]) if isinstance(position, Value) else [position]
