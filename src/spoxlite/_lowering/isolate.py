"""The plan of a model that holds one node, to evaluate it or to try it in a runtime."""

from __future__ import annotations

from collections.abc import Iterable

from spoxlite._graph.calls import resolved
from spoxlite._graph.nodes import Node, Value
from spoxlite._graph.ops import ARGUMENT
from spoxlite._lowering.lower import lower
from spoxlite._lowering.plan import ModelPlan, Options


def isolate(node: Node, indices: Iterable[int]) -> tuple[ModelPlan, dict[str, int]]:
    """The plan that gives these outputs, and the position of each input that it must be fed.

    Constants stay in the model, since converting the node may need them.
    """
    operands: list[Value | None] = list(node.inputs)
    inputs, positions = {}, {}
    for position, value in enumerate(node.inputs):
        if value is not None and (value.node.tensor is None or value.info.known is None):
            name, argument = (
                f"input{position}",
                node.sibling(ARGUMENT, (), (), [value.info]).value(),
            )
            inputs[name], operands[position], positions[name] = argument, argument, position
    copy = node.sibling(node.op, operands, resolved(node.attrs).values(), node.outputs)
    return lower(inputs, {f"output{i}": copy.value(i) for i in indices}, Options()), positions
