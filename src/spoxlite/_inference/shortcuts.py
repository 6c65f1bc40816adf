"""Shapes of the commonest operators, worked out without a call into onnx.

A family is an operator with its attributes and its operands' dtypes and ranks. Once one
call of a family has passed full inference, only the dimensions can differ in the next.
Where those do not plainly fit, a rule gives None and full inference has the word.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from collections.abc import Sequence as Seq
from functools import reduce
from typing import Any, TypeAlias

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Info
from spoxlite._graph.ops import StandardOp
from spoxlite._inference.shape_rules import broadcast_shapes
from spoxlite._types.algebra import dims_differ, most_exact
from spoxlite._types.kinds import Dim, Shape, Tensor, tensor
from spoxlite.errors import InferenceError

Shortcut: TypeAlias = Callable[[list[Shape]], Info | None]
# A rule gets the operands' shapes and the value of the attribute that it is listed with.
_Rule: TypeAlias = Callable[[list[Shape], Any], Seq[Dim] | None]


def _same(shapes: list[Shape], _: None) -> Shape:
    return shapes[0]


def _broadcast(shapes: list[Shape], _: None) -> Shape | None:
    try:
        return reduce(broadcast_shapes, shapes)
    except InferenceError:
        return None


def _transpose(shapes: list[Shape], perm: Seq[int] | None) -> Seq[Dim]:
    return shapes[0][::-1] if perm is None else [shapes[0][axis] for axis in perm]


def _concat(shapes: list[Shape], axis: int) -> Seq[Dim] | None:
    dims = list(shapes[0])
    for shape in shapes[1:]:
        for position, (a, b) in enumerate(zip(dims, shape, strict=True)):
            if position == axis % len(dims):
                dims[position] = a + b if isinstance(a, int) and isinstance(b, int) else None
            elif a != b:
                if dims_differ(a, b):
                    return None
                dims[position] = most_exact(a, b)
    return dims


def _matmul(shapes: list[Shape], _: None) -> Shape | None:
    a, b = shapes
    if min(len(a), len(b)) < 2 or dims_differ(a[-1], b[-2]):
        return None
    batch = _broadcast([a[:-2], b[:-2]], None)
    return None if batch is None else (*batch, a[-2], b[-1])


_LISTED: dict[str, tuple[_Rule, str]] = {
    "Abs Cast Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN "
    "LeakyRelu Log LogSoftmax Mish Neg Not Reciprocal Relu Round Selu Sigmoid Sign Sin Softmax "
    "Softplus Softsign Sqrt Tan Tanh": (_same, ""),
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub "
    "Sum Where Xor": (_broadcast, ""),
    "Concat": (_concat, "axis"),
    "MatMul": (_matmul, ""),
    "Transpose": (_transpose, "perm"),
}
RULES = {name: rule for names, rule in _LISTED.items() for name in names.split()}


def family_of(
    op: StandardOp, infos: Seq[Info | None], attr_keys: list[Any]
) -> tuple[Hashable, list[Shape]]:
    """The call's family, or None if no rule serves it; and its operands' shapes."""
    # Older versions broadcast in other ways.
    if op.name not in RULES or op.version < 9:
        return None, []
    family, shapes = [op, *attr_keys], []
    for info in infos:
        typ = None if info is None else info.type
        if info is None or not isinstance(typ, Tensor) or (shape := typ.shape) is None:
            return None, []
        # Only full inference carries entries.
        if info.known is not None and (typ.dtype.kind != "f" or op.name == "Identity"):
            return None, []
        family += (typ.dtype, len(shape))
        shapes.append(shape)
    return tuple(family), shapes


def shortcut_for(call: Call, output: Info) -> Shortcut | None:
    """The shortcut for the family of a call that passed full inference."""
    if not isinstance(output.type, Tensor):
        return None
    rule, attribute = RULES[call.op.name]
    dtype, setting = output.type.dtype, call.attr(attribute)

    def shortcut(shapes: list[Shape]) -> Info | None:
        shape = rule(shapes, setting)
        return None if shape is None else Info(tensor(dtype, shape))

    return shortcut
