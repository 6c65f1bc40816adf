"""Which of a node's optional outputs go into the model."""

from __future__ import annotations

from collections.abc import Container

from spoxlite._graph.calls import Call, resolved
from spoxlite._graph.nodes import Node, infos_of
from spoxlite._graph.ops import StandardOp, formal_at
from spoxlite.errors import BuildError


def kept_outputs(node: Node, used: Container[tuple[Node, int]]) -> list[bool]:
    op = node.op
    if len(node.outputs) == 1:
        return [True]
    if not isinstance(op, StandardOp):
        return [not info.is_absent for info in node.outputs]
    formals = (formal_at(op.outputs, index) for index in range(len(node.outputs)))
    keep = [not (f and f.optional) or (node, index) in used for index, f in enumerate(formals)]
    call = Call(op, infos_of(node.inputs), resolved(node.attrs), len(keep))
    for index, reason in impossible_outputs(call).items():
        if index < len(keep) and keep[index]:
            raise BuildError(f"{op.name} ({node.place}): {op.outputs[index].name} exists {reason}.")
    # Before version 14, having more outputs is what selects training.
    if op.name == "BatchNormalization" and (op.version < 14 or call.attr("training_mode")):
        return [index < 3 or kept for index, kept in enumerate(keep)]
    if op.name == "Attention" and len(keep) > 2:
        # The cache's keys and values go in and come out together.
        keep[1] = keep[2] = keep[1] or keep[2] or call.has("past_key")
    return keep


def impossible_outputs(call: Call) -> dict[int, str]:
    """The outputs that the function returns but this call cannot have, and when they exist."""
    op = call.op
    if op.name == "BatchNormalization" and op.version >= 14 and not call.attr("training_mode"):
        return dict.fromkeys((1, 2), "only with training_mode=1")
    if op.name == "Attention" and call.has("nonpad_kv_seqlen"):
        return dict.fromkeys((1, 2), "only without nonpad_kv_seqlen")
    return {}
