"""A SequenceMap as the Loop that defines it.

onnxruntime expands a SequenceMap, and then cannot load the model if the body holds
anything else that it expands: a local function, Mish, CastLike or another SequenceMap.
"""

from __future__ import annotations

from typing import Any

from spoxlite._authoring.making import call, constant, make_node
from spoxlite._authoring.tracing import parameter
from spoxlite._graph.nodes import FunctionOp, Info, Node, types_of
from spoxlite._graph.ops import Op, StandardOp, plainest_op
from spoxlite._graph.walk import MadeBefore, walk
from spoxlite._types.algebra import innermost
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Sequence, tensor
from spoxlite.attributes import AttrDtype


def _may_be_expanded(op: Op) -> bool:
    if isinstance(op, StandardOp):
        schema: Any = op.schema
        return bool(schema.has_function or schema.has_context_dependent_function)
    return isinstance(op, FunctionOp)


def needs_loop(node: Node) -> bool:
    (body,) = node.subgraphs
    inside = walk(body.results, MadeBefore(body.began or 0))
    is_typed = None not in types_of((*node.inputs, *node.outputs))
    return is_typed and any(_may_be_expanded(each.op) for each in inside)


def as_loop(node: Node) -> Node:
    """Uses up `node`, which must not have reached the user."""
    (body,) = node.subgraphs
    position, onward = (parameter(Info(tensor(dtype, ()))) for dtype in (INT64, BOOL))
    for placeholder, value in zip(body.parameters, node.inputs, strict=True):
        is_sequence = value is not None and isinstance(value.type, Sequence)
        element = call("SequenceAt", value, position) if is_sequence else call("Identity", value)
        # A callback runs only once, so its parameters are filled in afterwards.
        placeholder.node.op, placeholder.node.inputs = element.node.op, element.node.inputs
    collected = [parameter(info) for info in node.outputs]
    grown = [call("SequenceInsert", *pair) for pair in zip(collected, body.results, strict=True)]
    body = body._replace(parameters=(position, onward, *collected), results=(onward, *grown))
    dtypes = [innermost(typ).dtype for typ in types_of(node.outputs) if typ]
    empties = [call("SequenceEmpty", dtype=AttrDtype(dtype, "dtype")) for dtype in dtypes]
    inputs = (call("SequenceLength", node.inputs[0]), constant(True, "cond"), *empties)
    return make_node(plainest_op("Loop"), inputs, (), node.outputs, (body,))
