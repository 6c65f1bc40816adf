"""The ways in which one computation may be written: versions, defaults, axes and constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

from spoxlite._attributes import face
from spoxlite._attributes.classes import AttrRef
from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import FunctionOp, NodeRecord, Value
from spoxlite._graph.walk import PassOver, walk
from spoxlite._inference.emitting import emitter_beside
from spoxlite._lowering.conversions.convert import convert
from spoxlite._lowering.conversions.draft import Refusal
from spoxlite._ops.domains import ONNX
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.signature import UNSTATED
from spoxlite._ops.standard import REDUCTIONS, StandardOp
from spoxlite._runtime.values import value_of
from spoxlite._types.algebra import shape_within, static_shape
from spoxlite._types.dtypes import FLOATS, Array
from spoxlite._types.text import shorten
from spoxlite.settings import ValuePropBackend

NodePair: TypeAlias = tuple[NodeRecord, NodeRecord]
"""A node of the pattern and one of the graph."""
Varies: TypeAlias = Callable[[Value | None], bool]
"""Tells whether a value of the pattern depends on its parameters."""

_SYMMETRIC = ("Add", "Mul", "And", "Or", "Xor", "Equal", "Max", "Min", "Sum", "Mean")
_BITWISE = ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
_MIRRORED = {"Less": "Greater", "LessOrEqual": "GreaterOrEqual"}
_MIRRORED |= {b: a for a, b in _MIRRORED.items()}
_BROADCASTING = {*_SYMMETRIC, *_BITWISE, *_MIRRORED, "Sub", "Div", "Pow", "Mod", "Where"}
_REDUCTIONS = (*REDUCTIONS, "ReduceSum")
_WINDOWED = ("Conv", "ConvTranspose", "AveragePool", "MaxPool", "LpPool")

COMMUTATIVE: RuleTable[bool] = RuleTable("a pattern takes its operands in any order")
COMMUTATIVE.add(True, *_SYMMETRIC, *_BITWISE, since=7)
COMMUTATIVE.add(True, "Max", "Min", "Sum", "Mean", before=7)


def operand(node: NodeRecord, position: int = 0) -> Value:
    """An operand that cannot be left out."""
    return cast(Value, node.inputs[position])


# Operators


def are_one_operator(a: Op, b: Op) -> bool:
    """Whether the two are one operator, in any versions."""
    return a.is_a(b.name, b.domain) and not isinstance(b, FunctionOp)


def in_one_version(wanted: Value, found: Value) -> NodePair | None:
    """The two nodes with the older one converted up, or None if that takes other operators."""
    version = max(wanted.node.op.version, found.node.op.version)
    ours, theirs = _in_version(wanted, version), _in_version(found, version)
    return (ours, theirs) if ours and theirs else None


def _in_version(value: Value, version: int) -> NodeRecord | None:
    node = value.node
    if node.op.version == version:
        return node
    if not isinstance(node.op, StandardOp):
        return None
    try:
        conversion = convert(node, [i == value.index for i in range(len(node.outputs))], version)
    except Refusal:
        return None
    main, result = conversion.main, conversion.results[value.index]
    is_one_node = main and result and result.identity == (main, value.index)
    return main if is_one_node and main and are_one_operator(main.op, node.op) else None


RESPELLINGS: RuleTable[Callable[[NodeRecord], Value | None]] = RuleTable(
    "a pattern also finds it written with another operator"
)


def respelled(node: NodeRecord) -> Value | None:
    """The same value from another operator, for a node of a pattern."""
    if (rule := RESPELLINGS.find(node.op)) is None or node.outputs[0].type is None:
        return None
    if "respelled" not in (node.memo or ()):
        node.remember("respelled", rule(node))
    return cast(Value | None, node.remember("respelled", None))


@RESPELLINGS.rule(*_MIRRORED)
def _mirrored(node: NodeRecord) -> Value:
    return emitter_beside(node)(_MIRRORED[node.op.name], *reversed(node.inputs))


@RESPELLINGS.rule("Pow")
def _square_as_product(node: NodeRecord) -> Value | None:
    x = operand(node)
    is_square = x.dtype in FLOATS and _scalar(operand(node, 1)) == 2
    return emitter_beside(node)("Mul", x, x) if is_square else None


@RESPELLINGS.rule("Mul")
def _square_as_power(node: NodeRecord) -> Value | None:
    x, emit = operand(node), emitter_beside(node)
    is_square = x.identity == operand(node, 1).identity and x.dtype in FLOATS
    return emit("Pow", x, emit.constant(2, x.dtype)) if is_square else None


@RESPELLINGS.rule("Div")
def _quotient_as_mean(node: NodeRecord) -> Value | None:
    """`np.mean` is written as a sum over a count after a Pow."""
    total = operand(node).node
    count = _count(total) if total.op.is_a("ReduceSum") else None
    if not count or _scalar(operand(node, 1)) != count:
        return None
    call = Call.of(total)
    options = {"axes": _setting(call, "axes"), "keepdims": call.attr("keepdims")}
    return emitter_beside(node)("ReduceMean", operand(total), **options)


@RESPELLINGS.rule("ReduceMean")
def _mean_as_quotient(node: NodeRecord) -> Value | None:
    if not (count := _count(node)):
        return None
    call, emit = Call.of(node), emitter_beside(node)
    total = emit("ReduceSum", operand(node), _setting(call, "axes"), keepdims=call.attr("keepdims"))
    return emit("Div", total, emit.constant(float(count), total.dtype))


def _count(reduction: NodeRecord) -> int | None:
    """How many floats each result is made of, if that is proven."""
    call = Call.of(reduction)
    shape, axes = call.shape(0), _setting(call, "axes")
    if not shape or not isinstance(axes, tuple) or not axes or call.dtype(0) not in FLOATS:
        return None
    lengths = [shape[axis] for axis in axes]
    if not all(isinstance(length, int) for length in lengths):
        return None
    count = math.prod(cast(list[int], lengths))
    return count if count <= 2048 or call.dtype(0).itemsize > 2 else None


def _scalar(value: Value) -> float | None:
    array = _constant(value) if static_shape(value.type) == () else None
    return None if array is None else array.item()


# Settings: the attributes, and the operands that some version has as attributes


class _Unknown:
    """A setting that is computed at run time. It equals no other."""

    def __repr__(self) -> str:
        return "<not a constant>"


def setting_positions(node: NodeRecord, varies: Varies) -> dict[int, str]:
    """The operands of a pattern's node that are compared as settings, with their names."""
    formals = node.op.signature.inputs if node.op.domain == ONNX else ()
    return {
        position: formal.name
        for position, formal in enumerate(formals)
        if formal.name in ("axis", "axes", "steps")
        and not any(map(varies, node.inputs[position : position + 1]))
    }


def difference_in_settings(ours: NodeRecord, theirs: NodeRecord, varies: Varies) -> str | None:
    """How the graph's node differs from the pattern's, which is of the same version."""
    if references := [attr.name for attr in theirs.attrs if isinstance(attr, AttrRef)]:
        return f"takes {references[0]} from each call of its function"
    if _counts_outputs(ours.op) and len(ours.outputs) != len(theirs.outputs):
        return f"has {len(theirs.outputs)} outputs, and the pattern {len(ours.outputs)}"
    wanted, found = Call.of(ours), Call.of(theirs)
    for name in sorted({*wanted.attrs, *found.attrs, *setting_positions(ours, varies).values()}):
        a, b = _setting(wanted, name), _setting(found, name)
        if not _are_equal_settings(a, b):
            return f"has {name}={shorten(repr(b))}, and the pattern {shorten(repr(a))}"
    return None


def _counts_outputs(op: Op) -> bool:
    """Whether the number of outputs bears on their values, as in a Split."""
    is_variadic = any(formal.variadic for formal in op.signature.outputs)
    is_old_norm = op.is_a("BatchNormalization") and op.version < 14
    return is_variadic or is_old_norm or op.signature is UNSTATED


def _setting(call: Call, name: str) -> object:
    """A setting in one form: with its default spelled out, and axes counted from the front."""
    if name in call.attrs and face.is_large(call.attrs[name]):
        return face.identity_of(call.attrs[name])
    value = call.attr(name)
    if call.op.domain != ONNX:
        return value
    if name not in call.attrs and call.info(name) is not None:
        value = call.ints(name)
        if value is None:
            return _Unknown()
    if name == "noop_with_empty_axes" and call.ints("axes"):
        return 0
    if value is None or (value == () if isinstance(value, tuple) else False):
        value = _implied(call, name, value)
    return _from_the_front(call, value) if name in ("axis", "axes") else value


def _implied(call: Call, name: str, absent: object) -> object:
    """The defaults that a schema gives only in words."""
    op, rank = call.op.name, call.rank(0)
    if op == "Slice" and name in ("axes", "steps") and (starts := call.entries("starts")):
        return tuple(range(len(starts))) if name == "axes" else (1,) * len(starts)
    if rank is None:
        return absent
    if op in _REDUCTIONS and name == "axes":
        return () if call.attr("noop_with_empty_axes") else tuple(range(rank))
    if op == "Transpose":
        return tuple(reversed(range(rank)))
    if op in _WINDOWED and name == "kernel_shape":
        return (static_shape(call.type(1)) or ())[2:] or absent
    if op in _WINDOWED and name in ("strides", "dilations"):
        return (1,) * (rank - 2)
    if op in _WINDOWED and name == "pads":
        return (0, 0) * (rank - 2)
    return absent


def _from_the_front(call: Call, axes: Any) -> object:
    op, rank = call.op.name, call.rank(0)
    if rank is None or axes is None:
        return axes
    if op in ("Unsqueeze", "OneHot"):
        # These count the axes of their result.
        rank += len(axes) if op == "Unsqueeze" else 1
    if isinstance(axes, int):
        return axes + rank if axes < 0 else axes
    counted = [axis + rank if axis < 0 else axis for axis in axes]
    return tuple(sorted(counted) if op in (*_REDUCTIONS, "Squeeze", "Unsqueeze") else counted)


def _are_equal_settings(a: object, b: object) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        a, b = np.asarray(a), np.asarray(b)
        return (a.dtype, a.shape) == (b.dtype, b.shape) and _agree(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_are_equal_settings, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return _agree(np.array(a, np.float32), np.array(b, np.float32))
    return bool(a == b)


# Constants


def ignores_axes_of_one(wanted: Value, found: Value) -> bool:
    """Whether a constant of one element means the same in any rank, for these two results."""
    ours, theirs = shape_within(wanted.type), shape_within(found.type)
    if ours is None or theirs is None or len(ours) != len(theirs):
        return False
    return found.node.op.domain == ONNX and found.node.op.name in _BROADCASTING


def are_equal_constants(a: Value, b: Value) -> bool:
    """Whether two values of the graph are one small constant, written twice."""
    numbers = a.info.constant
    if numbers is None or (a.type, repr(numbers)) != (b.type, repr(b.info.constant)):
        return False
    return _constant(a) is not None and _constant(b) is not None


def difference_in_constants(
    wanted: Value | None, found: Value | None, may_broadcast: bool
) -> str | None:
    """How an operand of the graph differs from a constant of the pattern. None is no operand."""
    if wanted is None or found is None:
        if wanted is found:
            return None
        return "lacks an operand of the pattern" if wanted else "has more operands than the pattern"
    if wanted.identity == found.identity:
        return None
    ours, shape = _constant(wanted), static_shape(found.type)
    if ours is not None and shape is not None and math.prod(shape) != ours.size:
        return f"reads {found.type} where the pattern has a constant of shape {ours.shape}"
    theirs = None if ours is None else _constant(found)
    if ours is None or theirs is None:
        return f"reads {found.node}, which is not the constant that the pattern has"
    if may_broadcast and ours.size == theirs.size == 1:
        ours, theirs = ours.reshape(()), theirs.reshape(())
    if ours.shape == theirs.shape and _agree(ours, theirs):
        return None
    return f"reads {shorten(str(theirs))} where the pattern has {shorten(str(ours))}"


def _constant(value: Value) -> Array | None:
    """The value, if it is the same in every run and in every call of its function."""
    array = value_of(value, ValuePropBackend.REFERENCE)
    if not isinstance(array, np.ndarray):
        return None
    inside = walk([value], PassOver(lambda node: node.region is None))
    return None if any(isinstance(a, AttrRef) for node in inside for a in node.attrs) else array


def _agree(a: Array, b: Array) -> bool:
    """Equal to rounding. A whole number is exact, since `x ** 2` is defined where x < 0."""
    floats = [array.dtype for array in (a, b) if array.dtype in FLOATS]
    if not floats or "O" in (a.dtype.kind, b.dtype.kind) or "U" in (a.dtype.kind, b.dtype.kind):
        return bool(np.array_equal(a, b))
    tolerance = {8: 2.0**-50, 4: 2.0**-21, 2: 2.0**-10}.get(min(t.itemsize for t in floats), 0)
    a, b = a.astype(np.float64), b.astype(np.float64)
    is_close = np.isclose(a, b, rtol=tolerance, atol=0) & (a != np.floor(a)) & (b != np.floor(b))
    is_same = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
    return bool((is_close | is_same).all())
