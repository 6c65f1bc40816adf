"""`Var.value`: a constant's value, computed when it is asked for. It never feeds a shape."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spoxlite._graph.nodes import FunctionOp, Value, ValueId
from spoxlite._graph.walk import operands, walk
from spoxlite._payloads import wire
from spoxlite._payloads.tensors import frozen
from spoxlite._runtime import sessions
from spoxlite._runtime.evaluation import UNKNOWN, constant_value, evaluate, is_computable
from spoxlite._types.algebra import static_shape
from spoxlite.settings import ValuePropBackend

_MISSING = object()

# Functions that each call the one before twice make a few nodes stand for billions.
_MOST_INNER_CALLS = 5000


class _Memory:
    """The results in the graph, or in one call of a function.

    A large result is let go once all its users have had it. A small one stays, and in
    the graph itself it stays on its node, for the next `Var.value`.
    """

    def __init__(
        self,
        wanted: Iterable[Value],
        backend: ValuePropBackend | None,
        call_numbers: Iterator[int] | None = None,
    ) -> None:
        """`backend` is the key of results on nodes, or None in a function, whose calls share nodes.

        In a function, `call_numbers` counts the calls nested in the outermost one.
        """
        self.call_numbers = call_numbers
        self.calls: dict[tuple[object, ...], tuple[_Memory, list[object]]] = {}
        self._wanted = list(wanted)
        self._backend = backend
        self._results: dict[ValueId, object] = {}

    def recall(self, value: Value) -> object:
        """The result, or _MISSING."""
        result = self._results.get(value.identity, _MISSING)
        if result is _MISSING and self._backend is not None and value.node.memo:
            return value.node.memo.get((self._backend, value.index), _MISSING)
        return result

    def store(self, value: Value, result: object, *, for_good: bool = False) -> None:
        """Keep a result. If two threads compute one value, the first result is kept."""
        if self._backend is not None and (for_good or not _is_large(result)):
            value.node.remember((self._backend, value.index), result)
            self._results.pop(value.identity, None)
        else:
            self._results[value.identity] = result

    def hand_over(self, value: Value) -> object:
        """The result, for one of its users."""
        result = self.recall(value)
        if _is_large(result) and value.identity in self._results:
            self._users_left[value.identity] -= 1
            if self._users_left[value.identity] == 0:
                del self._results[value.identity]
        return result

    @cached_property
    def _users_left(self) -> Counter[ValueId]:
        read = [value for node in walk(self._wanted) for value in operands(node)]
        # What is wanted counts twice, so it never goes.
        return Counter(value.identity for value in read + 2 * self._wanted)


class _Task(NamedTuple):
    """A value that waits for others, and those of them that have come in."""

    value: Value
    memory: _Memory
    received: list[object]


def value_of(value: Value, backend: ValuePropBackend) -> object:
    """The read-only value, or None if it is unknown."""
    if backend is ValuePropBackend.ONNXRUNTIME:
        sessions.onnxruntime()
    memory = _Memory([value], backend)
    # A stack of our own, since a graph may be deeper than Python's.
    stack = [_Task(value, memory, [])]
    while stack:
        task = stack[-1]
        if task.memory.recall(task.value) is _MISSING:
            outcome = _advance(task, backend)
            if isinstance(outcome, _Task):
                stack.append(outcome)
                continue
            task.memory.store(task.value, outcome)
        stack.pop()
        if stack:
            stack[-1].received.append(task.memory.hand_over(task.value))
    memory.store(value, memory.recall(value), for_good=True)
    result = memory.recall(value)
    return None if result is UNKNOWN else _detached(result)


def _advance(task: _Task, backend: ValuePropBackend) -> object:
    """The task's result, or the task that it must wait for."""
    value, memory, received = task
    node = value.node
    if not received:
        if (stated := _stated_value(value, backend)) is not None:
            return stated
        if not (node.op.is_a("If") or isinstance(node.op, FunctionOp) or is_computable(node)):
            return UNKNOWN
    elif received[-1] is UNKNOWN:
        return UNKNOWN

    while len(received) < len(node.inputs):
        if (operand := node.inputs[len(received)]) is not None:
            return _Task(operand, memory, [])
        received.append(None)
    if len(received) > len(node.inputs):
        # The result of the branch, or of the function's body.
        return received[-1]
    if node.op.is_a("If"):
        return _taken_branch(task)
    if isinstance(node.op, FunctionOp):
        return _function_body(task, node.op)
    results = evaluate(node, value.index, received, backend)
    for index, result in results.items():
        memory.store(node.value(index), result)
    return results.get(value.index, UNKNOWN)


def _stated_value(value: Value, backend: ValuePropBackend) -> object:
    """The result if it is known without evaluating any operand, and otherwise None."""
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


def _taken_branch(task: _Task) -> object:
    """Only the branch that is taken need have a value."""
    (condition,) = task.received
    if not isinstance(condition, np.ndarray) or condition.size != 1:
        return UNKNOWN
    branch = task.value.node.branch(bool(condition.item()))
    return _Task(branch.results[task.value.index], task.memory, [])


def _function_body(task: _Task, op: FunctionOp) -> object:
    """Calls on the same small operands share their results."""
    key = (op, *map(id, task.received))
    if key in task.memory.calls:
        inner, _ = task.memory.calls[key]
    else:
        call_numbers = task.memory.call_numbers or itertools.count()
        if next(call_numbers) > _MOST_INNER_CALLS:
            return UNKNOWN
        inner = _Memory(op.body.results, None, call_numbers)
        for parameter, operand in zip(op.body.parameters, task.received, strict=True):
            inner.store(parameter, operand)
        if not _is_large(task.received):
            # The operands are kept, so that no other object gets their ids.
            task.memory.calls[key] = inner, list(task.received)
    return _Task(op.body.results[task.value.index], inner, [])


def _is_large(result: object) -> bool:
    if isinstance(result, list):
        return any(map(_is_large, result))
    return isinstance(result, np.ndarray) and result.nbytes > wire.LARGE


def _detached(result: object) -> object:
    """Lists and dicts are copied, so that the caller cannot change what is remembered."""
    if isinstance(result, list):
        return [_detached(item) for item in result]
    return dict(result) if isinstance(result, dict) else result
