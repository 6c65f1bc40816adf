"""The strings that enumerated attributes take. Schemas give them only as prose."""

from __future__ import annotations

from typing import NamedTuple

from spoxlite._ops.domains import MICROSOFT, ML
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable


class Choices(NamedTuple):
    """Some of the strings that an attribute takes."""

    attribute: str
    strings: tuple[str, ...]


CHOICES: RuleTable[Choices] = RuleTable("strings that an attribute takes")


def choices(op: Op, attribute: str) -> list[str]:
    """What this version of `op` takes. Free text has no choices."""
    rules = [rule for rule in CHOICES.find_all(op) if rule.attribute == attribute]
    return [string for rule in rules for string in rule.strings]


def _of(attribute: str, *strings: str) -> Choices:
    return Choices(attribute, strings)


_add = CHOICES.add

_add(_of("direction", "LEFT", "RIGHT"), "BitShift")
_add(_of("round_mode", "up", "down", "nearest"), "Cast", "CastLike")
_add(_of("activation", "none", "silu", "swish"), "CausalConvWithState")
_add(_of("mode", "DCR", "CRD"), "DepthToSpace", "SpaceToDepth")
_add(_of("approximate", "none", "tanh"), "GeGLU", "Gelu")
_add(_of("pixel_format", "RGB", "BGR", "Grayscale"), "ImageDecoder")
_add(_of("update_rule", "linear", "gated", "delta", "gated_delta"), "LinearAttention")
_add(_of("case_change_action", "LOWER", "UPPER", "NONE"), "StringNormalizer")
_add(_of("mode", "linear", "circular"), "TensorScatter")
_add(_of("mode", "TF", "IDF", "TFIDF"), "TfIdfVectorizer")

_LOSSES = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
_add(_of("reduction", "none", "sum", "mean"), *_LOSSES)

_CONVOLUTIONS = ("Conv", "ConvInteger", "ConvTranspose", "QLinearConv")
_POOLS = ("AveragePool", "LpPool", "MaxPool")
_add(_of("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"), *_CONVOLUTIONS, *_POOLS)

_RECURRENT = ("GRU", "LSTM", "RNN")
_add(_of("direction", "forward", "reverse", "bidirectional"), *_RECURRENT)
_add(_of("activations", "Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu"), *_RECURRENT)
_add(_of("activations", "ThresholdedRelu", "ScaledTanh", "HardSigmoid"), *_RECURRENT)
_add(_of("activations", "Elu", "Softsign", "Softplus"), *_RECURRENT)

_add(_of("mode", "nearest", "bilinear", "bicubic"), "GridSample", before=20)
_add(_of("mode", "linear", "nearest", "cubic"), "GridSample", since=20)
_add(_of("padding_mode", "zeros", "border", "reflection"), "GridSample")

_add(_of("mode", "constant", "reflect", "edge"), "Pad")
_add(_of("mode", "wrap"), "Pad", since=19)

_TRANSFORMATION = "coordinate_transformation_mode"
_add(_of(_TRANSFORMATION, "half_pixel"), "Resize")
_add(_of(_TRANSFORMATION, "half_pixel_symmetric"), "Resize", since=19)
_add(_of(_TRANSFORMATION, "pytorch_half_pixel", "align_corners", "asymmetric"), "Resize")
_add(_of(_TRANSFORMATION, "tf_crop_and_resize"), "Resize")
_add(_of(_TRANSFORMATION, "tf_half_pixel_for_nn"), "Resize", before=13)
_add(_of("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"), "Resize")
_add(_of("mode", "nearest", "linear"), "Resize")
_add(_of("mode", "cubic"), "Resize", since=11)
_add(_of("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"), "Resize")

_add(_of(_TRANSFORMATION, "half_pixel", "output_half_pixel"), "RoiAlign")
_add(_of("mode", "avg", "max"), "RoiAlign")

_SCATTERS = ("ScatterElements", "ScatterND")
_add(_of("reduction", "none", "add", "mul"), *_SCATTERS)
_add(_of("reduction", "max", "min"), *_SCATTERS, since=18)
_add(_of("reduction", "mean"), *_SCATTERS, since=29)

_add(_of("cast_to", "TO_FLOAT", "TO_INT64", "TO_STRING"), "CastMap", domain=ML)
_add(_of("map_form", "DENSE", "SPARSE"), "CastMap", domain=ML)
_add(_of("norm", "MAX", "L1", "L2"), "Normalizer", domain=ML)

_LINEAR = ("LinearClassifier", "LinearRegressor")
_SVMS = ("SVMClassifier", "SVMRegressor")
_TREES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor")
_POST_TRANSFORMS = _of("post_transform", "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_add(_POST_TRANSFORMS, *_LINEAR, *_SVMS, *_TREES, domain=ML)
_add(_of("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID"), *_SVMS, domain=ML)
_add(_of("aggregate_function", "AVERAGE", "SUM", "MIN", "MAX"), "TreeEnsembleRegressor", domain=ML)
_add(_of("nodes_modes", "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"), *_TREES, domain=ML)
_add(_of("nodes_modes", "BRANCH_EQ", "BRANCH_NEQ", "LEAF"), *_TREES, domain=ML)

_OWN_WINDOWS = ("FusedConv", "NhwcConv", "NhwcFusedConv", "NhwcMaxPool", "QLinearAveragePool")
_AUTO_PADS = _of("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
_add(_AUTO_PADS, *_OWN_WINDOWS, "ConvTransposeWithDynamicPads", "QLinearConv", domain=MICROSOFT)
_DIRECTIONS = _of("direction", "forward", "reverse", "bidirectional")
_add(_DIRECTIONS, "AttnLSTM", "DynamicQuantizeLSTM", domain=MICROSOFT)
_add(_of("mode", "constant", "reflect", "edge"), "Pad", domain=MICROSOFT)
_add(_of("mode", "nearest", "bilinear", "bicubic"), "GridSample", domain=MICROSOFT)
_add(_of("padding_mode", "zeros", "border", "reflection"), "GridSample", domain=MICROSOFT)
_add(_of("mode", "nearest", "bilinear"), "CropAndResize", domain=MICROSOFT)
_add(_of("metric", "euclidean", "sqeuclidean"), "CDist", domain=MICROSOFT)
_UPDATE_RULES = _of("update_rule", "linear", "gated", "delta", "gated_delta")
_add(_UPDATE_RULES, "LinearAttention", domain=MICROSOFT)
