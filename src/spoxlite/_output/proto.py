"""A plan as a ModelProto, which shares nothing with the graph."""

from __future__ import annotations

import onnx

from spoxlite._graph.nodes import FunctionOp
from spoxlite._lowering.plan import FUNCTION_CALL_NOTE, Declaration, GraphPlan, ModelPlan, Step
from spoxlite._types.algebra import visible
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
    """What the model and each of its functions import."""
    opsets = plan.opsets.items()
    return [onnx.OperatorSetIdProto(domain=domain, version=version) for domain, version in opsets]


def metadata(plan: ModelPlan) -> list[onnx.StringStringEntryProto]:
    """The model's metadata."""
    entries = (plan.options.metadata or {}).items()
    return [onnx.StringStringEntryProto(key=key, value=value) for key, value in entries]


def source_entry(step: Step) -> onnx.StringStringEntryProto:
    """The metadata that holds a node's file and line."""
    # A file's name need not be valid text.
    place = str(step.node.source).encode(errors="backslashreplace").decode()
    return onnx.StringStringEntryProto(key=SOURCE_KEY, value=place)


def value_info(declaration: Declaration) -> onnx.ValueInfoProto:
    """A name with its type, if that is known."""
    name, typ = declaration.name, visible(declaration.type)
    return onnx.ValueInfoProto(name=name, type=None if typ is None else to_proto(typ))


def to_model(plan: ModelPlan) -> onnx.ModelProto:
    """The whole model."""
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
        data.fill(proto.initializer.add(name=name, doc_string=data.doc or None))
    proto.input.extend(map(value_info, graph.inputs))
    proto.output.extend(map(value_info, graph.outputs))
    proto.value_info.extend(map(value_info, graph.value_infos))


def _fill_nodes(
    owner: onnx.GraphProto | onnx.FunctionProto, steps: list[Step], source_lines: bool
) -> None:
    add_node = owner.node.add
    for step in steps:
        node = add_node(
            input=step.inputs, output=step.outputs, name=step.name, op_type=step.op_type
        )
        for attr in step.attrs:
            # `append` copies too, but by serializing and parsing.
            node.attribute.add().CopyFrom(attr.proto)
        for name in step.graphs:
            attribute = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH)
            _fill_graph(attribute.g, step.graphs[name], source_lines)
        if domain := step.node.op.domain:
            node.domain = domain
            if isinstance(step.node.op, FunctionOp):
                node.doc_string = FUNCTION_CALL_NOTE
        if source_lines:
            node.metadata_props.append(source_entry(step))
