import ml_dtypes
import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml3
import spoxlite.opset.ai.onnx.ml.v4 as ml4
import spoxlite.opset.ai.onnx.ml.v5 as ml5
import spoxlite.opset.ai.onnx.v17 as op17
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._attributes.face import payload_of
from spoxlite._models.building import plan_model
from spoxlite.attributes import AttrStrings
from spoxlite.errors import OpsetError
from tests.conformance.extra_cases import EXTRA_CASES
from tests.support import arg, assert_same, build, evaluate, opsets

f32 = np.float32
DATA = np.arange(6, dtype=f32).reshape(2, 3)


@pytest.mark.parametrize(
    ("make", "opset", "ir_version"),
    [(op.relu, 14, 7), (op.abs, 14, 7), (op.reduce_max, 20, 9), (op.transpose, 21, 10)],
)
def test_the_default_is_the_highest_version_among_the_nodes(make, opset, ir_version):
    x = arg(f32, 2)
    model = build({"x": x}, {"y": make(x)})
    assert (opsets(model), model.ir_version) == ({"": opset}, ir_version)


def test_a_narrow_type_raises_the_ir_version():
    x = arg(ml_dtypes.int4, 2)
    assert build({"x": x}, {"x": x}).ir_version == 10
    with pytest.raises(OpsetError, match=r"int4.*lowest that works is 10"):
        build({"x": x}, {"x": x}, ir_version=8)


@pytest.mark.parametrize(
    "options", [{}, {"ir_version": 8}, *({"opset": n} for n in (11, 13, 17, 23))]
)
def test_modules_meet_at_any_target_in_subgraphs_too(options):
    x = arg(f32, "N", 3)

    def body(i, go, v):
        return [go, v + op17.reduce_min(v, axes=[0]) + op.softmax(op.reduce_max(v, [1]), axis=0)]

    (y,) = op.loop(1, True, [x], body=body)
    model = build({"x": x}, {"y": y}, **options)
    assert opsets(model)[""] == options.get("opset", 18 if options else 21)
    assert model.ir_version == options.get("ir_version", model.ir_version)
    weights = np.exp(DATA.max(1, keepdims=True))
    assert_same(evaluate(y, {x: DATA}, **options), DATA + DATA.min(0) + weights / weights.sum())


def test_a_refusal_names_the_operator_the_target_and_the_lowest_that_works():
    x, axes = arg(f32, 2, 3), arg(np.int64, 1)
    for y, words in {
        op.bitwise_not(axes): "BitwiseNot .* ai.onnx 17.* works is 18",
        op.reduce_max(x, axes): "ReduceMax .* ai.onnx 17: axes must be a constant.* works is 18",
        op.pad(x, [1] * 4, mode="wrap"): "Pad .*mode cannot be 'wrap'.* works is 19",
    }.items():
        with pytest.raises(OpsetError, match=words):
            build({"x": x, "axes": axes}, {"y": y}, opset=17)


def test_operators_that_share_no_opset_are_both_named():
    x = arg(f32, "N", 3)
    old, _ = EXTRA_CASES["TreeEnsembleClassifier"].function(x)
    zero = [0]
    new = ml5.tree_ensemble(
        x,
        leaf_targetids=zero,
        leaf_weights=f32([1]),
        n_targets=1,
        nodes_falseleafs=[1],
        nodes_falsenodeids=zero,
        nodes_featureids=zero,
        nodes_modes=np.uint8([0]),
        nodes_splits=f32([0]),
        nodes_trueleafs=[1],
        nodes_truenodeids=zero,
        tree_roots=zero,
    )
    with pytest.raises(OpsetError, match="TreeEnsembleClassifier and TreeEnsemble share no opset"):
        build({"x": x}, {"old": old, "new": new})


def test_a_nan_key_means_what_its_version_says():
    x, table = arg(f32, 2), {"keys_floats": [np.nan, 1], "values_int64s": [5, 6]}
    old, new = ml3.label_encoder(x, **table), ml4.label_encoder(x, **table)
    assert [y.tolist() for y in evaluate([old, new], {x: [np.nan, 1]})] == [[-1, 6], [5, 6]]
    with pytest.raises(OpsetError, match="NaN key"):
        build({"x": x}, {"y": new}, opset={"ai.onnx.ml": 3})


@pytest.mark.parametrize(("module", "target"), [(ml3, 4), (ml4, 2)])
def test_converting_a_table_shares_its_payload(module, target):
    x, keys = arg(str, 1), AttrStrings(map(str, range(999)), "keys_strings")
    y = module.label_encoder(x, keys_strings=keys, values_int64s=range(999))
    opset = {"ai.onnx.ml": target}
    (step,) = plan_model({"x": x}, {"y": y}, {"opset": opset}).graph.steps
    (written,) = (attr for attr in step.attrs if attr.name == "keys_strings")
    assert step.node.op.version == target
    assert payload_of(written) is payload_of(keys)
    assert evaluate(y, {x: ["77"]}, opset=opset) == [77]


def test_a_lookup_converts_down_for_older_runtimes():
    x = arg(np.int64, 2)
    y = spoxlite.lookup(x, {1: "a"}, default="?")
    assert evaluate(y, {x: [1, 2]}, opset={"ai.onnx.ml": 2}).tolist() == ["a", "?"]
