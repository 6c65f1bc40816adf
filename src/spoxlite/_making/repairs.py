"""Mending a model's node that onnxruntime runs, and would not run once it knows more."""

from __future__ import annotations

from collections.abc import Callable

from spoxlite._attributes.classes import AttrInt64s
from spoxlite._graph.nodes import Attrs, Inputs
from spoxlite._making.context import emit
from spoxlite._ops.rules import RuleTable
from spoxlite._types.algebra import static_shape

REPAIRS: RuleTable[Callable[[Inputs, Attrs], tuple[Inputs, Attrs]]] = RuleTable(
    "mends a node of a model that is read or called"
)

ALL_BUT_CHANNELS = (0, 2, 3)


@REPAIRS.rule("Range")
def _range_of_scalars(inputs: Inputs, attrs: Attrs) -> tuple[Inputs, Attrs]:
    """Release 1.32 takes vectors of one element, but only while it does not know the shape."""
    scalars = []
    for value in inputs:
        is_vector = value is not None and static_shape(value.info.believed.type) == (1,)
        scalars.append(emit("Reshape", value, ()) if is_vector else value)
    return tuple(scalars), attrs


@REPAIRS.rule("MeanVarianceNormalization")
def _state_the_axes(inputs: Inputs, attrs: Attrs) -> tuple[Inputs, Attrs]:
    """onnx's checker cannot expand the older versions without this attribute."""
    return inputs, attrs or (AttrInt64s(ALL_BUT_CHANNELS, "axes"),)
