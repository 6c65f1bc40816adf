"""From a ModelProto to templates, refusing a model that is damaged."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import onnx

from spoxlite._attributes.face import is_large, records_of
from spoxlite._graph.labels import Labels, Metadata
from spoxlite._graph.nodes import Attrs, Value
from spoxlite._making.context import emit
from spoxlite._ops.domains import STANDARD_DOMAINS, domain_key, domain_name, newest_opset
from spoxlite._ops.microsoft import is_microsoft_op, microsoft_op
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import StandardOp, op_at, plainest_op, versions_of
from spoxlite._payloads.marks import CUSTOM_OPERATOR_MARK, FUNCTION_CALL_MARK
from spoxlite._reading import snapshots, validation
from spoxlite._reading.opening import DataFolder
from spoxlite._reading.retired import RETIRED
from spoxlite._reading.templates import (
    FunctionKey,
    FunctionTemplate,
    GraphTemplate,
    ModelTemplate,
    NodeTemplate,
    member_name,
)
from spoxlite._reading.workarounds import OWN_DOMAINS, is_ignored_attribute
from spoxlite._types.kinds import Type
from spoxlite._types.protos import from_proto, text_of, texts_of
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, BadValueError, ModelFileError, OpsetError

_Attributes: TypeAlias = tuple[Attrs, Mapping[str, GraphTemplate], Mapping[str, str]]
"""A node's plain attributes, its subgraphs and its references."""

# An empty dict for each node would wake the cyclic collector more often.
_NOTHING: Mapping[str, Any] = MappingProxyType({})
_MODEL_NUMBERS = itertools.count()
_NO_PARTS: _Attributes = (), _NOTHING, _NOTHING


class _Whole(NamedTuple):
    """What all parts of one model share."""

    folder: DataFolder
    functions: Mapping[FunctionKey, onnx.FunctionProto]
    called: list[FunctionKey]
    """The functions that the parts read so far call."""
    is_ours: bool
    number: int
    stray_ops: set[Op]


def read_model(model: onnx.ModelProto, folder: DataFolder) -> ModelTemplate:
    """Records that share nothing with the proto. Functions that nothing calls are left out."""
    try:
        return _read_model(model, folder)
    except (ModelFileError, OpsetError):
        raise
    except (BadTypeError, BadValueError) as error:
        raise ModelFileError(f"The model is damaged. {error}") from None


def _read_model(model: onnx.ModelProto, folder: DataFolder) -> ModelTemplate:
    if not model.graph.output:
        raise ModelFileError("The model has no graph with outputs.")
    protos = {_key(each.domain, each.name, each.overload): each for each in model.functions}
    is_ours = model.producer_name == "spoxlite"
    whole = _Whole(folder, protos, [], is_ours, next(_MODEL_NUMBERS), set())
    reader = _Reader(model.opset_import, {}, whole)
    graph = reader.graph(model.graph)
    _require_closed(graph, "The model")
    functions = {}
    for key in whole.called:
        if key not in functions:
            inner = _Reader(protos[key].opset_import, reader.opsets, whole)
            functions[key] = inner.function(protos[key])
    validation.check_functions(graph, functions)
    snapshots.check_guard(model.graph, folder)
    return ModelTemplate(graph, functions, whole.stray_ops)


def read_function(proto: onnx.FunctionProto) -> FunctionTemplate:
    """A function that stands alone, as onnx's definition of an operator does."""
    return _Reader(
        proto.opset_import, {}, _Whole(DataFolder(None), {}, [], False, 0, set())
    ).function(proto)


def _key(domain: str, name: str, overload: str) -> FunctionKey:
    return FunctionKey(domain_key(text_of(domain)), text_of(name), text_of(overload))


def _require_closed(graph: GraphTemplate, what: str) -> None:
    if graph.outer_names:
        name = show(graph.outer_names[0])
        raise ModelFileError(f"{what} uses the value {name}, which nothing in it makes.")


class _Reader:
    def __init__(
        self, imports: Iterable[onnx.OperatorSetIdProto], outer: Mapping[str, int], whole: _Whole
    ) -> None:
        self._whole = whole
        self._callees: dict[tuple[str, ...], tuple[FunctionKey, Op]] = {}
        self._sound_forms: set[Hashable] = set()
        self.opsets = dict(outer)
        for entry in imports:
            domain = domain_key(text_of(entry.domain))
            self.opsets[domain] = entry.version
        for domain in STANDARD_DOMAINS:
            if self.opsets.setdefault(domain, newest_opset(domain)) > newest_opset(domain):
                raise OpsetError(
                    f"The model imports {domain_name(domain)} {self.opsets[domain]}, which is "
                    f"newer than the installed onnx {onnx.__version__}. Upgrade onnx."
                )

    def graph(self, proto: onnx.GraphProto) -> GraphTemplate:
        folder, constants, unreadable = self._whole.folder, {}, {}
        for tensor in proto.initializer:
            name = text_of(tensor.name)
            try:
                data = snapshots.read_tensor(tensor, folder)
                constants[name] = emit.weight(data, name, self._whole.number)
            except ModelFileError as error:
                unreadable[name] = error
        for sparse in proto.sparse_initializer:
            attr = snapshots.read_sparse(sparse, "sparse_value", folder)
            op = plainest_op("Constant", (), [records_of(attr).dense_type])
            name = text_of(sparse.values.name)
            constants[name] = self._constant(op, (attr,), Labels(outputs=(name,)))
        declared = {}
        for info in (*proto.value_info, *proto.output, *proto.input):
            if (typ := from_proto(info.type)) is not None:
                declared[text_of(info.name)] = typ
        inputs = tuple(text_of(info.name) for info in proto.input)
        outputs = tuple(text_of(info.name) for info in proto.output)
        body = self._body(inputs, outputs, proto.node, constants, declared)
        for name in unreadable:
            # onnxruntime never opens a weight that nothing reads.
            if name in constants or name in inputs or name in body.outer_names:
                raise unreadable[name]
        return body._replace(title=text_of(proto.name), doc=text_of(proto.doc_string))

    def _constant(self, op: Op, attrs: Attrs, labels: Labels) -> Value:
        labels = labels._replace(model=self._whole.number)
        return replace(emit.inferred(op, (), attrs), labels=labels).value()

    def function(self, proto: onnx.FunctionProto) -> FunctionTemplate:
        inputs, outputs = texts_of(proto.input), texts_of(proto.output)
        body = self._body(inputs, outputs, proto.node, {}, {})
        _require_closed(body, f"The function {show(proto.name)}")
        defaults = [snapshots.read_attribute(a, self._whole.folder) for a in proto.attribute_proto]
        return FunctionTemplate(body, {attr.name: attr for attr in defaults})

    def _body(
        self,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        protos: Iterable[onnx.NodeProto],
        constants: dict[str, Value],
        declared: dict[str, Type],
    ) -> GraphTemplate:
        nodes, literals = [], {}
        for node in [self._node(proto) for proto in protos if proto.output]:
            if node.op.is_a("Constant"):
                # onnxruntime takes the last of the weights and Constants that share a name.
                constants.pop(node.outputs[0], None)
                literals[node.outputs[0]] = node
            else:
                nodes.append(node)
        nodes += literals.values()
        made = [name for node in nodes for name in node.outputs]
        # An initializer may be the default of an input.
        validation.check_defined_once([*inputs, *constants.keys() - set(inputs), *made])
        producers = {}
        for node in nodes:
            if node.attrs and is_large(node.attrs[0]) and node.op.is_a("Constant"):
                constants[node.outputs[0]] = self._constant(node.op, node.attrs, node.labels)
            else:
                for name in filter(None, node.outputs):
                    producers[name] = node
        needed, outer = _in_order(outputs, producers, {*inputs, *constants})
        return GraphTemplate(inputs, outputs, needed, constants, declared, outer)

    def _node(self, proto: onnx.NodeProto) -> NodeTemplate:
        key, op = self._callee(proto.domain, proto.op_type, proto.overload)
        attributes = proto.attribute
        attrs, graphs, references = self._attributes(op, attributes[:]) if attributes else _NO_PARTS
        inputs, outputs = texts_of(proto.input), texts_of(proto.output)
        doc, metadata = text_of(proto.doc_string), read_metadata(proto.metadata_props)
        own_doc = "" if doc == CUSTOM_OPERATOR_MARK else doc
        labels = Labels(text_of(proto.name), outputs, None, own_doc, metadata, True)
        node = NodeTemplate(op, key.overload, inputs, outputs, attrs, graphs, references, labels)
        if isinstance(op, StandardOp):
            return validation.checked_node(node, self._sound_forms)
        if key in self._whole.functions:
            self._whole.called.append(key)
            return node
        self._check_foreign(node, doc)
        return _with_known_signature(node)

    def _attributes(self, op: Op, protos: Iterable[onnx.AttributeProto]) -> _Attributes:
        attrs, graphs, references = {}, {}, {}
        for proto in protos:
            if proto.ref_attr_name:
                references[text_of(proto.name)] = text_of(proto.ref_attr_name)
            elif proto.type == onnx.AttributeProto.GRAPH:
                graphs[text_of(proto.name)] = self.graph(proto.g)
            elif proto.type == onnx.AttributeProto.GRAPHS and proto.graphs:
                for position, graph in enumerate(proto.graphs):
                    graphs[member_name(text_of(proto.name), position)] = self.graph(graph)
            else:
                attr = snapshots.read_attribute(proto, self._whole.folder)
                if not (isinstance(op, StandardOp) and is_ignored_attribute(attr)):
                    attrs[attr.name] = attr
        return tuple(attrs.values()), graphs or _NOTHING, references or _NOTHING

    def _callee(self, *address: str) -> tuple[FunctionKey, Op]:
        """What a domain, a name and an overload mean in this model or function."""
        if address not in self._callees:
            key = _key(*address)
            self._callees[address] = key, self._op(key.name, key.domain)
        return self._callees[address]

    def _check_foreign(self, node: NodeTemplate, doc: str) -> None:
        """An operator that is neither onnx's nor a function of the model."""
        op = node.op
        if doc == FUNCTION_CALL_MARK or (node.overload and op.domain not in OWN_DOMAINS):
            validation.refuse_node(
                node, "calls a function that is missing. The file may be cut short"
            )
        # Up to version 0.2, only the producer's name tells a custom operator from a mistake.
        if validation.looks_misspelt(op) and not (
            doc == CUSTOM_OPERATOR_MARK or self._whole.is_ours
        ):
            validation.refuse_node(node, f"is of no operator that {domain_name(op.domain)} has")
        if op.domain not in self.opsets and op.domain not in OWN_DOMAINS:
            domain = shorten(op.domain)
            validation.refuse_node(
                node, f"is of the domain {domain}, which the model does not import"
            )

    def _op(self, name: str, domain: str) -> Op:
        opset = self.opsets.get(domain, 1)
        if opset < 1 and domain in STANDARD_DOMAINS:
            raise ModelFileError(f"The model imports {domain_name(domain)} {opset}.")
        op = op_at(name, opset, domain)
        if op is not None and op.signature.is_deprecated:
            return self._stray(op_at(name, op.version - 1, domain) or op)
        if op is not None:
            return op
        unknown, later_versions = Op(name, domain, max(opset, 1)), versions_of(name, domain)
        # onnxruntime ran some operators, such as LayerNormalization, before onnx had them.
        if later_versions and RETIRED.find(unknown) is None:
            return self._stray(later_versions[0])
        return unknown

    def _stray(self, op: Op) -> Op:
        self._whole.stray_ops.add(op)
        return op


def _with_known_signature(node: NodeTemplate) -> NodeTemplate:
    """A node for another release of onnxruntime may not fit our schema, and then stays as it is."""
    op = node.op
    if node.graphs or not is_microsoft_op(op.name, op.domain, op.version):
        return node
    try:
        known = validation.checked_node(node._replace(op=microsoft_op(op.name)), set())
    except ModelFileError:
        return node
    return node if known.op.signature.outputs[-1].variadic else known


def read_metadata(entries: Seq[onnx.StringStringEntryProto]) -> Metadata:
    """The pairs of key and value."""
    return (
        tuple([(text_of(entry.key), text_of(entry.value)) for entry in entries]) if entries else ()
    )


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
                stack.append(node)
                stack += node.reads()[::-1]
    return nodes, outer
