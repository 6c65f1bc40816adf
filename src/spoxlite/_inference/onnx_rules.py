"""Asking onnx for one node's output types, without showing it a large payload."""

from __future__ import annotations

import re
from collections.abc import Container

import numpy as np
import onnx

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Info, types_of
from spoxlite._graph.ops import formal_at
from spoxlite._types.algebra import static_shape, with_shape
from spoxlite._types.dtypes import DTYPE_OF_CODE
from spoxlite._types.kinds import Type, tensor
from spoxlite._types.protos import DTYPE_OF_SCHEMA_NAME, from_proto, to_proto
from spoxlite._types.text import shorten
from spoxlite.attributes import Attr, AttrFloat32s, AttrInt64s, AttrStrings
from spoxlite.errors import InferenceError

_ONNX_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    IndexError,
    RuntimeError,
    ValueError,
)


def _stand_in(attr: Attr) -> onnx.AttributeProto:
    """The attribute, or for a table one entry that leads onnx to the same types."""
    # Split's sizes are its outputs' shapes, not a table.
    if not attr._is_large or attr.name == "split":
        return attr.proto
    if isinstance(attr, AttrInt64s):
        largest = attr._payload.largest
        return AttrInt64s(
            [attr._payload.numbers().max() if largest is None else largest], attr.name
        ).proto
    if isinstance(attr, AttrStrings | AttrFloat32s):
        return type(attr)([""] if isinstance(attr, AttrStrings) else [0], attr.name).proto
    return onnx.AttributeProto(name=attr.name, type=attr._kind, s=b"")


def _data(info: Info) -> onnx.TensorProto | None:
    entries = info.constant
    if entries is None or info.type is None or (shape := static_shape(info.type)) is None:
        return None
    array = np.array(entries, info.type.unwrap_tensor().dtype).reshape(shape)
    return onnx.numpy_helper.from_array(array)


def ask_onnx(call: Call, absent: Container[int] = ()) -> list[Type | None]:
    """The outputs' types, or None for those that are `absent`. Every input must have a type."""
    names, types, data = [], {}, {}
    for position, info in enumerate(call.infos):
        names.append("" if info is None else f"i{position}")
        if info is not None and info.type is not None:
            types[names[-1]] = to_proto(info.type)
            if info.known is not None and (entries := _data(info)) is not None:
                data[names[-1]] = entries
    while len(names) > call.op.schema.min_input and not names[-1]:
        names.pop()
    outputs = ["" if index in absent else f"o{index}" for index in range(call.count)]
    given = outputs[: max(index for index, name in enumerate(outputs) if name) + 1]
    node = onnx.NodeProto(input=names, output=given, op_type=call.op.name, domain=call.op.domain)
    for attr in call.attrs.values():
        node.attribute.add().CopyFrom(_stand_in(attr))
    try:
        found = onnx.shape_inference.infer_node_outputs(call.op.schema, node, types, data)
    except _ONNX_ERRORS as error:
        misfit = call.op.misfit(types_of(call.infos))
        words = " ".join(re.sub(r"\[\w+Error\]", "", str(error)).split())
        raise InferenceError(misfit or shorten(words.rstrip(". "), 300)) from None
    return [from_proto(found[name]) if name and name in found else None for name in outputs]


def from_constraints(call: Call, index: int) -> Type | None:
    """What the schema's type constraints alone say of an output."""
    formal = formal_at(call.op.outputs, index)
    if formal is None:
        return None
    for position in range(len(call.infos)):
        given, typ = formal_at(call.op.inputs, position), call.type(position)
        if typ is not None and given is not None and formal.group and given.group == formal.group:
            return with_shape(typ, None)
    if len(formal.allowed) == 1:
        dtype = DTYPE_OF_SCHEMA_NAME.get(next(iter(formal.allowed)))
    else:
        dtype = DTYPE_OF_CODE.get(call.attr("to"))
    return None if dtype is None else tensor(dtype, None)
