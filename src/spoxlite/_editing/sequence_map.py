"""A SequenceMap that onnxruntime can load.

Release 1.32 expands a SequenceMap, and then cannot load the model if the body holds anything
else that it expands: a local function, Mish, CastLike or another SequenceMap. Within a
function, it cannot load one whose body gives a constant either.
"""

from __future__ import annotations

from collections.abc import Sequence as Seq

from spoxlite._editing.copier import Copier
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Attrs, FunctionOp, Inputs, NodeRecord, Value, types_of
from spoxlite._graph.walk import nodes_within
from spoxlite._making.context import emit
from spoxlite._making.makers import MAKERS, make_sequence_map
from spoxlite._making.tracing import Tracer, trace_body
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import StandardOp, plainest_op
from spoxlite._types.algebra import innermost
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Sequence, tensor


@MAKERS.rule("SequenceMap")
def _loadable(op: Op, inputs: Inputs, attrs: Attrs, body: Tracer) -> NodeRecord:
    node = make_sequence_map(op, inputs, attrs, body)
    inside = nodes_within(node.subgraphs)
    is_typed = None not in types_of((*node.inputs, *node.outputs))
    gives_a_constant = any(each.node.tensor is not None for each in node.subgraphs[0].results)
    if is_typed and (gives_a_constant or any(_may_be_expanded(each.op) for each in inside)):
        return _as_loop(node, inside)
    return node


def _may_be_expanded(op: Op) -> bool:
    return op.has_function_body if isinstance(op, StandardOp) else isinstance(op, FunctionOp)


def _as_loop(node: NodeRecord, inside: Seq[NodeRecord]) -> NodeRecord:
    """The Loop that defines the SequenceMap."""
    (old,) = node.subgraphs

    def step(position: Value, onward: Value, *collected: Value) -> list[Value]:
        elements = Copier()
        for parameter, operand in zip(old.parameters, node.inputs, strict=True):
            assert operand is not None
            if isinstance(operand.type, Sequence):
                operand = emit("SequenceAt", operand, position)
            elements.copies[parameter.node] = [operand.with_info(parameter.info)]
        pairs = zip(collected, elements.copy(old.results, inside), strict=True)
        return [onward, *(emit("SequenceInsert", *pair) for pair in pairs)]

    controls = [Info(tensor(INT64, ())), Info(tensor(BOOL, ()))]
    body = trace_body(old.name, step, old.region, [*controls, *node.outputs])
    # An empty sequence holds tensors of any shape, so it may be given that of the results.
    empties = [
        emit("SequenceEmpty", dtype=innermost(info.type).dtype).with_info(info)
        for info in node.outputs
        if info.type is not None
    ]
    inputs = (emit("SequenceLength", node.inputs[0]), emit.constant(True), *empties)
    body = body._replace(height=old.height, title=old.title, doc=old.doc)
    return emit.node(plainest_op("Loop"), inputs, (), node.outputs, (body,))
