"""Cases for the operators that onnx has none for. Expected values come from NumPy."""

from typing import NamedTuple

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Map, Tensor

X = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]], np.float32)
W = np.array([[0.5, 1.0, -1.0], [2.0, 0.0, 1.0], [-1.0, 0.25, 0.0]], np.float32)
IMAGE = np.arange(32, dtype=np.float32).reshape(1, 2, 4, 4)
f32 = np.float32


class Case(NamedTuple):
    function: object
    data: object
    expected: list
    typ: object = None

    def argument(self):
        shape = ("N", *np.shape(self.data)[1:])
        return spoxlite.argument(self.typ or Tensor(np.asarray(self.data).dtype, shape))


def _stump(prefix, ids, weights):
    """One tree: left if feature 1 is at most 0, else right."""
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [1, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0, 0],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": ids,
        f"{prefix}_weights": weights,
    }


def _pair(x):
    return op.sequence_construct([x, op.neg(x)])


def _within(draw, low, high):
    """A random draw, reduced to facts that always hold."""
    return [op.shape(draw), op.and_(op.greater_or_equal(draw, low), op.less_or_equal(draw, high))]


_ALL_WITHIN = [np.array([2, 3]), np.ones((2, 3), bool)]
_SCORES = X @ W.T + f32([1, 2, 3])

EXTRA_CASES = {
    # onnx's expansion, which onnxruntime runs, gives 1 with probability 1 - p.
    "Bernoulli": Case(lambda x: _within(op.bernoulli(x), 0, 1), abs(X) / 4, _ALL_WITHIN),
    "CastMap": Case(
        lambda x: [ml.cast_map(x, map_form="SPARSE", max_map=4)],
        {1: 2.5, 3: 1.0},
        [f32([[0, 2.5, 0, 1]])],
        Map(np.int64, Tensor(f32, ())),
    ),
    "CategoryMapper": Case(
        lambda x: [ml.category_mapper(x, cats_strings=["a", "b"], cats_int64s=[7, 8])],
        np.array(["b", "z"]),
        [np.array([8, -1])],
    ),
    "ConcatFromSequence": Case(
        lambda x: [op.concat_from_sequence(_pair(x), axis=0, new_axis=1)], X, [np.stack([X, -X])]
    ),
    "DictVectorizer": Case(
        lambda x: [ml.dict_vectorizer(x, string_vocabulary=["a", "b", "c"])],
        {"c": 1.5, "a": 2.0},
        [f32([[2, 0, 1.5]])],
        Map(str, Tensor(f32, ())),
    ),
    "FeatureVectorizer": Case(
        lambda x: [ml.feature_vectorizer([x, x], inputdimensions=[3, 2])],
        X,
        [np.hstack([X, X[:, :2]])],
    ),
    "GlobalLpPool": Case(
        lambda x: [op.global_lp_pool(x)], IMAGE, [np.sqrt((IMAGE**2).sum((2, 3), keepdims=True))]
    ),
    "Imputer": Case(
        lambda x: [ml.imputer(x, imputed_value_floats=[9.0], replaced_value_float=4.0)],
        X,
        [np.where(X == 4, f32(9), X)],
    ),
    "LinearClassifier": Case(
        lambda x: ml.linear_classifier(
            x, coefficients=W.ravel(), intercepts=[1, 2, 3], classlabels_strings=["a", "b", "c"]
        ),
        X,
        [np.array(["a", "b", "c"])[_SCORES.argmax(1)], _SCORES],
    ),
    "LinearRegressor": Case(
        lambda x: [ml.linear_regressor(x, coefficients=W.ravel(), intercepts=[1, 2, 3], targets=3)],
        X,
        [_SCORES],
    ),
    "MaxRoiPool": Case(
        lambda x: [op.max_roi_pool(x, [[0, 0, 0, 3, 3]], pooled_shape=[2, 2])],
        IMAGE,
        [IMAGE[:, :, 1::2, 1::2]],
    ),
    "Multinomial": Case(lambda x: _within(op.multinomial(x, sample_size=3), 0, 2), X, _ALL_WITHIN),
    "Normalizer": Case(
        lambda x: [ml.normalizer(x, norm="L1")], X, [X / np.abs(X).sum(1, keepdims=True)]
    ),
    "OneHotEncoder": Case(
        lambda x: [ml.one_hot_encoder(x, cats_int64s=[5, 6, 7])],
        np.array([7, 5]),
        [np.eye(3, dtype=f32)[[2, 0]]],
    ),
    "Optional": Case(lambda x: [op.optional_get_element(op.optional(x))], X, [X]),
    "RandomNormal": Case(
        lambda x: _within(op.random_normal(shape=[2, 3], mean=50.0), 40, 60), X, _ALL_WITHIN
    ),
    "RandomNormalLike": Case(
        lambda x: _within(op.random_normal_like(x, mean=50.0), 40, 60), X, _ALL_WITHIN
    ),
    "RandomUniform": Case(
        lambda x: _within(op.random_uniform(shape=[2, 3], low=2, high=3), 2, 3), X, _ALL_WITHIN
    ),
    "RandomUniformLike": Case(
        lambda x: _within(op.random_uniform_like(x, low=2, high=3), 2, 3), X, _ALL_WITHIN
    ),
    "SVMClassifier": Case(
        lambda x: ml.svmclassifier(
            x,
            coefficients=W.ravel(),
            rho=[0.0],
            classlabels_ints=[4, 5, 6],
            kernel_params=[0, 0, 0],
        ),
        X,
        [(X @ W.T).argmax(1) + 4, X @ W.T],
    ),
    "SVMRegressor": Case(
        lambda x: [ml.svmregressor(x, coefficients=W[0], rho=[1.0], kernel_params=[0, 0, 0])],
        X,
        [_SCORES[:, :1]],
    ),
    "Scaler": Case(
        lambda x: [ml.scaler(x, offset=[1, 2, 3], scale=[2, 2, 4])],
        X.astype(np.int64),
        [f32((X.astype(np.int64) - [1, 2, 3]) * [2, 2, 4])],
    ),
    "SequenceAt": Case(lambda x: [op.sequence_at(_pair(x), -1)], X, [-X]),
    "SequenceConstruct": Case(lambda x: [_pair(x)], X, [[X, -X]]),
    "SequenceEmpty": Case(
        lambda x: [op.sequence_insert(op.sequence_empty(dtype=f32), x)], X, [[X]]
    ),
    "SequenceErase": Case(lambda x: [op.sequence_erase(_pair(x), 0)], X, [[-X]]),
    "SequenceLength": Case(lambda x: [op.sequence_length(_pair(x))], X, [np.array(2)]),
    "TreeEnsembleClassifier": Case(
        lambda x: ml.tree_ensemble_classifier(
            x, classlabels_int64s=[7, 8, 9], **_stump("class", [2, 1], [1.0, 1.0])
        ),
        X,
        [np.array([9, 8]), f32([[0, 0, 1], [0, 1, 0]])],
    ),
    "TreeEnsembleRegressor": Case(
        lambda x: [ml.tree_ensemble_regressor(x, n_targets=1, **_stump("target", [0, 0], [3, 5]))],
        X,
        [f32([[3], [5]])],
    ),
    "ZipMap": Case(
        lambda x: [ml.zip_map(x, classlabels_strings=["a", "b", "c"])],
        X,
        [[dict(zip("abc", row, strict=True)) for row in X.tolist()]],
    ),
}
