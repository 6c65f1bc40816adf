"""Writing an operator out in other operators: by our own definition, or else by onnx's."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from collections.abc import Sequence as Seq

import onnx

from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import Attr
from spoxlite._attributes.face import resolved_by_name
from spoxlite._editing.cutting import Cut
from spoxlite._editing.rewriting import rewritten
from spoxlite._graph.nodes import NodeRecord, Value, infos_of
from spoxlite._graph.walk import operands, walk
from spoxlite._inference.flow_rules import truth
from spoxlite._inference.onnx_rules import known_array
from spoxlite._inference.optional_outputs import kept_outputs
from spoxlite._lowering.conversions.definitions import DEFINITIONS
from spoxlite._lowering.conversions.draft import Conversion, Draft, Refusal
from spoxlite._making.context import emit, made_at
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import StandardOp
from spoxlite._reading.parsing import read_function
from spoxlite._reading.replay import replay_function
from spoxlite._types.dtypes import FLOAT32, FLOATS
from spoxlite._types.kinds import Tensor
from spoxlite._types.protos import to_proto
from spoxlite.errors import InferenceError, ModelFileError

FAULTY_DEFINITIONS: RuleTable[Callable[[NodeRecord], bool]] = RuleTable(
    "when onnx's definition differs from the operator"
)
# It fails on a batch of one, and gives NaN for an axis of length 1.
FAULTY_DEFINITIONS.add(lambda node: True, "AffineGrid")


@FAULTY_DEFINITIONS.rule("ReduceLogSum")
def _rounds_integers_elsewhere(node: NodeRecord) -> bool:
    typ = node.outputs[0].type
    return not isinstance(typ, Tensor) or typ.dtype not in FLOATS


NEVER_WIDENED: RuleTable[bool] = RuleTable("its definition rounds at most once")
NEVER_WIDENED.add(True, "CastLike", "CenterCropPad", "DepthToSpace", "SpaceToDepth", "SequenceMap")
NEVER_WIDENED.add(True, "Clip", "GreaterOrEqual", "LessOrEqual", "Hardmax", "PRelu", "Relu")
NEVER_WIDENED.add(True, "GroupedMatMul")


def has_definition(op: Op) -> bool:
    """Whether the operator can be written in others, at least for some operands."""
    return isinstance(op, StandardOp) and (op.has_function_body or bool(DEFINITIONS.find(op)))


def expand(node: NodeRecord, keep: Seq[bool], opset: int) -> Conversion:
    """The nodes of the operator's definition, which are still to be converted to `opset`."""
    is_narrow = any(map(_is_half, node.inputs)) and not NEVER_WIDENED.find(node.op)
    if define := _in_float32 if is_narrow else DEFINITIONS.find(node.op):
        draft = Draft(node, keep, opset)
        pairs = itertools.compress(zip(define(draft), node.values(), strict=False), keep)
        results = [draft.emit.cast(new, old.dtype) if old.type else new for new, old in pairs]
    else:
        results = _as_onnx_defines(node, keep)

    nodes = walk(results, {value.node for value in operands(node)})
    if any(each.subgraphs for each in nodes):
        raise Refusal("onnx's definition of it needs a subgraph")
    used = {value.identity for each in nodes for value in operands(each)}
    used.update(value.identity for value in results)
    made = {each: kept_outputs(each, used) for each in nodes}
    remaining = iter(results)
    return Conversion(made, None, [next(remaining) if is_kept else None for is_kept in keep])


def _is_half(value: Value | None) -> bool:
    typ = value and value.type
    return isinstance(typ, Tensor) and typ.dtype.name in ("float16", "bfloat16")


def _in_float32(draft: Draft) -> Seq[Value]:
    """The same node on wider operands. A kernel rounds once, and a definition at every step."""
    emit, node = draft.emit, draft.node
    wide = tuple(emit.cast(v, FLOAT32) if v and _is_half(v) else v for v in node.inputs)
    return emit.inferred(node.op, wide, node.attrs, len(node.outputs)).values()


def _as_onnx_defines(node: NodeRecord, keep: Seq[bool]) -> list[Value]:
    is_faulty = FAULTY_DEFINITIONS.find(node.op)
    if is_faulty is not None and is_faulty(node):
        raise Refusal("onnx's definition of it gives other results")
    attrs = _attrs_with_defaults(node)
    definition, given = _definition(node, attrs, keep), {value.node for value in operands(node)}
    with made_at(node.origin):
        try:
            outputs = replay_function(read_function(definition), node.inputs, attrs)
        except (ModelFileError, InferenceError) as error:
            raise Refusal(f"onnx's definition of it cannot be read: {error}") from None
        graph = Cut({}, dict(zip(definition.output, outputs, strict=True)))
        results: list[Value] = []
        for value in rewritten(graph, _folded, ends=operands(node)):
            # Each result needs a node of its own, which can take the name of an output.
            is_taken = any(other.identity == value.identity for other in results)
            results.append(emit("Identity", value) if is_taken or value.node in given else value)
    return results


def _folded(node: NodeRecord) -> dict[int, Value]:
    """Conditions, axes and sizes that are known need not be computed."""
    if node.op.is_a("If") and (taken := truth(infos_of(node.inputs)[0])) is not None:
        return dict(enumerate(node.branch(taken).results))
    constants = {}
    for value in node.values() if node.tensor is None else ():
        if not value.info.has_floats and (array := known_array(value.info)) is not None:
            constants[value.index] = emit.constant(array)
    return constants


def _attrs_with_defaults(node: NodeRecord) -> dict[str, Attr]:
    attrs = resolved_by_name(node.attrs)
    for name, default in node.op.signature.defaults.items():
        if name not in attrs and default is not None:
            attrs[name] = attribute_of(default, name)
    return attrs


def _definition(node: NodeRecord, attrs: dict[str, Attr], keep: Seq[bool]) -> onnx.FunctionProto:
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
    function.output[:] = list(itertools.compress(function.output, keep))
    return function
