"""Writing an operator out as the function that onnx defines it by."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq

import numpy as np
import onnx

from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import Attr
from spoxlite._attributes.face import renamed, resolved_by_name
from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Node, Value, tick
from spoxlite._graph.walk import MadeBefore, operands, walk
from spoxlite._inference.emitting import emitter_beside
from spoxlite._inference.flow_rules import truth
from spoxlite._inference.optional_outputs import kept_outputs
from spoxlite._lowering.conversions.draft import Conversion, Refusal
from spoxlite._lowering.conversions.steps import REPAIRS
from spoxlite._ops.domains import ONNX, domain_key
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import StandardOp, op_at
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import FLOATS
from spoxlite._types.kinds import Tensor
from spoxlite._types.protos import to_proto

FAULTY_DEFINITIONS: RuleTable[Callable[[Node], bool]] = RuleTable(
    "when onnx's definition differs from the operator"
)
# It fails on a batch of one, and gives NaN for an axis of length 1.
FAULTY_DEFINITIONS.add(lambda node: True, "AffineGrid")


@FAULTY_DEFINITIONS.rule("Celu")
def _makes_a_vector_of_a_scalar(node: Node) -> bool:
    return not Call.of(node).rank(0)


@FAULTY_DEFINITIONS.rule("ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
def _rounds_integers_elsewhere(node: Node) -> bool:
    typ = node.outputs[0].type
    return not isinstance(typ, Tensor) or typ.dtype not in FLOATS


def expand(node: Node, keep: Seq[bool]) -> Conversion:
    """The nodes of the operator's definition, still in the opset that it is written in."""
    is_faulty = FAULTY_DEFINITIONS.find(node.op)
    if is_faulty is not None and is_faulty(node):
        raise Refusal("onnx's definition of it gives other results")
    attrs = _attrs_with_defaults(node)
    function = _definition(node, attrs, keep)
    (opset,) = (each.version for each in function.opset_import if domain_key(each.domain) == ONNX)
    body = _Body(node, attrs, opset)
    values: dict[str, Value | None] = dict.fromkeys(function.input)
    values.update(zip(function.input, node.inputs, strict=False))
    body.run(function.node, values)

    results: list[Value | None] = []
    for name, is_kept in zip(function.output, keep, strict=False):
        results.append(body.own_result(values.get(name), results) if is_kept else None)
    wanted = [result for result in results if result is not None]
    nodes = walk(wanted, MadeBefore(body.start))
    used = {value.identity for each in nodes for value in operands(each)}
    used.update(value.identity for value in wanted)
    return Conversion({each: kept_outputs(each, used) for each in nodes}, None, results)


def _attrs_with_defaults(node: Node) -> dict[str, Attr]:
    attrs = resolved_by_name(node.attrs)
    for name, default in node.op.signature.defaults.items():
        if name not in attrs and default is not None:
            attrs[name] = attribute_of(default, name)
    return attrs


def _definition(node: Node, attrs: dict[str, Attr], keep: Seq[bool]) -> onnx.FunctionProto:
    op = node.op
    assert isinstance(op, StandardOp)
    inputs = ["" if value is None else f"i{i}" for i, value in enumerate(node.inputs)]
    outputs = [f"o{index}" if is_kept else "" for index, is_kept in enumerate(keep)]
    proto = onnx.NodeProto(op_type=op.name, input=inputs, output=outputs)
    proto.attribute.extend(attr.proto for attr in attrs.values())
    types = [to_proto(value.type) if value and value.type else None for value in node.inputs]
    function = op.function_body(proto, types)
    if function is None:
        raise Refusal("onnx does not define it for these operands")
    return function


class _Body:
    """Makes the nodes of a definition, on the operands of one node."""

    def __init__(self, node: Node, attrs: dict[str, Attr], opset: int) -> None:
        self._emit = emitter_beside(node)
        self._attrs = attrs
        self._opset = opset
        self.start = tick()

    def run(self, protos: Iterable[onnx.NodeProto], values: dict[str, Value | None]) -> None:
        for proto in protos:
            inputs = tuple(values.get(name) for name in proto.input)
            graphs = {each.name: each.g for each in proto.attribute if each.HasField("g")}
            if graphs:
                results = self._taken_branch(proto.op_type, inputs[0], graphs, values)
            else:
                results = self._node(proto, inputs)
            values.update(pair for pair in zip(proto.output, results, strict=False) if pair[0])

    def own_result(self, value: Value | None, earlier: list[Value | None]) -> Value:
        """Each result needs a node of its own, which can take the name of an output."""
        if value is None:
            raise Refusal("onnx's definition of it lacks an output")
        is_taken = any(other and other.identity == value.identity for other in earlier)
        if is_taken or value.node.made_at < self.start:
            return self._emit("Identity", value)
        return value

    def _node(self, proto: onnx.NodeProto, inputs: tuple[Value | None, ...]) -> list[Value | None]:
        op = op_at(proto.op_type, self._opset)
        if op is None:
            raise Refusal(f"onnx's definition of it uses the unknown {proto.op_type}")
        attrs = {attr.name: attr for attr in map(self._attr, proto.attribute) if attr is not None}
        if (repair := REPAIRS.find(op)) is not None:
            inputs = repair(self._emit, inputs, attrs)
        node = self._emit.inferred(op, inputs, tuple(attrs.values()), len(proto.output))
        return [self._folded(value) for value in node.values()]

    def _attr(self, proto: onnx.AttributeProto) -> Attr | None:
        if proto.ref_attr_name:
            given = self._attrs.get(proto.ref_attr_name)
            return None if given is None else renamed(given, proto.name)
        value = onnx.helper.get_attribute_value(proto)
        if isinstance(value, onnx.TensorProto):
            value = onnx.numpy_helper.to_array(value)
        return attribute_of(value, proto.name)

    def _folded(self, value: Value) -> Value:
        """Axes and sizes that are known become constants, so what computed them is not needed."""
        entries, shape = value.info.constant, static_shape(value.type)
        if entries is None or shape is None or value.info.has_floats or value.node.tensor:
            return value
        return self._emit.constant(np.array(entries, value.dtype).reshape(shape))

    def _taken_branch(
        self,
        name: str,
        condition: Value | None,
        graphs: dict[str, onnx.GraphProto],
        outer: dict[str, Value | None],
    ) -> list[Value | None]:
        taken = truth(condition.info) if condition and name == "If" else None
        if taken is None:
            raise Refusal(f"onnx's definition of it needs a subgraph, for {name}")
        branch, values = graphs["then_branch" if taken else "else_branch"], dict(outer)
        self.run(branch.node, values)
        return [values[output.name] for output in branch.output]
