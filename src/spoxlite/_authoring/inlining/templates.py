"""A model as plain records, read once and replayed at each call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import onnx

from spoxlite._attributes.classes import Attr
from spoxlite._attributes.face import records_of
from spoxlite._authoring.inlining import snapshots
from spoxlite._authoring.inlining.loading import DataFolder
from spoxlite._authoring.making import emit
from spoxlite._graph.nodes import Value
from spoxlite._lowering.conversions.steps import RETIRED
from spoxlite._ops.domains import STANDARD_DOMAINS, domain_key, domain_name, newest_opset
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import StandardOp, op_at, plainest_op, versions_of
from spoxlite._types.kinds import Type
from spoxlite._types.protos import from_proto
from spoxlite._types.text import show
from spoxlite.errors import ModelFileError, OpsetError


class FunctionKey(NamedTuple):
    """What a node names to call a local function."""

    domain: str
    name: str
    overload: str


class NodeTemplate(NamedTuple):
    """A NodeProto, read."""

    op: Op
    overload: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Attr]
    graphs: dict[str, GraphTemplate]
    references: dict[str, str]
    """For each attribute that is a reference, the enclosing function's that it refers to."""

    @property
    def output_count(self) -> int:
        """How many outputs there are, up to the last that has a name."""
        count = len(self.outputs)
        while count > 1 and not self.outputs[count - 1]:
            count -= 1
        return max(count, 1)

    def reads(self) -> Iterator[str]:
        """The names that the node needs, itself or in its subgraphs."""
        yield from filter(None, self.inputs)
        for graph in self.graphs.values():
            yield from graph.outer_names


class GraphTemplate(NamedTuple):
    """A GraphProto or a function's body, read. Its nodes come producers first."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[NodeTemplate]
    constants: dict[str, Value]
    """Made once, so that every call shares the model's weights."""
    declared: dict[str, Type]
    outer_names: list[str]

    @property
    def parameters(self) -> list[str]:
        """The inputs that must be given. Up to IR version 3, initializers are inputs too."""
        return [name for name in self.inputs if name not in self.constants]


class FunctionTemplate(NamedTuple):
    """A FunctionProto, read."""

    body: GraphTemplate
    defaults: dict[str, Attr]


class ModelTemplate(NamedTuple):
    """A ModelProto, read."""

    graph: GraphTemplate
    functions: dict[FunctionKey, FunctionTemplate]


def read_model(model: onnx.ModelProto, folder: DataFolder) -> ModelTemplate:
    """Records that share nothing with the proto."""
    if not model.graph.output:
        raise ModelFileError("The model has no graph with outputs.")
    reader = _Reader(model.opset_import, {}, folder)
    graph = reader.graph(model.graph)
    _require_closed(graph, "The model")
    functions = {}
    for proto in model.functions:
        key = FunctionKey(domain_key(proto.domain), proto.name, proto.overload)
        functions[key] = _Reader(proto.opset_import, reader.opsets, folder).function(proto)
    return ModelTemplate(graph, functions)


def _require_closed(graph: GraphTemplate, what: str) -> None:
    if graph.outer_names:
        name = show(graph.outer_names[0])
        raise ModelFileError(f"{what} uses the value {name}, which nothing in it makes.")


class _Reader:
    def __init__(
        self,
        imports: Iterable[onnx.OperatorSetIdProto],
        outer: Mapping[str, int],
        folder: DataFolder,
    ) -> None:
        self.opsets = {**outer, **{domain_key(entry.domain): entry.version for entry in imports}}
        self._folder = folder
        for domain in STANDARD_DOMAINS:
            if self.opsets.setdefault(domain, newest_opset(domain)) > newest_opset(domain):
                raise OpsetError(
                    f"The model imports {domain_name(domain)} {self.opsets[domain]}, which is "
                    f"newer than the installed onnx {onnx.__version__}. Upgrade onnx."
                )

    def graph(self, proto: onnx.GraphProto) -> GraphTemplate:
        constants = {
            tensor.name: emit.weight(snapshots.read_tensor(tensor, self._folder), tensor.name)
            for tensor in proto.initializer
        }
        for sparse in proto.sparse_initializer:
            attr = snapshots.read_sparse(sparse, "sparse_value", self._folder)
            op = plainest_op("Constant", (), [records_of(attr).dense_type])
            constants[sparse.values.name] = emit.inferred(op, (), (attr,)).value()
        declared = {}
        for info in (*proto.value_info, *proto.output, *proto.input):
            if (typ := from_proto(info.type)) is not None:
                declared[info.name] = typ
        inputs = tuple(info.name for info in proto.input)
        outputs = tuple(info.name for info in proto.output)
        return self._body(inputs, outputs, proto.node, constants, declared)

    def function(self, proto: onnx.FunctionProto) -> FunctionTemplate:
        body = self._body(tuple(proto.input), tuple(proto.output), proto.node, {}, {})
        _require_closed(body, proto.name)
        defaults = {
            attribute.name: snapshots.read_attribute(attribute, self._folder)
            for attribute in proto.attribute_proto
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
            if node.op.is_a("Constant") and not node.references:
                attrs = tuple(node.attrs.values())
                constants[node.outputs[0]] = emit.inferred(node.op, (), attrs).value()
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
        if op is not None and op.signature.is_deprecated:
            return op_at(name, op.version - 1, domain) or op
        if op is not None:
            return op
        unknown, later_versions = Op(name, domain, opset), versions_of(name, domain)
        # onnxruntime ran some operators, such as LayerNormalization, before onnx had them.
        if later_versions and RETIRED.find(unknown) is None:
            return later_versions[0]
        return unknown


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
