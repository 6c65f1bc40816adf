"""Where onnxruntime differs from onnx, so that inference must say less or refuse.

Each entry gives the release of onnxruntime in which it was seen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from spoxlite._attributes.face import dtype_of
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Entry
from spoxlite._inference.checks import CHECKS, require
from spoxlite._inference.onnx_rules import ask_onnx
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import op_at
from spoxlite._types.algebra import common_shape
from spoxlite._types.dtypes import FLOAT32, INT64, STRING
from spoxlite._types.kinds import Shape
from spoxlite._types.sizes import Size

ShapeRule: TypeAlias = Callable[[Call, int, Shape | None], Shape | None]
"""Gets the call, an output's index and its shape so far, and gives a better shape."""

DISPUTED_SHAPES: RuleTable[ShapeRule] = RuleTable("drops what onnxruntime contradicts")


@DISPUTED_SHAPES.rule("AveragePool", "LpPool", "MaxPool", before=22)
def _last_window(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 leaves out a last window that starts in the padding, as onnx does from version 22."""
    newer = op_at(call.op.name, 22)
    if newer is None or not call.attr("ceil_mode"):
        return shape
    (newer_type,) = ask_onnx(Call(newer, call.infos, call.attrs, 1))
    return common_shape(shape, newer_type.unwrap_tensor().shape) if newer_type else shape


@DISPUTED_SHAPES.rule("Squeeze")
def _empty_axes(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """For an empty list of axes, onnx squeezes nothing and 1.32 every axis of length one."""
    if call.entries("axes") == () and 1 in (call.shape(0) or ()):
        return None
    return shape


@DISPUTED_SHAPES.rule("Range")
def _rounded_count(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 rounds the count of a float Range unlike onnx, unless every step is exact."""
    if call.dtype(0).kind == "i":
        return shape
    bounds = [call.entries(position) or (None,) for position in range(3)]
    return shape if all(_is_exact_float(bound[0]) for bound in bounds) else (None,)


def _is_exact_float(entry: Entry) -> bool:
    return isinstance(entry, float) and (entry * 256).is_integer() and abs(entry) < 2**15


@CHECKS.rule("LabelEncoder", domain=ML, since=4)
def _ignored_default(call: Call) -> None:
    """1.32 reads default_float and default_int64 only for values of exactly those dtypes."""
    if not call.has("values_tensor") or call.has("default_tensor"):
        return
    dtype = dtype_of(call.attrs["values_tensor"])
    if dtype not in (FLOAT32, INT64, STRING):
        name = "default_float" if dtype.kind == "f" else "default_int64"
        is_unset = call.attr(name) == call.op.signature.defaults[name]
        require(is_unset, f"runtimes ignore {name} for values of {dtype}; give default_tensor")


def is_disputed_slice(length: int, start: int, end: int, step: int) -> bool:
    """Going backwards, 1.32 reads two kinds of bound unlike Python and onnx's reference.

    It clamps a start before the first entry to that entry, and takes the largest int
    for "to the beginning".
    """
    return step < 0 and (start < -length or end in (2**31 - 1, 2**63 - 1))


def survives_floats(numbers: Iterable[Size]) -> bool:
    """1.32 computes integer reductions and fmod in floating point, which is exact for these."""
    return all(not isinstance(number, int) or abs(number) < 2**24 for number in numbers)


def stacked_after_no_steps(shape: Shape) -> Shape:
    """After a Loop of no steps, 1.32 gives each named dimension of a scan output the length 0."""
    return tuple(dim if isinstance(dim, int) else None for dim in shape)
