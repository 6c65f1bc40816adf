"""Steps up to each version that changed an operator's form or meaning.

A step that is not listed changes nothing but the allowed types and the defaults.
"""

from __future__ import annotations

from collections.abc import Callable

import onnx

from spoxlite._graph.nodes import Info, Value
from spoxlite._graph.ops import REDUCTIONS, standard_op
from spoxlite._lowering.draft import HAMMING_BEFORE_29, Draft, Refusal, Rule, steps
from spoxlite._types.dtypes import BOOL, CODE_OF_DTYPE, FLOAT32, INT64
from spoxlite._types.kinds import tensor
from spoxlite.attributes import AttrInt64s


def _to_inputs(*names: str) -> Rule:
    """The attributes become the inputs after the first."""

    def rule(draft: Draft) -> None:
        for position, name in enumerate(names, 1):
            draft.attr_to_input(name, position)

    return rule


def _drop(*names: str) -> Rule:
    def rule(draft: Draft) -> None:
        for name in names:
            draft.pop_attr(name)

    return rule


def _axes_to_input(draft: Draft) -> None:
    if draft.length("axes"):
        draft.attr_to_input("axes", 1)
    draft.attrs.pop("axes", None)


def _align(draft: Draft, axis: int) -> None:
    """Line the second operand up with the first at `axis`, as NumPy's rules need."""
    rank = draft.needed_rank(1)
    if trailing := draft.needed_rank() - axis % draft.needed_rank() - rank:
        axes = draft.const(range(rank, rank + trailing))
        draft.set_input(1, draft.emit("Unsqueeze", [draft.input(1), axes], draft.unshaped(1)))


def _numpy_broadcast(draft: Draft) -> None:
    broadcast, axis = draft.pop_attr("broadcast"), draft.pop_attr("axis")
    if broadcast and axis is not None:
        _align(draft, axis)


def _slope_by_channel(draft: Draft) -> None:
    if draft.rank(1) == 1 and draft.needed_rank() > 2:
        _align(draft, 1)


def _flattened(draft: Draft, axis: int) -> None:
    """Run the operator on a matrix, and give its result the first shape again."""
    x, typ = draft.input(0), draft.type(0)
    matrix = typ and tensor(draft.dtype(0), (None, None))
    draft.set_input(0, draft.emit("Flatten", [x], matrix, axis=axis))
    draft.outputs[0] = Info(matrix)

    def restore(y: Value) -> Value:
        shape = draft.emit("Shape", [x], tensor(INT64, (None,)))
        return draft.emit("Reshape", [y, shape], typ, allowzero=int(draft.opset >= 14))

    draft.then(restore)


def _softmax(draft: Draft) -> None:
    """Before version 13 it covered every axis from `axis` on."""
    axis, rank = draft.attr("axis"), draft.rank(0)
    if axis != -1 and axis + 1 != rank:
        _flattened(draft, axis)
    draft.set_attr("axis", -1)


def _batch_norm_spatial(draft: Draft) -> None:
    if draft.pop_attr("spatial"):
        return
    for position in range(1, 5):
        inputs = [draft.input(position), draft.const([-1])]
        draft.set_input(position, draft.emit("Reshape", inputs, draft.unshaped(position)))
    _flattened(draft, 1)


def _batch_norm_training(draft: Draft) -> None:
    if any(draft.keep[3:]):
        raise Refusal("it has no saved_mean and saved_var outputs")
    if len(draft.outputs) > 1:
        draft.set_attr("training_mode", 1)
        draft.outputs = [*draft.outputs, Info(draft.type(3))][:3]
        draft.keep = [True] * 3


def _cast_by_name(draft: Draft) -> None:
    draft.set_attr("to", int(onnx.TensorProto.DataType.Value(draft.attr("to").upper())))


def _typed_inputs(**positions: int) -> Rule:
    """The attributes become scalars of the first input's dtype."""

    def rule(draft: Draft) -> None:
        for name, position in positions.items():
            if draft.type(0) is not None:
                draft.attr_to_input(name, position, draft.dtype(0))
            elif name in draft.attrs:
                inputs = [draft.const(draft.pop_attr(name), FLOAT32), draft.input(0)]
                draft.set_input(position, draft.emit("CastLike", inputs, None))

    return rule


def _pad(draft: Draft) -> None:
    draft.attr_to_input("pads", 1)
    _typed_inputs(value=2)(draft)


def _bool_mask(draft: Draft) -> None:
    if draft.count > 1 and draft.keep[1]:
        old, code = draft.outputs[1].type, CODE_OF_DTYPE[draft.dtype(0)]
        draft.outputs[1] = Info(tensor(BOOL, None))
        draft.then(lambda mask: draft.emit("Cast", [mask], old, to=code), output=1)


def _renamed(name: str, version: int) -> Rule:
    def rule(draft: Draft) -> None:
        draft.op = standard_op(name, version)

    return rule


def _upsample_scales(draft: Draft) -> None:
    draft.set_attr(
        "scales", [1.0, 1.0, draft.pop_attr("height_scale"), draft.pop_attr("width_scale")]
    )
    draft.set_attr("mode", draft.attr("mode").replace("bilinear", "linear"))


def _resize(draft: Draft) -> None:
    """Version 10 rounds down on an axis that grows, and up on one that shrinks."""
    x, scales, known = draft.input(0), draft.input(1), draft.constant(1)
    legacy = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if draft.attr("mode") == "nearest" and (known is None or min(known) < 1):
        if known is None or max(known) > 1:
            one = draft.const(1, FLOAT32)
            growth = draft.emit("Max", [scales, one], scales.type)
            x = draft.emit("Resize", [x, None, growth], draft.unshaped(), **legacy)
            scales = draft.emit("Min", [scales, one], scales.type)
        legacy["nearest_mode"] = "ceil"
    for name, value in legacy.items():
        draft.set_attr(name, value)
    draft.set_inputs([x, draft.const([], FLOAT32), scales])


def _resize_optional_inputs(draft: Draft) -> None:
    for position in (1, 2):
        if draft.shape(position) == (0,):
            draft.set_input(position, None)
    mode = "coordinate_transformation_mode"
    if draft.attr(mode) == "tf_half_pixel_for_nn":
        # Its coordinates are those of half_pixel, plus a half.
        shifted = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}
        if draft.attr("mode") == "nearest" and draft.attr("nearest_mode") in shifted:
            draft.set_attr(mode, "half_pixel")
            draft.set_attr("nearest_mode", shifted[draft.attr("nearest_mode")])


def _set_if_absent(name: str, value: Callable[[Draft], object]) -> Rule:
    def rule(draft: Draft) -> None:
        if name not in draft.attrs and (chosen := value(draft)) is not None:
            draft.set_attr(name, chosen)

    return rule


def _grid_sample_modes(draft: Draft) -> None:
    draft.set_attr("mode", draft.attr("mode").removeprefix("bi"))


def _hamming(draft: Draft) -> None:
    for name, coefficient in HAMMING_BEFORE_29.items():
        draft.set_attr(name, coefficient)


def _group_norm_by_channel(draft: Draft) -> None:
    """Version 18 has one scale and bias for each group, and 21 one for each channel."""
    vector = tensor(INT64, (None,))
    shape = draft.emit("Shape", [draft.input(0)], vector)
    channels = draft.emit("Gather", [shape, draft.const([1])], vector)
    repeats = draft.emit("Div", [channels, draft.const([draft.attr("num_groups")])], vector)
    grid = draft.emit("Concat", [draft.const([1]), repeats], vector, axis=0)
    for position in (1, 2):
        typ = draft.unshaped(position)
        column = draft.emit("Unsqueeze", [draft.input(position), draft.const([1])], typ)
        tiled = draft.emit("Expand", [column, grid], typ)
        draft.set_input(position, draft.emit("Reshape", [tiled, channels], typ))


def _classes_to_table(draft: Draft) -> None:
    classes = draft.attrs.pop("classes_strings")
    texts, codes = ("values", "keys") if draft.dtype(0) == INT64 else ("keys", "values")
    for attr in (
        classes._named(f"{texts}_strings"),
        AttrInt64s(range(classes._payload.count), f"{codes}_int64s"),
    ):
        draft.attrs[attr.name] = attr


def _nan_keys_never_match(draft: Draft) -> None:
    keys = draft.attrs.get("keys_floats")
    if keys is None or not keys._payload.has_nan:
        return
    x, typ = draft.input(0), draft.outputs[0].type
    assert typ is not None
    kind = next(k for k in ("float", "int64", "string") if f"values_{k}s" in draft.attrs)
    default = draft.const(draft.attr(f"default_{kind}"), typ.unwrap_tensor().dtype)
    is_nan = draft.emit("IsNaN", [x], tensor(BOOL, None))
    draft.then(lambda y: draft.emit("Where", [is_nan, default, y], typ))


UPGRADES = steps(
    {
        "Add And Div Equal Greater Less Mul Or Pow Sub Xor 7": _numpy_broadcast,
        "BatchNormalization Dropout 7": _drop("is_test"),
        "BatchNormalization 9": _batch_norm_spatial,
        "BatchNormalization 14": _batch_norm_training,
        "Cast 6": _cast_by_name,
        "Clip 11": _typed_inputs(min=1, max=2),
        "Concat 4": _set_if_absent("axis", lambda draft: 1),
        "DFT 20": lambda draft: draft.set_input(2, draft.const(draft.pop_attr("axis"))),
        "Dropout 10": _bool_mask,
        "Dropout 12": lambda draft: draft.attr_to_input("ratio", 1, FLOAT32),
        "Gemm 7": _drop("broadcast"),
        "GlobalLpPool LpPool 2": lambda draft: draft.set_attr("p", int(draft.attr("p"))),
        "GridSample 20": _grid_sample_modes,
        "GroupNormalization 21": _group_norm_by_channel,
        "GRU 3": _set_if_absent("direction", lambda draft: "forward"),
        "GRU LSTM RNN 7": _drop("output_sequence"),
        "HammingWindow 29": _hamming,
        "Hardmax LogSoftmax Softmax 13": _softmax,
        "LabelEncoder 2": _classes_to_table,
        "LabelEncoder 4": _nan_keys_never_match,
        "Pad 2": lambda draft: draft.set_attr("pads", draft.pop_attr("paddings")),
        "Pad 11": _pad,
        "PRelu 7": _slope_by_channel,
        f"{REDUCTIONS} 18": _axes_to_input,
        "ReduceSum Squeeze Unsqueeze 13": _axes_to_input,
        "Reshape 5": _to_inputs("shape"),
        "Resize 11": _resize,
        "Resize 13": _resize_optional_inputs,
        "RoiAlign 16": _set_if_absent(
            "coordinate_transformation_mode", lambda draft: "output_half_pixel"
        ),
        "Scatter 11": _renamed("ScatterElements", 11),
        "Slice 10": _to_inputs("starts", "ends", "axes"),
        "Split 13": _to_inputs("split"),
        "Split 18": _set_if_absent(
            "num_outputs", lambda draft: None if draft.has("split") else draft.count
        ),
        "TopK 10": lambda draft: draft.set_input(1, draft.const([draft.pop_attr("k")])),
        "Upsample 7": _upsample_scales,
        "Upsample 9": lambda draft: draft.attr_to_input("scales", 1, FLOAT32),
        "Upsample 10": _renamed("Resize", 10),
    }
)
