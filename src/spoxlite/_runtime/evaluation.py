"""Computing one node's outputs from the values of its operands."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from collections.abc import Sequence as Seq
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import NodeRecord
from spoxlite._lowering.plan import ModelPlan
from spoxlite._ops.random import RANDOM
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import StandardOp
from spoxlite._payloads.tensors import frozen, text_array
from spoxlite._runtime.isolate import input_name, isolate
from spoxlite._runtime.reference import EXACT, is_wrong, run_in_reference
from spoxlite._runtime.sessions import SessionSettings, run_plan
from spoxlite._runtime.workarounds import division_kills, is_unsafe
from spoxlite._types.algebra import compatible, static_shape
from spoxlite._types.dtypes import STRING, Array
from spoxlite._types.kinds import Optional, Sequence, Tensor, Type, tensor
from spoxlite.settings import ValuePropBackend


class Unknown(enum.Enum):
    """What stands for a value that cannot be computed. None is that of an empty Optional."""

    UNKNOWN = enum.auto()


UNKNOWN = Unknown.UNKNOWN

BY_HAND: RuleTable[Callable[..., object]] = RuleTable("computes a value without a backend")
# Backends represent optionals in ways of their own, so these never reach one.
BY_HAND.add(lambda value=None: value, "Identity", "Optional")
BY_HAND.add(lambda value: UNKNOWN if value is None else value, "OptionalGetElement")
BY_HAND.add(lambda value=None: frozen(np.array(value is not None)), "OptionalHasElement")

NO_VALUE: RuleTable[Callable[..., bool]] = RuleTable("has no one result on some operands")
NO_VALUE.add(division_kills, "Div", "Mod")


@NO_VALUE.rule("Dropout")
def _is_training(data: Array, ratio: Array | None = None, mode: Array | None = None) -> bool:
    return mode is not None and bool(mode.any())


class _Backend(NamedTuple):
    """A way to run a node, and whether it is known to fail on an output."""

    run: Callable[[ModelPlan, Mapping[str, object]], list[object]]
    fails: Callable[[Call, int, Seq[object]], bool]


# onnxruntime folds constants with its plain kernels, before it rewrites anything.
_RUNTIME = _Backend(partial(run_plan, settings=SessionSettings(optimize=False)), is_unsafe)
_REFERENCE = _Backend(run_in_reference, is_wrong)


def is_computable(node: NodeRecord) -> bool:
    """Whether the node may be evaluated. A loop may never end, and a custom operator is opaque."""
    return isinstance(node.op, StandardOp) and not node.subgraphs and not RANDOM.find(node.op)


def constant_value(node: NodeRecord) -> object:
    """The value of a Constant that has another attribute than `value`."""
    typ, attrs = node.outputs[0].type, list(Call.of(node).attrs.values())
    if not attrs or not isinstance(typ, Tensor):
        return UNKNOWN
    stated = attrs[0].value
    if isinstance(stated, onnx.SparseTensorProto):
        return _conformed(_dense(stated), typ)
    return _conformed(np.array(stated, object if typ.dtype == STRING else None), typ)


def _dense(sparse: onnx.SparseTensorProto) -> Array:
    values = onnx.numpy_helper.to_array(sparse.values)
    indices = onnx.numpy_helper.to_array(sparse.indices)
    dense = np.full(sparse.dims, "" if values.dtype.kind in "OU" else 0, values.dtype)
    if indices.ndim == 1:
        dense.flat[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return dense


def evaluate(
    node: NodeRecord, index: int, operands: Seq[object], backend: ValuePropBackend
) -> dict[int, object]:
    """Output `index`, and the others that the node always gives. Empty if that fails."""
    if (rule := BY_HAND.find(node.op)) is not None:
        return {index: rule(*operands)}
    if any(map(_has_bytes, operands)):
        return {}
    shape = static_shape(node.outputs[index].type)
    if shape is not None and 0 in shape:
        # On its way to an empty result, a backend may still make something huge.
        return {index: frozen(np.empty(shape, node.value(index).dtype))}
    is_exact = backend is ValuePropBackend.REFERENCE and EXACT.find(node.op)
    for each in (_REFERENCE, _RUNTIME) if is_exact else (_RUNTIME, _REFERENCE):
        # A backend may be missing, and fails in every way on what it does not support.
        with suppress(Exception), np.errstate(all="ignore"):
            if results := _results(each, node, index, operands):
                return results
    return {}


def _has_bytes(operand: object) -> bool:
    """Whether some string is not UTF-8. A backend that is fed one takes its `repr`."""
    if not isinstance(operand, np.ndarray) or operand.dtype != object:
        return False
    return bytes in map(type, operand.flat)


def _results(
    backend: _Backend, node: NodeRecord, index: int, operands: Seq[object]
) -> dict[int, object]:
    call, has_no_value = Call.of(node), NO_VALUE.find(node.op)
    if (has_no_value and has_no_value(*operands)) or backend.fails(call, index, operands):
        return {}
    indices = [
        each
        for each in range(len(node.outputs))
        if each == index or (_is_given(node, each) and not backend.fails(call, each, operands))
    ]
    feeds = {input_name(position): operand for position, operand in enumerate(operands)}
    pairs = zip(indices, backend.run(isolate(node, indices), feeds), strict=True)
    return {each: _conformed(result, node.outputs[each].type) for each, result in pairs}


def _is_given(node: NodeRecord, index: int) -> bool:
    formal = node.op.signature.output_at(index)
    return formal is None or not formal.optional


def _conformed(result: Any, typ: Type | None) -> object:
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
