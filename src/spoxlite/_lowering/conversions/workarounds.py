"""Where a conversion follows onnxruntime, since the specification is silent or differs.

Each entry gives the release of onnxruntime in which it was seen.
"""

from __future__ import annotations

from spoxlite._attributes.classes import Attr
from spoxlite._graph.nodes import Inputs, Value
from spoxlite._inference.emitting import Emitter
from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import FLOAT32


def check_dropout_mask(draft: Draft) -> None:
    """Outside training, 1.32 gives a mask of all false before version 12, and all true since."""
    refuse_unless(not any(draft.keep[1:]), "its mask has another meaning")


def range_of_scalars(emit: Emitter, inputs: Inputs, attrs: dict[str, Attr]) -> Inputs:
    """1.32 takes vectors of one element for Range, but only while it does not know the shape."""
    scalars = []
    for value in inputs:
        is_vector = value is not None and static_shape(value.type) == (1,)
        scalars.append(emit("Reshape", value, ()) if is_vector else value)
    return tuple(scalars)


def resize_10_rounding(draft: Draft) -> tuple[Value, Value, str]:
    """The data, scales and `nearest_mode` with which Resize-11 does what Resize-10 does.

    In version 10, 1.32 rounds down on an axis that grows, and up on one that shrinks.
    """
    x, scales, entries = draft.input(0), draft.input(1), draft.constant(1)
    may_shrink = entries is None or min(entries) < 1
    may_grow = entries is None or max(entries) > 1
    if draft.attr("mode") != "nearest" or not may_shrink:
        return x, scales, "floor"
    if may_grow:
        emit, one = draft.emit, draft.emit.constant(1, FLOAT32)
        growth = emit("Max", scales, one)
        sampling = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        x = emit("Resize", x, None, growth, **sampling)
        scales = emit("Min", scales, one)
    return x, scales, "ceil"
