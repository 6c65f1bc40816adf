"""The types of the commonest operators, since a question to onnx costs more than the whole node.

Each rule gives what onnx gives. For a call that is wrong or unusual it gives None, and onnx is
asked after all, so the errors are onnx's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce, wraps
from typing import TypeAlias

from spoxlite._graph.calls import Call
from spoxlite._inference.broadcasting import broadcast
from spoxlite._inference.type_rules import TYPES, TypesRule
from spoxlite._ops.standard import REDUCTIONS
from spoxlite._types.dtypes import BOOL, DTYPE_OF_CODE, INT64, DType
from spoxlite._types.kinds import Dim, Shape, Tensor, Type, tensor
from spoxlite._types.protos import schema_name
from spoxlite.errors import InferenceError

_ShapeRule: TypeAlias = Callable[..., Iterable[Dim] | None]
"""Gets the call and the shape of each operand that it has."""


def _shapes(call: Call) -> list[Shape] | None:
    """Those of the operands that are given, if all are tensors of known rank."""
    shapes = []
    for info in call.infos:
        if info is not None:
            if type(info.type) is not Tensor or (shape := info.type.shape) is None:
                return None
            shapes.append(shape)
    return shapes


def _shape_rule(
    *names: str, since: int = 1, dtype: DType | int = 0
) -> Callable[[_ShapeRule], TypesRule]:
    """Register the shape of the only output. `dtype` is its own, or the operand that has it."""

    def register(shape_of: _ShapeRule) -> TypesRule:
        @wraps(shape_of)
        def rule(call: Call) -> list[Type] | None:
            shapes = _shapes(call)
            if shapes is None or (shape := shape_of(call, *shapes)) is None:
                return None
            return [tensor(call.dtype(dtype) if isinstance(dtype, int) else dtype, shape)]

        return TYPES.rule(*names, since=since)(rule)

    return register


def _from_the_front(axes: Iterable[int] | None, rank: int) -> set[int] | None:
    """The axes, if they are known, in range and distinct."""
    listed = list(axes or ())
    counted = {axis % rank for axis in listed if -rank <= axis < rank}
    return counted if listed and len(counted) == len(listed) else None


# Elementwise


@TYPES.rule("Abs", "Ceil", "Clip", "Cos", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", since=6)
@TYPES.rule("LeakyRelu", "Log", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sin", "Sqrt", since=6)
@TYPES.rule("Tanh", since=6)
@TYPES.rule("Identity", "Not")
def _as_first_operand(call: Call) -> list[Type] | None:
    typ = call.type(0)
    return [typ] if type(typ) is Tensor else None


@TYPES.rule("Cast", since=6)
def _cast(call: Call) -> list[Type] | None:
    dtype = DTYPE_OF_CODE.get(call.attr("to"))
    typ = None if dtype is None else tensor(dtype, call.shape(0))
    return [typ] if typ and schema_name(typ) in call.op.signature.outputs[0].allowed else None


def _broadcast_all(call: Call, *shapes: Shape) -> Shape | None:
    try:
        return reduce(broadcast, shapes)
    except InferenceError:
        return None


_shape_rule("Add", "Div", "Mul", "Pow", "Sub", since=7)(_broadcast_all)
_shape_rule("Max", "Min", "Sum", since=8)(_broadcast_all)
_shape_rule("And", "Equal", "Greater", "Less", "Or", since=7, dtype=BOOL)(_broadcast_all)
_shape_rule("GreaterOrEqual", "LessOrEqual", dtype=BOOL)(_broadcast_all)
_shape_rule("Where", dtype=1)(_broadcast_all)


# Layers


@_shape_rule("LogSoftmax", "Softmax", since=11)
def _softmax(call: Call, data: Shape) -> Shape | None:
    return data if -len(data) <= call.attr("axis") < len(data) else None


@_shape_rule("MatMul")
def _matmul(call: Call, a: Shape, b: Shape) -> Shape | None:
    """A check has compared the inner lengths."""
    if len(a) < 2 or len(b) < 2 or (batch := _broadcast_all(call, a[:-2], b[:-2])) is None:
        return None
    # Where the batches have different names, ours may say more than onnx's.
    is_plain = len(b) == 2 or a[:-2] == b[:-2]
    return (*batch, a[-2], b[-1]) if is_plain else None


@_shape_rule("Gemm", since=7)
def _gemm(call: Call, a: Shape, b: Shape, *bias: Shape) -> Shape | None:
    if len(a) != 2 or len(b) != 2:
        return None
    return a[1 if call.attr("transA") else 0], b[0 if call.attr("transB") else 1]


@_shape_rule(*REDUCTIONS, "ReduceSum", since=11)
def _reduction(call: Call, data: Shape, *_: Shape) -> list[Dim] | None:
    if (axes := _from_the_front(call.ints("axes"), len(data))) is None:
        return None
    if call.attr("keepdims") == 1:
        return [1 if axis in axes else dim for axis, dim in enumerate(data)]
    kept = [dim for axis, dim in enumerate(data) if axis not in axes]
    return kept if call.attr("keepdims") == 0 else None


# Moving entries about


@_shape_rule("Transpose")
def _transpose(call: Call, data: Shape) -> Iterable[Dim]:
    """A check has seen that `perm` names each axis once."""
    perm = call.attr("perm")
    return data[::-1] if perm is None else map(data.__getitem__, perm)


@_shape_rule("Concat", since=11)
def _concat(call: Call, first: Shape, *others: Shape) -> Shape | None:
    if not -len(first) <= (axis := call.attr("axis")) < len(first):
        return None
    axis %= len(first)
    before, total, after = first[:axis], first[axis], first[axis + 1 :]
    for shape in others:
        if len(shape) != len(first) or shape[:axis] != before or shape[axis + 1 :] != after:
            return None
        length = shape[axis]
        total = total + length if isinstance(total, int) and isinstance(length, int) else None
    return None if isinstance(total, int) and total >= 2**63 else (*before, total, *after)


@_shape_rule("Gather", since=11)
def _gather(call: Call, data: Shape, indices: Shape) -> Shape:
    """A check has seen that the axis exists."""
    axis = call.attr("axis") % len(data)
    return (*data[:axis], *indices, *data[axis + 1 :])


@_shape_rule("Unsqueeze", since=11)
def _unsqueeze(call: Call, data: Shape, *listed: Shape) -> list[Dim] | None:
    given = call.ints("axes") or ()
    rank, dims = len(data) + len(given), iter(data)
    if (axes := _from_the_front(given, rank)) is None or any(len(each) != 1 for each in listed):
        return None
    return [1 if axis in axes else next(dims) for axis in range(rank)]


@_shape_rule("Squeeze", since=11)
def _squeeze(call: Call, data: Shape, *_: Shape) -> list[Dim] | None:
    axes = _from_the_front(call.ints("axes"), len(data))
    if axes is None or any(data[axis] != 1 for axis in axes):
        return None
    return [dim for axis, dim in enumerate(data) if axis not in axes]


@_shape_rule("Shape", dtype=INT64)
def _shape(call: Call, data: Shape) -> Shape:
    return (len(data[call.attr("start") : call.attr("end")]),)


# The rules in SHAPES work out the lengths of these, so the rank is enough here.


@_shape_rule("Reshape", since=5)
def _reshape(call: Call, data: Shape, listed: Shape) -> Shape | None:
    target = call.sizes("shape")
    return None if target is None or call.attr("allowzero") else (None,) * len(target)


@_shape_rule("Slice", since=11)
def _slice(call: Call, data: Shape, *bounds: Shape) -> Shape | None:
    starts = call.entries("starts") or ()
    axes = call.ints("axes") if call.has("axes") else range(len(starts))
    is_plain = _from_the_front(axes, len(data)) and set(bounds) == {(len(starts),)}
    return (None,) * len(data) if is_plain and 0 not in (call.entries("steps") or ()) else None
