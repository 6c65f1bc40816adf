"""A model as plain records, read once and replayed at each call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import onnx

from spoxlite._authoring.inlining import snapshots
from spoxlite._authoring.inlining.loading import DataFolder
from spoxlite._authoring.making import infer_node
from spoxlite._authoring.sources import weight
from spoxlite._graph.nodes import Value
from spoxlite._graph.ops import (
    ML,
    ONNX,
    Op,
    StandardOp,
    domain_key,
    domain_name,
    newest_opset,
    op_at,
    plainest_op,
    versions_of,
)
from spoxlite._types.kinds import Type
from spoxlite._types.protos import from_proto
from spoxlite._types.text import show
from spoxlite.attributes import Attr
from spoxlite.errors import ModelFileError, OpsetError

FunctionKey = tuple[str, str, str]


class NodeTemplate(NamedTuple):
    op: Op
    overload: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Attr]
    graphs: dict[str, GraphTemplate]
    # The enclosing function's attribute that each of these takes its value from.
    references: dict[str, str]

    def reads(self) -> Iterator[str]:
        yield from filter(None, self.inputs)
        for graph in self.graphs.values():
            yield from graph.outer_names


class GraphTemplate(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[NodeTemplate]
    # Made once, so that every call shares the model's weights.
    constants: dict[str, Value]
    declared: dict[str, Type]
    outer_names: list[str]


class FunctionTemplate(NamedTuple):
    body: GraphTemplate
    defaults: dict[str, Attr]


class ModelTemplate(NamedTuple):
    graph: GraphTemplate
    functions: dict[FunctionKey, FunctionTemplate]


def read_model(model: onnx.ModelProto, folder: DataFolder) -> ModelTemplate:
    if not model.graph.output:
        raise ModelFileError("The model has no graph with outputs.")
    reader = _Reader(model.opset_import, {}, folder)
    graph = reader.graph(model.graph)
    for name in graph.outer_names:
        raise ModelFileError(f"The model uses the value {show(name)}, which nothing in it makes.")
    functions = {
        (domain_key(proto.domain), proto.name, proto.overload): _Reader(
            proto.opset_import, reader.opsets, folder
        ).function(proto)
        for proto in model.functions
    }
    return ModelTemplate(graph, functions)


class _Reader:
    def __init__(
        self,
        imports: Iterable[onnx.OperatorSetIdProto],
        outer: Mapping[str, int],
        folder: DataFolder,
    ) -> None:
        self.opsets = {**outer, **{domain_key(entry.domain): entry.version for entry in imports}}
        self._folder = folder
        for domain in (ONNX, ML):
            if self.opsets.setdefault(domain, newest_opset(domain)) > newest_opset(domain):
                raise OpsetError(
                    f"The model imports {domain_name(domain)} {self.opsets[domain]}, which is "
                    f"newer than the installed onnx {onnx.__version__}. Upgrade onnx."
                )

    def graph(self, proto: onnx.GraphProto) -> GraphTemplate:
        constants = {
            tensor.name: weight(snapshots.read_tensor(tensor, self._folder), tensor.name)
            for tensor in proto.initializer
        }
        for sparse in proto.sparse_initializer:
            attr = snapshots.read_sparse(sparse, "sparse_value", self._folder)
            op = plainest_op("Constant", (), [attr._payload.dense_type])
            constants[sparse.values.name] = infer_node(op, (), (attr,), 1).value()
        infos = (*proto.value_info, *proto.output, *proto.input)
        declared = {info.name: typ for info in infos if (typ := from_proto(info.type)) is not None}
        inputs, outputs = (
            tuple(info.name for info in side) for side in (proto.input, proto.output)
        )
        return self._body(inputs, outputs, proto.node, constants, declared)

    def function(self, proto: onnx.FunctionProto) -> FunctionTemplate:
        body = self._body(tuple(proto.input), tuple(proto.output), proto.node, {}, {})
        for name in body.outer_names:
            raise ModelFileError(
                f"{proto.name} uses the value {show(name)}, which nothing in it makes."
            )
        defaults = {
            a.name: snapshots.read_attribute(a, self._folder) for a in proto.attribute_proto
        }
        return FunctionTemplate(body, defaults)

    def _body(
        self,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        protos: Iterable[onnx.NodeProto],
        constants: dict[str, Value],
        declared: dict[str, Type],
    ) -> GraphTemplate:
        producers = {}
        for node in map(self._node, protos):
            if (
                isinstance(node.op, StandardOp)
                and node.op.name == "Constant"
                and not node.references
            ):
                constants[node.outputs[0]] = infer_node(
                    node.op, (), (*node.attrs.values(),), 1
                ).value()
            else:
                producers.update(dict.fromkeys(node.outputs, node))
        nodes, outer = _in_order(outputs, producers, {*inputs, *constants})
        return GraphTemplate(inputs, outputs, nodes, constants, declared, outer)

    def _node(self, proto: onnx.NodeProto) -> NodeTemplate:
        attrs, graphs, references = {}, {}, {}
        for attribute in proto.attribute:
            if attribute.ref_attr_name:
                references[attribute.name] = attribute.ref_attr_name
            elif attribute.type == attribute.GRAPH:
                graphs[attribute.name] = self.graph(attribute.g)
            else:
                attrs[attribute.name] = snapshots.read_attribute(attribute, self._folder)
        op = self._op(proto.op_type, domain_key(proto.domain))
        if isinstance(op, StandardOp):
            # Tools leave notes of their own under such names.
            attrs = {name: attr for name, attr in attrs.items() if not name.startswith("__")}
        inputs, outputs = tuple(proto.input), tuple(proto.output)
        return NodeTemplate(op, proto.overload, inputs, outputs, attrs, graphs, references)

    def _op(self, name: str, domain: str) -> Op:
        opset = self.opsets.get(domain, 1)
        op = op_at(name, opset, domain)
        if op is None:
            # onnxruntime ran some operators, such as LayerNormalization, before onnx had them.
            is_early = name != "MeanVarianceNormalization" and versions_of(name, domain)
            return versions_of(name, domain)[0] if is_early else Op(name, domain, opset)
        return (op.schema.deprecated and op_at(name, op.version - 1, domain)) or op


def _in_order(
    outputs: Iterable[str], producers: dict[str, NodeTemplate], given: set[str]
) -> tuple[list[NodeTemplate], list[str]]:
    """The nodes that the outputs need, producers first, and the names that come from outside.

    onnxruntime loads graphs whose nodes are in any order.
    """
    nodes, outer, opened = [], [], set()
    stack: list[str | NodeTemplate] = [*reversed(list(outputs))]
    while stack:
        item = stack.pop()
        if not isinstance(item, str):
            nodes.append(item)
            given.update(item.outputs)
        elif item not in given:
            node = producers.get(item)
            if node is None:
                outer.append(item)
                given.add(item)
            elif id(node) in opened:
                raise ModelFileError(f"The value {show(item)} of the model depends on itself.")
            else:
                opened.add(id(node))
                stack += [node, *reversed(list(node.reads()))]
    return nodes, outer
