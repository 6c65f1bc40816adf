"""Types of Constant and of ai.onnx.ml, from the lengths of their tables alone.

onnx has no rule for many of these, and its others would need the tables themselves.
"""

from __future__ import annotations

from collections.abc import Callable

from spoxlite._graph.calls import Call
from spoxlite._inference import sizes
from spoxlite._inference.checks import require
from spoxlite._types.algebra import dims_differ, innermost
from spoxlite._types.dtypes import FLOAT32, INT64, STRING, DType, dtype_name
from spoxlite._types.kinds import Dim, Map, Sequence, Type, tensor
from spoxlite.attributes import Attr, AttrTensor
from spoxlite.errors import BadIndexError, InferenceError

_DTYPE_OF_FIELD = {
    "f": FLOAT32,
    "floats": FLOAT32,
    "i": INT64,
    "ints": INT64,
    "s": STRING,
    "strings": STRING,
}


def _dtype(attr: Attr) -> DType:
    payload = attr._payload
    dtype: DType = payload.dtype if isinstance(attr, AttrTensor) else _DTYPE_OF_FIELD[payload.field]
    return dtype


def _one_of(call: Call, prefix: str) -> Attr:
    """The attribute that is given, of those whose names share `prefix`."""
    given = [attr for name, attr in call.attrs.items() if prefix in name]
    # Some converters write an empty list beside the real one.
    filled = [attr for attr in given if not attr._is_list or attr._payload.count] or given
    if len(filled) != 1:
        names = ", ".join(name for name in call.op.defaults if prefix in name)
        raise InferenceError(f"give exactly one of {names}")
    return filled[0]


def _same_lengths(call: Call, *names: str) -> None:
    first, *others = [name for name in names if name in call.attrs] or [""]
    for name in others:
        require(
            call.length(name) == call.length(first),
            f"{first} has {call.length(first)} entries, but {name} has {call.length(name)}",
        )


def _rows(call: Call) -> Dim:
    """The number of samples in X. A vector is one sample."""
    shape = call.shape(0)
    require(shape is None or len(shape) in (1, 2), "X must have rank 1 or 2")
    return None if shape is None else shape[0] if len(shape) == 2 else 1


def _constant(call: Call) -> list[Type]:
    attr = _one_of(call, "value")
    if isinstance(attr, AttrTensor):
        return [attr._payload.type]
    if attr._payload.dense_type is not None:
        return [attr._payload.dense_type]
    return [tensor(_dtype(attr), [attr._payload.count] if attr._is_list else [])]


def _swap_codes_and_strings(call: Call) -> list[Type]:
    _same_lengths(call, "cats_strings", "cats_int64s")
    return [tensor(INT64 if call.dtype(0) == STRING else STRING, call.shape(0))]


def _label_encoder(call: Call) -> list[Type]:
    if call.op.version == 1:
        return _swap_codes_and_strings(call)
    keys, values = _one_of(call, "keys_"), _one_of(call, "values_")
    for attr in (keys, values):
        if isinstance(attr, AttrTensor):
            shape = attr._payload.shape
            require(len(shape) == 1, f"{attr.name} must be 1-D, but has shape {shape}")
    _same_lengths(call, keys.name, values.name)
    require(
        _dtype(keys) == call.dtype(0), f"X must be {dtype_name(_dtype(keys))}, like {keys.name}"
    )
    if (default := call.attrs.get("default_tensor")) is not None:
        require(
            default._payload.type == tensor(_dtype(values), [1]),
            f"default_tensor must be {tensor(_dtype(values), [1])}, not {default._payload.type}",
        )
    elif _dtype(values) not in (FLOAT32, INT64, STRING):
        name = "default_float" if _dtype(values).kind == "f" else "default_int64"
        require(
            call.attr(name) == call.op.defaults[name],
            f"runtimes ignore {name} for values of {_dtype(values)}; give default_tensor",
        )
    return [tensor(_dtype(values), call.shape(0))]


def _array_feature_extractor(call: Call) -> list[Type]:
    shape, indices = call.shape(0), call.shape(1)
    if shape is None:
        return [tensor(call.dtype(0), None)]
    require(shape, "X must have rank 1 or more")
    for index in call.constant(1) or ():
        if index < 0 or (isinstance(shape[-1], int) and index >= shape[-1]):
            raise BadIndexError(f"index {index} is out of range for the last axis of X")
    count = None if indices is None else sizes.to_dim(sizes.product(map(sizes.of_dim, indices)))
    return [tensor(call.dtype(0), (*(shape[:-1] or [1]), count))]


def _cast_map(call: Call) -> list[Type]:
    dtype = {"TO_FLOAT": FLOAT32, "TO_INT64": INT64, "TO_STRING": STRING}[call.attr("cast_to")]
    return [tensor(dtype, [1, call.attr("max_map") if call.attr("map_form") == "SPARSE" else None])]


def _dict_vectorizer(call: Call) -> list[Type]:
    vocabulary, typ = _one_of(call, "vocabulary"), call.type(0)
    assert isinstance(typ, Map)
    require(_dtype(vocabulary) == typ.key_dtype, f"{vocabulary.name} does not fit the keys of X")
    return [tensor(innermost(typ).dtype, [1, call.length(vocabulary.name)])]


def _feature_vectorizer(call: Call) -> list[Type]:
    widths, shape = call.attr("inputdimensions") or (), call.shape(0)
    require(len(widths) == len(call.infos), "inputdimensions must have one entry for each input")
    rows = None if not shape else shape[0] if len(shape) > 1 else 1
    return [tensor(FLOAT32, [rows, sum(widths)])]


def _scaler(call: Call) -> list[Type]:
    _same_lengths(call, "scale", "offset")
    shape, count = call.shape(0), call.length("scale")
    if shape and len(shape) <= 2 and count > 1:
        require(not dims_differ(shape[-1], count), f"scale has {count} entries, not {shape[-1]}")
    return [tensor(FLOAT32, shape)]


def _one_hot_encoder(call: Call) -> list[Type]:
    shape, count = call.shape(0), call.length(_one_of(call, "cats_").name)
    return [tensor(FLOAT32, None if shape is None else [*shape, count])]


def _classified(call: Call, scores: Callable[[int], Dim]) -> list[Type]:
    labels, rows = _one_of(call, "classlabels_"), _rows(call)
    return [
        tensor(_dtype(labels), [rows]),
        tensor(FLOAT32, [rows, scores(call.length(labels.name))]),
    ]


def _linear_classifier(call: Call) -> list[Type]:
    intercepts = call.length("intercepts")
    return _classified(
        call, lambda classes: 2 if (classes, intercepts) == (2, 1) else intercepts or None
    )


def _svm_classifier(call: Call) -> list[Type]:
    by_pairs = call.length("vectors_per_class") and not call.length("prob_a")
    return _classified(call, lambda n: n * (n - 1) // 2 if by_pairs and n > 2 else n)


def _check_trees(call: Call) -> None:
    for prefix in ("nodes_", "class_", "target_", "leaf_"):
        _same_lengths(call, *(n for n in call.attrs if n.startswith(prefix) and call.length(n)))
    require(call.op.version < 3 or call.rank(0) in (None, 2), "X must have rank 2")


def _tree_classifier(call: Call) -> list[Type]:
    _check_trees(call)
    return _classified(call, lambda classes: classes)


def _tree_regressor(call: Call) -> list[Type]:
    _check_trees(call)
    dtype = FLOAT32
    if call.op.name == "TreeEnsemble":
        dtype = call.dtype(0)
        for name, expected in (
            ("nodes_splits", dtype),
            ("leaf_weights", dtype),
            ("nodes_modes", "uint8"),
        ):
            require(_dtype(call.attrs[name]) == expected, f"{name} must be {expected}")
    return [tensor(dtype, [_rows(call), call.attr("n_targets")])]


def _zip_map(call: Call) -> list[Type]:
    labels, shape = _one_of(call, "classlabels_"), call.shape(0)
    count = call.length(labels.name)
    require(not shape or not dims_differ(shape[-1], count), f"{labels.name} has {count} entries")
    return [Sequence(Map(_dtype(labels), tensor(FLOAT32, ())))]


def _as_input(call: Call) -> list[Type]:
    return [tensor(call.dtype(0), call.shape(0))]


TABLE_RULES: dict[str, Callable[[Call], list[Type]]] = {
    "ArrayFeatureExtractor": _array_feature_extractor,
    "Binarizer": _as_input,
    "CastMap": _cast_map,
    "CategoryMapper": _swap_codes_and_strings,
    "Constant": _constant,
    "DictVectorizer": _dict_vectorizer,
    "FeatureVectorizer": _feature_vectorizer,
    "Imputer": _as_input,
    "LabelEncoder": _label_encoder,
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": lambda call: [tensor(FLOAT32, [_rows(call), call.attr("targets")])],
    "Normalizer": lambda call: [tensor(FLOAT32, call.shape(0))],
    "OneHotEncoder": _one_hot_encoder,
    "Scaler": _scaler,
    "SVMClassifier": _svm_classifier,
    "SVMRegressor": lambda call: [tensor(FLOAT32, [_rows(call), 1])],
    "TreeEnsemble": _tree_regressor,
    "TreeEnsembleClassifier": _tree_classifier,
    "TreeEnsembleRegressor": _tree_regressor,
    "ZipMap": _zip_map,
}
