"""Constant values, computed when they are asked for. They never feed a shape."""

from __future__ import annotations

import enum
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from spoxlite._graph.calls import resolved
from spoxlite._graph.nodes import FunctionOp, Node, Value
from spoxlite._graph.ops import ARGUMENT, PARAMETER, RANDOM, StandardOp, formal_at
from spoxlite._graph.walk import walk
from spoxlite._inference import runtime
from spoxlite._lowering.isolate import isolate
from spoxlite._output.proto import to_model
from spoxlite._payloads.tensors import frozen, text_array
from spoxlite._types.algebra import compatible, static_shape
from spoxlite._types.dtypes import STRING
from spoxlite._types.kinds import Optional, Sequence, Tensor, Type, tensor
from spoxlite.settings import ValuePropBackend


class _Mark(enum.Enum):
    # None is taken: it is the value of an empty Optional.
    UNKNOWN = enum.auto()
    PENDING = enum.auto()


_UNKNOWN, _PENDING = _Mark.UNKNOWN, _Mark.PENDING


def _given(value: Any = None) -> Any:
    return value


def _is_given(value: Any = None) -> Any:
    return frozen(np.array(value is not None))


# Backends represent optionals in ways of their own, so these never reach one.
_BY_HAND: dict[str, Callable[..., Any]] = {
    "Identity": _given,
    "Optional": _given,
    "OptionalGetElement": lambda value: _UNKNOWN if value is None else value,
    "OptionalHasElement": _is_given,
}


def value_of(value: Value, backend: ValuePropBackend) -> Any:
    """The read-only value, or None if it is unknown."""
    if backend is ValuePropBackend.ONNXRUNTIME:
        runtime.onnxruntime()
    found = _at_hand(value, backend)
    # Each generator computes one value, and yields those that it needs first.
    stack = [(value, _compute(value, backend))] if found is _PENDING else []
    found = None if stack else found
    while stack:
        wanted, steps = stack[-1]
        try:
            needed = steps.send(found)
        except StopIteration as done:
            found = _remember(wanted.node, backend, wanted.index, done.value)
            stack.pop()
            continue
        found = _at_hand(needed, backend)
        if found is _PENDING:
            stack.append((needed, _compute(needed, backend)))
            found = None
    return None if found is _UNKNOWN else _detached(found)


def _detached(value: Any) -> Any:
    """Lists and dicts are copied, so that the caller cannot change what is remembered."""
    if isinstance(value, list):
        return [_detached(item) for item in value]
    return dict(value) if isinstance(value, dict) else value


def _remember(node: Node, backend: ValuePropBackend, index: int, value: Any) -> Any:
    if node.remembered is None:
        node.remembered = {}
    return node.remembered.setdefault((backend, index), value)


def _at_hand(value: Value, backend: ValuePropBackend) -> Any:
    return (value.node.remembered or {}).get((backend, value.index), _PENDING)


def _compute(value: Value, backend: ValuePropBackend) -> Generator[Value, Any, Any]:
    node, typ = value.node, value.type
    if (data := node.tensor) is not None:
        return data.array()
    if node.is_a("Constant"):
        return _constant(node)
    if backend is ValuePropBackend.NONE or node.op in (ARGUMENT, PARAMETER):
        return _UNKNOWN
    if isinstance(typ, Tensor) and typ.dtype.kind in "biu" and value.info.constant is not None:
        return frozen(np.array(value.info.constant, typ.dtype)).reshape(static_shape(typ) or ())
    if node.is_a("If") and node.inputs[0] is not None:
        condition = yield node.inputs[0]
        if condition is _UNKNOWN or condition.size != 1:
            return _UNKNOWN
        name = "then_branch" if condition.item() else "else_branch"
        branch = next(subgraph for subgraph in node.subgraphs if subgraph.name == name)
        return (yield branch.results[value.index])
    if not _is_computable(node):
        return _UNKNOWN
    operands = []
    for operand in node.inputs:
        operands.append(None if operand is None else (yield operand))
        if operands[-1] is _UNKNOWN:
            return _UNKNOWN
    if node.op.name in _BY_HAND and isinstance(node.op, StandardOp):
        return _BY_HAND[node.op.name](*operands)
    if _must_not_run(node, operands):
        return _UNKNOWN
    return _evaluate(value, operands, backend)


def _constant(node: Node) -> Any:
    attr, typ = next(iter(resolved(node.attrs).values()), None), node.outputs[0].type
    if attr is None or not isinstance(typ, Tensor):
        return _UNKNOWN
    if attr.name != "sparse_value":
        return _conformed(np.array(attr.value, object if typ.dtype == STRING else None), typ)
    from onnx.numpy_helper import to_array

    dense = np.full(
        attr.value.dims, "" if typ.dtype == STRING else 0, to_array(attr.value.values).dtype
    )
    indices = to_array(attr.value.indices)
    flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)
    dense.flat[flat] = to_array(attr.value.values)
    return _conformed(dense, typ)


def _is_computable(node: Node) -> bool:
    """A loop may never end, and a custom operator may do anything."""
    if not isinstance(node.op, FunctionOp):
        return isinstance(node.op, StandardOp) and not node.subgraphs and node.op.name not in RANDOM
    parameters = {parameter.node for parameter in node.op.body.parameters}
    return all(
        inner.is_a("If") or (_is_computable(inner) and not _may_train(inner))
        for inner in walk(node.op.body.results, parameters)
    )


def _may_train(node: Node) -> bool:
    return node.is_a("Dropout") and len(node.inputs) > 2 and node.inputs[2] is not None


def _must_not_run(node: Node, operands: list[Any]) -> bool:
    if _may_train(node):
        return bool(operands[2].any())
    if (node.is_a("Div") or node.is_a("Mod")) and operands[0].dtype.kind == "i":
        # The lowest integer divided by -1 kills the process in onnxruntime.
        lowest = np.iinfo(operands[0].dtype).min
        return bool((operands[0] == lowest).any() and (operands[1] == -1).any())
    return False


def _evaluate(value: Value, operands: list[Any], backend: ValuePropBackend) -> Any:
    """Run the node, and remember the other outputs that it always gives."""
    node = value.node
    formals = node.op.outputs if isinstance(node.op, StandardOp) else ()
    indices = [
        index
        for index in range(len(node.outputs))
        if index == value.index or not ((formal := formal_at(formals, index)) and formal.optional)
    ]
    try:
        plan, positions = isolate(node, indices)
        feeds = {name: runtime.as_feed(operands[position]) for name, position in positions.items()}
        if backend is ValuePropBackend.ONNXRUNTIME:
            with runtime.session(plan) as session:
                results = session.run(None, feeds)
        else:
            from onnx.reference import ReferenceEvaluator  # Slow to import.

            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(to_model(plan)).run(None, feeds)
        for index, result in zip(indices, results, strict=True):
            _remember(node, backend, index, _conformed(result, node.outputs[index].type))
    except Exception:
        # Backends fail in every way on what they do not support.
        return _UNKNOWN
    return _at_hand(value, backend)


def _conformed(result: Any, typ: Type | None) -> Any:
    """A backend's result as a read-only value of `typ`. Raises if it is not one."""
    if isinstance(typ, Optional):
        return None if result is None else _conformed(result, typ.elem_type)
    if isinstance(typ, Sequence):
        return [_conformed(item, typ.elem_type) for item in result]
    if not isinstance(typ, Tensor):
        return result
    array = np.asarray(result)
    if typ.dtype == STRING:
        array = text_array(array.ravel().tolist()).reshape(array.shape)
    else:
        array = array.astype(typ.dtype)
    if not compatible(typ, tensor(typ.dtype, array.shape)):
        raise ValueError(f"The backend gave shape {array.shape} for {typ}.")
    return frozen(array)
