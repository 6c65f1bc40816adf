"""The strings that enumerated attributes take. Schemas give them only as prose."""

from __future__ import annotations

from spoxlite._graph.ops import Op

# "wrap@19" is a choice from version 19 on, and "bilinear<20" one before version 20.
_SCATTER = "none add mul max@18 min@18 mean@29"
_BY_OPERATOR = {
    "BitShift.direction": "LEFT RIGHT",
    "CastMap.cast_to": "TO_FLOAT TO_INT64 TO_STRING",
    "CastMap.map_form": "DENSE SPARSE",
    "CausalConvWithState.activation": "none silu swish",
    "DepthToSpace.mode": "DCR CRD",
    "GridSample.mode": "linear@20 nearest cubic@20 bilinear<20 bicubic<20",
    "GridSample.padding_mode": "zeros border reflection",
    "ImageDecoder.pixel_format": "RGB BGR Grayscale",
    "LinearAttention.update_rule": "linear gated delta gated_delta",
    "NegativeLogLikelihoodLoss.reduction": "none sum mean",
    "Normalizer.norm": "MAX L1 L2",
    "Pad.mode": "constant reflect edge wrap@19",
    "Resize.coordinate_transformation_mode": "half_pixel half_pixel_symmetric@19 "
    "pytorch_half_pixel align_corners asymmetric tf_crop_and_resize tf_half_pixel_for_nn<13",
    "Resize.keep_aspect_ratio_policy": "stretch not_larger not_smaller",
    "Resize.mode": "nearest linear cubic@11",
    "Resize.nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    "RoiAlign.coordinate_transformation_mode": "half_pixel output_half_pixel",
    "RoiAlign.mode": "avg max",
    "ScatterElements.reduction": _SCATTER,
    "ScatterND.reduction": _SCATTER,
    "SoftmaxCrossEntropyLoss.reduction": "none sum mean",
    "SpaceToDepth.mode": "DCR CRD",
    "StringNormalizer.case_change_action": "LOWER UPPER NONE",
    "TensorScatter.mode": "linear circular",
    "TfIdfVectorizer.mode": "TF IDF TFIDF",
}
_BY_ATTRIBUTE = {
    "activations": "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid "
    "Elu Softsign Softplus",
    "aggregate_function": "AVERAGE SUM MIN MAX",
    "approximate": "none tanh",
    "auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID",
    "direction": "forward reverse bidirectional",
    "kernel_type": "LINEAR POLY RBF SIGMOID",
    "nodes_modes": "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ LEAF",
    "post_transform": "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT",
    "round_mode": "up down nearest",
}


def choices(op: Op, attribute: str) -> list[str] | None:
    """What this version of `op` takes, or None if the attribute is free text."""
    listed = _BY_OPERATOR.get(f"{op.name}.{attribute}") or _BY_ATTRIBUTE.get(attribute)
    if listed is None:
        return None
    found = []
    for entry in listed.split():
        rest, _, since = entry.partition("@")
        choice, _, until = rest.partition("<")
        if int(since or 0) <= op.version and (not until or op.version < int(until)):
            found.append(choice)
    return found
