"""Models from skl2onnx give the same results when inlined, and have true types."""

import warnings

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer

import spoxlite
from tests.support import arg, assert_same, evaluate, run_model

X, Y = load_iris(return_X_y=True)
X = X.astype(np.float32)
TARGETS = {"three": Y, "two": np.where(Y == 1, "yes", "no")}
CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    svm.SVC(),
    svm.LinearSVC(),
    ensemble.GradientBoostingClassifier(n_estimators=2),
    ensemble.AdaBoostClassifier(n_estimators=2),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier(max_iter=2),
]
OTHERS = [
    cluster.KMeans(2),
    decomposition.PCA(2),
    ensemble.IsolationForest(n_estimators=2),
    ensemble.RandomForestRegressor(2),
    gaussian_process.GaussianProcessRegressor(alpha=1),
    impute.SimpleImputer(),
    linear_model.LinearRegression(),
    mixture.GaussianMixture(2),
    preprocessing.KBinsDiscretizer(encode="onehot-dense"),
    preprocessing.Normalizer(),
    preprocessing.StandardScaler(),
    svm.OneClassSVM(),
    svm.SVR(),
]
CASES = [
    *((estimator, X, target) for estimator in CLASSIFIERS for target in TARGETS),
    *((estimator, X, "three") for estimator in OTHERS),
    (preprocessing.OneHotEncoder(sparse_output=False), TARGETS["two"][:, None], "three"),
    (preprocessing.OrdinalEncoder(), Y[:, None], "three"),
    (TfidfVectorizer(), np.char.add(TARGETS["two"], " and more"), "three"),
]


@pytest.mark.parametrize(("estimator", "data", "target"), CASES, ids=lambda v: type(v).__name__)
def test_a_converted_estimator_inlines(estimator, data, target):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator.fit(data, TARGETS[target])
        options = {"locale": "C"} if isinstance(estimator, TfidfVectorizer) else None
        model = to_onnx(
            estimator, data[:1], target_opset={"": 15, "ai.onnx.ml": 2}, options=options
        )
    x, expected = arg(data.dtype, "rows", *data.shape[1:]), run_model(model, X=data)
    outputs = spoxlite.inline(model)(x).values()
    for opset in (None, {"": 21, "ai.onnx.ml": 3}):
        assert_same(evaluate(outputs, {x: data}, opset=opset), expected)
