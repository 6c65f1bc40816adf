"""Convolutions, pools and resampling."""

from __future__ import annotations

from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import (
    becomes,
    default_attr,
    down,
    only_grew,
    reads_old_nodes,
    up,
)
from spoxlite._lowering.workarounds import nearest_resize_10
from spoxlite._types.dtypes import FLOAT32

_TRANSFORMATION = "coordinate_transformation_mode"

only_grew("Conv", "MaxUnpool", at=(11, 22))
only_grew("ConvTranspose", "DeformConv", "GridSample", "MaxRoiPool", "RoiAlign", at=(22,))
only_grew("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", at=(22,))
only_grew("AveragePool", at=(10, 11, 19))
only_grew("LpPool", at=(11, 18))
only_grew("MaxPool", at=(8, 10, 11, 12))
only_grew("DepthToSpace", at=(11, 13, 28))
only_grew("SpaceToDepth", at=(13, 28))
only_grew("NonMaxSuppression", at=(11,))
only_grew("Resize", at=(19,))

reads_old_nodes("AveragePool", at=(7,))
reads_old_nodes("Resize", at=(18,))
# The specifications differ in how they divide automatic padding, and in a last window that
# starts in the padding. onnxruntime follows the newer one in every version.
reads_old_nodes("ConvTranspose", at=(11,))
reads_old_nodes("AveragePool", "LpPool", "MaxPool", at=(22,))


# ConvTranspose


@down(11, "ConvTranspose")
def _explicit_padding_only(draft: Draft) -> None:
    is_explicit = draft.attr("auto_pad") in ("NOTSET", "VALID") and not draft.has("output_shape")
    refuse_unless(is_explicit, "it divides automatic padding differently")


# GridSample


@up(20, "GridSample")
def _modes_of_any_rank(draft: Draft) -> None:
    draft.set_attr("mode", draft.attr("mode").removeprefix("bi"))


@down(20, "GridSample")
def _modes_of_images(draft: Draft) -> None:
    # An unknown rank is left to the runtime, which refuses another or samples it rightly.
    refuse_unless({draft.rank(0), draft.rank(1)} <= {4, None}, "X must have rank 4")
    if draft.attr("mode") != "nearest":
        draft.set_attr("mode", "bi" + draft.attr("mode"))


# Pools


@up(2, "GlobalLpPool", "LpPool")
def _whole_p(draft: Draft) -> None:
    draft.set_attr("p", int(draft.attr("p")))


@down(22, "AveragePool", "LpPool", "MaxPool")
def _same_last_window(draft: Draft) -> None:
    """From version 22 on, a last window that starts in the padding does not count."""
    if not draft.attr("ceil_mode"):
        return
    kernel, shape = draft.attr("kernel_shape"), draft.shape(0)
    rank = len(kernel)
    pads = draft.attr("pads") or (0,) * 2 * rank
    strides = draft.attr("strides") or (1,) * rank
    dilations = draft.attr("dilations") or (1,) * rank
    for axis, stride in enumerate(strides):
        length = shape[axis + 2] if shape else None
        window = (kernel[axis] - 1) * dilations[axis] + 1
        # Where the last window starts, counted from the input's end, before it is rounded up.
        last_start = pads[rank + axis] - window
        rounding = stride - 1
        if isinstance(length, int):
            rounding = -(pads[axis] + length + last_start) % stride
        problem = "with ceil_mode, its last window may start in the padding"
        refuse_unless(last_start + rounding < 0, problem)


# Resize, and Upsample before it

up(10, "Upsample")(becomes("Resize", 10))


@up(7, "Upsample")
def _scales_of_all_axes(draft: Draft) -> None:
    height, width = draft.pop_attr("height_scale"), draft.pop_attr("width_scale")
    draft.set_attr("scales", [1.0, 1.0, height, width])
    draft.set_attr("mode", draft.attr("mode").replace("bilinear", "linear"))


@up(9, "Upsample")
def _scales_to_input(draft: Draft) -> None:
    draft.attr_to_input("scales", 1, FLOAT32)


@up(11, "Resize")
def _state_the_old_sampling(draft: Draft) -> None:
    x, scales, rounding = draft.input(0), draft.input(1), "floor"
    if draft.attr("mode") == "nearest":
        x, scales, rounding = nearest_resize_10(draft.emit, x, scales)
    draft.set_attr(_TRANSFORMATION, "asymmetric")
    draft.set_attr("nearest_mode", rounding)
    draft.set_inputs([x, draft.emit.constant([], FLOAT32), scales])


@up(13, "Resize")
def _leave_out_empty_inputs(draft: Draft) -> None:
    for position in (1, 2):
        if draft.shape(position) == (0,):
            draft.set_input(position, None)
    if draft.attr(_TRANSFORMATION) == "tf_half_pixel_for_nn":
        # Its coordinates are those of half_pixel, plus a half.
        shifted = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}
        if draft.attr("mode") == "nearest" and draft.attr("nearest_mode") in shifted:
            draft.set_attr(_TRANSFORMATION, "half_pixel")
            draft.set_attr("nearest_mode", shifted[draft.attr("nearest_mode")])


@down(13, "Resize")
def _fill_in_empty_inputs(draft: Draft) -> None:
    for position in (1, 2):
        if draft.info(position) is None:
            draft.set_input(position, draft.emit.constant([], FLOAT32))


@down(18, "Resize")
def _scales_for_all_axes(draft: Draft) -> None:
    if draft.has("axes") and not draft.has("roi") and not draft.has("sizes"):
        axes, scales = draft.pop_attr("axes"), draft.pop_constant(2) or ()
        draft.set_input(2, draft.for_all_axes(axes, scales, fill=1, dtype=FLOAT32))


# RoiAlign

up(16, "RoiAlign")(default_attr(_TRANSFORMATION, "output_half_pixel"))


@down(16, "RoiAlign")
def _only_output_half_pixel(draft: Draft) -> None:
    is_old = draft.pop_attr(_TRANSFORMATION) == "output_half_pixel"
    refuse_unless(is_old, "it has only the output_half_pixel transformation")
