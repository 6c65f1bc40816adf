"""Steps down from each version of an operator to the one before it.

Schemas do not show every change of meaning, so a step that is not listed is refused.
"""

from __future__ import annotations

from spoxlite._graph.ops import REDUCTIONS
from spoxlite._lowering.draft import HAMMING_BEFORE_29, Draft, Refusal, Rule, steps
from spoxlite._payloads.arrays import to_tensor
from spoxlite._types.dtypes import FLOAT32, FLOATS, INT64, STRING
from spoxlite._types.kinds import tensor
from spoxlite.attributes import AttrFloat32s, AttrInt64s, AttrStrings, AttrTensor

_ANY_TYPE = "Constant Flatten Identity If Loop Pad Reshape Scan Shape Size Squeeze Transpose"

# These versions only allowed more types, or added attributes, choices, inputs or
# outputs. The conversion itself checks that the node uses none of those.
_ONLY_GREW = {
    3: "TreeEnsembleClassifier TreeEnsembleRegressor",
    8: "MaxPool",
    9: "BatchNormalization Cast Constant Flatten Gemm Greater Less MatMul PRelu",
    10: "AveragePool Dropout MaxPool",
    11: "AveragePool Constant Conv DepthToSpace Equal Gemm If Loop LpPool MaxPool MaxUnpool "
    "NonMaxSuppression TopK",
    12: "ArgMax ArgMin Clip GatherND Max MaxPool Min Pow ReduceMax ReduceMin",
    13: f"{REDUCTIONS} Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div "
    "Dropout Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gemm Greater "
    "Identity If IsNaN LRN Less Log Loop MatMul Max Mean Min Mod Mul "
    "Neg NegativeLogLikelihoodLoss NonZero Pad Pow Reciprocal Relu Reshape ScatterElements "
    "ScatterND Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss SpaceToDepth Sqrt Sub Sum "
    "Tanh Tile Transpose MeanVarianceNormalization",
    14: "Add BatchNormalization CumSum Div GRU Identity LSTM Mul RNN Relu Sub",
    15: "BatchNormalization Pow",
    16: "GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu Scan ScatterElements "
    "ScatterND Where",
    18: "LpPool OptionalGetElement OptionalHasElement ScatterElements ScatterND",
    19: "AveragePool Constant DequantizeLinear Equal Identity If Loop Pad Reshape Resize Scan "
    "Shape Size",
    20: "ConstantOfShape IsInf IsNaN ReduceMax ReduceMin",
    21: f"{_ANY_TYPE} Unsqueeze Cast CastLike ConstantOfShape DequantizeLinear QLinearMatMul",
    22: "Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det "
    "Dropout Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid "
    "HardSwish InstanceNormalization LSTM LpNormalization MaxRoiPool MaxUnpool Mish Multinomial "
    "NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
    "RoiAlign Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu",
    23: f"{_ANY_TYPE} Unsqueeze Cast CastLike ConstantOfShape QuantizeLinear",
    24: f"{_ANY_TYPE} Unsqueeze Attention ConstantOfShape DequantizeLinear QuantizeLinear "
    "SplitToSequence TopK",
    25: f"{_ANY_TYPE} Unsqueeze Attention Cast CastLike ConstantOfShape DequantizeLinear "
    "QuantizeLinear",
    27: "Range",
    28: "BitShift Cast Celu Compress DepthToSpace DequantizeLinear Einsum OneHot Optional "
    "OptionalGetElement OptionalHasElement QuantizeLinear ReduceLogSum ReduceLogSumExp "
    "ReverseSequence SpaceToDepth Unique",
    29: "CausalConvWithState GatherND LinearAttention MeanVarianceNormalization ScatterElements "
    "ScatterND",
}


def _unchanged(draft: Draft) -> None:
    """The older version reads the node as it stands."""


def _require(holds: bool, reason: str) -> None:
    if not holds:
        raise Refusal(reason)


def _to_attrs(*names: str) -> Rule:
    """The constant inputs after the first become attributes."""

    def rule(draft: Draft) -> None:
        for position, name in enumerate(names, 1):
            if (entries := draft.pop_constant(position)) is not None:
                draft.set_attr(name, entries)

    return rule


def _scalar_to_attr(draft: Draft, position: int, name: str) -> None:
    if (entries := draft.pop_constant(position)) is not None:
        draft.set_attr(name, entries[0])
        _require(draft.attr(name) == entries[0], f"{name} must fit in float32")


def _reduction(draft: Draft) -> None:
    axes, is_noop = draft.pop_constant(1), draft.pop_attr("noop_with_empty_axes")
    if axes:
        draft.set_attr("axes", axes)
    elif is_noop:
        # Reducing over a new axis of length one is reducing over none.
        inputs = [draft.input(0), draft.const([0])]
        draft.set_input(0, draft.emit("Unsqueeze", inputs, draft.unshaped()))
        draft.set_attr("axes", [0])
        draft.set_attr("keepdims", 0)


def _squeeze(draft: Draft) -> None:
    _require(draft.constant(1) != (), "axes must not be empty")
    _to_attrs("axes")(draft)


def _positive_axes(draft: Draft) -> None:
    """Axes count from the back only from version 11 on."""
    added = draft.length("axes") if draft.op.name == "Unsqueeze" else 0
    if "axis" in draft.op.defaults and (draft.attr("axis") or 0) < 0:
        draft.set_attr("axis", draft.attr("axis") + draft.needed_rank())
    if any(axis < 0 for axis in draft.attr("axes") or ()):
        draft.set_attr("axes", [a % (draft.needed_rank() + added) for a in draft.attr("axes")])


def _slice_positive_axes(draft: Draft) -> None:
    axes = draft.pop_constant(3)
    if axes is not None:
        positive = [axis + draft.needed_rank() if axis < 0 else axis for axis in axes]
        draft.set_input(3, draft.const(positive, draft.dtype(1)))


def _slice(draft: Draft) -> None:
    _require(set(draft.pop_constant(4) or ()) <= {1}, "every step must be 1")
    _to_attrs("starts", "ends", "axes")(draft)


def _scan(draft: Draft) -> None:
    axes = (draft.attr("scan_input_axes") or ()) + (draft.attr("scan_output_axes") or ())
    _require(min(axes, default=0) >= 0, "axes must not be negative")


def _split(draft: Draft) -> None:
    if draft.pop_attr("num_outputs") is None:
        return
    shape, parts = draft.shape(0), draft.count
    size = None if shape is None else shape[draft.attr("axis")]
    if not isinstance(size, int):
        # The older version fails on a length that does not divide evenly.
        vector = tensor(INT64, (None,))
        dims = draft.emit("Shape", [draft.input(0)], vector)
        total = draft.emit("Gather", [dims, draft.const([draft.attr("axis")])], vector)
        padded = draft.emit("Add", [total, draft.const([parts - 1])], vector)
        each = draft.emit("Div", [padded, draft.const([parts])], vector)
        before = draft.emit("Mul", [each, draft.const([parts - 1])], vector)
        last = draft.emit("Sub", [total, before], vector)
        draft.set_input(1, draft.emit("Concat", [*[each] * (parts - 1), last], vector, axis=0))
    elif size % parts:
        most = -(-size // parts)
        draft.set_input(1, draft.const([most] * (parts - 1) + [size - most * (parts - 1)]))


def _softmax(draft: Draft) -> None:
    """Before version 13 it covers every axis from `axis` on, so that axis must be last."""
    axis = draft.attr("axis")
    if axis != -1 and axis + 1 != draft.needed_rank():
        order, typ = list(range(draft.needed_rank())), draft.type(0)
        order[axis], order[-1] = order[-1], order[axis]
        swapped = tensor(draft.dtype(0), [None] * len(order))
        draft.set_input(0, draft.emit("Transpose", [draft.input(0)], swapped, perm=order))
        draft.then(lambda y: draft.emit("Transpose", [y], typ, perm=order))
    draft.set_attr("axis", -1)


def _shape(draft: Draft) -> None:
    start, end, typ = draft.pop_attr("start"), draft.pop_attr("end"), draft.outputs[0].type
    if start or end is not None:
        bounds = [draft.const([start]), draft.const([2**63 - 1 if end is None else end])]
        draft.then(lambda whole: draft.emit("Slice", [whole, *bounds], typ))


def _reshape(draft: Draft) -> None:
    target = draft.constant(1)
    if target is not None and 0 not in target:
        draft.pop_attr("allowzero")


def _all_axes(draft: Draft, axes: tuple[int, ...], entries: object, fill: object) -> list[object]:
    """Entries for some axes as entries for all, in as many runs as they came."""
    assert isinstance(entries, tuple)
    rank = draft.needed_rank()
    full = [fill] * (rank * len(entries) // len(axes))
    for position, entry in enumerate(entries):
        full[position // len(axes) * rank + axes[position % len(axes)] % rank] = entry
    return full


def _pad_axes(draft: Draft) -> None:
    if axes := draft.pop_constant(3):
        draft.set_input(1, draft.const(_all_axes(draft, axes, draft.pop_constant(1), 0)))


def _pad(draft: Draft) -> None:
    _to_attrs("pads")(draft)
    _require(draft.dtype(0) in FLOATS, "data must be a float")
    _scalar_to_attr(draft, 2, "value")


def _resize_axes(draft: Draft) -> None:
    if draft.has("axes") and not draft.has("roi") and not draft.has("sizes"):
        scales = _all_axes(draft, draft.pop_attr("axes"), draft.pop_constant(2), 1.0)
        draft.set_input(2, draft.const(scales, FLOAT32))


def _resize_required_inputs(draft: Draft) -> None:
    for position in (1, 2):
        if draft.info(position) is None:
            draft.set_input(position, draft.const([], FLOAT32))


def _clip(draft: Draft) -> None:
    _require(draft.dtype(0) == FLOAT32, "input must be float32")
    _scalar_to_attr(draft, 1, "min")
    _scalar_to_attr(draft, 2, "max")


def _dropout(draft: Draft) -> None:
    _require(not any(draft.pop_constant(2) or ()), "training_mode must be false")
    # In onnxruntime the older mask is all false.
    _require(not any(draft.keep[1:]), "its mask has another meaning")
    draft.pop_attr("seed")
    draft.set_input(1, None)


def _constant(draft: Draft) -> None:
    (name,) = draft.attrs
    typ = draft.outputs[0].type
    if name not in ("value", "sparse_value") and typ is not None:
        data = to_tensor(draft.pop_attr(name), name, typ.unwrap_tensor().dtype)
        draft.attrs["value"] = AttrTensor(data, "value")


def _no_broadcast(draft: Draft) -> None:
    shapes = {draft.shape(position) for position in range(len(draft.inputs))}
    shape = shapes.pop()
    _require(not shapes and shape is not None and None not in shape, "shapes must be equal")


def _pool_windows(draft: Draft) -> None:
    """From version 22 on, a last window that starts in the padding does not count."""
    if not draft.attr("ceil_mode"):
        return
    kernel, shape = draft.attr("kernel_shape"), draft.shape(0)
    rank = len(kernel)
    pads = draft.attr("pads") or (0,) * 2 * rank
    strides, dilations = (draft.attr(name) or (1,) * rank for name in ("strides", "dilations"))
    for axis in range(rank):
        size, stride = shape and shape[axis + 2], strides[axis]
        slack = pads[rank + axis] - (kernel[axis] - 1) * dilations[axis] - 1
        overshoot = -(size + pads[axis] + slack) % stride if isinstance(size, int) else stride - 1
        _require(slack + overshoot < 0, "with ceil_mode, its last window may start in the padding")


def _saturation(draft: Draft) -> None:
    """These attributes matter only for a result in float8."""
    typ = draft.outputs[0].type
    result = "float8" if typ is None else typ.unwrap_tensor().dtype.name
    if draft.op.version == 19 and not result.startswith("float8"):
        draft.pop_attr("saturate")
    elif draft.op.version == 24:
        draft.pop_attr("round_mode")
        # So says the specification. Runtimes give the largest value in every version.
        saturates = result.endswith("fnuz") and draft.attr("saturate")
        _require(not saturates, "it would cast infinity to NaN, not to the largest value")


def _quantized_dtype(draft: Draft) -> None:
    if draft.has("y_zero_point") or draft.attr("output_dtype") == 2:
        draft.pop_attr("output_dtype")


def _dequantized_dtype(draft: Draft) -> None:
    # If it is not the scale's dtype, the older version's type constraints refuse it.
    draft.pop_attr("output_dtype")


def _one_scale(draft: Draft) -> None:
    _require(draft.shape(1) in ((), (1,)), "the scale must be a scalar")
    draft.pop_attr("axis")


def _roi_align(draft: Draft) -> None:
    mode = draft.pop_attr("coordinate_transformation_mode")
    _require(mode == "output_half_pixel", "it has only the output_half_pixel transformation")


def _grid_sample(draft: Draft) -> None:
    _require(draft.rank(0) == 4, "X must have rank 4")
    if draft.attr("mode") != "nearest":
        draft.set_attr("mode", "bi" + draft.attr("mode"))


def _dft(draft: Draft) -> None:
    (axis,) = draft.pop_constant(2) or (-2,)
    draft.set_attr("axis", axis % draft.needed_rank())


def _hamming(draft: Draft) -> None:
    for name, old in HAMMING_BEFORE_29.items():
        _require(abs(draft.pop_attr(name) - old) < 1e-6, "alpha must be 25/46 and beta 21/46")


def _table_as_lists(draft: Draft) -> None:
    forms = {
        FLOAT32: ("float", AttrFloat32s),
        INT64: ("int64", AttrInt64s),
        STRING: ("string", AttrStrings),
    }
    for role in ("keys", "values", "default"):
        if (attr := draft.attrs.pop(f"{role}_tensor", None)) is None:
            continue
        _require(attr._payload.dtype in forms, f"{role} cannot be {attr._payload.dtype}")
        suffix, kind = forms[attr._payload.dtype]
        if role == "default":
            draft.set_attr(f"default_{suffix}", attr.value.item())
        else:
            name = f"{role}_{suffix}s"
            draft.attrs[name] = kind(attr._payload.column(), name)
    keys = draft.attrs.get("keys_floats")
    _require(keys is None or not keys._payload.has_nan, "a NaN key would never match")


DOWNGRADES = steps({f"{names} {version}": _unchanged for version, names in _ONLY_GREW.items()})
DOWNGRADES |= steps(
    {
        f"{REDUCTIONS} ReduceSum ArgMax ArgMin Compress Concat Flatten Gather Hardmax LogSoftmax "
        "Softmax Split Squeeze Unsqueeze 11": _positive_axes,
        "AveragePool LpPool MaxPool 22": _pool_windows,
        "Cast CastLike QuantizeLinear 19": _saturation,
        "Cast CastLike 24": _saturation,
        "Clip 11": _clip,
        "Constant 12": _constant,
        "ConvTranspose 11": lambda draft: _require(
            draft.attr("auto_pad") in ("NOTSET", "VALID") and not draft.has("output_shape"),
            "it divides automatic padding differently",
        ),
        "DequantizeLinear QuantizeLinear 13": _one_scale,
        "DequantizeLinear 23": _dequantized_dtype,
        "DFT 20": _dft,
        "Dropout 12": _dropout,
        "Gemm 29": lambda draft: _require(draft.rank(0) == 2, "A must have rank 2"),
        "GridSample 20": _grid_sample,
        "HammingWindow 29": _hamming,
        "Hardmax LogSoftmax Softmax 13": _softmax,
        "LabelEncoder 4": _table_as_lists,
        "Max Mean Min Sum 8": _no_broadcast,
        "Mod 28": lambda draft: _require(
            draft.attr("fmod") or draft.dtype(0) not in FLOATS, "floats need fmod=1"
        ),
        "Pad 11": _pad,
        "Pad 18": _pad_axes,
        "QuantizeLinear 21": _quantized_dtype,
        f"{REDUCTIONS} 18": _reduction,
        "ReduceSum 13": _reduction,
        "Reshape 14": _reshape,
        "Resize 13": _resize_required_inputs,
        "Resize 18": _resize_axes,
        "RoiAlign 16": _roi_align,
        "Scan 11": _scan,
        "Shape 15": _shape,
        "Slice 10": _slice,
        "Slice 11": _slice_positive_axes,
        "Split 13": _to_attrs("split"),
        "Split 18": _split,
        "Squeeze Unsqueeze 13": _squeeze,
        "TopK 10": lambda draft: _scalar_to_attr(draft, 1, "k"),
    }
)
