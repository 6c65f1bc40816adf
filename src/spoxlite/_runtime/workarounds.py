"""Faults and gaps of onnxruntime, and the nodes that later layers write to avoid them.

Each entry gives the release of onnxruntime in which it was seen. The layers before this
one keep theirs in a `workarounds.py` of their own.
"""

from __future__ import annotations

import numpy as np

from spoxlite._attributes.classes import Attr, AttrString
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import FunctionOp, Node, Value, types_of
from spoxlite._graph.walk import MadeBefore, walk
from spoxlite._inference.emitting import Emitter
from spoxlite._ops.operators import PARAMETER, Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import StandardOp, plainest_op
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.tensors import held
from spoxlite._types.algebra import innermost, shape_within
from spoxlite._types.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT64, STRING, Array, DType
from spoxlite._types.kinds import Sequence, Tensor, tensor

# What it loads

OWN_DOMAINS = frozenset(["com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc"])
"""1.32 knows these, and the standard domains, even in a model that does not import them."""

OWN_STANDARD_OPERATORS: RuleTable[bool] = RuleTable("onnxruntime has it, and onnx does not")
OWN_STANDARD_OPERATORS.add(True, "SimplifiedLayerNormalization", "MemcpyFromHost", "MemcpyToHost")
OWN_STANDARD_OPERATORS.add(True, "GivenTensorFill", "GRUUnit")
OWN_STANDARD_OPERATORS.add(True, "DisentangledAttention_TRT", "EfficientNMS_TRT")
OWN_STANDARD_OPERATORS.add(True, "MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT")

TAKES_ANY_ATTRIBUTE: RuleTable[bool] = RuleTable("onnxruntime ignores attributes that it lacks")
TAKES_ANY_ATTRIBUTE.add(True, "LayerNormalization")


def is_ignored_attribute(attr: Attr) -> bool:
    """1.32 passes over tools' notes on a standard node, and reads an empty auto_pad as unset."""
    is_empty_pad = attr.name == "auto_pad" and isinstance(attr, AttrString) and attr.value == ""
    return is_empty_pad or attr.name.startswith("__")


# Slice

ENDLESS_STOP = 2**31 - 1
"""1.32 reads this end of a Slice as "to the end", whichever way the step goes."""


# Integers

NARROWEST_MATMUL = np.dtype(np.int32)
"""1.32 has no MatMul for narrower integers."""

NARROWEST_FMOD = FLOAT32
"""1.32 has no Mod for bfloat16, and rounds each step in float16."""


def safe_divisor(emit: Emitter, divisor: Value) -> Value:
    """The divisor with 1 for 0 and for -1.

    1.32 fails on an integer division by 0, and dies on the lowest integer divided by -1.
    """
    entries = divisor.info.constant
    if entries and 0 not in entries and -1 not in entries:
        return divisor
    is_unsafe = emit("Equal", divisor, 0)
    if divisor.dtype.kind == "i":
        is_unsafe = emit("Or", is_unsafe, emit("Equal", divisor, -1))
    # It has no Where for most integer types.
    correction = emit("Mul", emit.cast(is_unsafe, divisor.dtype), emit("Sub", 1, divisor))
    return emit("Add", divisor, correction)


def division_kills(dividend: Array, divisor: Array) -> bool:
    """Whether 1.32 may take the process down, dividing the lowest integer by -1.

    Release 1.23 also dies when it divides an integer by 0.
    """
    if dividend.dtype.kind in "iu" and not divisor.all():
        return True
    if dividend.dtype.kind != "i":
        return False
    return bool((dividend == np.iinfo(dividend.dtype).min).any() and (divisor == -1).any())


# Empty tensors


def may_crash_on(operand: object) -> bool:
    """On an empty tensor with several axes, 1.32 dies in Einsum, Unique and some others."""
    return isinstance(operand, np.ndarray) and operand.size == 0 and operand.ndim > 1


# Strings


def gather_loses_strings(data: Value, axis: int) -> bool:
    """The Gather of 1.32 copies only the first string of each row that it picks."""
    if not isinstance(data.type, Tensor) or data.dtype != STRING:
        return False
    last_axis = len(data.type.shape or ()) - 1
    return axis not in (-1, last_axis)


def gather_string_rows(emit: Emitter, rows: Array, index: Value) -> Value:
    """Gather each string alone, since `gather_loses_strings`."""
    positions = emit.weight(held(np.arange(rows.size).reshape(rows.shape)))
    strings = emit.weight(to_tensor(rows.ravel(), "values"))
    return emit("Gather", strings, emit("Gather", positions, index))


def safe_to_stack(emit: Emitter, value: Value) -> Value:
    """The Loop of 1.32 moves strings as it stacks them, which empties a tensor that steps share."""
    choices = {each.identity for each in value.node.inputs[1:] if each}
    is_fresh = value.node.op.is_a("Where") and len(choices) == 1
    if isinstance(value.type, Tensor) and value.dtype == STRING and not is_fresh:
        return emit("Where", True, value, value)
    return value


# Picking


def take(emit: Emitter, data: Value, index: Value) -> Value:
    """`data[index]`. The GatherElements of 1.32 is up to six times faster than its Gather."""
    if len(shape_within(data.type) or ()) != 1 or shape_within(index.type) == ():
        return emit("Gather", data, index)
    if len(shape_within(index.type) or ()) == 1:
        return emit("GatherElements", data, index)
    flat = emit("GatherElements", data, emit("Reshape", index, [-1]))
    return emit("Reshape", flat, emit("Shape", index), allowzero=1)


def select(emit: Emitter, condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Where, for any dtype, and with the sign of each zero in `chosen`."""
    dtype = chosen.dtype
    # 1.32 has no Where for bool, bfloat16 and most integers.
    bridge = encoder_dtype(dtype) or dtype
    chosen, otherwise = emit.cast(chosen, bridge), emit.cast(otherwise, bridge)
    if bridge not in FLOATS:
        return emit.cast(emit("Where", condition, chosen, otherwise), dtype)
    # It turns -0.0 into 0.0 in the first of the two, and its optimizer would undo a Not.
    return emit.cast(emit("Where", emit("Xor", condition, True), otherwise, chosen), dtype)


# LabelEncoder


def encoder_dtype(dtype: DType) -> DType | None:
    """The dtype with a LabelEncoder kernel in 1.32 that holds every value of `dtype` exactly."""
    if dtype in (STRING, FLOAT64):
        return dtype
    if dtype in FLOATS and dtype.itemsize > 1:
        return FLOAT32
    return INT64 if dtype.kind in "biu" else None


def encoder_dtypes(keys: DType, values: DType) -> tuple[DType, DType]:
    """The same for a pair. 1.32 has no kernel between float32 and float64."""
    key_dtype, value_dtype = encoder_dtype(keys), encoder_dtype(values)
    assert key_dtype is not None and value_dtype is not None
    if {key_dtype, value_dtype} == {FLOAT32, FLOAT64}:
        return FLOAT64, FLOAT64
    return key_dtype, value_dtype


# SequenceMap


def loadable_sequence_map(emit: Emitter, node: Node) -> Node:
    """The node, or the Loop that defines it. The node must not have reached the user.

    1.32 expands a SequenceMap, and then cannot load the model if the body holds anything
    else that it expands: a local function, Mish, CastLike or another SequenceMap.
    """
    (body,) = node.subgraphs
    inside = walk(body.results, MadeBefore(body.body_start))
    is_typed = None not in types_of((*node.inputs, *node.outputs))
    if is_typed and any(_may_be_expanded(each.op) for each in inside):
        return _as_loop(emit, node)
    return node


def _may_be_expanded(op: Op) -> bool:
    if isinstance(op, StandardOp):
        return op.has_function_body
    return isinstance(op, FunctionOp)


def _as_loop(emit: Emitter, node: Node) -> Node:
    def parameter(info: Info) -> Value:
        return emit.node(PARAMETER, (), (), [info]).value()

    (body,) = node.subgraphs
    position = parameter(Info(tensor(INT64, ())))
    onward = parameter(Info(tensor(BOOL, ())))
    for placeholder, operand in zip(body.parameters, node.inputs, strict=True):
        if operand is not None and isinstance(operand.type, Sequence):
            element = emit("SequenceAt", operand, position).node
        else:
            element = emit("Identity", operand).node
        # A callback runs only once, so its parameters are filled in afterwards.
        placeholder.node.op, placeholder.node.inputs = element.op, element.inputs
    collected = [parameter(info) for info in node.outputs]
    grown = [emit("SequenceInsert", *pair) for pair in zip(collected, body.results, strict=True)]
    body = body._replace(parameters=(position, onward, *collected), results=(onward, *grown))

    dtypes = [innermost(typ).dtype for typ in types_of(node.outputs) if typ]
    empties = [emit("SequenceEmpty", dtype=dtype) for dtype in dtypes]
    inputs = (emit("SequenceLength", node.inputs[0]), emit.constant(True), *empties)
    return emit.node(plainest_op("Loop"), inputs, (), node.outputs, (body,))
