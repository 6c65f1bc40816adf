"""`Var.value`: a constant's value, computed when it is asked for. It never feeds a shape."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spoxlite._graph.nodes import Node, Value
from spoxlite._payloads.tensors import frozen
from spoxlite._runtime import sessions
from spoxlite._runtime.evaluation import UNKNOWN, constant_value, evaluate, is_computable
from spoxlite._types.algebra import static_shape
from spoxlite.settings import ValuePropBackend


class _Task(NamedTuple):
    """A value that waits for others, and those of them that have come in."""

    value: Value
    received: list[object]


def value_of(value: Value, backend: ValuePropBackend) -> object:
    """The read-only value, or None if it is unknown."""
    if backend is ValuePropBackend.ONNXRUNTIME:
        sessions.onnxruntime()
    # A stack of our own, since a graph may be deeper than Python's.
    stack = [_Task(value, [])]
    while True:
        task = stack[-1]
        outcome = _advance(task, backend)
        if isinstance(outcome, Value):
            stack.append(_Task(outcome, []))
            continue
        result = _remember(task.value.node, task.value.index, backend, outcome)
        stack.pop()
        if not stack:
            return None if result is UNKNOWN else _detached(result)
        stack[-1].received.append(result)


def _advance(task: _Task, backend: ValuePropBackend) -> object:
    """The task's result, or the Value that it needs next."""
    value, received = task
    node = value.node
    if not received:
        if node.computed is not None and (backend, value.index) in node.computed:
            return node.computed[backend, value.index]
        if (stated := _stated_value(value, backend)) is not None:
            return stated
    elif received[-1] is UNKNOWN:
        return UNKNOWN

    if node.op.is_a("If"):
        return _advance_if(task)
    if not received and not is_computable(node):
        return UNKNOWN
    while len(received) < len(node.inputs):
        if (operand := node.inputs[len(received)]) is not None:
            return operand
        received.append(None)
    results = evaluate(node, value.index, received, backend)
    for index, result in results.items():
        _remember(node, index, backend, result)
    return results.get(value.index, UNKNOWN)


def _stated_value(value: Value, backend: ValuePropBackend) -> object:
    """The value if that takes no operands, and otherwise None."""
    node, info = value.node, value.info
    if node.tensor is not None:
        return node.tensor.array()
    if node.op.is_a("Constant"):
        return constant_value(node)
    if backend is ValuePropBackend.NONE:
        return UNKNOWN
    if info.constant is not None and not info.has_floats and info.type is not None:
        return frozen(np.array(info.constant, value.dtype)).reshape(static_shape(info.type) or ())
    return None


def _advance_if(task: _Task) -> object:
    """Only the branch that is taken need have a value."""
    node = task.value.node
    match task.received:
        case []:
            return node.inputs[0]
        case [np.ndarray() as condition] if condition.size == 1:
            name = "then_branch" if condition.item() else "else_branch"
            (branch,) = (subgraph for subgraph in node.subgraphs if subgraph.name == name)
            return branch.results[task.value.index]
        case [_, result]:
            return result
    return UNKNOWN


def _remember(node: Node, index: int, backend: ValuePropBackend, result: object) -> object:
    """Of two threads that compute one value, both get the first one's."""
    if node.computed is None:
        node.computed = {}
    return node.computed.setdefault((backend, index), result)


def _detached(result: object) -> object:
    """Lists and dicts are copied, so that the caller cannot change what is remembered."""
    if isinstance(result, list):
        return [_detached(item) for item in result]
    return dict(result) if isinstance(result, dict) else result
