"""Types that we work out without onnx: mostly Constant's, and those of ai.onnx.ml.

onnx has no rule for many of these, and its others would need the tables themselves.
Ours read only their lengths.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from spoxlite._attributes.classes import Attr, AttrSparseTensor, AttrTensor
from spoxlite._attributes.face import dtype_of, kind_of, length_of, records_of, tensor_of
from spoxlite._graph.calls import Call
from spoxlite._inference.checks import require
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable
from spoxlite._types import sizes
from spoxlite._types.algebra import dims_differ, innermost
from spoxlite._types.dtypes import FLOAT32, INT64, STRING, dtype_name
from spoxlite._types.kinds import Dim, Map, Sequence, Type, tensor
from spoxlite._types.protos import DTYPE_OF_SCHEMA_NAME
from spoxlite._types.text import show
from spoxlite.errors import BadIndexError, InferenceError

TypesRule: TypeAlias = Callable[[Call], list[Type] | None]
"""Gives None to leave a call to onnx."""

TYPES: RuleTable[TypesRule] = RuleTable("gives the outputs' types")

LOOSE_OUTPUTS: RuleTable[bool] = RuleTable("its outputs may break its signature")
# It took only floats, and every exporter ignored that.
LOOSE_OUTPUTS.add(True, "Constant", before=9)


def _one_of(call: Call, family: str) -> Attr:
    """The attribute that is given, of those whose names hold `family`."""
    given = [attr for name, attr in call.attrs.items() if family in name]
    # Some converters write an empty list beside the real one.
    filled = [attr for attr in given if not kind_of(attr).is_list or length_of(attr)]
    candidates = filled or given
    if len(candidates) != 1:
        names = ", ".join(name for name in call.op.signature.defaults if family in name)
        raise InferenceError(f"give exactly one of {names}")
    return candidates[0]


def _require_same_lengths(call: Call, *names: str) -> None:
    given = [name for name in names if name in call.attrs]
    for name in given[1:]:
        expected, length = call.length(given[0]), call.length(name)
        require(length == expected, f"{given[0]} has {expected} entries, but {name} has {length}")


def _rows(call: Call) -> Dim:
    """The number of samples in X. A vector is one sample."""
    shape = call.shape(0)
    if shape is None:
        return None
    require(len(shape) in (1, 2), "X must have rank 1 or 2")
    return shape[0] if len(shape) == 2 else 1


@TYPES.rule("Constant")
def _constant(call: Call) -> list[Type]:
    attr = _one_of(call, "value")
    if isinstance(attr, AttrTensor):
        return [tensor_of(attr).type]
    if isinstance(attr, AttrSparseTensor):
        dense_type = records_of(attr).dense_type
        assert dense_type is not None
        return [dense_type]
    shape = [length_of(attr)] if kind_of(attr).is_list else []
    return [tensor(dtype_of(attr), shape)]


@TYPES.rule("Cast", before=6)
def _cast_by_name(call: Call) -> list[Type]:
    dtype = DTYPE_OF_SCHEMA_NAME.get(f"tensor({call.attr('to').lower()})")
    if dtype is None:
        raise InferenceError(f"to is {show(call.attr('to'))}, which is no element type")
    return [tensor(dtype, call.shape(0))]


@TYPES.rule("Binarizer", "Imputer", domain=ML)
# onnx refuses to infer the first version, which is deprecated, and has no shape for the next.
@TYPES.rule("GroupNormalization")
def _as_input(call: Call) -> list[Type]:
    return [tensor(call.dtype(0), call.shape(0))]


@TYPES.rule("Normalizer", "Scaler", domain=ML)
def _floats_in_shape_of_input(call: Call) -> list[Type]:
    _require_same_lengths(call, "scale", "offset")
    return [tensor(FLOAT32, call.shape(0))]


@TYPES.rule("CategoryMapper", domain=ML)
@TYPES.rule("LabelEncoder", domain=ML, before=2)
def _swap_codes_and_strings(call: Call) -> list[Type]:
    _require_same_lengths(call, "cats_strings", "cats_int64s")
    dtype = INT64 if call.dtype(0) == STRING else STRING
    return [tensor(dtype, call.shape(0))]


@TYPES.rule("LabelEncoder", domain=ML, since=2)
def _label_encoder(call: Call) -> list[Type]:
    keys, values = _one_of(call, "keys_"), _one_of(call, "values_")
    for column in (keys, values):
        if isinstance(column, AttrTensor):
            shape = tensor_of(column).shape
            require(len(shape) == 1, f"{column.name} must be 1-D, but has shape {shape}")
    _require_same_lengths(call, keys.name, values.name)
    key_dtype, value_dtype = dtype_of(keys), dtype_of(values)
    require(key_dtype == call.dtype(0), f"X must be {dtype_name(key_dtype)}, like {keys.name}")
    if call.has("default_tensor"):
        expected, given = tensor(value_dtype, [1]), tensor_of(call.attrs["default_tensor"]).type
        require(given == expected, f"default_tensor must be {expected}, not {given}")
    return [tensor(value_dtype, call.shape(0))]


@TYPES.rule("OneHotEncoder", domain=ML)
def _one_hot_encoder(call: Call) -> list[Type]:
    shape, categories = call.shape(0), length_of(_one_of(call, "cats_"))
    return [tensor(FLOAT32, None if shape is None else [*shape, categories])]


@TYPES.rule("ArrayFeatureExtractor", domain=ML)
def _array_feature_extractor(call: Call) -> list[Type]:
    shape, index_shape = call.shape("X"), call.shape("Y")
    if shape is None:
        return [tensor(call.dtype("X"), None)]
    require(shape, "X must have rank 1 or more")
    *leading, features = shape
    for index in call.ints("Y") or ():
        if index < 0 or (isinstance(features, int) and index >= features):
            raise BadIndexError(f"index {index} is out of range for the last axis of X")
    picked = None if index_shape is None else sizes.product(map(sizes.of_dim, index_shape))
    return [tensor(call.dtype("X"), (*(leading or [1]), sizes.to_dim(picked)))]


@TYPES.rule("CastMap", domain=ML)
def _cast_map(call: Call) -> list[Type]:
    dtypes = {"TO_FLOAT": FLOAT32, "TO_INT64": INT64, "TO_STRING": STRING}
    width = call.attr("max_map") if call.attr("map_form") == "SPARSE" else None
    return [tensor(dtypes[call.attr("cast_to")], [1, width])]


@TYPES.rule("DictVectorizer", domain=ML)
def _dict_vectorizer(call: Call) -> list[Type]:
    vocabulary, typ = _one_of(call, "vocabulary"), call.type(0)
    assert isinstance(typ, Map)
    require(dtype_of(vocabulary) == typ.key_dtype, f"{vocabulary.name} does not fit the keys of X")
    return [tensor(innermost(typ).dtype, [1, length_of(vocabulary)])]


@TYPES.rule("FeatureVectorizer", domain=ML)
def _feature_vectorizer(call: Call) -> list[Type]:
    widths, shape = call.attr("inputdimensions") or (), call.shape(0)
    require(len(widths) == len(call.infos), "inputdimensions must have one entry for each input")
    rows: Dim = None
    if shape:
        rows = shape[0] if len(shape) > 1 else 1
    return [tensor(FLOAT32, [rows, sum(widths)])]


@TYPES.rule("ZipMap", domain=ML)
def _zip_map(call: Call) -> list[Type]:
    labels, shape = _one_of(call, "classlabels_"), call.shape(0)
    count = length_of(labels)
    require(not shape or not dims_differ(shape[-1], count), f"{labels.name} has {count} entries")
    return [Sequence(Map(dtype_of(labels), tensor(FLOAT32, ())))]


def _class_count(call: Call) -> int:
    return length_of(_one_of(call, "classlabels_"))


def _labels_and_scores(call: Call, score_count: Dim) -> list[Type]:
    labels, rows = _one_of(call, "classlabels_"), _rows(call)
    return [tensor(dtype_of(labels), [rows]), tensor(FLOAT32, [rows, score_count])]


@TYPES.rule("LinearClassifier", domain=ML)
def _linear_classifier(call: Call) -> list[Type]:
    intercepts = call.length("intercepts")
    if intercepts == 1 and _class_count(call) == 2:
        # One margin gives a score for each side.
        return _labels_and_scores(call, 2)
    return _labels_and_scores(call, intercepts or None)


@TYPES.rule("LinearRegressor", domain=ML)
def _linear_regressor(call: Call) -> list[Type]:
    return [tensor(FLOAT32, [_rows(call), call.attr("targets")])]


@TYPES.rule("SVMClassifier", domain=ML)
def _svm_classifier(call: Call) -> list[Type]:
    classes = _class_count(call)
    scores_pairs = call.length("vectors_per_class") and not call.length("prob_a")
    if scores_pairs and classes > 2:
        return _labels_and_scores(call, classes * (classes - 1) // 2)
    return _labels_and_scores(call, classes)


@TYPES.rule("SVMRegressor", domain=ML)
def _svm_regressor(call: Call) -> list[Type]:
    return [tensor(FLOAT32, [_rows(call), 1])]


def _check_trees(call: Call) -> None:
    for prefix in ("nodes_", "class_", "target_", "leaf_"):
        columns = [name for name in call.attrs if name.startswith(prefix) and call.length(name)]
        _require_same_lengths(call, *columns)
    require(call.op.version < 3 or call.rank(0) in (None, 2), "X must have rank 2")


@TYPES.rule("TreeEnsembleClassifier", domain=ML)
def _tree_classifier(call: Call) -> list[Type]:
    _check_trees(call)
    return _labels_and_scores(call, _class_count(call))


@TYPES.rule("TreeEnsembleRegressor", domain=ML)
def _tree_regressor(call: Call) -> list[Type]:
    _check_trees(call)
    return [tensor(FLOAT32, [_rows(call), call.attr("n_targets")])]


@TYPES.rule("TreeEnsemble", domain=ML)
def _tree_ensemble(call: Call) -> list[Type]:
    _check_trees(call)
    dtype = call.dtype(0)
    expected = {"nodes_splits": dtype, "leaf_weights": dtype, "nodes_modes": "uint8"}
    for name, needed in expected.items():
        require(dtype_of(call.attrs[name]) == needed, f"{name} must be {needed}")
    return [tensor(dtype, [_rows(call), call.attr("n_targets")])]
