"""A plan as the pieces of a serialized model, byte for byte what protobuf would write.

Payloads are neither parsed nor copied: small headers are framed around their blocks.
Protobuf writes fields in the order of their numbers, and so does this, but for the guard
of a data file, which ends the main graph.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby, islice

from google.protobuf.message import Message
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from spoxlite._attributes.attr_kinds import Kind
from spoxlite._attributes.classes import Attr
from spoxlite._attributes.face import pieces_of, small_encoding
from spoxlite._lowering.plan import FunctionPlan, GraphPlan, ModelPlan, Step
from spoxlite._output import proto
from spoxlite._output.external import ExternalData
from spoxlite._payloads import wire
from spoxlite._payloads.records import field_number
from spoxlite._payloads.wire import Pieces, delimited, nested, text

_BATCH = 1024


def _messages(field: int, messages: Iterable[Message]) -> bytes:
    return wire.repeated(field, [message.SerializeToString() for message in messages])


def _texts(field: int, strings: Iterable[str]) -> bytes:
    return wire.repeated(field, map(str.encode, strings))


def _is_small(step: Step) -> bool:
    return not step.graphs and all(map(small_encoding, step.attrs))


class ModelWriter:
    """Frames a plan. With `external`, large tensors go to that data file."""

    def __init__(self, plan: ModelPlan, external: ExternalData | None = None) -> None:
        self._plan = plan
        self._external = external

    def pieces(self) -> Pieces:
        """The whole model."""
        plan = self._plan
        graph, functions = self._graph(plan.graph), list(map(self._function, plan.functions))
        if self._external:
            graph += self._external.guard(plan.ir_version)
        pieces: Pieces = [
            proto.model_head(plan).SerializeToString(),
            *nested(ModelProto.GRAPH_FIELD_NUMBER, graph),
            _messages(ModelProto.OPSET_IMPORT_FIELD_NUMBER, proto.opset_imports(plan)),
            _messages(ModelProto.METADATA_PROPS_FIELD_NUMBER, proto.metadata(plan)),
        ]
        for function in functions:
            pieces += nested(ModelProto.FUNCTIONS_FIELD_NUMBER, function)
        return pieces

    def _function(self, function: FunctionPlan) -> Pieces:
        body = function.body
        return [
            text(FunctionProto.NAME_FIELD_NUMBER, function.name),
            _texts(FunctionProto.INPUT_FIELD_NUMBER, (name for name, _ in body.inputs)),
            _texts(FunctionProto.OUTPUT_FIELD_NUMBER, (name for name, _ in body.outputs)),
            _texts(FunctionProto.ATTRIBUTE_FIELD_NUMBER, function.attributes),
            *self._nodes(FunctionProto, body.steps),
            _messages(FunctionProto.OPSET_IMPORT_FIELD_NUMBER, proto.opset_imports(self._plan)),
            text(FunctionProto.DOMAIN_FIELD_NUMBER, function.domain),
        ]

    def _graph(self, graph: GraphPlan) -> Pieces:
        pieces = self._nodes(GraphProto, graph.steps)
        pieces.append(text(GraphProto.NAME_FIELD_NUMBER, graph.name))
        for name, data in graph.initializers:
            reference = self._external.place_initializer(name, data) if self._external else None
            pieces += nested(GraphProto.INITIALIZER_FIELD_NUMBER, data.pieces(name, reference))
        return [*pieces, proto.graph_tail(graph).SerializeToString()]

    def _nodes(self, owner: type[GraphProto | FunctionProto], steps: list[Step]) -> Pieces:
        """Protobuf writes the small nodes, many at a time. The others are framed."""
        pieces: Pieces = []
        for are_small, run in groupby(steps, _is_small):
            if are_small:
                while batch := list(islice(run, _BATCH)):
                    part = owner()
                    proto.fill_nodes(part, batch, self._plan.options.source_lines)
                    pieces.append(part.SerializeToString())
            else:
                for step in run:
                    pieces += nested(owner.NODE_FIELD_NUMBER, self._node(step))
        return pieces

    def _node(self, step: Step) -> Pieces:
        head = NodeProto(
            input=step.inputs, output=step.outputs, name=step.name or None, op_type=step.op_type
        )
        pieces: Pieces = [head.SerializeToString()]
        for attr in step.attrs:
            pieces += self._attribute(step, attr)
        for name, kind, graphs in proto.graph_attributes(step):
            attribute = self._graph_attribute(name, kind, graphs)
            pieces += nested(NodeProto.ATTRIBUTE_FIELD_NUMBER, attribute)
        if (tail := proto.node_tail(step, self._plan.options.source_lines)) is not None:
            pieces.append(tail.SerializeToString())
        return pieces

    def _attribute(self, step: Step, attr: Attr) -> Pieces:
        if encoded := small_encoding(attr):
            return [delimited(NodeProto.ATTRIBUTE_FIELD_NUMBER, encoded)]
        moved = self._external.place_attribute(step, attr) if self._external else None
        return nested(NodeProto.ATTRIBUTE_FIELD_NUMBER, moved or pieces_of(attr))

    def _graph_attribute(self, name: str, kind: Kind, graphs: list[GraphPlan]) -> Pieces:
        pieces: Pieces = [text(AttributeProto.NAME_FIELD_NUMBER, name)]
        for graph in graphs:
            pieces += nested(field_number(kind.field), self._graph(graph))
        return [*pieces, wire.integer(AttributeProto.TYPE_FIELD_NUMBER, kind.code)]
