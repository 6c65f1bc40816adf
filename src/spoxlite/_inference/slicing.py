"""What Slice does to each axis, for both its shape rule and its entries rule."""

from __future__ import annotations

from typing import Any

from spoxlite._graph.calls import Call
from spoxlite._inference import sizes
from spoxlite._inference.checks import checked_axis
from spoxlite._inference.sizes import Size

Bounds = tuple[Size, Size, Size]
_ENDLESS = 2**62


def bounds_by_axis(call: Call, rank: int) -> dict[int, Bounds] | None:
    """(start, end, step) for each sliced axis, or None if the axes are unknown."""
    starts = call.entries("starts")
    axes: Any = call.ints("axes") if call.has("axes") else starts and range(len(starts))
    if axes is None:
        return None
    unknown = (None,) * len(axes)
    steps = (call.entries("steps") or unknown) if call.has("steps") else (1,) * len(axes)
    columns = zip(starts or unknown, call.entries("ends") or unknown, steps, strict=False)
    return {checked_axis(axis, rank): bounds for axis, bounds in zip(axes, columns, strict=False)}


def python_slice(length: int, bounds: Bounds) -> slice | None:
    """The slice, if it is known and every runtime reads it as Python does."""
    start, end, step = bounds
    if not (isinstance(start, int) and isinstance(end, int) and isinstance(step, int)) or not step:
        return None
    # Going backwards, onnxruntime clamps a start before the first entry to it, and reads
    # the largest int as "to the beginning". onnx's reference evaluator does neither.
    disputed = step < 0 and (start < -length or end in (2**31 - 1, 2**63 - 1))
    return None if disputed else slice(start, end, step)


def sliced_length(length: Size, bounds: Bounds) -> Size:
    if isinstance(length, int) and (exact := python_slice(length, bounds)) is not None:
        return len(range(length)[exact])
    start, end, step = bounds
    if step == -1 and isinstance(start, int) and isinstance(end, int) and end <= -_ENDLESS:
        return length if start == -1 or start >= _ENDLESS else None
    if step != 1:
        return None
    if isinstance(start, int) and start <= -_ENDLESS:
        start = 0
    if isinstance(end, int) and end >= _ENDLESS:
        end = length
    taken = sizes.subtract(end, start)
    in_range = all(sizes.at_least(s, 0) for s in (start, taken, sizes.subtract(length, end)))
    return taken if in_range else None
