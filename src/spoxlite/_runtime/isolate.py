"""The plan of a model that holds one node, to evaluate it or to try it in a runtime."""

from __future__ import annotations

from collections.abc import Iterable

from spoxlite._attributes.face import resolved_by_name
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._inference.emitting import emitter_beside
from spoxlite._lowering.lower import lower
from spoxlite._lowering.plan import ModelPlan, Options
from spoxlite._ops.operators import ARGUMENT
from spoxlite._runtime.workarounds import WRITES_TO_OPERANDS


def input_name(position: int) -> str:
    """What an isolated node's operand is called, if it must be fed."""
    return f"input{position}"


def isolate(node: NodeRecord, indices: Iterable[int]) -> ModelPlan:
    """The plan that gives these outputs of the node."""
    emit = emitter_beside(node)
    operands = list(node.inputs)
    inputs: dict[str, Value] = {}
    # A constant that is two of the operands would be overwritten as one and read as the other.
    feeds_all = WRITES_TO_OPERANDS.find(node.op)
    for position, value in enumerate(node.inputs):
        if value is not None and (feeds_all or not _is_small_constant(value)):
            argument = emit.node(ARGUMENT, (), (), [value.info]).value()
            operands[position] = inputs[input_name(position)] = argument
    copy = emit.node(node.op, operands, resolved_by_name(node.attrs).values(), node.outputs)
    return lower(inputs, {f"output{index}": copy.value(index) for index in indices}, Options())


def _is_small_constant(value: Value) -> bool:
    """These stay in the model, since converting the node may need them."""
    return value.node.tensor is not None and value.info.entries is not None
