"""Where onnxruntime differs from onnx, so that inference must say less or refuse.

Each entry gives the release of onnxruntime in which it was seen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from spoxlite._attributes.face import dtype_of
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Entry
from spoxlite._inference.broadcasting import broadcast
from spoxlite._inference.checks import CHECKS, require
from spoxlite._inference.onnx_rules import ask_onnx
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import op_at
from spoxlite._types import sizes
from spoxlite._types.algebra import common_shape, dims_differ, shape_within
from spoxlite._types.dtypes import FLOAT32, INT64, STRING
from spoxlite._types.kinds import Shape
from spoxlite._types.sizes import Size

ShapeRule: TypeAlias = Callable[[Call, int, Shape | None], Shape | None]
"""Gets the call, an output's index and its shape so far, and gives a better shape."""

DISPUTED_SHAPES: RuleTable[ShapeRule] = RuleTable("drops what onnxruntime contradicts")


def _unknown_at(shape: Shape | None, axes: Iterable[int]) -> Shape | None:
    if shape is None:
        return None
    dims = list(shape)
    for axis in axes:
        dims[axis] = None
    return tuple(dims)


def _as_in_version(call: Call, version: int) -> Shape | None:
    """What onnx infers for the first output of a later version of the operator."""
    later = op_at(call.op.name, version)
    assert later is not None
    (typ,) = ask_onnx(Call(later, call.infos, call.attrs, 1))
    return shape_within(typ)


@DISPUTED_SHAPES.rule("AveragePool", "LpPool", "MaxPool", before=22)
def _last_window(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 leaves out a last window that starts in the padding, as onnx does from version 22."""
    return common_shape(shape, _as_in_version(call, 22)) if call.attr("ceil_mode") else shape


@DISPUTED_SHAPES.rule("AveragePool", "LpPool", "MaxPool")
def _same_padding_ignores_dilation(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 pads for SAME as if the window were not dilated."""
    if not call.attr("auto_pad").startswith("SAME"):
        return shape
    dilations = call.attr("dilations") or ()
    return _unknown_at(shape, [axis for axis, step in enumerate(dilations, 2) if step != 1])


@DISPUTED_SHAPES.rule("AveragePool", "LpPool", "MaxPool")
def _window_past_the_input(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """Where not even one window fits, 1.32 rounds the count unlike onnx."""
    data, kernel = call.shape(0) or (), call.attr("kernel_shape")
    pads = call.attr("pads") or (0,) * 2 * len(kernel)
    dilations = call.attr("dilations") or (1,) * len(kernel)
    too_short = []
    for axis, length in enumerate(data[2:]):
        window = (kernel[axis] - 1) * dilations[axis] + 1
        if isinstance(length, int) and length + pads[axis] + pads[len(kernel) + axis] < window:
            too_short.append(2 + axis)
    is_padded_to_fit = call.attr("auto_pad").startswith("SAME")
    return shape if is_padded_to_fit else _unknown_at(shape, too_short)


@DISPUTED_SHAPES.rule("ConvTranspose")
def _transposed_padding(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """For SAME, 1.32 leaves `output_padding` out, and onnx adds it.

    For an `output_shape` that onnx does not expect, it stops halfway through the axes.
    """
    data = call.shape("X")
    if data is None or shape is None:
        return None if call.has("output_shape") else shape
    if len(shape) != len(data):
        return (data[0], *[None] * (len(data) - 1))
    if call.attr("auto_pad").startswith("SAME") and not call.has("output_shape"):
        return _unknown_at(shape, range(2, len(shape))) if _pads_unevenly(call) else shape
    return shape


def _pads_unevenly(call: Call) -> bool:
    """Whether a stride may be longer than the window, or the output is padded."""
    kernel = call.attr("kernel_shape") or (call.shape("W") or ())[2:]
    strides = call.attr("strides") or (1,) * len(kernel)
    pairs = zip(kernel, strides, strict=False)
    has_gaps = any(not isinstance(size, int) or size < stride for size, stride in pairs)
    return has_gaps or any(call.attr("output_padding") or ())


@DISPUTED_SHAPES.rule("DFT")
def _transformed_axis(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """onnx changes another axis than 1.32 by default, and none if `dft_length` is unknown."""
    if shape is None or not (call.has("dft_length") or call.attr("onesided")):
        return shape
    axis = (call.attr("axis"),) if call.op.version < 20 else call.ints("axis")
    if not axis:
        return _unknown_at(shape, range(len(shape) - 1) if call.has("axis") else (1, -2))
    is_stated = not call.has("dft_length") or call.ints("dft_length")
    return shape if is_stated else _unknown_at(shape, axis)


@DISPUTED_SHAPES.rule("Concat")
def _empty_parts_are_skipped(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 joins a placeholder such as zeros((0, 0)) to any matrix, so its 0 binds no other."""
    if shape is None or 0 not in shape:
        return shape
    parts = [call.shape(position) for position in range(len(call.infos))]
    unbound = [
        axis
        for axis, dim in enumerate(shape)
        if dim == 0 and any(part is None or part[axis] != 0 for part in parts)
    ]
    return _unknown_at(shape, unbound)


@DISPUTED_SHAPES.rule("NonZero")
def _scalar_as_vector(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 gives a scalar one index, and onnx none."""
    return (None, None) if call.rank(0) == 0 else shape


@DISPUTED_SHAPES.rule("PRelu", since=7)
def _slope_broadcasts_both_ways(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 also stretches X to fit the slope."""
    slope = call.shape("slope")
    if shape is None or slope is None:
        return None
    stretched = broadcast(shape, slope)
    if len(stretched) != len(shape):
        return (None,) * len(stretched)
    pairs = zip(shape, stretched, strict=True)
    return tuple(None if dims_differ(own, dim) else dim for own, dim in pairs)


@DISPUTED_SHAPES.rule("Resize", "Upsample")
def _scaled_in_float32(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 multiplies a length by its scale in float32, where 10 x 0.9 is 9 and not 8."""
    data, scales = call.shape(0), call.entries("scales")
    if shape is None or data is None or not scales:
        return shape
    disputed = []
    for axis, scale in zip(call.attr("axes") or range(len(data)), scales, strict=False):
        length = data[axis]
        if not isinstance(length, int) or not isinstance(scale, float):
            continue
        if np.floor(np.float32(length) * np.float32(scale)) != shape[axis]:
            disputed.append(axis)
    return _unknown_at(shape, disputed)


@DISPUTED_SHAPES.rule("SplitToSequence")
def _scalar_split(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """With a scalar for `split`, 1.32 still heeds keepdims=0 and onnx does not."""
    may_be_scalar = call.has("split") and call.rank("split") != 1
    return None if may_be_scalar and not call.attr("keepdims") else shape


@DISPUTED_SHAPES.rule("Squeeze", "Unsqueeze", before=11)
def _negative_axes(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 counts a negative axis from the back, as onnx does only from version 11."""
    return _as_in_version(call, 11)


@DISPUTED_SHAPES.rule("SVMClassifier", domain=ML)
def _one_class(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """1.32 may give a single class two scores."""
    is_scores = index == 1
    return _unknown_at(shape, [1]) if is_scores and shape and shape[1] == 1 else shape


@DISPUTED_SHAPES.rule("Squeeze")
def _empty_axes(call: Call, index: int, shape: Shape | None) -> Shape | None:
    """For an empty list of axes, onnx squeezes nothing and 1.32 every axis of length one."""
    may_squeeze = any(not dims_differ(dim, 1) for dim in call.shape(0) or ())
    return None if call.entries("axes") == () and may_squeeze else shape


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


def rest_of_empty_reshape(old: Iterable[Size], stated: Iterable[Size]) -> Size:
    """What 1.32 makes of a -1 beside a length of 0: it leaves the zeros out on both sides."""
    total = sizes.product(length for length in old if length != 0)
    return sizes.divide_exactly(total, sizes.product(length for length in stated if length != 0))


def stacked_after_no_steps(shape: Shape) -> Shape:
    """After a Loop of no steps, 1.32 gives each named dimension of a scan output the length 0."""
    return tuple(dim if isinstance(dim, int) else None for dim in shape)
