"""NumPy's basic indexing, in ONNX operators."""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import Any

import numpy as np

from spoxlite._authoring.making import call, cast
from spoxlite._graph.nodes import Value
from spoxlite._types.dtypes import INT64, STRING
from spoxlite._types.kinds import Dim, Tensor
from spoxlite._types.text import show
from spoxlite.errors import BadIndexError, BadTypeError, BadValueError

_LAST, _FIRST = 2**63 - 1, -(2**63)
# onnxruntime reads an end of 2**31 - 1 as "to the end", whichever way the step goes.
_FAR = 2**31 - 1


def index(x: Value, parts: list[Any]) -> Value:
    """`x[*parts]`. A part is an int, a slice, `...`, None or a scalar integer Value."""
    if not isinstance(x.type, Tensor):
        raise BadTypeError(f"Only a tensor can be indexed, not {x.type}. See op.sequence_at.")
    shape = x.type.shape
    parts = [_checked_part(part) for part in parts]
    dots = [position for position, part in enumerate(parts) if part is ...]
    if len(dots) > 1:
        raise BadIndexError("An index can have only one ellipsis.")
    front, back = (parts[: dots[0]], parts[dots[0] + 1 :]) if dots else (parts, [])

    # Parts after the ellipsis count from the back, so the rank need not be known.
    on_axes = dict(enumerate(part for part in front if part is not None))
    on_axes |= {-1 - i: part for i, part in enumerate(p for p in back[::-1] if p is not None)}
    if shape is not None and len(on_axes) > len(shape):
        raise BadIndexError(f"{len(on_axes)} indices are too many for {x.type}.")

    x = _sliced(x, {a: (p, shape and shape[a]) for a, p in on_axes.items() if isinstance(p, slice)})
    # The innermost go first, which leaves the numbers of the other axes as they are.
    for axis in sorted(on_axes, key=lambda axis: -abs(axis)):
        if not isinstance(on_axes[axis], slice):
            x = _picked(x, on_axes[axis], axis)
    kept_front, kept_back = (
        [p for p in s if p is None or isinstance(p, slice)] for s in (front, back)
    )
    new_axes = [i for i, part in enumerate(kept_front) if part is None]
    new_axes += [i - len(kept_back) for i, part in enumerate(kept_back) if part is None]
    return call("Unsqueeze", x, new_axes) if new_axes else x


def _checked_int(part: Any) -> int | Value:
    if isinstance(part, Value):
        typ = part.type
        if isinstance(typ, Tensor) and typ.dtype.kind in "iu" and typ.shape == ():
            return cast(part, INT64)
    elif not isinstance(part, bool | np.bool_):
        with suppress(TypeError):
            return min(max(operator.index(part), _FIRST + 1), _LAST)
    shown = f"a Var of {part.type}" if isinstance(part, Value) else show(part)
    raise BadTypeError(
        f"An index is an int, a slice, ..., None or a scalar integer Var, not {shown}. "
        "See op.gather and op.compress."
    )


def _checked_part(part: Any) -> Any:
    if not isinstance(part, slice):
        return part if part is None or part is ... else _checked_int(part)
    start, stop, step = (
        n if n is None else _checked_int(n) for n in (part.start, part.stop, part.step)
    )
    if isinstance(step, Value) or step == 0:
        raise BadValueError("The step of a slice must be an int other than 0.")
    return slice(start, stop, max(min(step or 1, _FAR), -_FAR))


def _picked(x: Value, position: int | Value, axis: int) -> Value:
    # Made even where it is not used, since its inference refuses an index out of range.
    gathered = call("Gather", x, position, axis=axis)
    typ = x.type
    if not isinstance(typ, Tensor) or typ.dtype != STRING or axis in (-1, len(typ.shape or ()) - 1):
        return gathered
    # onnxruntime's Gather copies only the first string of a row.
    rest = call("Slice", x, _vector((position,)), [_LAST], [axis])
    return call("Squeeze", call("Slice", rest, [0], [1], [axis]), [axis])


def _sliced(x: Value, slices: dict[int, tuple[slice, Any]]) -> Value:
    bounds, backwards = {}, []
    for axis, (part, length) in slices.items():
        if part == slice(None, None, 1):
            continue
        bounds[axis] = _direct_bounds(part, length)
        if bounds[axis] is None:
            # Going backwards, ONNX clamps differently. Forwards it agrees with NumPy.
            backwards.append(axis)
            start, stop = (n if n is None else _mirrored(n) for n in (part.start, part.stop))
            bounds[axis] = _direct_bounds(slice(start, stop, -part.step), None)
    if backwards:
        count = len(backwards)
        x = call("Slice", x, [-1] * count, [_FIRST] * count, backwards, [-1] * count)
    if not bounds:
        return x
    starts, stops, steps = zip(*(each for each in bounds.values() if each), strict=True)
    return call(
        "Slice",
        x,
        _vector(starts),
        _vector(stops),
        list(bounds),
        steps if set(steps) != {1} else None,
    )


def _mirrored(position: int | Value) -> int | Value:
    return call("Sub", -1, position) if isinstance(position, Value) else -1 - position


def _direct_bounds(part: slice, length: Dim) -> tuple[Any, Any, int] | None:
    """ONNX's (start, end, step) for a slice, or None if one Slice cannot say it."""
    start, stop, step = part.start, part.stop, part.step
    if step > 0:
        return 0 if start is None else start, _LAST if stop is None else stop, step
    if isinstance(start, Value) or isinstance(stop, Value):
        return None
    if isinstance(length, int):
        taken = range(length)[part]
        return (taken.start, _FIRST if taken.stop < 0 else taken.stop, step) if taken else (0, 0, 1)
    if (start is None or start >= -1) and (stop is None or stop < _FAR):
        return -1 if start is None else start, _FIRST if stop is None else stop, step
    return None


def _vector(entries: tuple[Any, ...]) -> Any:
    if not any(isinstance(entry, Value) for entry in entries):
        return entries
    parts = [call("Unsqueeze", e, [0]) if isinstance(e, Value) else [e] for e in entries]
    return parts[0] if len(parts) == 1 else call("Concat", *parts, axis=0)
