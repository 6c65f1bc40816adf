"""How the shapes of an operator's inputs must fit together, where onnx does not look."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import TypeAlias

from spoxlite._graph.calls import Call
from spoxlite._inference.broadcasting import may_broadcast_to
from spoxlite._inference.checks import CHECKS, checked_axis, require
from spoxlite._ops.domains import ML
from spoxlite._ops.standard import REDUCTIONS
from spoxlite._types.algebra import dims_differ, may_be_single
from spoxlite._types.kinds import Dim, Shape

_Check: TypeAlias = Callable[[Call], None]
_Pattern: TypeAlias = list[str | int | EllipsisType]


def _shaped(**patterns: _Pattern) -> _Check:
    """Each axis is a number, or a word that stands for one length. `...` allows more axes."""

    def check(call: Call) -> None:
        lengths: dict[str, tuple[str, int]] = {}
        for name, pattern in patterns.items():
            if (shape := call.shape(name)) is not None:
                _match(name, shape, pattern, lengths)

    return check


def _match(name: str, shape: Shape, pattern: _Pattern, lengths: dict[str, tuple[str, int]]) -> None:
    axes = [axis for axis in pattern if axis is not ...]
    if ... in pattern:
        require(len(shape) >= len(axes), f"{name} must have rank {len(axes)} or more")
    else:
        require(len(shape) == len(axes), f"{name} must have rank {len(axes)}, not {len(shape)}")
    for position, (axis, dim) in enumerate(zip(axes, shape, strict=False)):
        if isinstance(axis, int):
            require(
                not dims_differ(axis, dim), f"axis {position} of {name} must have length {axis}"
            )
        elif isinstance(axis, str) and isinstance(dim, int):
            first, length = lengths.setdefault(axis, (name, dim))
            require(length == dim, f"{first} and {name} differ in {axis} ({length} and {dim})")


def _vectors(*names: str) -> _Check:
    patterns: dict[str, _Pattern] = {name: [f"the length of {name}"] for name in names}
    return _shaped(**patterns)


def _singles(*names: str) -> _Check:
    def check(call: Call) -> None:
        for name in names:
            require(may_be_single(call.shape(name)), f"{name} must be a scalar")

    return check


def _require_stretches(call: Call, name: str, target: Shape | None) -> None:
    require(may_broadcast_to(call.shape(name), target), f"{name} does not broadcast to the result")


def _product(a: Dim, b: int) -> Dim:
    return a * b if isinstance(a, int) else None


# Lists and scalars

CHECKS.add(_vectors("axes"), *REDUCTIONS, "ReduceSum", "Squeeze")
CHECKS.add(_vectors("shape"), "Reshape")
CHECKS.add(_vectors("split"), "Split", since=13)
CHECKS.add(_vectors("K"), "TopK")
_AXES: _Pattern = ["length"]
CHECKS.add(_shaped(starts=_AXES, ends=_AXES, axes=_AXES, steps=_AXES), "Slice")
CHECKS.add(_singles("min", "max"), "Clip")
CHECKS.add(_singles("axis"), "CumProd", "CumSum")
CHECKS.add(_singles("k"), "Trilu")
CHECKS.add(_singles("y_scale", "y_zero_point"), "QLinearConv", "QLinearMatMul")


@CHECKS.rule("Squeeze")
def _axes_to_squeeze_exist(call: Call) -> None:
    rank = call.rank(0)
    for axis in call.entries("axes") or ():
        if isinstance(axis, int) and rank is not None:
            require(-rank <= axis < rank, f"the data has no axis {axis}")


# Indexing


@CHECKS.rule("GatherElements", "Scatter", "ScatterElements")
def _one_index_for_each_element(call: Call) -> None:
    data, indices, updates = call.shape(0), call.shape("indices"), call.shape("updates")
    ranks = {len(shape) for shape in (data, indices, updates) if shape is not None}
    require(len(ranks) <= 1, "all inputs must have the same rank")
    differ = any(map(dims_differ, indices or (), updates or ()))
    require(not differ, "indices and updates must have the same shape")


@CHECKS.rule("ScatterND")
def _one_update_for_each_index(call: Call) -> None:
    data, indices, updates = call.shape(0), call.shape("indices"), call.shape("updates")
    if data is None or indices is None:
        return
    require(indices, "indices must have rank 1 or more")
    *leading, width = indices
    if isinstance(width, int) and updates is not None:
        require(width <= len(data), f"an index has {width} entries, more than data has axes")
        expected = (*leading, *data[width:])
        fits = len(expected) == len(updates) and not any(map(dims_differ, expected, updates))
        require(fits, "updates must hold one slice of data for each index")


# Layers

_CHANNELS: _Pattern = ["channels"]
_IMAGES: _Pattern = ["batch", "channels", ...]
CHECKS.add(_shaped(input=_IMAGES, scale=_CHANNELS, B=_CHANNELS), "InstanceNormalization")
CHECKS.add(_shaped(X=_IMAGES, scale=_CHANNELS, bias=_CHANNELS), "GroupNormalization", since=21)
CHECKS.add(_shaped(W=["maps", "inputs", ...], B=["maps"]), "Conv", "DeformConv")
CHECKS.add(_shaped(X=_IMAGES, W=["channels", "maps", ...]), "ConvTranspose")
CHECKS.add(_shaped(X=_IMAGES, I=_IMAGES), "MaxUnpool")
CHECKS.add(_shaped(rois=["regions", 5]), "MaxRoiPool")
CHECKS.add(_shaped(rois=["regions", 4], batch_indices=["regions"]), "RoiAlign")
CHECKS.add(_shaped(theta=["batch", "rows", "columns"]), "AffineGrid")
CHECKS.add(
    _shaped(boxes=["batch", "boxes", 4], scores=["batch", "classes", "boxes"]), "NonMaxSuppression"
)
CHECKS.add(
    _shaped(scores=["batch", "classes", ...], labels=["batch", ...], weights=["classes"]),
    "SoftmaxCrossEntropyLoss",
)
_RECURRENT = _shaped(
    X=["steps", "batch", "features"],
    W=["directions", "gates", "features"],
    R=["directions", "gates", "hidden units"],
    B=["directions", "biases"],
)
CHECKS.add(_RECURRENT, "GRU", "LSTM", "RNN")


@CHECKS.rule("Conv", "ConvInteger", "DeformConv")
def _channels_in_groups(call: Call) -> None:
    data, weights = call.shape(0), call.shape(1)
    if data is None or weights is None:
        return
    require(len(data) == len(weights) > 2, "the data and the weights must have one rank, from 3 up")
    taken = _product(weights[1], call.attr("group"))
    require(not dims_differ(data[1], taken), f"the weights take {taken} channels, not {data[1]}")


@CHECKS.rule("GroupNormalization")
def _whole_groups(call: Call) -> None:
    shape, groups = call.shape(0), call.attr("num_groups")
    require(groups > 0, "num_groups must be positive")
    if shape is not None and len(shape) > 1 and isinstance(shape[1], int):
        require(shape[1] % groups == 0, f"{shape[1]} channels do not make {groups} groups")


@CHECKS.rule("LayerNormalization", "RMSNormalization")
def _parameters_fit_the_data(call: Call) -> None:
    for name in ("Scale", "scale", "B"):
        _require_stretches(call, name, call.shape(0))


@CHECKS.rule("Gemm", since=7, before=29)
def _bias_fits_the_product(call: Call) -> None:
    a, b = call.shape(0) or (), call.shape(1) or ()
    if len(a) == len(b) == 2:
        rows = a[1] if call.attr("transA") else a[0]
        columns = b[0] if call.attr("transB") else b[1]
        _require_stretches(call, "C", (rows, columns))


@CHECKS.rule("DequantizeLinear", "QuantizeLinear", since=13)
def _one_scale_for_each_slice(call: Call) -> None:
    data, scales = call.shape(0), call.shape(1)
    is_by_axis = scales is not None and len(scales) == 1 and dims_differ(scales[0], 1)
    if data is not None and scales and is_by_axis and not call.attr("block_size"):
        length = data[checked_axis(call.attr("axis"), len(data))]
        require(not dims_differ(length, scales[0]), f"the axis has {length} slices to scale")


@CHECKS.rule("Resize", "Upsample")
def _positive_scales(call: Call) -> None:
    for scale in call.entries("scales") or ():
        require(not isinstance(scale, float) or 0 < scale < 2**31, f"a scale cannot be {scale}")


@CHECKS.rule("DepthToSpace", "SpaceToDepth")
def _whole_blocks(call: Call) -> None:
    shape, block = call.shape(0) or (), call.attr("blocksize")
    require(block > 0, "blocksize must be positive")
    lengths, unit = (shape[1:2], block**2) if call.op.is_a("DepthToSpace") else (shape[2:], block)
    for length in lengths:
        require(not isinstance(length, int) or length % unit == 0, f"{unit} must divide {length}")


# ai.onnx.ml

CHECKS.add(_shaped(X=["rows", ...]), "FeatureVectorizer", "Imputer", "Scaler", domain=ML)


def _features(call: Call) -> Dim:
    """The runtime takes the second axis for the features, whatever the rank."""
    shape = call.shape(0)
    return shape[min(len(shape) - 1, 1)] if shape else None


def _require_one_or_each(call: Call, name: str) -> None:
    count, features = call.length(name), _features(call)
    require(count, f"{name} is required for X of {call.dtype(0)}")
    fits = count == 1 or not dims_differ(features, count)
    require(fits, f"{name} has {count} entries, not {features}")


@CHECKS.rule("Imputer", domain=ML)
def _imputed_values(call: Call) -> None:
    is_float = call.dtype(0).kind == "f"
    _require_one_or_each(call, "imputed_value_floats" if is_float else "imputed_value_int64s")


@CHECKS.rule("Scaler", domain=ML)
def _scales(call: Call) -> None:
    _require_one_or_each(call, "scale")


@CHECKS.rule("Normalizer", domain=ML)
def _rows_or_one_row(call: Call) -> None:
    require(call.rank(0) in (None, 1, 2), "X must have rank 1 or 2")


@CHECKS.rule("LinearClassifier", "LinearRegressor", domain=ML)
def _one_coefficient_for_each_pair(call: Call) -> None:
    targets = call.attr("targets") or call.length("intercepts")
    needed, count = _product(_features(call), targets), call.length("coefficients")
    fits = not targets or not dims_differ(needed, count)
    require(fits, f"coefficients has {count} entries, not {needed}")
