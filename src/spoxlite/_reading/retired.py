"""Operators that onnx has dropped, written in today's."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from spoxlite._attributes.classes import Attr, AttrInt64, AttrInt64s
from spoxlite._graph.nodes import Attrs, Inputs, NodeRecord, Value
from spoxlite._making.context import emit
from spoxlite._making.makers import make, make_from_bodies
from spoxlite._making.repairs import ALL_BUT_CHANNELS
from spoxlite._making.tracing import Tracer
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import plainest_op

RETIRED: RuleTable[Callable[..., Value]] = RuleTable("writes a retired form in today's operators")
"""A rule gets the inputs, and the attributes' values as keywords."""


@RETIRED.rule("Affine")
def _affine(x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return emit("Add", emit("Mul", x, alpha), beta)


@RETIRED.rule("ParametricSoftplus")
def _parametric_softplus(x: Value, *, alpha: float, beta: float) -> Value:
    return emit("Mul", emit("Softplus", emit("Mul", x, beta)), alpha)


@RETIRED.rule("Scale")
def _scale(x: Value, *, scale: float = 1.0) -> Value:
    return emit("Mul", x, scale)


@RETIRED.rule("ScaledTanh")
def _scaled_tanh(x: Value, *, alpha: float, beta: float) -> Value:
    return emit("Mul", emit("Tanh", emit("Mul", x, beta)), alpha)


@RETIRED.rule("Crop")
def _crop(x: Value, *, border: tuple[int, ...], scale: tuple[int, ...] = ()) -> Value:
    left, top, right, bottom = border
    if scale:
        height, width = scale
        ends = [left + width, top + height]
    else:
        ends = [-margin or 2**63 - 1 for margin in (right, bottom)]
    return emit("Slice", x, [left, top], ends, [-1, -2])


@RETIRED.rule("ImageScaler")
def _image_scaler(x: Value, *, scale: float = 1.0, bias: tuple[float, ...] = (0.0,)) -> Value:
    return emit("Add", emit("Mul", x, scale), np.reshape(bias, (-1, 1, 1)))


@RETIRED.rule("DynamicSlice")
def _dynamic_slice(*inputs: Value | None) -> Value:
    return emit("Slice", *inputs)


@RETIRED.rule("MeanVarianceNormalization", before=9)
def _by_flags(x: Value, *, across_channels: int = 0, normalize_variance: int = 1) -> Value:
    axes = (0, 1, 2, 3) if across_channels else ALL_BUT_CHANNELS
    if normalize_variance:
        return emit("MeanVarianceNormalization", x, axes=axes)
    return emit("Sub", x, emit("ReduceMean", x, axes=axes))


def batched_scan(inputs: Inputs, attrs: Mapping[str, Attr], body: Tracer) -> NodeRecord:
    """The retired Scan-8, whose operands have a batch axis first, as a Scan of Scans."""
    scan = plainest_op("Scan")
    lengths, *operands = inputs
    state_count = len(operands) - attrs["num_scan_inputs"].value
    inner_attrs: Attrs = (attrs["num_scan_inputs"],)
    if "directions" in attrs:
        inner_attrs += (AttrInt64s(attrs["directions"], "scan_input_directions"),)

    def whole_sample(*rows: Value) -> list[Value]:
        return make(scan, rows, inner_attrs, body=body).values()

    def cut_sample(*rows: Value) -> list[Value]:
        states, scanned, length = rows[:state_count], rows[state_count:-1], rows[-1]
        cut = [_first(row, emit("Unsqueeze", length, [0])) for row in scanned]
        results = whole_sample(*states, *cut)
        full_length = _first(emit("Shape", scanned[0]), [1])
        stacked = [_padded(result, full_length) for result in results[state_count:]]
        return results[:state_count] + stacked

    batched = tuple(operands) if lengths is None else (*operands, lengths)
    one_sample = whole_sample if lengths is None else cut_sample
    return make_from_bodies(
        scan, batched, (AttrInt64(len(batched), "num_scan_inputs"),), body=one_sample
    )


def _first(value: Value, count: Value | list[int]) -> Value:
    return emit("Slice", value, [0], count, [0])


def _padded(value: Value, length: Value) -> Value:
    """Zeros fill the steps past a sample's own length."""
    shape = emit("Shape", value)
    missing = emit("Sub", length, _first(shape, [1]))
    zeros = emit("Mul", shape, 0)
    other_axes = emit("Slice", zeros, [1], [2**63 - 1], [0])
    return emit("Pad", value, emit("Concat", zeros, missing, other_axes, axis=0))
