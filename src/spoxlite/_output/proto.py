"""A plan as a ModelProto, which shares nothing with the graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

import onnx

from spoxlite._attributes.attr_kinds import GRAPH, GRAPHS, Kind
from spoxlite._attributes.face import small_encoding
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import FunctionOp
from spoxlite._lowering.plan import GraphPlan, ModelPlan, Step
from spoxlite._ops.standard import StandardOp
from spoxlite._payloads.marks import CUSTOM_OPERATOR_MARK, FUNCTION_CALL_MARK
from spoxlite._reading.templates import list_name
from spoxlite._reading.validation import looks_misspelt
from spoxlite._types.algebra import visible
from spoxlite._types.protos import to_proto
from spoxlite._version import __version__

SOURCE_KEY = "spoxlite.source"


def model_head(plan: ModelPlan) -> onnx.ModelProto:
    """The fields that come before the graph in a serialized model."""
    options = plan.options
    producer, version = options.producer or ("spoxlite", __version__)
    return onnx.ModelProto(
        ir_version=plan.ir_version,
        producer_name=producer or None,
        producer_version=version or None,
        domain=(options.original and options.original.domain) or None,
        model_version=options.model_version,
        doc_string=options.doc,
    )


def opset_imports(plan: ModelPlan) -> list[onnx.OperatorSetIdProto]:
    """What the model and each of its functions import."""
    opsets = plan.opsets.items()
    return [onnx.OperatorSetIdProto(domain=domain, version=version) for domain, version in opsets]


def metadata(plan: ModelPlan) -> list[onnx.StringStringEntryProto]:
    """The model's metadata."""
    return _entries((plan.options.metadata or {}).items())


def _entries(pairs: Iterable[tuple[str, str]]) -> list[onnx.StringStringEntryProto]:
    return [onnx.StringStringEntryProto(key=key, value=value) for key, value in pairs]


def node_tail(step: Step, source_lines: bool) -> onnx.NodeProto | None:
    """The fields that come after a node's attributes, or None if it has none, as most do."""
    op, labels = step.node.op, step.labels
    is_plain = isinstance(op, StandardOp) and not op.domain
    if is_plain and not (source_lines or (labels and (labels.doc or labels.metadata))):
        return None
    labels = labels or Labels()
    doc = FUNCTION_CALL_MARK if isinstance(op, FunctionOp) else labels.doc
    if not doc and looks_misspelt(op):
        doc = CUSTOM_OPERATOR_MARK
    pairs = labels.metadata
    if source_lines and SOURCE_KEY not in dict(pairs):
        # A file's name need not be valid text.
        place = str(step.node.source).encode(errors="backslashreplace").decode()
        pairs += ((SOURCE_KEY, place),)
    return onnx.NodeProto(
        doc_string=doc or None, domain=op.domain or None, metadata_props=_entries(pairs)
    )


def graph_attributes(step: Step) -> Iterator[tuple[str, Kind, list[GraphPlan]]]:
    """The name, kind and graphs of each attribute that holds subgraphs."""
    for name, members in groupby(step.graphs, list_name):
        graphs = [step.graphs[member] for member in members]
        yield name, GRAPH if name in step.graphs else GRAPHS, graphs


def graph_tail(graph: GraphPlan) -> onnx.GraphProto:
    """The fields that come after a graph's initializers."""
    own, of_values, annotations, foreign_types = graph.notes
    tail = onnx.GraphProto(doc_string=own.doc or None, metadata_props=_entries(own.metadata))
    for field, declarations in (
        (tail.input, graph.inputs),
        (tail.output, graph.outputs),
        (tail.value_info, graph.value_infos),
    ):
        for name, typ in declarations:
            shown = visible(typ)
            info = field.add(name=name, type=None if shown is None else to_proto(shown))
            if shown is None and name in foreign_types:
                info.type.MergeFromString(foreign_types[name])
            if (description := of_values.get(name)) is not None:
                if description.doc:
                    info.doc_string = description.doc
                info.metadata_props.extend(_entries(description.metadata))
    for tensor, parameters, _ in annotations:
        tail.quantization_annotation.add(
            tensor_name=tensor, quant_parameter_tensor_names=_entries(parameters)
        )
    return tail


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
        fill_nodes(proto, function.body.steps, source_lines)
    return model


def _fill_graph(proto: onnx.GraphProto, graph: GraphPlan, source_lines: bool) -> None:
    proto.name = graph.name
    fill_nodes(proto, graph.steps, source_lines)
    for name, data in graph.initializers:
        data.fill(proto.initializer.add(name=name, doc_string=data.doc_in_file or None))
    proto.MergeFrom(graph_tail(graph))


def fill_nodes(
    owner: onnx.GraphProto | onnx.FunctionProto, steps: list[Step], source_lines: bool
) -> None:
    """Add a node for each step."""
    add_node = owner.node.add
    for step in steps:
        # Setting the fields is faster than passing them as keywords.
        node = add_node()
        if step.inputs:
            node.input.extend(step.inputs)
        node.output.extend(step.outputs)
        if step.name:
            node.name = step.name
        node.op_type = step.op_type
        for attr in step.attrs:
            if encoded := small_encoding(attr):
                # Most small attributes are written once, so a proto of their own would not pay.
                node.attribute.add().MergeFromString(encoded)
            else:
                # `append` copies too, but by serializing and parsing.
                node.attribute.add().CopyFrom(attr.proto)
        if step.graphs:
            for name, kind, graphs in graph_attributes(step):
                added = node.attribute.add(name=name, type=kind.code)
                for graph in graphs:
                    _fill_graph(
                        added.graphs.add() if kind.is_list else added.g, graph, source_lines
                    )
        if (tail := node_tail(step, source_lines)) is not None:
            node.MergeFrom(tail)
