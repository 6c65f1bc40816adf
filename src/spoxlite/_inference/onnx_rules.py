"""Asking onnx for one node's output types, without showing it a large payload."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import onnx

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrFloat32s, AttrInt64s, AttrStrings
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import types_of
from spoxlite._inference.optional_outputs import impossible_outputs
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import StandardOp
from spoxlite._types.algebra import static_shape, with_shape
from spoxlite._types.dtypes import DTYPE_OF_CODE, Array, DType
from spoxlite._types.kinds import Tensor, Type, tensor
from spoxlite._types.protos import DTYPE_OF_SCHEMA_NAME, from_proto, to_proto
from spoxlite._types.text import shorten
from spoxlite.errors import InferenceError

SHOWN_WHOLE: RuleTable[str] = RuleTable("an attribute that onnx must see however long it is")
SHOWN_WHOLE.add("split", "Split")

OPEN_DTYPES: RuleTable[Callable[[Call], DType | None]] = RuleTable(
    "gives the dtype of an output that its signature leaves open"
)

_ONNX_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    IndexError,
    RuntimeError,
    ValueError,
)


def ask_onnx(call: Call) -> list[Type | None]:
    """The outputs' types, or None where onnx has none. Every input must have a type."""
    assert isinstance(call.op, StandardOp)
    node = _node_proto(call)
    types, constants = {}, {}
    # A variadic input may repeat one type thousands of times.
    proto_of_type: dict[Type, onnx.TypeProto] = {}
    for name, info in zip(node.input, call.infos, strict=False):
        if info is None or info.type is None:
            continue
        typ = info.type
        if typ not in proto_of_type:
            proto_of_type[typ] = to_proto(typ)
        types[name] = proto_of_type[typ]
        if (constant := known_array(info)) is not None:
            constants[name] = onnx.numpy_helper.from_array(constant)
    try:
        found = onnx.shape_inference.infer_node_outputs(call.op.schema, node, types, constants)
    except _ONNX_ERRORS as error:
        raise InferenceError(_plain_words(error)) from None
    protos = [found.get(f"o{index}") for index in range(call.output_count)]
    return [None if proto is None else from_proto(proto) for proto in protos]


def from_constraints(call: Call, index: int) -> Type | None:
    """What the signature's type constraints alone say of an output."""
    signature = call.op.signature
    output = signature.output_at(index)
    if output is None:
        return None
    for position, typ in enumerate(types_of(call.infos)):
        formal = signature.input_at(position)
        if typ and formal and output.group and formal.group == output.group:
            return with_shape(typ, None)
    if len(output.allowed) == 1:
        (spelled,) = output.allowed
        dtype = DTYPE_OF_SCHEMA_NAME.get(spelled)
    elif (rule := OPEN_DTYPES.find(call.op)) is not None:
        dtype = rule(call)
    else:
        dtype = DTYPE_OF_CODE.get(call.attr("to"))
    return None if dtype is None else tensor(dtype, None)


def known_array(info: Info) -> Array | None:
    """A small tensor as an array, if its shape and all of its entries are known numbers."""
    if (entries := info.constant) is None or not isinstance(info.type, Tensor):
        return None
    shape = static_shape(info.type)
    return None if shape is None else np.array(entries, info.type.dtype).reshape(shape)


def _node_proto(call: Call) -> onnx.NodeProto:
    op = call.op
    inputs = ["" if info is None else f"i{position}" for position, info in enumerate(call.infos)]
    while len(inputs) > op.signature.min_inputs and not inputs[-1]:
        inputs.pop()
    absent = impossible_outputs(call).indices
    outputs = ["" if index in absent else f"o{index}" for index in range(call.output_count)]
    while not outputs[-1]:
        outputs.pop()
    node = onnx.NodeProto(input=inputs, output=outputs, op_type=op.name, domain=op.domain)
    for attr in call.attrs.values():
        is_table = face.is_large(attr) and attr.name != SHOWN_WHOLE.find(op)
        node.attribute.add().CopyFrom(_stand_in(attr) if is_table else attr.proto)
    return node


def _stand_in(table: Attr) -> onnx.AttributeProto:
    """One entry that leads onnx to the same types as the whole table."""
    if isinstance(table, AttrInt64s):
        records = face.records_of(table)
        largest = records.numbers().max() if records.largest is None else records.largest
        return AttrInt64s([largest], table.name).proto
    if isinstance(table, AttrStrings):
        return AttrStrings([""], table.name).proto
    if isinstance(table, AttrFloat32s):
        return AttrFloat32s([0], table.name).proto
    return onnx.AttributeProto(name=table.name, type=face.kind_of(table).code, s=b"")


def _plain_words(error: Exception) -> str:
    words = re.sub(r"\[\w+Error\]", "", str(error)).split()
    return shorten(" ".join(words).rstrip(". "), 300)
