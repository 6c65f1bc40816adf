"""A plan as a ModelProto, which shares nothing with the graph."""

from __future__ import annotations

from typing import Any

import onnx

from spoxlite._lowering.plan import Declaration, GraphPlan, ModelPlan, Step
from spoxlite._payloads import wire
from spoxlite._types.protos import to_proto
from spoxlite._version import __version__

SOURCE_KEY = "spoxlite.source"


def model_head(plan: ModelPlan) -> onnx.ModelProto:
    """The fields that come before the graph in a serialized model."""
    return onnx.ModelProto(
        ir_version=plan.ir_version,
        producer_name="spoxlite",
        producer_version=__version__,
        doc_string=plan.options.doc,
    )


def opset_imports(plan: ModelPlan) -> list[onnx.OperatorSetIdProto]:
    return [onnx.OperatorSetIdProto(domain=d, version=v) for d, v in plan.opsets.items()]


def metadata(plan: ModelPlan) -> list[onnx.StringStringEntryProto]:
    entries = (plan.options.metadata or {}).items()
    return [onnx.StringStringEntryProto(key=key, value=value) for key, value in entries]


def source_entry(step: Step) -> onnx.StringStringEntryProto:
    # A file's name need not be valid text.
    place = step.node.place.encode(errors="backslashreplace").decode()
    return onnx.StringStringEntryProto(key=SOURCE_KEY, value=place)


def value_info(declaration: Declaration) -> onnx.ValueInfoProto:
    name, typ = declaration
    return onnx.ValueInfoProto(name=name, type=None if typ is None else to_proto(typ))


def node_head(step: Step) -> bytes:
    """A NodeProto's inputs, outputs, name and op_type, which are its fields 1 to 4."""
    # A tag and a length below 128 are ASCII too, so one format makes the usual record.
    text, name, op_type = "", step.name, step.op_type
    for each in step.inputs:
        text += f"\x0a{chr(len(each) if len(each) < 128 else 128)}{each}"
    for each in step.outputs:
        text += f"\x12{chr(len(each) if len(each) < 128 else 128)}{each}"
    if len(name) < 128 > len(op_type):
        text = f"{text}\x1a{chr(len(name))}{name}\x22{chr(len(op_type))}{op_type}"
        if text.isascii():
            return text.encode()
    head = onnx.NodeProto(input=step.inputs, output=step.outputs, name=name, op_type=op_type)
    return head.SerializeToString()


def to_model(plan: ModelPlan) -> onnx.ModelProto:
    model, source_lines = model_head(plan), plan.options.source_lines
    _fill_graph(model.graph, plan.graph, source_lines)
    model.opset_import.extend(opset_imports(plan))
    model.metadata_props.extend(metadata(plan))
    for function in plan.functions:
        proto = model.functions.add(
            name=function.name,
            domain=function.domain,
            input=[name for name, _ in function.body.inputs],
            output=[name for name, _ in function.body.outputs],
            attribute=function.attributes,
            opset_import=opset_imports(plan),
        )
        _fill_nodes(proto, function.body.steps, source_lines)
    return model


def _fill_graph(proto: onnx.GraphProto, graph: GraphPlan, source_lines: bool) -> None:
    proto.name = graph.name
    _fill_nodes(proto, graph.steps, source_lines)
    for name, data in graph.initializers:
        data.fill(proto.initializer.add(name=name))
    proto.input.extend(map(value_info, graph.inputs))
    proto.output.extend(map(value_info, graph.outputs))
    proto.value_info.extend(map(value_info, graph.value_infos))


def _fill_nodes(owner: Any, steps: list[Step], source_lines: bool) -> None:
    """`owner` is a GraphProto or a FunctionProto. One parse costs less than an `add` for each."""
    field, nodes = owner.NODE_FIELD_NUMBER, owner.node
    owner.MergeFromString(wire.repeated(field, map(node_head, steps)))
    for position, step in enumerate(steps):
        domain = step.node.op.domain
        if not (step.attrs or step.graphs or domain or source_lines):
            continue
        proto = nodes[position]
        for attr in step.attrs:
            # `append` copies too, but by serializing and parsing.
            proto.attribute.add().CopyFrom(attr.proto)
        for name, graph in step.graphs:
            attribute = proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH)
            _fill_graph(attribute.g, graph, source_lines)
        if domain:
            proto.domain = domain
        if source_lines:
            proto.metadata_props.append(source_entry(step))
