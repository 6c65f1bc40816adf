"""Operators that onnx has dropped and onnxruntime still runs, in today's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from spoxlite._authoring.control_flow import Inputs, make_scan
from spoxlite._authoring.indexing import index
from spoxlite._authoring.making import call
from spoxlite._authoring.tracing import Body
from spoxlite._graph.nodes import Node, Value
from spoxlite._graph.ops import plainest_op
from spoxlite.attributes import Attr, AttrInt64, AttrInt64s


def _crop(x: Value, *, border: tuple[int, ...], scale: tuple[int, ...] = ()) -> Value:
    left, top, right, bottom = border
    ends = (top + scale[0], left + scale[1]) if scale else (-bottom or None, -right or None)
    return index(x, [..., slice(top, ends[0]), slice(left, ends[1])])


def _normalize(x: Value, *, across_channels: int = 0, normalize_variance: int = 1) -> Value:
    axes = [0, 1, 2, 3] if across_channels else [0, 2, 3]
    if normalize_variance:
        return call("MeanVarianceNormalization", x, axes=axes)
    return call("Sub", x, call("ReduceMean", x, axes=axes))


def _scaled(activation: str) -> Callable[..., Value]:
    return lambda x, *, alpha, beta: call("Mul", call(activation, call("Mul", x, beta)), alpha)


EXPERIMENTAL: dict[str, Callable[..., Value]] = {
    "Affine": lambda x, *, alpha=1.0, beta=0.0: call("Add", call("Mul", x, alpha), beta),
    "Crop": _crop,
    "DynamicSlice": lambda *inputs: call("Slice", *inputs),
    "ImageScaler": lambda x, *, scale=1.0, bias=(0.0,): call(
        "Add", call("Mul", x, scale), np.reshape(bias, (-1, 1, 1))
    ),
    "MeanVarianceNormalization": _normalize,
    "ParametricSoftplus": _scaled("Softplus"),
    "Scale": lambda x, *, scale=1.0: call("Mul", x, scale),
    "ScaledTanh": _scaled("Tanh"),
}


def batched_scan(inputs: Inputs, attrs: dict[str, Attr], body: Body) -> Node:
    """Scan-8, whose operands have a batch axis first: a Scan of Scans."""
    lengths, *operands = inputs
    states = len(operands) - attrs["num_scan_inputs"].value
    inner_attrs = [attrs["num_scan_inputs"]]
    if "directions" in attrs:
        inner_attrs.append(AttrInt64s(attrs["directions"], "scan_input_directions"))

    def one_sample(*rows: Any) -> list[Value]:
        values = list(rows[: len(operands)])
        if lengths is not None:
            values[states:] = [index(row, [slice(rows[-1])]) for row in values[states:]]
        node = make_scan(plainest_op("Scan"), tuple(values), tuple(inner_attrs), body)
        results = [node.value(position) for position in range(len(node.outputs))]
        if lengths is not None:
            full = index(call("Shape", rows[states]), [slice(1)])
            results[states:] = [_padded(result, full) for result in results[states:]]
        return results

    batched = (*operands, *([] if lengths is None else [lengths]))
    return make_scan(
        plainest_op("Scan"), batched, (AttrInt64(len(batched), "num_scan_inputs"),), one_sample
    )


def _padded(value: Value, length: Value) -> Value:
    """Zeros fill the steps past a sample's own length."""
    shape = call("Shape", value)
    missing = call("Sub", length, index(shape, [slice(1)]))
    none = call("Mul", shape, 0)
    return call("Pad", value, call("Concat", none, missing, index(none, [slice(1, None)]), axis=0))
